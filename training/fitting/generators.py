"""Models of the data itself: autoencoder, vae, gan and mixture."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from ...errors import SettingError
from ...networks.activations import ACTIVATIONS
from ...networks.autoencoder import VAE, Autoencoder
from ...networks.conv import ConvDecoder
from ...networks.encoder import Encoder
from ...networks.gan import GAN
from ...networks.inputs import Units
from ...networks.mixture import GaussianMixture
from ...networks.mlp import MLP
from ...settings import setting
from . import pictures
from .config import FitConfig
from .data import Data
from .encoded import FeatureModel, LayersConfig
from .loop import Rows
from .model import fit_scaling, seeded

SHOWN = 24  # pictures in a sheet
POINTS = 2000  # in a scatter plot


@dataclass(frozen=True, kw_only=True)
class CodeConfig(LayersConfig):
    """Code. Pictures of 1,024 numbers or more get convolutions in place of the dense layers."""

    code_size: int | None = setting(
        None, "numbers in a code (auto: 32 for large pictures, else up to 8)", low=1, high=2**16
    )


@dataclass(frozen=True, kw_only=True)
class AutoencoderConfig(CodeConfig):
    """Autoencoder"""

    sparsity: float = setting(0.0, "weight of the code's L1 norm", low=0)
    contraction: float = setting(0.0, "weight of the squared norm of the code's Jacobian", low=0)


@dataclass(frozen=True, kw_only=True)
class VAEConfig(CodeConfig):
    """VAE"""

    beta: float = setting(1.0, "weight of the KL term", low=0)


@dataclass(frozen=True, kw_only=True)
class GANConfig(CodeConfig):
    """GAN"""

    r1_weight: float = setting(
        0.03, "weight of the discriminator's squared slope at real rows", low=0
    )


@dataclass(frozen=True, kw_only=True)
class MixtureConfig(FitConfig):
    """Mixture"""

    components: int = setting(3, "Gaussians", low=1, high=10_000)


class Generator(FeatureModel):
    """A table's `target`, if one is named, is only kept out of what is learned."""

    def prepare(self, train: Rows) -> None:
        super().prepare(train)
        fit_scaling(self.module.units, train["x"])

    def sample(self, count: int, seed: int = 0) -> np.ndarray:  # type: ignore[override]
        """New rows, in the data's units."""
        if not hasattr(self.module, "sample"):
            return super().sample(count)
        with seeded(seed):
            samples = self.apply(lambda some: self.module.sample(len(some)), rows=np.zeros(count))
        return samples.reshape(count, *self.features.shape)

    def sample_columns(self, count: int, seed: int) -> dict[str, Any]:  # type: ignore[override]
        samples = self.sample(count, seed)
        if self.features.columns is None and samples.ndim > 2:
            return {"sample": samples}
        return self.features.restore(samples)

    def draw(self, rows: Rows, data: Data) -> dict[str, Any]:
        if not hasattr(self.module, "sample"):
            return {}
        count = SHOWN if self.features.is_picture else POINTS
        return {"samples.png": self.beside(rows["x"][:count], "samples", self.sample(count))}

    def beside(self, real: np.ndarray, name: str, made: np.ndarray) -> Any:
        if self.features.is_picture:
            return pictures.sheet({"real": real, name: made}, self.features.layout)
        return pictures.scatter({"real": real, name: made}, self.features.names)


class Coded(Generator):
    """Its pictures pass through the same filters as an agent's."""

    @property
    def code_size(self) -> int:
        size = math.prod(self.features.shape)
        return self.config.code_size or (32 if self.is_large else min(8, max(size // 2, 1)))

    @property
    def convolves(self) -> bool:
        return self.is_large and len(self.features.shape) <= 3

    def make_units(self) -> Units:
        return Units(self.features.shape, alike=self.features.is_picture)

    def make_encoder(self, outputs: int) -> Encoder:
        body = "mlp"
        if self.convolves:
            body = "dqn-2013" if sorted(self.features.shape)[-2] >= 64 else "small"
        return self.new_encoder(body=body, code_size=outputs, **self.config.layers())

    def make_decoder(self, inputs: int) -> nn.Module:
        config, shape, last = self.config, self.features.shape, self.features.layout == "hwc"
        if self.convolves:
            return ConvDecoder(inputs, (shape[2], *shape[:2]) if last else (1, *shape)[-3:], last)
        dense = MLP(
            inputs, config.net_arch[::-1], ACTIVATIONS[config.activation], config.layer_norm
        )
        return nn.Sequential(dense, nn.Linear(dense.out_features, math.prod(shape)))


class AutoencoderModel(Coded):
    name = "autoencoder"
    Config: ClassVar[type[FitConfig]] = AutoencoderConfig

    def build(self) -> nn.Module:
        parts = self.make_encoder(self.code_size), self.make_decoder(self.code_size)
        return Autoencoder(*parts, self.make_units(), self.config.sparsity, self.config.contraction)

    def measure(self, rows: Rows) -> dict[str, float]:
        """The squared error is in the data's own units."""
        errors = self.apply(lambda x: (self.module(x) - x).flatten(1).square().mean(1), **rows)
        return {"squared_error": float(errors.mean())} | super().measure(rows)

    def draw(self, rows: Rows, data: Data) -> dict[str, Any]:
        real = rows["x"][
            :: max(len(rows["x"]) // (SHOWN if self.features.is_picture else POINTS), 1)
        ]
        rebuilt = self.beside(real, "rebuilt", self.apply(self.module, x=real))
        return {"reconstructions.png": rebuilt} | super().draw(rows, data)

    def predict(self, data: Any) -> np.ndarray:  # type: ignore[override]
        """Each row, rebuilt from its code."""
        return self.apply(self.module, x=self.features.read(data))

    def encode(self, data: Any) -> np.ndarray:
        return self.apply(self.encoder().eval(), x=self.features.read(data))

    def columns(self, data: Any) -> dict[str, Any]:  # type: ignore[override]
        x = self.features.read(data)
        code, rebuilt = self.apply(self.encoder().eval(), x=x), self.apply(self.module, x=x)
        found = {"code": code, "squared error": np.square(rebuilt - x).reshape(len(x), -1).mean(1)}
        table = rebuilt.ndim == 2 or self.features.columns
        return (self.features.restore(rebuilt) if table else {"reconstruction": rebuilt}) | found


class VAEModel(AutoencoderModel):
    name = "vae"
    Config = VAEConfig

    def build(self) -> nn.Module:
        parts = self.make_encoder(2 * self.code_size), self.make_decoder(self.code_size)
        return VAE(*parts, self.make_units(), self.code_size, self.config.beta)

    def encoder(self) -> Encoder:
        """It gives the mean of q(z|x) alone."""
        encoder, size = super().encoder(), self.code_size
        last: Any = encoder.body[-1]
        last.weight, last.bias = (
            nn.Parameter(x.data[:size].clone()) for x in (last.weight, last.bias)
        )
        last.out_features = encoder.out_features = encoder.description["code_size"] = size
        return encoder


class GANModel(Coded):
    name = "gan"
    Config = GANConfig

    def build(self) -> nn.Module:
        """The discriminator reads standard units already, so its own scaling is left at 1."""
        noise, judge = self.config.code_size or 16, self.make_encoder(1)
        judge.inputs.gain.fill_(1)
        self.base = None
        return GAN(self.make_decoder(noise), judge, self.make_units(), noise, self.config.r1_weight)

    def measure(self, rows: Rows) -> dict[str, float]:
        """The energy distance between real rows and samples, in standard units: 0 if alike."""
        real = self.module.units(torch.from_numpy(rows["x"][:1000])).flatten(1)
        made = self.module.units(torch.from_numpy(self.sample(max(len(real), 2)))).flatten(1)
        within = torch.pdist(real).mean().nan_to_num() + torch.pdist(made).mean()
        return {"energy_distance": (2 * torch.cdist(real, made).mean() - within).item()}


class Mixture(Generator):
    name = "mixture"
    Config = MixtureConfig

    def build(self) -> nn.Module:
        unused = ("optimizer", "learning_rate", "weight_penalty", "activation_penalty")
        self.config.refuse(unused, "for a mixture, which has no gradient")
        size = math.prod(self.features.shape)
        if size > 4096:
            raise SettingError(f"a mixture takes up to 4,096 numbers in a row, not {size:,}")
        return GaussianMixture(self.config.components, size)

    def tensors(self, data: Data) -> Rows:
        return {"x": self.features(data.x).reshape(len(data), -1).astype(np.float64)}

    def prepare(self, train: Rows) -> None:
        if len(train["x"]) < self.config.components:
            raise SettingError(f"components must be at most the {len(train['x'])} training rows")
        self.module.start(torch.from_numpy(train["x"]), tries=5 if train["x"][0].size < 200 else 1)

    def measure(self, rows: Rows) -> dict[str, float]:
        return {"log_likelihood": -super().measure(rows)["loss"]}

    def draw(self, rows: Rows, data: Data) -> dict[str, Any]:
        return super().draw({"x": rows["x"].reshape(-1, *self.features.shape)}, data)

    def predict(self, data: Any) -> np.ndarray:  # type: ignore[override]
        """Each row's likeliest component."""
        return self.columns(data)["component"]

    def columns(self, data: Any) -> dict[str, Any]:  # type: ignore[override]
        x = self.features.read(data)
        joint = self.apply(self.module, x=x.reshape(len(x), -1))
        return {"component": joint.argmax(1), "log likelihood": np.logaddexp.reduce(joint, axis=1)}
