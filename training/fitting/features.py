"""Features: how a table's columns, or an array, become the numbers that a network reads.

What is learned here, from the training rows alone, is plain data that a model's file stores.
"""

import collections
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ...envs.observations import Observations
from ...errors import FileError, SettingError
from ..console import say
from .config import DataConfig
from .data import Data, is_table, open_sheet, read_arrays
from .sheets import TEXT, fold

MOST_CATEGORIES = 100  # of a column; rarer values count as none of them


class Features:
    """`spec` has the "shape", "dtype" and "layout" of a row and, for a table, its "columns"."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self.spec, self.columns = spec, spec.get("columns")
        self.shape, self.layout = tuple(spec["shape"]), spec["layout"]
        self.is_picture = self.layout != "vector"

    @classmethod
    def survey(cls, train: Data, config: DataConfig, picture: bool = False) -> "Features":
        """With `picture`, a flat row must be a square."""
        spec: dict[str, Any] = {"dtype": "float64"}
        if isinstance(train.x, dict):
            found = [
                _survey(name, train.x[name], config.match_case, train.notes) for name in train.x
            ]
            spec |= {
                "columns": [c for c in found if c],
                **{k: train.facts[k] for k in ("decimal", "header")},
            }
            if unused := [name for name, c in zip(train.x, found, strict=True) if not c]:
                train.notes.append(
                    f"Left out, as empty or never the same twice: {', '.join(unused)}."
                )
            shape: tuple[int, ...] = (len(_names(spec["columns"])),)
            if not shape[0]:
                raise FileError("no column is left to learn from")
        else:
            shape, dtype = train.x.shape[1:], train.x.dtype
            spec["dtype"] = "uint8" if dtype == np.uint8 else np.result_type(dtype, "f").name
        size, side = math.prod(shape), math.isqrt(shape[0])
        shape = config.image_shape or ((side, side) if picture and len(shape) == 1 else shape)
        if math.prod(shape) != size:
            raise SettingError(f"a row has {size} numbers: give an image_shape with as many")
        layout = "chw" if len(shape) == 2 and (picture or min(shape) > 4) else "auto"
        kind = Observations(spaces.Box(-1, 1, shape), layout).leaves[0].kind
        if picture and kind == "vector":
            raise SettingError(f"rows of shape {shape} are not pictures: give an image_shape")
        return cls(spec | {"shape": list(shape), "layout": kind})

    @property
    def names(self) -> list[str]:
        plain = [f"x{i}" for i in range(math.prod(self.shape))]
        return _names(self.columns) if self.columns else plain

    def read(self, source: Any) -> np.ndarray:
        """New data, in the form that it was fitted on. A table's other columns are not read."""
        if not is_table(source):
            if self.columns and len(self.columns) != math.prod(self.shape):
                raise SettingError("this model was fitted on a table, and needs its named columns")
            return self(read_arrays(source, DataConfig(inputs=self.spec.get("array", ()))).x)
        sheet = open_sheet(source, self.spec.get("header"))
        columns = self.columns or [{"name": name} for name in sheet.columns]
        own = {column["name"]: sheet.find(column["name"]) for column in columns}
        numeric = [own[c["name"]] for c in columns if "categories" not in c]
        sheet.choose_decimal(numeric, "auto", self.spec.get("decimal"))
        x = {k: sheet.numbers(v) if v in numeric else sheet.text(v) for k, v in own.items()}
        for column in (column for column in columns if "categories" in column):
            cells = x[column["name"]]
            if (new := places(cells, column["categories"]) < 0).any():
                first = f"{cells[new.argmax()]!r:.40} in row {sheet.lines[new.argmax()]}"
                say(f"{new.sum():,} of {column['name']!r} are no known category, such as {first}.")
        if np.ptp(sheet.lines) >= len(sheet.lines):
            say("Empty rows get no answer, so the answers are not on the same lines as the rows.")
        return self(x if self.columns else read_arrays(np.stack([*x.values()], 1), DataConfig()).x)

    def __call__(self, x: Any) -> np.ndarray:
        if isinstance(x, dict):
            by_fold = {fold(name): column for name, column in x.items()}
            parts = [_numbers(by_fold.get(fold(c["name"])), c) for c in self.columns or ()]
            x = np.column_stack(parts or list(x.values()))
        flat = 1 in (x.ndim - 1, len(self.shape)) and x[0].size == math.prod(self.shape)
        if x.shape[1:] != self.shape and not flat and x[:1].squeeze().shape != self.shape:
            raise SettingError(f"the model reads rows of shape {self.shape}, not {x.shape[1:]}")
        with np.errstate(invalid="ignore"):
            cast = np.require(x, self.spec["dtype"], ["C", "W"])
        if cast.dtype == np.uint8 and x.dtype != np.uint8 and (cast != x).any():
            raise SettingError("the model was fitted on whole numbers from 0 to 255, unlike these")
        return cast.reshape(len(x), *self.shape)

    def restore(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Rows that a network made, as the table's own columns."""
        x, found = x.reshape(len(x), -1), {}
        for column in self.columns or [{"name": name} for name in self.names]:
            width, options = len(_names([column])), column.get("categories")
            found[column["name"]] = (
                np.array(options)[x[:, :width].argmax(1)] if options else x[:, 0]
            )
            x = x[:, width:]
        return found


def tally(values: np.ndarray, exact: bool, notes: list[str]) -> list[tuple[str, int]]:
    """Each text in its commonest spelling, with its count, the commonest first."""
    spellings: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for text, count in collections.Counter(values.tolist()).items():
        spellings[text if exact else fold(text)][text] = count
    for same in [list(counts) for counts in spellings.values() if len(counts) > 1][:3]:
        notes.append(f"{' and '.join(map(repr, same[:3]))} count as one; match_case parts them.")
    found = [(counts.most_common(1)[0][0], counts.total()) for counts in spellings.values()]
    return sorted(found, key=lambda pair: (-pair[1], fold(pair[0])))


def places(values: np.ndarray, known: Sequence[str]) -> np.ndarray:
    """Where each text stands among the known ones, or -1."""
    index, cells = {fold(text): i for i, text in enumerate(known)}, values.tolist()
    exact = {text: i for i, text in enumerate(known)}
    found = {text: exact.get(text, index.get(fold(text), -1)) for text in set(cells)}
    return np.fromiter(map(found.__getitem__, cells), np.int64, len(cells))


def _survey(name: str, values: np.ndarray, exact: bool, notes: list[str]) -> dict[str, Any] | None:
    """An empty number becomes the column's mean, and sets a flag of its own."""
    if values.dtype == TEXT:
        common = [
            text for text, count in tally(values, exact, notes)[:MOST_CATEGORIES] if count > 1
        ]
        return {"name": name, "categories": sorted(common, key=fold)} if common else None
    empty = np.isnan(values)
    if empty.all():
        return None
    return {"name": name, "fill": float(values[~empty].mean()), "flag": bool(empty.any())}


def _numbers(values: np.ndarray | None, column: dict[str, Any]) -> np.ndarray:
    if values is None or (values.dtype == TEXT) != ("categories" in column):
        raise SettingError(f"the encoder needs a column {column['name']!r} like its own")
    if "categories" in column:
        return places(values, column["categories"])[:, None] == np.arange(len(column["categories"]))
    empty = np.isnan(values)
    filled = np.where(empty, column["fill"], values)
    return np.stack([filled, empty], axis=1) if column["flag"] else filled


def _names(columns: Sequence[dict[str, Any]]) -> list[str]:
    names: list[str] = []
    for column in columns:
        name = column["name"]
        plain = [name, *[f"{name} is empty"] * column.get("flag", 0)]
        names += [f"{name}={value}" for value in column.get("categories", ())] or plain
    return names
