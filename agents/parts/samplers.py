"""Which rows of replay an update gets: any with equal chance, or the surprising ones more often."""

import math
from typing import Any, ClassVar

import numpy as np

from ...state import Stateful


class Uniform(Stateful):
    """Draws rows with equal probability, with replacement."""

    saved: ClassVar[tuple[str, ...]] = ("rng",)

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def allocate(self, capacity: int) -> None:
        """Replay calls this once, when it knows that this many rows fit in memory."""

    def add(self, rows: slice) -> None:
        """These rows have just been written."""

    def draw(self, size: int, count: int) -> np.ndarray:
        return (self.rng.random(count) * size).astype(np.int64)

    def weights(self, rows: np.ndarray, progress: float) -> np.ndarray | None:
        """What undoes the bias of `draw`, if it has any."""
        return None

    def update(self, rows: np.ndarray, errors: Any) -> None:
        """These rows have been learned from. `errors` is a tensor with as many for each."""


class Prioritised(Uniform):
    """P(i) ∝ (|δᵢ| + ε)^α, with weights P(i)^−β over their largest in the batch (Schaul et al.
    2016). A new row gets the greatest priority so far, and β rises to 1 over the budget."""

    EPSILON = 1e-6
    saved = ("tree", "greatest")

    def __init__(self, rng: np.random.Generator, alpha: float, beta: float) -> None:
        super().__init__(rng)
        self.alpha, self.beta, self.greatest = alpha, beta, 1.0

    def allocate(self, capacity: int) -> None:
        self.tree = SumTree(capacity)

    def add(self, rows: slice) -> None:
        self.tree.set(np.arange(rows.start, rows.stop), self.greatest)

    def draw(self, size: int, count: int) -> np.ndarray:
        """One row from each of `count` equal shares of the total priority."""
        return self.tree.find((np.arange(count) + self.rng.random(count)) / count)

    def weights(self, rows: np.ndarray, progress: float) -> np.ndarray:
        priorities = self.tree.leaves[rows]
        beta = self.beta + (1 - self.beta) * min(progress, 1)
        return ((priorities.min() / priorities) ** beta).astype(np.float32)

    def update(self, rows: np.ndarray, errors: Any) -> None:
        """A sequence has one priority, from the mean size of its errors."""
        sizes = np.abs(errors.numpy(force=True)).reshape(len(rows), -1).mean(1, np.float64)
        priorities = (sizes + self.EPSILON) ** self.alpha
        self.tree.set(rows, priorities)
        self.greatest = max(self.greatest, float(priorities.max()))


class SumTree(Stateful):
    """Numbers and the sums of their groups, for drawing in proportion to them in O(log n).

    A node has many children, since NumPy takes longer to start a level than to cross one. Sums
    are always made afresh from the children, so rounding errors never build up.
    """

    WIDTH = 16
    TOP = 4096  # the most nodes in the top level

    def __init__(self, capacity: int) -> None:
        depth = max(0, math.ceil(math.log(capacity / self.TOP, self.WIDTH)))
        top = -(-capacity // self.WIDTH**depth)
        self.levels = [np.zeros(top * self.WIDTH**d) for d in range(depth, -1, -1)]
        self.leaves = self.levels[0]
        self._ones = np.ones(self.WIDTH)

    def set(self, rows: np.ndarray, values: np.ndarray | float) -> None:
        self.leaves[rows] = values
        for children, parents in zip(self.levels, self.levels[1:], strict=False):
            rows = rows // self.WIDTH
            parents[rows] = children.reshape(-1, self.WIDTH).take(rows, axis=0) @ self._ones

    def find(self, shares: np.ndarray) -> np.ndarray:
        """The rows at which the running sum passes these shares of the total. None holds 0."""
        almost = 1 - 1e-12  # rounding must not carry a search past the last number
        so_far = np.concatenate([[0], self.levels[-1].cumsum()])
        left = shares * (so_far[-1] * almost)
        rows = so_far.searchsorted(left, side="right") - 1
        left -= so_far[rows]
        for level in self.levels[-2::-1]:
            children = level.reshape(-1, self.WIDTH).take(rows, axis=0)
            so_far = children.cumsum(1)
            left = np.minimum(left, so_far[:, -1] * almost)
            child = (so_far > left[:, None]).argmax(1)
            left = np.maximum(left - (so_far - children)[np.arange(len(rows)), child], 0)
            rows = rows * self.WIDTH + child
        return rows

    def state_dict(self) -> dict[str, Any]:
        return {"levels": self.levels}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for level, stored in zip(self.levels, state["levels"], strict=True):
            level[:] = stored
