"""Reading a table as spreadsheets save it and people type it."""

import collections
import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import charset_normalizer
import clevercsv
import numpy as np

from ...errors import FileError, unknown

TEXT = np.dtypes.StringDType()
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-")
ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]  # among more, a guess is too often wrong
TOTALS = ("total", "totals", "grand total", "sum", "summe")
HEAD = 200  # rows that the layout is judged by
SAMPLE = 2000  # cells that a column's kind is judged by
_NUMBERLIKE = re.compile(r"[-+−($€£\s]*[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[-)%$€£\s]*")
_MARKS = {"point": ".", "comma": ","}


def read_text(path: Path) -> str:
    try:
        found = charset_normalizer.from_path(path, cp_isolation=ENCODINGS).best()
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from None
    if found is None:
        raise FileError(f"{path} is not UTF-8, UTF-16 or Western text: save it as UTF-8")
    return unicodedata.normalize("NFC", str(found).replace("\0", ""))


def fold(name: Any) -> str:
    """What is the same in two spellings of a name. One letter alone keeps its case."""
    text = " ".join(unicodedata.normalize("NFKC", str(name)).split())
    text = re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)
    return text.casefold() if len(text) > 1 else text


class Sheet:
    """Named columns, as text until they are asked for. `lines` is where each row stands."""

    def __init__(
        self, columns: Mapping[str, np.ndarray], source: str, lines: np.ndarray | None = None
    ) -> None:
        self.columns, self.source = dict(columns), source
        count = len(next(iter(columns.values()), ()))
        self.lines = np.arange(1, count + 1) if lines is None else lines
        self.decimal: str | None = None
        self.notes: list[str] = []
        self.header, self.delimiter = True, ","

    def find(self, name: str) -> str:
        for same in (str, fold, lambda text: fold(text).casefold()):
            for own in self.columns:
                if same(own) == same(name):
                    return own
        raise FileError(f"{self.source}: {unknown('column', name, self.columns)}")

    def choose_decimal(self, names: Iterable[str], given: str, otherwise: str | None) -> None:
        """The mark that some number shows to be the decimal one, as 1,5 does and 1,500 does not."""
        cells = [x for name in names for x in self._sample(name) if _NUMBERLIKE.fullmatch(x)]
        text = "\n".join(cells)
        shown = {
            mark: len(
                re.findall(
                    rf"(?m)[{mark}](\d\d?|\d{{4,}})\b(?![.,])|(^-?0?|\d{{4}}|[.,]\d{{3}}(?![{mark}]\d{{3}}\b))[{mark}]\d",
                    text,
                )
            )
            for mark in ".,"
        }
        likelier = max(shown, key=shown.__getitem__) if any(shown.values()) else otherwise
        self.decimal = _MARKS.get(given, likelier)

    def _sample(self, name: str) -> list[str]:
        column = self.columns[name]
        if column.dtype != TEXT:
            return []
        some = (cell.strip() for cell in column[:: 1 + len(column) // SAMPLE].tolist())
        return [cell for cell in some if cell.lower() not in MISSING]

    def is_numeric(self, name: str) -> bool:
        sample = self._sample(name)
        return 2 * sum(bool(_NUMBERLIKE.fullmatch(cell)) for cell in sample) >= len(sample)

    def text(self, name: str) -> np.ndarray:
        column = self.columns[name]
        if column.dtype.kind == "f":
            return np.array([f"{x:.15g}" if x == x else "" for x in column.tolist()], TEXT)
        return np.strings.strip(column.astype(TEXT))

    def numbers(self, name: str) -> np.ndarray:
        """NaN where a cell is empty."""
        cells = self.columns[name]
        if cells.dtype == TEXT:
            grouping = "." if self.decimal == "," else ","
            plain = np.where(cells == "", "nan", cells)
            plain = np.strings.replace(plain, ",", ".") if self.decimal == "," else plain
            doubted = self.decimal == "," or (self.decimal is None and self.delimiter == ";")
            try:
                if doubted and (np.strings.find(cells, ".") >= 0).any():
                    raise ValueError
                cells = plain.astype(np.float64)
            except ValueError:
                cells = np.array([*self._one_by_one(name, grouping)])
        if np.isinf(cells).any():
            raise self.fault(int(np.isinf(cells).argmax()), name, "is not a finite number")
        return cells.astype(np.float64, copy=False)

    def _one_by_one(self, name: str, grouping: str) -> Iterator[float]:
        grouped = re.compile(rf"[-+]?\d{{1,3}}([{grouping}\s']\d{{3}})+([^{grouping}\d]\d*)?")
        currency = max("$€£", key="".join(self._sample(name)).count)
        for row, cell in enumerate(self.columns[name].tolist()):
            cell = cell.replace("−", "-").replace(currency, "").strip()
            cell, scale = (cell[:-1].rstrip(), 100) if cell.endswith("%") else (cell, 1)
            doubt = self.decimal is None and ("," in cell or self.delimiter == ";")
            if doubt and re.fullmatch(r"[-+]?\d{1,3}([.,]\d{3})+", cell):
                advice = "could have decimals or count thousands: in fitting, set decimal"
                raise self.fault(row, name, f"{advice} to comma or point")
            if grouped.fullmatch(cell):
                cell = re.sub(rf"[{grouping}\s']", "", cell)
            try:
                if grouping in cell:
                    raise ValueError
                yield np.nan if cell.lower() in MISSING else float(cell.replace(",", ".")) / scale
            except ValueError:
                advice = "correct it, or name the column in categorical or ignore"
                raise self.fault(row, name, f"is not a number like the others: {advice}") from None

    def fault(self, row: int, name: str, what: str) -> FileError:
        cell = str(self.columns[name][row])
        return FileError(
            f"{self.source}, row {self.lines[row]}, column {name!r}: {cell!r:.60} {what}"
        )


def read_sheet(path: Path, header: bool | None = None) -> Sheet:
    """Blank rows are skipped, and so is what stands above the first full row."""
    stream = io.StringIO(read_text(path), newline=None)
    beginning = "".join(filter(str.strip, itertools.islice(stream, HEAD)))[: 2**15]
    dialect = clevercsv.Sniffer().sniff(beginning, delimiters=[",", ";", "\t", "|"])
    stream.seek(0)
    delimiter = getattr(dialect, "delimiter", None) or ","
    rows = _rows(stream, delimiter, path)
    head = list(itertools.islice(rows, HEAD))
    if not head:
        raise FileError(f"{path} is empty")
    width = collections.Counter(len(cells) for _, cells in reversed(head)).most_common(1)[0][0]
    whole = [(k, cells) for k, (_, cells) in enumerate(head) if len(cells) == width]
    used = [i for i in range(width) if any(cells[i].strip() for _, cells in whole)]
    needed = used[1:] if len(used) > 2 else used  # a column of row numbers may have no name
    start, first = next((row for row in whole if all(row[1][i].strip() for i in needed)), whole[0])
    above = [row for row in whole if row[0] < start and 2 * sum(map(bool, row[1])) > len(used)]
    if above and _is_data(first):  # the header, then, is one with a gap in it
        start, first = above[-1]
    if header is None:
        header = not _is_data(first)
    if start and not header:
        start = whole[0][0]
    names = (
        [" ".join(cell.split()) for cell in first] if header else [*map(str, range(1, width + 1))]
    )
    lines, columns = _columns(itertools.chain(head[start + header :], rows), width, path)
    if not len(lines):
        raise FileError(f"{path} has a header but no rows")
    named = {name: column for name, column in zip(names, columns, strict=True) if name}
    for name, count in collections.Counter(filter(None, map(fold, names))).items():
        if count > 1:
            raise FileError(f"{path}, row {head[start][0]}: two columns are called {name!r}")
    total = fold(columns[used[0]][-1]) in TOTALS and fold(columns[used[0]][0]) not in TOTALS
    total = total and np.count_nonzero(columns[used[0]] == columns[used[0]][-1]) == 1
    kept = slice(len(lines) - total)
    sheet = Sheet({name: column[kept] for name, column in named.items()}, str(path), lines[kept])
    sheet.header, sheet.delimiter = header, delimiter
    sheet.notes += [f"Row {lines[-1]} is a total, and is left out."] * bool(total)
    sheet.notes += [f"The table starts at row {head[start][0]}."] * (start > 0)
    sheet.notes += ["The table has no header, so its columns are called 1, 2, ..."] * (not header)
    if any(not name and (column != "").any() for name, column in zip(names, columns, strict=True)):
        sheet.notes.append("A column without a name is left out.")
    return sheet


def _rows(stream: Iterable[str], delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader, line = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True), 0
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line + 1, cells
            line = reader.line_num
    except csv.Error as error:
        raise FileError(f"{path}, row {line + 1}: {error}; is a quote left open?") from None


def _is_data(cells: list[str]) -> bool:
    """Names may be whole numbers, as 0, 1, 2 ... are, but no others, and none comes twice."""
    numbers = [cell.strip() for cell in cells if _NUMBERLIKE.fullmatch(cell)]
    if not all(cell.isdecimal() for cell in numbers):
        return True
    rising = all(int(a) < int(b) for a, b in itertools.pairwise(numbers))
    years = all(len(x) == 4 for x in numbers) and len(set(numbers)) == len(numbers)
    return not (rising or years) or (len(numbers) == len(cells) and int(numbers[-1]) > len(cells))


def _columns(
    rows: Iterator[tuple[int, list[str]]], width: int, path: Path
) -> tuple[np.ndarray, list[np.ndarray]]:
    """A block at a time, so that the cells never all stand as Python objects."""
    lines = []
    blocks: list[Any] = [np.empty((0, width), TEXT)]
    while block := list(itertools.islice(rows, 1 + 2**16 // width)):
        for line, cells in block:
            if len(cells) < width or any(map(str.strip, cells[width:])):
                raise FileError(
                    f"{path}, row {line}: {len(cells)} cells, where others have {width}"
                )
            lines.append(line)
        blocks.append(np.array([cells[:width] for _, cells in block], TEXT))
    return np.array(lines), [np.concatenate([b[:, i] for b in blocks]) for i in range(width)]
