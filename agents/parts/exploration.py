"""ε-greedy exploration."""

from collections.abc import Callable

import numpy as np

from ...state import Stateful


class EpsilonGreedy(Stateful):
    """Each env, on its own coin, takes a random legal action with probability ε.

    With `hold` above 1 it keeps that action for 1 to `hold` steps, which reaches states that
    dithering never does (Dabney et al. 2021, "Temporally-extended ε-greedy exploration").
    """

    saved = ("rng", "held", "steps_left", "exploring")

    def __init__(self, n_envs: int, n_actions: int, hold: int, rng: np.random.Generator) -> None:
        self.n_actions, self.hold, self.rng = n_actions, hold, rng
        self.held = np.zeros(n_envs, np.int64)
        self.steps_left = np.zeros(n_envs, np.int64)
        self.exploring = np.zeros(n_envs, bool)  # which envs' latest action was random

    def choose(
        self, greedy: Callable[[], np.ndarray], epsilon: float, mask: np.ndarray | None = None
    ) -> np.ndarray:
        """`greedy` is called only if some env needs it."""
        coin, pick, duration = self.rng.random((3, len(self.held)))
        if mask is None:
            random = (pick * self.n_actions).astype(np.int64)
        else:
            legal_so_far = mask.cumsum(1)
            random = (legal_so_far > (pick * legal_so_far[:, -1])[:, None]).argmax(1)
        self.exploring = coin < epsilon
        if self.hold > 1:
            holding = self.steps_left > 0
            if mask is not None:
                holding &= mask[np.arange(len(mask)), self.held]
            self.held = random = np.where(holding, self.held, random)
            fresh = (duration * self.hold).astype(np.int64) * self.exploring
            self.steps_left = np.where(holding, self.steps_left - 1, fresh)
            self.exploring |= holding
        return random if self.exploring.all() else np.where(self.exploring, random, greedy())

    def let_go(self, envs: np.ndarray | slice) -> None:
        """No action is held into a new episode."""
        self.steps_left[envs] = 0
