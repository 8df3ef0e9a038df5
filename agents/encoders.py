"""Input layers and encoders, chosen from an observation space."""

import copy
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from ..envs.observations import Leaf, Observations
from ..envs.task import Task
from ..errors import SettingError
from ..networks import conv, inputs
from ..networks.activations import ACTIVATIONS
from ..networks.combined import Combined
from ..networks.encoder import Encoder
from ..networks.mlp import MLP
from ..settings import Settings, setting

LARGE_IMAGE = 64  # from this shorter side on, the Atari filters fit


@dataclass(frozen=True, kw_only=True)
class NetworkConfig(Settings):
    """Network"""

    encoder: Literal["auto", "mlp", "small", "dqn-2013", "nature-2015", "custom", "fitted"] = (
        setting(
            "auto",
            "for images (auto: dqn-2013 from 64x64, else small); a fit's folder; any nn.Module",
        )
    )
    net_arch: tuple[int, ...] = setting((128, 128), "widths of the MLP", low=1, high=2**16)
    activation: Literal["relu", "tanh", "elu", "silu"] = setting("relu", "of the MLP")
    layer_norm: bool = setting(True, "LayerNorm after each dense layer")
    he_init: bool = setting(False, "He initialisation for the encoder, in place of torch's")
    normalize_obs: bool = setting(True, "standardise vectors, and centre images on their mean")
    log_std_init: float = setting(
        -0.5, "Box actions: the first log deviation, where the bounds are at -1 and 1", high=5
    )


def is_heavy(task: Task, config: NetworkConfig) -> bool:
    """Whether the network is large enough for threads and bf16 to pay."""
    sizes = [math.prod(leaf.shape) for leaf in task.observations.leaves if leaf.is_image]
    return config.encoder != "mlp" and max(sizes, default=0) >= LARGE_IMAGE**2


def dense_work(config: NetworkConfig, rows: int) -> int:
    """The multiplications between hidden layers, on this many rows."""
    return rows * sum(a * b for a, b in itertools.pairwise(config.net_arch))


def input_layers(observations: Observations, config: NetworkConfig) -> nn.ModuleList:
    if config.encoder in conv.ENCODERS and not any(leaf.is_image for leaf in observations.leaves):
        raise SettingError(f"encoder {config.encoder} is for images, and this env gives none")
    if config.encoder == "fitted":  # which has an input layer of its own
        return nn.ModuleList([nn.Identity()])
    return nn.ModuleList(_input_layer(leaf, config) for leaf in observations.leaves)


def build_encoder(
    observations: Observations,
    layers: Sequence[Any],
    config: NetworkConfig,
    custom: nn.Module | None,
    shallow: bool = False,
) -> tuple[nn.Module, int]:
    """What reads the input layers, and its width. A `shallow` one passes vectors on as they are."""

    def mlp(size: int, widths: tuple[int, ...]) -> MLP:
        return MLP(size, widths, ACTIVATIONS[config.activation], config.layer_norm)

    if config.encoder == "fitted":
        leaf, *others = observations.leaves
        if not isinstance(custom, Encoder):
            raise SettingError("for encoder, give the folder of a fit")
        if others or leaf.shape != custom.shape or leaf.kind == "categories":
            raise SettingError(
                f"the fitted encoder reads arrays of shape {custom.shape}, but this env gives "
                f"{' '.join(str(observations.space).split())[:200]}"
            )
        top = mlp(custom.out_features, () if shallow else config.net_arch)
        return nn.Sequential(copy.deepcopy(custom), top), top.out_features
    if custom is not None:  # a copy, so that one run's weights never start another's
        encoder = UserEncoder(copy.deepcopy(custom).cpu(), observations)
        return encoder, _measure(encoder, layers)
    if config.encoder == "custom":
        raise SettingError(
            "this network has an encoder of its own, and no file can hold code: "
            "from Python, pass the nn.Module as encoder=..."
        )

    several, deep = len(layers) > 1, () if shallow else config.net_arch
    mixed = several and any(leaf.is_image for leaf in observations.leaves)
    branches: list[Any] = []
    for leaf, layer in zip(observations.leaves, layers, strict=True):
        if isinstance(layer, inputs.Pixels):
            branches.append(_image_encoder(layer.shape, config))
        else:  # beside an image's many features, a few raw numbers would be drowned out
            size = int(leaf.counts.sum()) if leaf.kind == "categories" else math.prod(leaf.shape)
            branches.append(mlp(size, config.net_arch[:1] if mixed else () if several else deep))
    built, features = branches[0], branches[0].out_features
    if several:
        trunk = mlp(sum(branch.out_features for branch in branches), deep[-1:] if mixed else deep)
        built, features = Combined(branches, trunk), trunk.out_features
    if config.he_init:
        conv.he_init(built)
    return built, features


class UserEncoder(nn.Module):
    """Gives a user's module its inputs contiguous, and nested as the observation space is."""

    def __init__(self, module: nn.Module, observations: Observations) -> None:
        super().__init__()
        self.module, self.observations = module, observations

    def forward(self, prepared: Tensor | list[Tensor]) -> Tensor:
        tensors = prepared if isinstance(prepared, list) else [prepared]
        pairs = zip(self.observations.leaves, tensors, strict=True)
        return self.module(self.observations.nest({leaf.path: x.contiguous() for leaf, x in pairs}))


def _measure(encoder: UserEncoder, layers: Sequence[Any]) -> int:
    """The width of a user's encoder, found by running it."""
    prepared = []
    for leaf, layer in zip(encoder.observations.leaves, layers, strict=True):
        blank = np.full((2, *leaf.shape), getattr(leaf.space, "start", 0), leaf.dtype)
        prepared.append(layer(torch.from_numpy(blank)))
    try:
        with torch.no_grad():
            features = encoder.eval()(prepared)
    except Exception as error:
        shapes = [tuple(x.shape) for x in prepared]
        raise SettingError(f"the encoder fails on a batch of shape {shapes}: {error}") from error
    if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 2:
        got = tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
        raise SettingError(f"the encoder must return [batch, features], but for 2 rows gave {got}")
    return features.shape[1]


def _input_layer(leaf: Leaf, config: NetworkConfig) -> nn.Module:
    if leaf.kind == "categories":
        return inputs.OneHot(leaf.counts.tolist(), np.ravel(leaf.space.start).tolist())
    if leaf.is_image:
        high = float(np.max(getattr(leaf.space, "high", 1)))
        return inputs.Pixels(leaf.shape, leaf.kind == "hwc", high if 0 < high <= 2**16 else 1.0)
    if not config.normalize_obs:
        return inputs.Flatten()
    wide = leaf.dtype.itemsize > (4 if leaf.dtype.kind == "f" else 2)
    return inputs.Standardise(math.prod(leaf.shape), wide)


def _image_encoder(shape: tuple[int, int, int], config: NetworkConfig) -> nn.Module:
    if config.encoder == "mlp":
        dense = MLP(
            math.prod(shape), config.net_arch, ACTIVATIONS[config.activation], config.layer_norm
        )
        flat: Any = nn.Sequential(nn.Flatten(), dense)
        flat.out_features = dense.out_features
        return flat
    automatic = "dqn-2013" if min(shape[1:]) >= LARGE_IMAGE else "small"
    name = automatic if config.encoder == "auto" else config.encoder
    try:
        return conv.ENCODERS[name](shape, config.layer_norm)
    except ValueError as error:
        raise SettingError(f"encoder {name}: {error}; use small") from None
