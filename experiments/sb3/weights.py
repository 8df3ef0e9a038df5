"""An SB3 policy's weights as a Canter network that takes the same greedy actions."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from ...agents.encoders import NetworkConfig
from ...agents.network import Design, Network
from ...envs.observations import Leaf, Observations
from ...envs.task import Task
from ...errors import SettingError
from ...networks.inputs import Standardise

# By a name that only that family has: where its features, hidden layers and last layer are.
_FAMILIES = {
    "q_net.q_net.0.weight": ("q", "q_net.features_extractor", "q_net.q_net", None),
    "action_net.weight": (
        "policy",
        "pi_features_extractor",
        "mlp_extractor.policy_net",
        "action_net",
    ),
    "actor.log_std.weight": ("squashed", "actor.features_extractor", "actor.latent_pi", "actor.mu"),
    "actor.log_std": ("squashed", "actor.features_extractor", "actor.latent_pi", "actor.mu.0"),
    "actor.mu.0.weight": ("deterministic", "actor.features_extractor", "actor.mu", None),
}
_ACTIVATIONS = {"ReLU": "relu", "Tanh": "tanh", "ELU": "elu", "SiLU": "silu"}
# These shape training, or show in the weights, and so need no reading.
_HARMLESS = {
    "net_arch",
    "ortho_init",
    "log_std_init",
    "optimizer_class",
    "optimizer_kwargs",
    "use_sde",
}
_HARMLESS |= {
    "n_critics",
    "share_features_extractor",
    "full_std",
    "use_expln",
    "features_extractor_kwargs",
}
_READ = {
    "activation_fn",
    "squash_output",
    "clip_mean",
    "features_extractor_class",
    "normalize_images",
}


def refuse(what: str) -> SettingError:
    return SettingError(f"this SB3 model cannot be carried over: {what}")


def is_picture(leaf: Leaf) -> bool:
    """By SB3's rule, which divides such an observation by 255."""
    space = leaf.space
    bytes_ = isinstance(space, spaces.Box) and leaf.dtype == np.uint8 and len(leaf.shape) == 3
    return bytes_ and not space.low.any() and bool((space.high == 255).all())


def layout_for(task: Task) -> str:
    """The `image_layout` under which Canter sees the observation as SB3 does."""
    leaf, *others = task.observations.leaves
    if others and any(map(is_picture, task.observations.leaves)):
        raise refuse("it reads pictures as parts of a Dict")
    return "flat" if not is_picture(leaf) else "chw" if np.argmin(leaf.shape) == 0 else "hwc"


def to_network(
    state: Mapping[str, Tensor],
    options: Mapping[str, Any],
    task: Task,
    statistics: Mapping[str, Any] | None,
    reorder: bool = True,
) -> Network:
    """`options` are its policy_kwargs; `statistics` are VecNormalize's, if it scaled observations.
    Without `reorder`, it read a Dict's parts in Canter's order already."""
    task = dataclasses.replace(
        task, observations=Observations(task.observations.space, layout_for(task))
    )
    marker = next((name for name in _FAMILIES if name in state), None)
    if marker is None or any("lstm" in name for name in state):
        raise refuse("it is not a DQN, A2C, PPO, SAC or TD3 policy")
    head, extractor, hidden, last = _FAMILIES[marker]
    activation = _activation(options, "Tanh" if head == "policy" else "ReLU")
    dense = _layers(state, hidden) + (
        [(state[f"{last}.weight"], state[f"{last}.bias"])]
        if last and f"{last}.weight" in state
        else _layers(state, "actor.mu")
        if last
        else []
    )
    extractor = extractor if any(k.startswith(extractor) for k in state) else "features_extractor"
    own = {k.removeprefix(f"{extractor}.") for k in state if k.startswith(f"{extractor}.")}
    convolves = bool(own)
    if own - {
        f"{layer}.{x}"
        for layer in ("cnn.0", "cnn.2", "cnn.4", "linear.0")
        for x in ("weight", "bias")
    }:
        raise refuse("it has a features extractor of its own")
    widths = tuple(len(bias) for _, bias in dense[:-1])
    if convolves:
        (weight, bias), convs = (
            *_layers(state, f"{extractor}.linear"),
            _layers(state, f"{extractor}.cnn"),
        )
        weight = weight.reshape(len(weight), 64, -1).transpose(1, 2).flatten(1)  # channels go last
        dense = [*convs, (weight, bias), *dense]
    elif reorder:
        dense[0] = (_reordered(dense[0][0], task), dense[0][1])
    head = "deterministic" if head == "policy" and options.get("squash_output") else head
    config = NetworkConfig(
        encoder="nature-2015" if convolves else "mlp",
        net_arch=() if convolves else widths,
        activation=activation,  # type: ignore[arg-type]
        layer_norm=False,
        normalize_obs=statistics is not None,
    )
    clip = float(options.get("clip_mean", 2.0)) if marker == "actor.log_std" else 0.0
    design = Design(head=head, n_critics=0, trunk=widths if convolves else (), clip_mean=clip)  # type: ignore[arg-type]
    with torch.random.fork_rng([]):
        network = Network(task, config, design)
    dense[-1] = _last_layer(*dense[-1], network, state)
    layers = [m for m in network.modules() if isinstance(m, torch.nn.Linear | torch.nn.Conv2d)]
    ours, theirs = (
        [tuple(w.shape) for w in ws] for ws in ([m.weight for m in layers], [w for w, _ in dense])
    )
    if ours != theirs:
        raise refuse(f"its layers are {theirs}, where this env and SB3's usual network need {ours}")
    for layer, (weight, bias) in zip(layers, dense, strict=True):
        layer.weight.data.copy_(weight), layer.bias.data.copy_(bias)  # type: ignore[union-attr]
    if statistics is not None:
        _normalise(network, statistics)
    return network


def _activation(options: Mapping[str, Any], default: str) -> str:
    def name(key: str, otherwise: str) -> str:
        return str(options.get(key, otherwise)).removeprefix("<class '").removesuffix("'>")

    for key in options.keys() - _HARMLESS - _READ:
        if not key.startswith(":"):
            raise refuse(f"its policy_kwargs have {key}")
    if not name("features_extractor_class", "stable_baselines3.").startswith("stable_baselines3."):
        raise refuse(f"its features extractor is {name('features_extractor_class', '')}")
    if str(options.get("normalize_images", True)) != "True":
        raise refuse("it has normalize_images off")
    found = name("activation_fn", default).removeprefix("torch.nn.modules.activation.")
    if found not in _ACTIVATIONS:
        raise refuse(f"its activation is {found}, and not one of {', '.join(_ACTIVATIONS)}")
    return _ACTIVATIONS[found]


def _layers(state: Mapping[str, Tensor], prefix: str) -> list[tuple[Tensor, Tensor]]:
    found = (re.fullmatch(rf"{re.escape(prefix)}\.(\d+)\.weight", name) for name in state)
    places = sorted(int(match[1]) for match in found if match)
    return [(state[f"{prefix}.{i}.weight"], state[f"{prefix}.{i}.bias"]) for i in places]


def in_sb3_order(observations: Observations) -> list[Leaf]:
    space, leaves = observations.space, observations.leaves
    keys = list(space.spaces) if isinstance(space, spaces.Dict) else []
    return sorted(leaves, key=lambda leaf: keys.index(leaf.path[0]) if keys else 0)


def _reordered(weight: Tensor, task: Task) -> Tensor:
    """SB3 joins a Dict's parts in the space's order, and Canter in that of their names."""
    order = in_sb3_order(task.observations)
    sizes = [
        int(x.counts.sum()) if x.kind == "categories" else int(np.prod(x.shape)) for x in order
    ]
    if sum(sizes) != weight.shape[1]:
        raise refuse(f"it reads {weight.shape[1]} numbers, but this env gives {sum(sizes)}")
    parts = dict(zip((leaf.key for leaf in order), weight.split(sizes, dim=1), strict=True))
    return torch.cat([parts[leaf.key] for leaf in task.observations.leaves], dim=1)


def _last_layer(
    weight: Tensor, bias: Tensor, network: Network, state: Mapping[str, Tensor]
) -> tuple[Tensor, Tensor]:
    actions, head = network.task.actions, network.design.head
    if isinstance(actions.space, spaces.MultiBinary):  # a logit becomes the second of two
        weight, bias = (
            torch.stack([torch.zeros_like(x), x], dim=1).flatten(0, 1) for x in (weight, bias)
        )
    elif head == "squashed":  # with gSDE, the spread is not carried over
        spread = [state.get(f"actor.log_std.{name}") for name in ("weight", "bias")]
        none = (torch.zeros_like(weight), torch.full_like(bias, -10))
        weight, bias = (
            torch.cat([x, z if y is None else y])
            for x, y, z in zip((weight, bias), spread, none, strict=True)
        )
    elif (
        head == "policy" and not actions.counts and len(bias) == actions.size
    ):  # in the env's units
        zero, one = (
            torch.from_numpy(actions.from_env(np.full((1, actions.size), x))[0]) for x in (0.0, 1.0)
        )
        weight, bias = weight * (one - zero)[:, None], bias * (one - zero) + zero
        log_std = state["log_std"] if state["log_std"].ndim == 1 else torch.full_like(bias, -10)
        network.head.log_std.data.copy_(log_std + (one - zero).log())
    return weight, bias


def _normalise(network: Network, statistics: Mapping[str, Any]) -> None:
    """`statistics` has "mean" and "var" or, for a Dict's part, "mean.KEY" and "var.KEY"."""
    if float(statistics.get("clip_obs", 10)) != Standardise.LIMIT:
        raise refuse(f"its VecNormalize clips at {statistics['clip_obs']}, and not at 10")
    for leaf, layer in zip(network.task.observations.leaves, network.inputs, strict=True):
        names = [".".join([kind, *map(str, leaf.path)]) for kind in ("mean", "var")]
        if leaf.kind == "categories" and names[0] not in statistics:
            continue
        if not isinstance(layer, Standardise):
            raise refuse("its VecNormalize scales pictures")
        mean, variance = (np.asarray(statistics.get(name, ()), float).ravel() for name in names)
        if (
            not mean.size == variance.size == layer.size
            or not (np.isfinite(mean) & (variance >= 0)).all()
        ):
            raise refuse(f"its statistics need {' and '.join(names)}, of {layer.size} numbers each")
        for buffer, value in (
            (layer.mean, mean),
            (layer.average, mean),
            (layer.variance, variance),
        ):
            buffer.copy_(torch.from_numpy(value))
        layer.gain.copy_((layer.variance + float(statistics.get("epsilon", 1e-8))).rsqrt())
        layer.count.fill_(1e5)  # so that training on from it moves them only slowly
