"""Behaviour cloning (Pomerleau 1991): a policy that takes the recorded actions."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from ...agents import policy_file
from ...agents.encoders import NetworkConfig
from ...agents.network import Design, Network
from ...agents.parts.losses import regression_loss
from ...agents.parts.returns import RewardScale, rewards_to_go
from ...agents.policy import Policy
from ...envs.config import EnvConfig
from ...envs.observations import MASK, Obs
from ...envs.recipe import Recipe
from ...envs.record import from_record, to_record
from ...envs.task import Task
from ...errors import EnvError, FileError, SettingError
from ...networks.supervised import Scored
from ...settings import setting
from ..folder import BEST
from .config import FitConfig
from .data import Arrays, Data
from .loop import Rows, chunks
from .model import Model


@dataclass(frozen=True, kw_only=True)
class CloneConfig(FitConfig, NetworkConfig):
    """Cloning"""

    encoder: Literal["auto", "mlp", "small", "dqn-2013", "nature-2015"] = setting(
        "auto", "for images (auto: dqn-2013 from 64x64, else small)"
    )
    env: str | None = setting(None, "the env's id, for a file that collect did not write")
    gamma: float = setting(0.99, "the discount of the values that are learned too", low=0, high=1)


class Imitation(nn.Module):
    """−log π(a|s), and where there are returns, the squared error of V(s) for a critic to come."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def loss(self, action: Tensor, value: Tensor | None = None, **obs: Tensor) -> Scored:
        head, policy = self.network.head, self.network(obs)
        loss, best = -head.log_prob(policy, action).mean(), head.mode(policy)
        exact = not action.is_floating_point()
        logged = {"accuracy": (best == action).all(1)} if exact else {"error": (best - action) ** 2}
        if value is not None:
            loss = (
                loss
                + regression_loss(self.network.value(obs), value / self.network.reward_scale) / 100
            )
        return loss, logged


def read_observations(arrays: Arrays, task: Task, *others: str) -> tuple[Obs, list[np.ndarray]]:
    """The observations of a recording, checked against the task, and its `others` arrays."""
    leaves = task.observations.leaves
    keys = [*(leaf.key for leaf in leaves), *[MASK] * task.masked, *others]
    found = arrays.rows(*(arrays.find(key, ()) or key for key in keys))
    rows = (len(found[0]),)
    try:
        obs = {leaf.key: leaf.conform(x, rows) for leaf, x in zip(leaves, found, strict=False)}
        if task.masked:
            obs[MASK] = task.actions.conform_mask(found[len(leaves)], rows)
    except EnvError as error:
        raise FileError(f"{arrays.source}: {error}") from None
    if fault := task.observations.first_fault(obs):
        raise FileError(f"{arrays.source}, row {fault[0]}: {fault[1]}")
    return obs, found[len(obs) :]


class Clone(Model):
    name, file_name = "clone", BEST
    Config = CloneConfig

    @classmethod
    def read(cls, source: Any, config: CloneConfig) -> Data:
        arrays = Arrays(source)
        about = arrays.about
        if config.env:
            recipe = Recipe(config.env, EnvConfig())
            about = {"task": recipe.task.to_json(), "env": to_record(config.env, recipe.config)}
        if not about:
            raise SettingError(f"{arrays.source} does not say which env it is from: give env")
        try:
            task = _task(about)
        except Exception as error:  # a stranger's file can be wrong in any way
            raise FileError(f"{arrays.source} describes its env wrongly: {error!r}") from None
        name = arrays.find(config.target, ("action", "actions")) or "action"
        x, (actions,) = read_observations(arrays, task, name)
        try:
            x["action"] = task.actions.from_env(actions)
        except ValueError as error:
            raise FileError(f"{arrays.source}: {error}") from None
        if task.masked and not task.actions.allowed(x["action"], x[MASK]):
            raise FileError(f"{arrays.source} has an action that its mask forbids")
        episodes, scale = arrays.episodes, RewardScale(config.gamma)
        if episodes is not None and {"reward", "terminated"} <= set(arrays.arrays):
            _, rewards = arrays.rows(name, "reward")
            ends = np.flatnonzero(np.diff(episodes, append=episodes[-1] + 1)) + 1
            cut = ~arrays["terminated"][ends - 1]  # these are taken to go on at the mean reward
            later = cut * rewards.mean() * scale.horizon
            x["value"] = rewards_to_go(
                rewards, np.diff(ends, prepend=0), config.gamma, later
            ).astype(np.float32)
            scale.add(rewards)
        return Data(
            x, groups=episodes, facts=about | {"scale": scale.value, "values": "value" in x}
        )

    @classmethod
    def survey(cls, train: Data, config: Any) -> dict[str, Any]:
        return train.facts

    def build(self) -> nn.Module:
        design = Design(head="policy+value" if self.spec["values"] else "policy")
        network = Network(_task(self.spec), self.config, design)
        network.reward_scale.fill_(self.spec["scale"])
        return Imitation(network)

    def tensors(self, data: Data) -> Rows:
        return data.x

    def prepare(self, train: Rows) -> None:
        for some in chunks(train):
            self.module.network.fit_inputs({k: torch.from_numpy(v) for k, v in some.items()})

    @property
    def policy(self) -> Policy:
        return Policy(
            self.module.network, from_record(self.spec["env"]), {"agent": self.name, "steps": 0}
        )

    def to_bytes(self) -> bytes:
        return policy_file.to_bytes(self.policy)


def _task(about: dict[str, Any]) -> Task:
    return Task.from_json(about["task"], EnvConfig.pick(from_record(about["env"])).image_layout)
