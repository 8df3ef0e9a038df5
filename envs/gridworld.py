"""A gridworld that is drawn as text, with its transition table."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..errors import SettingError

MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))  # up, right, down, left
MOST_CELLS = 250_000
_COLOURS = {"#": (60, 60, 70), "G": (90, 190, 110), "X": (215, 80, 70), "C": (215, 80, 70)}
_SIDE = 32  # pixels of a cell


class Gridworld(gym.Env):
    """The state is row × columns + column. By default, Sutton and Barto's Example 4.1.

    `layout` is a list of rows, or one text with "/", commas or spaces between them:

        .  free       S  a start; with none, any free cell is
        #  a wall     G  a goal, and X a pit: entering one ends the episode
                      C  a cliff: entering it sends the agent back to a start

    Every step pays `step_reward`, plus `goal_reward` for entering a goal or `pit_reward` for a
    pit or a cliff. With probability `slip`, a move goes to either side of the one chosen.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 4}  # type: ignore[misc]

    def __init__(
        self,
        layout: str | Sequence[str] = "G.../..../..../...G",
        step_reward: float = -1.0,
        goal_reward: float = 0.0,
        pit_reward: float = -100.0,
        slip: float = 0.0,
        render_mode: str | None = None,
    ) -> None:
        self.desc = _read(layout)
        if not 0 <= slip <= 1:
            raise SettingError(f"slip is a probability, from 0 to 1, not {slip}")
        self.shape, self.render_mode = self.desc.shape, render_mode
        self.observation_space = spaces.Discrete(self.desc.size)
        self.action_space = spaces.Discrete(len(MOVES))
        self.starts = np.flatnonzero(self.desc == ("S" if "S" in self.desc else ".")).tolist()
        self._slip, self._step_reward = slip, step_reward
        self._bonus = {"G": goal_reward, "X": pit_reward, "C": pit_reward}
        self.state = self.starts[0]
        self.P = _Table(self)

    def outcomes(self, state: int, action: int) -> list[tuple[float, int, float, bool]]:
        """Each (probability, next state, reward, terminated)."""
        if self.desc.flat[state] not in ".S":
            return [(1.0, state, 0.0, True)]
        found = []
        for turn, chance in ((0, 1 - self._slip), (1, self._slip / 2), (-1, self._slip / 2)):
            down, right = MOVES[(action + turn) % 4]
            row, column = state // self.shape[1] + down, state % self.shape[1] + right
            inside = 0 <= row < self.shape[0] and 0 <= column < self.shape[1]
            cell = self.desc[row, column] if inside else "#"
            ends = {"#": [state], "C": self.starts}.get(cell, [row * self.shape[1] + column])
            reward = float(self._step_reward + self._bonus.get(cell, 0))
            found += [(chance / len(ends), end, reward, cell in "GX") for end in ends if chance]
        return found

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self.state = self.starts[self.np_random.integers(len(self.starts))]
        return self.state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        left = self.np_random.random()
        for outcome in self.outcomes(self.state, int(action)):
            if (left := left - outcome[0]) < 0:
                break
        _, self.state, reward, terminated = outcome
        return self.state, reward, terminated, False, {}

    def render(self) -> Any:
        cells = np.full((*self.shape, 3), 240, np.uint8)
        for sign, colour in _COLOURS.items():
            cells[self.desc == sign] = colour
        cells[divmod(self.state, self.shape[1])] = (60, 110, 220)
        side = max(2, min(_SIDE, 1024 // max(self.shape)))
        picture = cells.repeat(side, axis=0).repeat(side, axis=1)
        picture[::side] = picture[:, ::side] = 200
        return picture


class _Table:
    """P[state][action], worked out when it is asked for."""

    def __init__(self, world: Gridworld) -> None:
        self.world = world

    def __len__(self) -> int:
        return self.world.desc.size

    def __getitem__(self, state: int) -> list[list[tuple[float, int, float, bool]]]:
        return [self.world.outcomes(state, action) for action in range(len(MOVES))]


def _read(layout: str | Sequence[str]) -> np.ndarray:
    rows = re.findall(r"[^\s/,]+", layout) if isinstance(layout, str) else list(map(str, layout))
    rows = [row.upper() for row in rows]
    for number, row in enumerate(rows, 1):
        if stray := re.search(r"[^.S#GXC]", row):
            raise SettingError(f"row {number} of the layout has {stray[0]!r}: use . S # G X or C")
        if len(row) != len(rows[0]):
            raise SettingError(
                f"row {number} of the layout has {len(row)} cells, but row 1 has {len(rows[0])}"
            )
    if not set("".join(rows)) & {".", "S"}:
        raise SettingError("the layout has no free cell to start from")
    if len(rows) * len(rows[0]) > MOST_CELLS:
        raise SettingError(f"the layout has over {MOST_CELLS:,} cells, the limit")
    return np.array([list(row) for row in rows])
