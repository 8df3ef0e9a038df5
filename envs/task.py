"""Task: all that an agent is told about an env. It is stored, as JSON, with a policy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import SettingError
from .actions import Actions
from .observations import Observations

LARGEST_SPACE = 2**26  # numbers in an observation or action, a category counting for one each


@dataclass(frozen=True)
class Task:
    observations: Observations
    actions: Actions
    masked: bool = False  # an action mask travels with each observation
    atari: bool = False
    stacked: bool = False  # observations are known to be stacks of successive frames
    episode_limit: int | None = None
    # What only some envs offer. None of it is stored, or sent to a worker.
    transitions: Any = None  # P[state][action]: [(probability, next state, reward, terminated)]
    goal_reward: Callable[..., Any] | None = None
    goal_terminated: Callable[..., Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(("transitions", "goal_reward", "goal_terminated"))

    @property
    def kind(self) -> str:
        """What presets are chosen by."""
        if not any(leaf.is_image for leaf in self.observations.leaves):
            return "vector"
        return "atari" if self.atari else "image"

    def to_json(self) -> dict[str, Any]:
        return {
            "observation_space": _describe(self.observations.space),
            "action_space": _describe(self.actions.space),
            "masked": self.masked,
            "atari": self.atari,
        }

    @staticmethod
    def from_json(data: dict[str, Any], image_layout: str) -> "Task":
        return Task(
            Observations(_rebuild(data["observation_space"], [LARGEST_SPACE]), image_layout),
            Actions(_rebuild(data["action_space"], [LARGEST_SPACE])),
            masked=bool(data["masked"]),
            atari=bool(data["atari"]),
        )

    def check_fits(self, other: "Task") -> None:
        """Raise unless what was learned on this task can act on the other."""
        if _outline(self.observations) != _outline(other.observations):
            raise SettingError(
                f"the policy reads {_brief(self.observations.space)}, "
                f"but this env gives {_brief(other.observations.space)}"
            )
        if _describe(self.actions.space) != _describe(other.actions.space):
            raise SettingError(
                f"the policy acts in {_brief(self.actions.space)}, "
                f"but this env takes {_brief(other.actions.space)}"
            )
        if self.masked and not other.masked:
            raise SettingError("the policy was trained with action masks, but this env gives none")


def _outline(observations: Observations) -> list[Any]:
    """Leaves without the bounds of a Box, which may differ between variants of an env."""
    return [
        (leaf.key, leaf.space if leaf.kind == "categories" else leaf.shape, leaf.dtype.kind == "f")
        for leaf in observations.leaves
    ]


def _brief(space: Any) -> str:
    return " ".join(str(space).split())[:200]


def _compact(array: Any) -> Any:
    array = np.asarray(array)
    return array.flat[0].item() if (array == array.flat[0]).all() else array.tolist()


def _describe(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        parts = sorted(space.spaces.items(), key=lambda item: str(item[0]))
        return {"type": "Dict", "parts": [[key, _describe(part)] for key, part in parts]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [_describe(part) for part in space.spaces]}
    data = {"shape": [int(side) for side in space.shape], "dtype": space.dtype.name}
    if isinstance(space, spaces.Box):
        return {"type": "Box", **data, "low": _compact(space.low), "high": _compact(space.high)}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", **data}
    name, n = ("MultiDiscrete", space.nvec) if space.shape else ("Discrete", space.n)
    return {"type": name, **data, "n": _compact(n), "start": _compact(space.start)}


def _rebuild(data: dict[str, Any], budget: list[int]) -> spaces.Space:
    """`budget` holds the numbers still allowed, so that a file cannot claim a huge space."""
    if data["type"] == "Dict":
        return spaces.Dict({key: _rebuild(part, budget) for key, part in data["parts"]})
    if data["type"] == "Tuple":
        return spaces.Tuple([_rebuild(part, budget) for part in data["parts"]])
    shape, dtype = tuple(map(int, data["shape"])), np.dtype(data["dtype"]).type
    budget[0] -= abs(math.prod(shape) * int(np.mean(data.get("n", 1))))
    if budget[0] < 0:
        raise ValueError(f"its spaces hold more than {LARGEST_SPACE:,} numbers, the limit")

    def full(name: str) -> np.ndarray:
        return np.full(shape, data[name], dtype)

    if data["type"] == "Box":
        return spaces.Box(full("low"), full("high"), shape, dtype)
    if data["type"] == "MultiBinary":
        return spaces.MultiBinary(shape)
    if data["type"] == "MultiDiscrete":
        return spaces.MultiDiscrete(full("n"), dtype, start=full("start"))
    if data["type"] == "Discrete":
        return spaces.Discrete(data["n"], start=data["start"], dtype=dtype)
    raise ValueError(f"it names an unknown kind of space, {data['type']!r:.40}")
