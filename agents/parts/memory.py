"""The recurrent state of each env, and how it travels with observations.

Alone, `MEMORY` holds the state before each row. With `FIRST`, the rows are sequences laid end to
end, and it holds the state before each sequence: the one that was stored while acting (Kapturowski
et al. 2019). `WANTED` then picks the rows to answer for, if not all.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...envs.collector import Transition
from ...envs.observations import Obs
from ...settings import Settings, setting
from ...state import Stateful

MEMORY, FIRST, WANTED = "memory", "first", "wanted"


@dataclass(frozen=True, kw_only=True)
class MemoryConfig(Settings):
    """Memory"""

    recurrent: Literal["none", "lstm", "gru"] = setting(
        "none", "a layer that remembers the episode"
    )
    memory_size: int = setting(64, "its width", low=1, high=2**14, needs="recurrent")
    sequence_length: int = setting(
        16, "steps of one env that it is trained on in a row", low=1, high=2**14, needs="recurrent"
    )


class Memory(Stateful):
    """`state` is what each env remembers, and `after` what it will once its action is taken."""

    saved = ("state", "after", "fresh")

    def __init__(self, n_envs: int, size: int) -> None:
        self.state = np.zeros((n_envs, size), np.float32)
        self.after = self.state.copy()
        self.fresh = np.ones(n_envs, bool)

    def attach(self, obs: Obs, envs: np.ndarray | slice = slice(None)) -> Obs:
        return obs | {MEMORY: self.state[envs]}

    def follow(self, step: Transition) -> Transition:
        """Move on by a step. Returns it with the states attached, and episodes' starts marked."""
        obs = self.attach(step.obs, step.env) | {FIRST: self.fresh[step.env]}
        self.state[step.env], self.fresh[step.env] = self.after, False
        next_obs = self.attach(step.next_obs, step.env)
        self.clear(step.env[step.over])
        return step._replace(obs=obs, next_obs=next_obs)

    def clear(self, envs: np.ndarray | slice) -> None:
        self.state[envs], self.fresh[envs] = 0, True
