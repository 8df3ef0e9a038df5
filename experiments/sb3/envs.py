"""Canter's Collector as an SB3 VecEnv, so that both sides meet the very same envs."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from ...envs.collector import Collector
from ...envs.observations import Obs


class CollectorEnv(VecEnv):
    """SB3 takes only flat Dicts, so any tree becomes one. It ignores masks."""

    def __init__(self, collector: Collector) -> None:
        self.collector, task = collector, collector.task
        self.leaves = task.observations.leaves
        parts = {str(i): leaf.space for i, leaf in enumerate(self.leaves)}
        observations = spaces.Dict(list(parts.items())) if self.leaves[0].path else parts["0"]
        super().__init__(collector.envs.count, observations, task.actions.space)

    def _shaped(self, obs: Obs, rows: Any = slice(None)) -> Any:
        parts = {str(i): obs[leaf.key][rows] for i, leaf in enumerate(self.leaves)}
        return parts if self.leaves[0].path else parts["0"]

    def reset(self) -> Any:
        return self._shaped(self.collector.obs)

    def step_async(self, actions: np.ndarray) -> None:
        self.collector.send(self.collector.task.actions.from_env(actions))

    def step_wait(self) -> Any:
        step = self.collector.receive()
        done = step.terminated | step.truncated
        infos: list[dict[str, Any]] = [{} for _ in done]
        for row in np.flatnonzero(done):
            infos[row]["terminal_observation"] = self._shaped(step.next_obs, row)
            infos[row]["TimeLimit.truncated"] = not step.terminated[row]
        return self.reset(), step.reward.astype(np.float32), done, infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if attr_name != "render_mode":
            raise AttributeError(attr_name)
        return [None] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise AttributeError(attr_name)

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        raise AttributeError(method_name)

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs

    def close(self) -> None:
        self.collector.envs.close()
