"""Reading text, and tables as spreadsheets save them."""

import collections
import csv
import io
import itertools
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

import charset_normalizer
import clevercsv
import numpy as np

from ...errors import FileError
from .sheets import NUMBERLIKE, TEXT, Sheet, fold

ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]  # among more, a guess is too often wrong
TOTALS = ("total", "totals", "grand total", "sum", "summe")
HEAD = 200  # rows that the layout is judged by


def read_text(path: Path) -> str:
    try:
        found = charset_normalizer.from_path(path, cp_isolation=ENCODINGS).best()
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from None
    if found is None:
        raise FileError(f"{path} is not UTF-8, UTF-16 or Western text: save it as UTF-8")
    return unicodedata.normalize("NFC", str(found).replace("\0", ""))


def read_sheet(path: Path, header: bool | None = None) -> Sheet:
    """Blank rows are skipped, and so is what stands above the first full row."""
    stream = io.StringIO(read_text(path), newline=None)
    beginning = "".join(itertools.islice(filter(str.strip, stream), HEAD // 4))[: 2**15]
    dialect = clevercsv.Sniffer().sniff(beginning, delimiters=[",", ";", "\t", "|"])
    stream.seek(0)
    delimiter = getattr(dialect, "delimiter", None) or ","
    rows = _rows(stream, delimiter, path)
    head = list(itertools.islice(rows, HEAD))
    if not head:
        raise FileError(f"{path} is empty")
    width, start, header = _layout([cells for _, cells in head], header)
    first = head[start][1]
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
    labels = columns[0]
    total = fold(labels[-1]) in TOTALS and np.count_nonzero(labels == labels[-1]) == 1
    kept = slice(len(lines) - total)
    sheet = Sheet({name: column[kept] for name, column in named.items()}, str(path), lines[kept])
    sheet.header, sheet.delimiter = header, delimiter
    sheet.notes += [f"Row {lines[-1]} is a total, and is left out."] * bool(total)
    sheet.notes += [f"The table starts at row {head[start][0]}."] * (start > 0)
    sheet.notes += ["The table has no header, so its columns are called 1, 2, ..."] * (not header)
    if any(not name and (column != "").any() for name, column in zip(names, columns, strict=True)):
        sheet.notes.append("A column without a name is left out.")
    return sheet


def _layout(head: list[list[str]], header: bool | None) -> tuple[int, int, bool]:
    """The table's width, the row at which it starts, and whether that is a header."""
    width = collections.Counter(map(len, reversed(head))).most_common(1)[0][0]
    whole = [k for k, cells in enumerate(head) if len(cells) == width]
    used = [i for i in range(width) if any(head[k][i].strip() for k in whole)]
    needed = used[1:] if len(used) > 2 else used  # a column of row numbers may have no name
    start = next((k for k in whole if all(head[k][i].strip() for i in needed)), whole[0])
    above = [k for k in whole if k < start and 2 * sum(map(bool, head[k])) > len(used)]
    if above and _is_data(head[start]):  # the header, then, is one with a gap in it
        start = above[-1]
    header = not _is_data(head[start]) if header is None else header
    return width, start if header else whole[0], header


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
    numbers = [cell.strip() for cell in cells if NUMBERLIKE.fullmatch(cell)]
    if not all(cell.isdecimal() for cell in numbers):
        return True
    rising = all(int(a) < int(b) for a, b in itertools.pairwise(numbers))
    years = all(len(x) == 4 for x in numbers) and len(set(numbers)) == len(numbers)
    return not (rising or years) or (len(numbers) == len(cells) and int(numbers[-1]) > len(cells))


def _columns(
    rows: Iterator[tuple[int, list[str]]], width: int, path: Path
) -> tuple[np.ndarray, list[np.ndarray]]:
    """A block at a time, so that the cells never all stand as Python objects. No row's list is
    kept, as so many would keep the garbage collector busy."""
    lines: list[int] = []
    block: list[str] = []
    blocks = []
    for line, cells in rows:
        if len(cells) != width:
            if len(cells) < width or any(map(str.strip, cells[width:])):
                raise FileError(
                    f"{path}, row {line}: {len(cells)} cells, where others have {width}"
                )
            del cells[width:]
        lines.append(line)
        block += cells
        if len(block) >= 2**16:
            blocks.append([np.array(block[i::width], TEXT) for i in range(width)])
            block.clear()
    blocks.append([np.array(block[i::width], TEXT) for i in range(width)])
    return np.array(lines), [np.concatenate(parts) for parts in zip(*blocks, strict=True)]
