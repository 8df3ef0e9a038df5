"""A goal env's reward as a function of goals, by the convention of Gymnasium-Robotics."""

from typing import Any

import numpy as np

from ..errors import EnvError, SettingError
from .task import Task
from .vector import blame

ACHIEVED, DESIRED = "obs['achieved_goal']", "obs['desired_goal']"


class Goals:
    """Calls the env's `compute_reward` and `compute_terminated` on batches of goals."""

    def __init__(self, task: Task) -> None:
        shapes = {leaf.key: leaf.shape for leaf in task.observations.leaves}
        if not (task.goal_reward and shapes.get(ACHIEVED, 0) == shapes.get(DESIRED, 1)):
            raise SettingError(
                "hindsight needs a goal env: a Dict observation with an 'achieved_goal' and a "
                "'desired_goal' of one shape, and a method compute_reward(achieved, desired, info)"
            )
        self._reward, self._terminated = task.goal_reward, task.goal_terminated

    def reward(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return _call(self._reward, "compute_reward", achieved, desired)

    def terminated(
        self, achieved: np.ndarray, desired: np.ndarray, otherwise: np.ndarray
    ) -> np.ndarray:
        """Whether the episode would have ended; `otherwise`, if the env cannot say."""
        if self._terminated is None:
            return otherwise
        return _call(self._terminated, "compute_terminated", achieved, desired).astype(bool)


def _call(function: Any, name: str, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
    """No info is stored, so each row gets an empty one. A method that gives one answer for a whole
    batch is asked row by row."""
    try:
        result = np.asarray(function(achieved, desired, np.full(len(achieved), {})))
        if result.size == 1:
            result = np.array(
                [function(*goals, {}) for goals in zip(achieved, desired, strict=True)]
            )
    except Exception as error:
        raise blame(error, f"{name}, on a batch of goals with empty infos") from error
    if result.size != len(achieved):
        raise EnvError(f"{name} gave shape {result.shape} for {len(achieved)} goals")
    return result.reshape(-1)
