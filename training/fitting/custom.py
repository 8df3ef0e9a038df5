"""The user's own nn.Module, fitted as it is, on the data as it is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from ...errors import SettingError
from ...networks import supervised
from ...settings import setting
from .config import OWN, FitConfig
from .data import Arrays, Data, as_path, is_table, read_arrays
from .loop import Rows
from .model import Model

_LOSSES = {
    "squared": supervised.squared_error,
    "binary-cross-entropy": supervised.binary_cross_entropy,
    "cross-entropy": supervised.cross_entropy,
}


@dataclass(frozen=True, kw_only=True)
class CustomConfig(FitConfig):
    """Your own module"""

    loss: Literal["auto", "squared", "binary-cross-entropy", "cross-entropy"] = setting(
        "auto", "for a module with no loss method (auto: cross-entropy for targets of type int)"
    )


class WithLoss(nn.Module):
    def __init__(self, module: nn.Module, name: str) -> None:
        super().__init__()
        self.module, self.name = module, name

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.module(*inputs)

    def loss(self, x: Tensor, y: Tensor) -> supervised.Scored:
        output, name = self.module(x), self.name
        if name == "auto":
            classes = (
                "cross-entropy" if output.numel() > len(y) == y.numel() else "binary-cross-entropy"
            )
            name = "squared" if y.is_floating_point() else classes
            if name == "binary-cross-entropy" and ((y != 0) & (y != 1)).any():
                raise SettingError(
                    "these targets are not 0 and 1: for amounts, set loss to squared"
                )
        return _LOSSES[name](output, y)


class Custom(Model):
    """A module's `loss` gets each array of a dict as a keyword; a pair is `x` and `y`."""

    name = OWN
    Config = CustomConfig

    @classmethod
    def read(cls, source: Any, config: Any) -> Data:
        if is_table(source):
            raise SettingError("your own module takes arrays: (x, y), a dict of them, or an .npz")
        arrays = Arrays(source)
        if (len(arrays.arrays) > 2 or isinstance(source, Mapping)) and not config.inputs:
            rows = dict(zip(arrays.arrays, arrays.rows(*arrays.arrays), strict=True))
        else:
            data = read_arrays(source, config)
            rows = {"x": data.x} | ({} if data.y is None else {"y": data.y})
        for name, x in rows.items():
            if x.dtype.kind not in "biuf":
                raise SettingError(f"{name} must hold numbers for {as_path(source) or 'a module'}")
        return Data({name: _typed(x) for name, x in rows.items()})

    @classmethod
    def survey(cls, train: Data, config: Any) -> dict[str, Any]:
        return {"arrays": list(train.x)}

    def build(self) -> nn.Module:
        assert self.given is not None
        if hasattr(self.given, "loss") or hasattr(self.given, "players"):
            if self.config.loss != "auto":
                raise SettingError("this module has a loss of its own: leave loss out")
            return self.given
        if sorted(self.spec["arrays"]) != ["x", "y"]:
            raise SettingError("a module with no loss method needs data of two arrays, (x, y)")
        return WithLoss(self.given, self.config.loss)

    def tensors(self, data: Data) -> Rows:
        return data.x

    def prepare(self, train: Rows) -> None:
        if hasattr(self.module, "improve"):
            self.module.start(*map(torch.from_numpy, train.values()))

    def measure(self, rows: Rows) -> dict[str, float]:
        return super().measure(rows) if hasattr(self.module, "loss") else {}

    def predict(self, data: Any) -> np.ndarray:  # type: ignore[override]
        """The module's output for each array that it was fitted on, but `y`."""
        names, arrays = [name for name in self.spec["arrays"] if name != "y"], Arrays(data)
        if len(names) == 1:
            given = (
                read_arrays(data, self.config).x
                if names[0] not in arrays.arrays
                else arrays[names[0]]
            )
            return self.apply(self.module, x=_typed(given))
        found = arrays.rows(*(arrays.find(name, ()) or name for name in names))
        rows = dict(zip(names, map(_typed, found), strict=True))
        return self.apply(lambda *x: self.module(**dict(zip(names, x, strict=True))), **rows)


def _typed(x: np.ndarray) -> np.ndarray:
    return np.require(x, np.float32 if x.dtype.kind == "f" else None, ["C", "W"])
