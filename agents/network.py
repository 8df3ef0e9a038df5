"""An agent's network: input layers, encoder, memory, head and critic, sized from the task."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from ..envs.observations import MASK
from ..envs.task import Task
from ..networks import heads, inputs
from ..networks.activations import ACTIVATIONS
from ..networks.heads import in_float32
from ..networks.mlp import MLP, MLPEnsemble
from ..networks.noisy import make_noisy
from ..networks.recurrent import Recurrent
from ..settings import Settings, setting
from .encoders import NetworkConfig, build_encoder, input_layers
from .parts.memory import FIRST, MEMORY, WANTED

Head = Literal["q", "dueling", "policy", "policy+value", "shared", "squashed", "deterministic"]
Tensors = Mapping[str, Tensor]


@dataclass(frozen=True, kw_only=True)
class Design(Settings):
    """What an agent puts after its encoder. A policy file stores it.

    "policy+value" has V(s) on an encoder of its own, and "shared" on the policy's. "squashed"
    and "deterministic" are actors, with `n_critics` functions Q(s, a).
    """

    head: Head = "policy"
    recurrent: Literal["none", "lstm", "gru"] = "none"
    memory_size: int = setting(64, "", low=1)
    distributional: Literal["none", "c51", "quantile"] = "none"
    atoms: int = setting(51, "", low=2)
    noisy: bool = False
    noisy_sigma: float = 0.5
    n_critics: int = setting(2, "", low=0)
    # For policies from Stable-Baselines3: dense layers after its filters, and gSDE's clipped mean.
    trunk: tuple[int, ...] = setting((), "", low=1)
    clip_mean: float = 0.0


class Network(nn.Module):
    """Raw observations → the head's output.

    Values are learned in units of `reward_scale`, and `Policy` multiplies it back in.
    """

    reward_scale: Tensor

    def __init__(
        self, task: Task, config: NetworkConfig, design: Design, custom: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.task, self.config, self.design = task, config, design
        observations = task.observations
        self.inputs = input_layers(observations, config)
        layers = list(self.inputs)
        self._readers = list(zip([leaf.key for leaf in observations.leaves], layers, strict=True))
        self.encoder, features = build_encoder(observations, layers, config, custom)
        if design.trunk:
            trunk = MLP(features, design.trunk, ACTIVATIONS[config.activation])
            self.encoder, features = nn.Sequential(self.encoder, trunk), trunk.out_features
        self.recurrent, self.state_size = None, 0
        if design.recurrent != "none":
            self.recurrent = Recurrent(features, design.memory_size, design.recurrent)
            features, self.state_size = features + design.memory_size, self.recurrent.state_size
        self.head: Any = _head(task, config, design, features)
        for part in (self.head, self.encoder)[: 2 if custom is None else 1] if design.noisy else ():
            make_noisy(part, design.noisy_sigma)
        self.critic: Any = None
        if design.head == "shared":
            self.critic = heads.ValueHead(features)
        elif design.head == "policy+value":
            encoder, features = build_encoder(observations, layers, config, custom)
            self.critic = nn.Sequential(encoder, heads.ValueHead(features))
        elif design.head in ("squashed", "deterministic") and design.n_critics:
            encoder, features = build_encoder(observations, layers, config, custom, shallow=True)
            shape = (config.net_arch, ACTIVATIONS[config.activation], config.layer_norm)
            critics = MLPEnsemble(design.n_critics, features + task.actions.size, *shape)
            self.critic = nn.Sequential(encoder, critics)
        self.register_buffer("reward_scale", torch.ones(()))
        self.eval()

    def forward(self, obs: Tensors) -> Tensor:
        return self.step(obs)[0]

    def step(self, obs: Tensors) -> tuple[Tensor, Tensor | None]:
        """The head's output, and the recurrent state after these observations."""
        features, state = self._features(self._prepare(obs), obs)
        return in_float32(self.head, features, obs.get(MASK)), state

    def distributions(self, obs: Tensors) -> Tensor:
        return in_float32(self.head.distributions, self._features(self._prepare(obs), obs)[0])

    def value(self, obs: Tensors) -> Tensor:
        """V(s); for an actor, the least Q(s, a) of its greedy action."""
        if self.design.head == "shared":
            return self.policy_and_value(obs)[1]
        if self.design.head == "policy+value":
            return in_float32(self.critic[1], self.critic[0](self._prepare(obs)))
        return self.q(obs, self.head.mode(self(obs))).amin(0)

    def policy_and_value(self, obs: Tensors) -> tuple[Tensor, Tensor]:
        prepared = self._prepare(obs)
        features = self._features(prepared, obs)[0]
        policy = in_float32(self.head, features, obs.get(MASK))
        if self.design.head == "shared":
            return policy, in_float32(self.critic, features)
        return policy, in_float32(self.critic[1], self.critic[0](prepared))

    def q(self, obs: Tensors, action: Tensor) -> Tensor:
        """Q(s, a) by each critic, [n_critics, B]."""
        encoder, critics = self.critic
        return critics(torch.cat([encoder(self._prepare(obs)), action], dim=1))

    def fit_inputs(self, obs: Tensors) -> None:
        """Add a batch of observations to the statistics that normalise them."""
        for key, layer in self._readers if self.config.normalize_obs else ():
            if isinstance(layer, inputs.Standardise | inputs.Pixels):
                layer.fit(obs[key])

    def describe(self) -> dict[str, Any]:
        """What builds this network again."""
        config = NetworkConfig.pick(self.config.as_dict())
        fitted = {} if self.fitted is None else {"fitted": self.fitted.description}
        return {"network": config.as_dict(), "design": self.design.as_dict(), **fitted}

    @property
    def fitted(self) -> Any:
        """The encoder that was taken from a fit, if one was."""
        return next(self.encoder.children()) if self.config.encoder == "fitted" else None

    def _prepare(self, obs: Tensors) -> Any:
        prepared = [layer(obs[key]) for key, layer in self._readers]
        return prepared[0] if len(prepared) == 1 else prepared

    def _features(self, prepared: Any, obs: Tensors) -> tuple[Tensor, Tensor | None]:
        """The head reads the present beside the memory, which so need not carry it."""
        present = self.encoder(prepared)
        if self.recurrent is None:
            return present, None
        present, state = present.float(), None
        with torch.autocast(present.device.type, enabled=False):
            if FIRST in obs:
                recalled = self.recurrent.end_to_end(present, obs[FIRST], obs[MEMORY])
            else:
                outputs, state = self.recurrent(present[:, None], obs[MEMORY])
                recalled = outputs[:, 0]
        features = torch.cat([present, recalled], dim=1)
        return features[obs[WANTED]] if WANTED in obs else features, state


def _head(task: Task, config: NetworkConfig, design: Design, features: int) -> nn.Module:
    counts, size, dueling = task.actions.counts, task.actions.size, design.head == "dueling"
    if design.distributional != "none":
        kind = heads.C51Head if design.distributional == "c51" else heads.QuantileHead
        return kind(features, counts[0], design.atoms, dueling)
    if design.head in ("q", "dueling"):
        return (heads.DuelingHead if dueling else heads.QHead)(features, counts[0])
    if design.head == "squashed":
        return heads.SquashedGaussianHead(features, size, design.clip_mean)
    if design.head == "deterministic":
        return heads.DeterministicHead(features, size)
    if counts:
        return heads.CategoricalHead(features, counts)
    return heads.GaussianHead(features, size, config.log_std_init)
