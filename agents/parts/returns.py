"""Returns and baselines over trajectories that are laid end to end, and the scale of rewards."""

import itertools
import math

import numpy as np

from ...state import Stateful


def rewards_to_go(
    rewards: np.ndarray, lengths: np.ndarray, gamma: float, final_values: np.ndarray | None = None
) -> np.ndarray:
    """Gₜ = rₜ + γ·Gₜ₊₁ (Sutton and Barto, eq. 3.9), with `final_values` after each last step."""
    finals = np.zeros(len(lengths)) if final_values is None else final_values
    returns: list[float] = []
    for trajectory, final in zip(np.split(rewards, np.cumsum(lengths)[:-1]), finals, strict=True):
        backwards = itertools.accumulate(
            trajectory[::-1].tolist(), lambda later, r: r + gamma * later, initial=float(final)
        )
        returns += list(backwards)[:0:-1]
    return np.array(returns)


def total_returns(rewards: np.ndarray, lengths: np.ndarray, gamma: float) -> np.ndarray:
    """G₀, the return of the whole trajectory, at each of its steps."""
    return np.repeat(rewards_to_go(rewards, lengths, gamma)[np.cumsum(lengths) - lengths], lengths)


def mean_of_others(returns: np.ndarray, lengths: np.ndarray, by_time: bool) -> np.ndarray:
    """For each step, the mean return of the other trajectories: from their first step, or `by_time`
    from the same step as this one. Leaving a trajectory's own out keeps the gradient unbiased."""
    firsts = np.cumsum(lengths) - lengths
    if not by_time:
        totals = returns[firsts]
        return np.repeat((totals.sum() - totals) / (len(totals) - 1), lengths)
    time = np.arange(len(returns)) - np.repeat(firsts, lengths)
    others = np.bincount(time)[time] - 1
    return (np.bincount(time, returns)[time] - returns) / np.maximum(others, 1)


class RewardScale(Stateful):
    """A size for values, whatever the rewards' units: their root mean square times √horizon."""

    saved = ("count", "sum_of_squares")

    def __init__(self, gamma: float) -> None:
        self.horizon = 1 / max(1 - gamma, 1e-3)
        self.count, self.sum_of_squares = 0, 0.0

    def add(self, rewards: np.ndarray) -> None:
        self.count += len(rewards)
        self.sum_of_squares += float(rewards @ rewards)

    @property
    def value(self) -> float:
        if self.sum_of_squares == 0:
            return 1.0
        return math.sqrt(self.horizon * self.sum_of_squares / self.count)
