"""Replay for an agent with memory: it gives runs of one env's successive steps."""

from typing import Any

import numpy as np

from ...envs.collector import Transition
from ...envs.observations import MASK
from .memory import FIRST, MEMORY, WANTED
from .replay import Batch, Replay


class SequenceReplay(Replay):
    """A run starts at any row and goes on through the ends of episodes and of the ring, so that
    every row is drawn equally often. A new sequence begins at each of those ends."""

    _COLUMNS = (*Replay._COLUMNS, "first", "memory")

    def __init__(self, *args: Any, length: int, state_size: int, **options: Any) -> None:
        super().__init__(*args, extra_bytes=1 + 4 * state_size, **options)
        self.length = length
        self.first = np.zeros(self.capacity, bool)
        self.memory = np.zeros((self.capacity, state_size), np.float32)

    def add(self, step: Transition) -> None:
        rows = self.next_rows
        self.first[rows], self.memory[rows] = step.obs[FIRST], step.obs[MEMORY]
        super().add(step)

    def sample(self, count: int, progress: float = 1.0) -> Batch:
        batch = super().sample(-(-count // self.length), progress)
        if batch.weight is None:
            return batch
        return batch._replace(weight=batch.weight.repeat(self.length))

    def rows(self, rows: np.ndarray) -> Batch:
        """The runs that start at these rows."""
        size, length = len(self), self.length
        steps = np.arange(length + self.n_steps - 1)  # as far as the last row's return can reach
        grid = (rows[:, None] + self.n_envs * steps) % size
        first = self.first[grid] | (grid // self.n_envs == self.added % size // self.n_envs)
        first[:, 0] = True
        rows, begins = grid[:, :length].ravel(), first[:, :length].ravel()
        batch = super().rows(rows)
        obs = batch.obs | {FIRST: begins, MEMORY: self.memory[rows[begins]]}

        # The target reads the same history: a sequence's first observation, then its successors.
        every, starts = grid.ravel(), np.flatnonzero(first)
        next_obs = {
            key: np.insert(store.get(every, True), starts, store.get(every[starts], False), axis=0)
            for key, store in self.storages.items()
            if key != MASK
        }
        places = (np.arange(len(every)) + first.cumsum()).reshape(grid.shape)[:, :length].ravel()
        next_obs[FIRST] = np.insert(np.zeros(len(every), bool), starts, True)
        next_obs[MEMORY] = self.memory[every[starts]]
        next_obs[WANTED] = places + (self.last[rows] - rows) % size // self.n_envs
        return batch._replace(obs=obs, next_obs=batch.next_obs | next_obs)
