"""Statistics for a few runs on each of several envs (Agarwal et al. 2021, "Deep Reinforcement
Learning at the Edge of the Statistical Precipice").

Scores come as one array for each env. A statistic works along the last axis, so that it takes all
of a bootstrap's draws at once.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

DRAWS = 5_000
LEVEL = 0.95


class Estimate(NamedTuple):
    """A value and its 95% interval, which one seed does not have."""

    value: float
    low: float | None = None
    high: float | None = None


def iqm(*scores: np.ndarray) -> np.ndarray:
    """The interquartile mean: that of all scores but the lowest and the highest quarter."""
    ordered = np.sort(np.concatenate(scores, axis=-1), axis=-1)
    cut = ordered.shape[-1] // 4
    return ordered[..., cut : ordered.shape[-1] - cut].mean(-1)


def improvement(*scores: np.ndarray) -> np.ndarray:
    """The chance that a run of X beats one of Y on a random env, with ties as a half. The first
    half of the arrays are X's, and the second Y's."""
    pairs = zip(scores[: len(scores) // 2], scores[len(scores) // 2 :], strict=True)
    each = [(x[..., :, None], y[..., None, :]) for x, y in pairs]
    return np.mean(
        [((x > y).mean((-2, -1)) + (x >= y).mean((-2, -1))) / 2 for x, y in each], axis=0
    )


def profile(scores: Sequence[np.ndarray], thresholds: np.ndarray) -> np.ndarray:
    """The share of runs above each threshold, every env weighing the same."""
    return np.mean([(x[:, None] > thresholds).mean(0) for x in scores], axis=0)


def bootstrap(
    statistic: Callable[..., np.ndarray], scores: Sequence[np.ndarray], draws: int = DRAWS
) -> Estimate:
    """A percentile interval, with runs drawn again within each env. It is the same every time."""
    value = float(statistic(*scores))
    if min(map(len, scores)) < 2:
        return Estimate(value)
    rng, size = np.random.default_rng(0), max(2**22 // sum(len(x) ** 2 for x in scores), 1)
    counts = np.diff([*range(0, draws, size), draws])
    drawn = np.concatenate(
        [statistic(*(rng.choice(x, (n, len(x))) for x in scores)) for n in counts]
    )
    low, high = np.quantile(drawn, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], method="inverted_cdf")
    return Estimate(value, float(low), float(high))


def can_tell(seeds: Sequence[int], other_seeds: Sequence[int]) -> bool:
    """Whether there are runs enough for a clean sweep to be rarer than chance allows. With three
    against three it comes one time in twenty, however narrow the intervals look."""
    orders = math.prod(math.comb(n + m, n) for n, m in zip(seeds, other_seeds, strict=True))
    return orders >= 2 / (1 - LEVEL)
