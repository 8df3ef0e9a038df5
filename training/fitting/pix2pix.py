"""pix2pix, on pairs of pictures. From `collect`, those are a stack and the next frame."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import nn

from ...errors import SettingError
from ...networks.gan import Pix2Pix
from ...settings import setting
from . import pictures
from .config import FitConfig
from .data import Data, read_arrays
from .encoded import FeatureModel
from .features import Features
from .loop import Rows
from .model import fit_scaling


@dataclass(frozen=True, kw_only=True)
class Pix2PixConfig(FitConfig):
    """pix2pix"""

    net_arch: tuple[int, ...] = setting((16, 32, 64), "the U-Net's filters", low=2, high=4096)
    l2_weight: float = setting(100.0, "the squared error's weight, which keeps small things", low=0)
    l1_weight: float = setting(100.0, "λ: the L1 error's weight beside the adversary's", low=0)


def planes(x: np.ndarray, features: Features) -> np.ndarray:
    """→ [B, C, H, W]"""
    x = np.moveaxis(x, -1, -3) if features.layout == "hwc" else x
    return np.ascontiguousarray(x).reshape(len(x), -1, *x.shape[-2:])


class Pix2PixModel(FeatureModel):
    name, needs_picture = "pix2pix", True
    Config = Pix2PixConfig

    @classmethod
    def read(cls, source: Any, config: Any) -> Data:
        data = read_arrays(source, config, also=["next_obs"])
        if data.y is None or data.y.ndim < 3:
            raise SettingError("pix2pix needs an .npz with two arrays of pictures, such as x and y")
        if data.facts["target"] == "next_obs" and data.facts["about"].get("stacked"):
            return dataclasses.replace(data, y=data.y[:, -1].copy())
        return data

    @classmethod
    def survey(cls, train: Data, config: Any) -> dict[str, Any]:
        return super().survey(train, config) | {
            "target": Features.survey(Data(train.y), config, True).spec
        }

    def build(self) -> nn.Module:
        self.target = Features(self.spec["target"])
        source, target = (
            planes(np.empty((1, *f.shape), bool), f).shape[1:] for f in (self.features, self.target)
        )
        if source[1:] != target[1:] or not 1 <= len(self.config.net_arch) <= 10:
            raise SettingError(
                f"pix2pix needs 1 to 10 levels in net_arch, and pictures of one size: these are "
                f"{source[1:]} and {target[1:]}"
            )
        return Pix2Pix(
            source, target[0], self.config.net_arch, self.config.l1_weight, self.config.l2_weight
        )

    def tensors(self, data: Data) -> Rows:
        x, y = (
            planes(self.features(data.x), self.features),
            planes(self.target(data.y), self.target),
        )
        return {"x": x, "y": y}

    def prepare(self, train: Rows) -> None:
        fit_scaling(self.module.source_units, train["x"])
        fit_scaling(self.module.units, train["y"])
        self.module.choose_base(*(self.module.units.mean.new_tensor(train[k][:256]) for k in "xy"))

    def measure(self, rows: Rows) -> dict[str, float]:
        """In the target's units, beside the error of just copying the source's last channels."""
        errors = self.apply(lambda x, y: (self.module(x) - y).flatten(1).square().mean(1), **rows)
        found, channels = {"squared_error": float(errors.mean())}, rows["y"].shape[1]
        if rows["x"].shape[1] >= channels:
            copied = self.apply(
                lambda x, y: (x[:, -channels:].double() - y).square().mean((1, 2, 3)), **rows
            )
            found["copy_squared_error"] = float(copied.mean())
        return found

    def draw(self, rows: Rows, data: Data) -> dict[str, Any]:
        x, y = (rows[key][:: max(len(data) // 8, 1)][:8] for key in "xy")
        shown = {"source": x, "target": y, "made": self.apply(self.module, x=x)}
        return {"samples.png": pictures.sheet(shown, "chw")}

    def predict(self, data: Any) -> np.ndarray:  # type: ignore[override]
        """Pictures in the target's layout and units."""
        made = self.apply(self.module, x=planes(self.features.read(data), self.features))
        shape = self.target.shape
        if self.target.layout == "hwc":
            made = np.moveaxis(made.reshape(-1, *shape[:-3], shape[-1], *shape[-3:-1]), -3, -1)
        return made.reshape(-1, *shape).astype(np.float32)
