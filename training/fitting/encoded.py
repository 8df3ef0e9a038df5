"""What the models of vectors and pictures share: features, an encoder, and taking one over."""

import copy
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from ...agents.encoders import LARGE_IMAGE
from ...errors import SettingError
from ...networks.encoder import Encoder
from ...settings import setting
from ..folder import stored_path
from .config import FitConfig
from .data import Data
from .features import Features
from .loop import Rows
from .model import Model, fit_scaling, read_model

Activation = Literal["relu", "leaky-relu", "elu", "silu", "tanh", "sigmoid", "identity", "maxout"]


@dataclass(frozen=True, kw_only=True)
class LayersConfig(FitConfig):
    """Dense layers"""

    net_arch: tuple[int, ...] = setting((128, 128), "their widths", low=1, high=2**16)
    activation: Activation = setting("relu", "after each")  # noqa: RUF009
    layer_norm: bool = setting(False, "LayerNorm in each")
    dropout: float = setting(0.0, "chance that a unit is dropped in training", low=0, high=0.99)
    drop_connect: float = setting(0.0, "chance that a weight is", low=0, high=0.99)

    def layers(self) -> dict[str, Any]:
        """As an Encoder takes them."""
        names = ("activation", "layer_norm", "dropout", "drop_connect")
        return {"widths": list(self.net_arch)} | {name: getattr(self, name) for name in names}


class FeatureModel(Model):
    """`base` is its Encoder, if it has one."""

    needs_picture: ClassVar[bool] = False
    base: Encoder | None = None

    def __init__(self, config: Any, spec: dict[str, Any], given: Any = None) -> None:
        self.features = Features(spec["features"])
        super().__init__(config, spec, given)

    @classmethod
    def survey(cls, train: Data, config: Any) -> dict[str, Any]:
        spec = Features.survey(train, config, cls.needs_picture).spec
        return {"features": spec | ({} if "columns" in spec else {"array": list(config.inputs)})}

    @property
    def is_large(self) -> bool:
        return self.features.is_picture and math.prod(self.features.shape) >= LARGE_IMAGE**2 // 4

    def new_encoder(self, **options: Any) -> Encoder:
        wide = self.features.spec["dtype"] == "float64"
        self.base = Encoder(list(self.features.shape), self.features.layout, wide=wide, **options)
        return self.base

    def tensors(self, data: Data) -> Rows:
        return {"x": self.features(data.x)}

    def prepare(self, train: Rows) -> None:
        if self.base is not None:
            fit_scaling(self.base.inputs, train["x"])

    def encoder(self) -> Encoder:
        return super().encoder() if self.base is None else copy.deepcopy(self.base)


def encoder_source(path: str | Path) -> FeatureModel:
    model = read_model(stored_path(Path(path).expanduser()))
    if not isinstance(model, FeatureModel):
        raise SettingError(f"a {model.name} has no encoder to pass on")
    return model
