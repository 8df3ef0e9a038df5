"""Sheet: a table's cells, and what they mean as people type them: numbers, names, nothing."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ...errors import FileError, unknown

TEXT = np.dtypes.StringDType()
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-")
SAMPLE = 2000  # cells that a column's kind is judged by
NUMBERLIKE = re.compile(r"[-+−($€£\s]*[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[-)%$€£\s]*")
_DECIMAL = r"""(?mx)
    [M] (\d\d? | \d{4,}) \b (?![.,])            # what follows the mark is no group of three,
    | (^-?0? | \d{4}) [M] \d                    # or what precedes it could not begin a grouping,
    | [.,] \d{3} (?![M] \d{3} \b) [M] \d        # or a group has come before it
"""
_MARKS = {"point": ".", "comma": ","}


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
        cells = [x for name in names for x in self._sample(name)]
        text, shown = "".join(cells), {}
        used = [mark for mark in ".," if mark in text]
        enough = 1 if len(used) == 1 else None  # with no rival, one number settles it
        for mark in used:
            showing = filter(re.compile(_DECIMAL.replace("M", mark)).search, cells)
            shown[mark] = len([*itertools.islice(filter(NUMBERLIKE.fullmatch, showing), enough)])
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
        return 2 * sum(bool(NUMBERLIKE.fullmatch(cell)) for cell in sample) >= len(sample)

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
            plain = np.where(empty, "nan", cells) if (empty := cells == "").any() else cells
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
