"""Data: rows of inputs and targets, from a table, an .npz file or Python's own objects."""

import dataclasses
import json
import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import FileError, SettingError, unknown
from ...runtime import machine
from .config import DataConfig
from .sheets import MISSING, TEXT, Sheet
from .text_files import read_sheet

_NULLS = ("None", "nan", "<NA>", "NaT")
PAIRED = "prediction"  # the name of targets that come beside a frame
ABOUT = "about"  # in a file from `collect`: JSON for the env and its spaces
INPUTS = ("x", "images", "image", "inputs", "input", "data", "features", "source", "obs", "arr_0")
TARGETS = ("y", "labels", "label", "targets", "target", "outputs", "captions", "arr_1")


@dataclasses.dataclass(frozen=True)
class Data:
    """`x` is an array, or arrays by name. Rows of one group never part in a split."""

    x: Any
    y: np.ndarray | None = None
    groups: np.ndarray | None = None
    facts: dict[str, Any] = dataclasses.field(default_factory=dict)  # that hold for all rows
    notes: list[str] = dataclasses.field(default_factory=list)  # for the user

    def __len__(self) -> int:
        return len(next(iter(self.x.values())) if isinstance(self.x, dict) else self.x)

    def __getitem__(self, rows: Any) -> "Data":
        x = {k: v[rows] for k, v in self.x.items()} if isinstance(self.x, dict) else self.x[rows]
        y, groups = (None if part is None else part[rows] for part in (self.y, self.groups))
        return dataclasses.replace(self, x=x, y=y, groups=groups)


def as_path(source: Any) -> Path | None:
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else None


def is_table(source: Any) -> bool:
    """A file, a frame, or a pair of a frame and its targets."""
    source = source[0] if isinstance(source, tuple) and hasattr(source[0], "columns") else source
    path = as_path(source)
    return path.suffix.lower() not in (".npz", ".npy") if path else hasattr(source, "columns")


def open_sheet(source: Any, header: bool | None) -> Sheet:
    """A file, or a pandas or Polars frame."""
    if path := as_path(source):
        return read_sheet(path, header)
    frame, *targets = source if isinstance(source, tuple) else [source]
    columns = {str(name): np.asarray(frame[name]) for name in frame.columns}
    for y in targets:
        if np.size(y) != len(frame) or PAIRED in columns:
            raise SettingError(f"the frame needs one target a row, and no column called {PAIRED}")
        columns[PAIRED] = np.ravel(y)
    for name, column in columns.items():
        if column.dtype.kind not in "biuf":
            cells = ["" if str(x) in _NULLS and not isinstance(x, str) else str(x) for x in column]
            columns[name] = np.array(cells, TEXT)
    return Sheet(columns, "the table")


def read_table(source: Any, config: DataConfig) -> Data:
    sheet = open_sheet(source, config.header)
    named = PAIRED if isinstance(source, tuple) else config.target
    target = sheet.find(named) if named else None
    ignored = {*map(sheet.find, config.ignore), target}
    names = [
        name for name in map(sheet.find, config.inputs or sheet.columns) if name not in ignored
    ]
    if not names:
        raise FileError(f"{sheet.source} has no column to learn from")
    words, used = set(map(sheet.find, config.categorical)), [*names, *filter(None, [target])]
    numeric = [name for name in used if name not in words and sheet.is_numeric(name)]
    sheet.choose_decimal(numeric, config.decimal, None)
    x = {name: sheet.numbers(name) if name in numeric else sheet.text(name) for name in used}
    facts = {"decimal": sheet.decimal, "target": target, "labelled": target in words}
    facts["header"] = sheet.header
    data = Data(x, x.pop(target) if target else None, facts=facts, notes=sheet.notes)
    if data.y is None:
        return data
    if target in numeric:
        empty = np.isnan(data.y)
    else:  # "none" is a label as good as any
        lowered = np.strings.lower(data.y)
        empty = np.any([lowered == word for word in MISSING if word not in ("none", "-")], axis=0)
    if empty.all():
        raise FileError(f"{sheet.source}: column {target!r} is empty")
    if empty.any():
        first = sheet.lines[empty.argmax()]
        data.notes.append(f"Rows with no {target} are left out: {empty.sum():,}, from row {first}.")
    return data[~empty] if empty.any() else data


class Arrays:
    """The arrays of an .npz file, a dict, a pair (x, y) or one array, each read when asked for."""

    def __init__(self, source: Any) -> None:
        path = as_path(source)
        self.source = str(path or "the data")
        if path:
            try:
                source = np.load(path, allow_pickle=False)
            except OSError as error:
                raise FileError(f"cannot read {path}: {error.strerror}") from None
            except (ValueError, EOFError, zipfile.BadZipFile):
                raise FileError(f"{path} is damaged, or is not an .npz file of arrays") from None
        if isinstance(source, tuple):
            if len(source) > 2:
                raise SettingError("a tuple is (x, y): give more arrays in a dict, by their names")
            source = dict(zip("xy", source, strict=False))
        self.arrays = source if isinstance(source, Mapping) else {"x": source}

    def find(self, given: str | None, usual: Sequence[str]) -> str | None:
        by_lower = {name.lower(): name for name in self.arrays}
        if given and given not in self.arrays and given.lower() not in by_lower:
            raise FileError(f"{self.source}: {unknown('array', given, self.arrays)}")
        if given:
            return given if given in self.arrays else by_lower[given.lower()]
        return next((by_lower[name] for name in usual if name in by_lower), None)

    def __getitem__(self, name: str) -> np.ndarray:
        if archive := getattr(self.arrays, "zip", None):
            size = max(m.file_size for m in archive.infolist() if m.filename.startswith(name))
            machine.check_room(f"array {name!r}", size, "the number of rows")
        try:
            value = self.arrays[name]
            array = np.asarray(value.numpy(force=True) if hasattr(value, "detach") else value)
        except Exception as error:  # a stranger's file can be wrong in any way
            raise FileError(f"{self.source}: cannot read array {name!r}: {error}") from None
        if array.dtype.kind not in "biuf":
            return (
                array.astype(TEXT)
                if array.dtype.kind != "S"
                else np.strings.decode(array).astype(TEXT)
            )
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            where = np.argwhere(~np.isfinite(array))[0]
            raise FileError(f"{self.source}: {name}{where.tolist()} is {array[*where]}")
        return array

    def rows(self, *names: str) -> list[np.ndarray]:
        """Arrays that must have the same number of rows."""
        found = [self[name] for name in names]
        counts = [len(array) if array.ndim else 0 for array in found]
        if len(set(counts)) > 1 or not counts[0]:
            told = " and ".join(f"{n!r} has {c:,}" for n, c in zip(names, counts, strict=True))
            raise FileError(f"{self.source}: arrays need the same number of rows, but {told}")
        return found

    @property
    def about(self) -> dict[str, Any]:
        try:
            return dict(json.loads(str(self[ABOUT]))) if ABOUT in self.arrays else {}
        except (ValueError, TypeError, RecursionError):
            return {}

    @property
    def episodes(self) -> np.ndarray | None:
        """Neighbouring steps are nearly copies, so a split keeps an episode together."""
        return self["episode"] if "episode" in self.arrays else None


def read_arrays(source: Any, config: DataConfig, also: Sequence[str] = ()) -> Data:
    """`also` are more names that a target may have."""
    config.refuse(["ignore", "categorical", "decimal", "header"], "for arrays")
    arrays = Arrays(source)
    target = arrays.find(config.target, [*TARGETS, *also])
    name = arrays.find(next(iter(config.inputs), None), INPUTS)
    others = [x for x in arrays.arrays if x not in (name, target, ABOUT, "episode")]
    if name is None and len(others) != 1:
        raise FileError(f"{arrays.source} holds {', '.join(arrays.arrays)}: name one in inputs")
    if len(config.inputs) > 1:
        raise SettingError("inputs can name several columns of a table, but only one array")
    x, *y = arrays.rows(name or others[0], *filter(None, [target]))
    if x.dtype == TEXT:
        raise FileError(f"{arrays.source}: array {name or others[0]!r} must hold numbers")
    facts = {"target": target, "labelled": "label" in (target or "").lower(), "about": arrays.about}
    return Data(x[:, None] if x.ndim == 1 else x, next(iter(y), None), arrays.episodes, facts)


def read(source: Any, config: DataConfig) -> Data:
    return read_table(source, config) if is_table(source) else read_arrays(source, config)
