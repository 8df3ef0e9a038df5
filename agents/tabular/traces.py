"""Eligibility traces (Sutton and Barto, chapter 12), kept only where they are not negligible."""

import numpy as np

from ...state import Stateful

NEGLIGIBLE = 1e-6


class Trace(Stateful):
    """z ← γλ·z + ∇V, as the `sizes` at some `places` of a flat array of weights. A `replacing`
    trace is set to 1 by a visit, where an accumulating one grows by 1."""

    saved = ("places", "sizes")

    def __init__(self, decay: float, replacing: bool) -> None:
        self.decay, self.replacing = decay, replacing
        self.clear()

    def clear(self) -> None:
        self.places, self.sizes = np.empty(0, np.int64), np.empty(0)

    def visit(self, places: np.ndarray) -> None:
        sizes, again = self.decay * self.sizes, self.places[:, None] == places
        fresh = np.ones(len(places)) if self.replacing else 1 + sizes @ again
        kept = (sizes > NEGLIGIBLE) & ~again.any(1)
        self.places = np.concatenate([self.places[kept], places])
        self.sizes = np.concatenate([sizes[kept], fresh])

    def add_to(self, weights: np.ndarray, amount: float) -> None:
        """w ← w + amount·z"""
        weights.reshape(-1)[self.places] += amount * self.sizes
