"""Policy: what you deploy. It takes raw observations and gives legal actions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from ..envs.config import EnvConfig
from ..envs.observations import MASK, Obs
from ..envs.recipe import Recipe
from ..envs.record import MARKER, check_complete
from ..errors import EnvError, SettingError
from ..networks.heads import CategoricalHead, QHead
from .greedy import Greedy
from .parts.memory import MEMORY


class Policy:
    """A network with its normalisation, and the env's name and settings.

    `act` takes one observation. The other methods take one or a batch, and answer in kind.
    A recurrent policy's values and probabilities are those that its next `act` would go by.
    """

    def __init__(
        self, network: Any, env: Mapping[str, Any], notes: Mapping[str, Any] | None = None
    ) -> None:
        self.network, self.task = network, network.task
        self.env = dict(env)  # the source under "env", and the settings of EnvConfig
        self.notes = dict(notes or {})  # the agent, the steps trained, the evaluation's mean
        self.folder: Path | None = None  # its run folder: no module is imported from there
        self._device = network.reward_scale.device
        self._sampling = torch.Generator().manual_seed(0)
        self._greedy: Greedy | None = None
        self.reset()

    def __repr__(self) -> str:
        agent, steps = self.notes.get("agent"), self.notes.get("steps")
        return f"Policy({agent} on {self.env['env']}, {steps} steps)"

    def reset(self) -> None:
        """Forget the episode so far. A recurrent policy needs this before each new one."""
        self._state = np.zeros((1, self.network.state_size), np.float32)

    def act(self, obs: Any, mask: Any = None) -> Any:
        """The greedy action for one observation, which a recurrent policy then remembers."""
        if not (self._greedy and self._greedy.fits(self.network)):
            self._greedy = Greedy(self.network)
        actions, after = self._greedy.choose(_with_state(self._batch(obs, mask, ()), self._state))
        if after is not None:
            self._state = after.numpy().copy()
        action = self.task.actions.to_env(actions.numpy())[0]
        return action.item() if isinstance(self.task.actions.space, gym.spaces.Discrete) else action

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        mask: Any = None,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Stable-Baselines3's protocol: a recurrent policy returns a state to pass back, and
        forgets it where `episode_start` is true. `action_masks` is sb3-contrib's name for `mask`.
        """
        rows = self._rows(observation)
        batch = self._batch(observation, action_masks if mask is None else mask, rows)
        before = np.zeros((*(rows or (1,)), self.network.state_size), np.float32)
        if state is not None and before.size:
            if np.shape(state) != before.shape:
                raise SettingError(f"state must be what predict returned, of shape {before.shape}")
            before[:] = state
            before[np.flatnonzero(episode_start)] = 0
        actions, after = self.choose(batch, before, deterministic)
        actions = self.task.actions.to_env(actions)
        return (actions if rows else actions[0, ...]), (after if after.size else None)

    def q_values(self, obs: Any, mask: Any = None) -> np.ndarray:
        """Q(s, ·) in the env's reward units; minus infinity for masked actions."""
        if not isinstance(self.network.head, QHead):
            raise SettingError("this policy has no Q-values: use action_probabilities or value")
        return self._answer(obs, mask, lambda x: self.network(x) * self.network.reward_scale)

    def action_probabilities(self, obs: Any, mask: Any = None) -> np.ndarray:
        """π(·|s), the parts of a MultiDiscrete or MultiBinary action side by side."""
        head = self.network.head
        if not isinstance(head, CategoricalHead):
            other = "q_values" if isinstance(head, QHead) else "act or predict"
            raise SettingError(f"this policy has no action probabilities: use {other}")
        return self._answer(obs, mask, lambda x: head.probabilities(self.network(x)))

    def value(self, obs: Any, mask: Any = None) -> Any:
        """V(s) in the env's reward units: the critic's estimate, or the best Q-value."""
        if isinstance(self.network.head, QHead):
            return self.q_values(obs, mask).max(-1)
        if self.network.critic is None:
            raise SettingError("this policy learned no values: it has no critic")
        if self.task.masked and mask is None:  # a critic does not read the mask
            mask = np.ones((*self._rows(obs), sum(self.task.actions.counts)), bool)
        return self._answer(obs, mask, lambda x: self.network.value(x) * self.network.reward_scale)

    def make_env(self, render_mode: str | None = None) -> gym.Env:
        """The single env that this was trained on, with its arguments and wrappers."""
        return self.recipe().make(render_mode)

    @property
    def from_factory(self) -> bool:
        return not isinstance(self.env["env"], str) or self.env["env"].startswith(MARKER)

    def recipe(self, **changes: Any) -> Recipe:
        values = self.env | changes
        check_complete(values)
        return Recipe(values["env"], EnvConfig.pick(values), self.folder)

    def choose(
        self, batch: Obs, state: np.ndarray, deterministic: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """The agent's own actions for a batch from a Collector, and each row's next state."""
        head = self.network.head
        with torch.inference_mode():
            output, after = self.network.step(self._tensors(batch, state))
            greedy = deterministic or isinstance(head, QHead)
            actions = head.mode(output) if greedy else head.sample(output, self._sampling)
        return actions.numpy(force=True), state if after is None else after.numpy(force=True)

    def _answer(self, obs: Any, mask: Any, compute: Any) -> Any:
        rows = self._rows(obs)
        tensors = self._tensors(self._batch(obs, mask, rows), self._state.repeat(rows or 1, axis=0))
        with torch.inference_mode():
            result = compute(tensors).numpy(force=True)
        return result if rows else result[0]

    def _tensors(self, batch: Obs, state: np.ndarray) -> dict[str, Tensor]:
        batch = _with_state(batch, state)
        return {key: torch.from_numpy(array).to(self._device) for key, array in batch.items()}

    def _rows(self, obs: Any) -> tuple[int, ...]:
        """(B,) for a batch, and () for one observation."""
        leaf = self.task.observations.leaves[0]
        shape = np.shape(leaf.find(obs))
        return shape[:1] if len(shape) == len(leaf.shape) + 1 else ()

    def _batch(self, obs: Any, mask: Any, rows: tuple[int, ...]) -> Obs:
        observations = self.task.observations
        if mask is None and self.task.masked:
            raise SettingError("this policy was trained with action masks: pass mask=...")
        if mask is not None and not self.task.actions.counts:
            raise SettingError("this policy's actions are continuous, so no mask applies")
        try:
            batch = {leaf.key: leaf.conform(leaf.find(obs), rows) for leaf in observations.leaves}
            if mask is not None:
                batch[MASK] = self.task.actions.conform_mask(mask, rows)
        except EnvError as error:
            raise SettingError(str(error)) from None
        batch = {key: np.array(x if rows else x[None], order="C") for key, x in batch.items()}
        if fault := observations.first_fault(batch):
            raise SettingError(fault[1])
        return batch


def _with_state(batch: Obs, state: np.ndarray) -> Obs:
    return batch | {MEMORY: state} if state.size else batch
