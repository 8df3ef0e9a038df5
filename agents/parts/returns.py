"""Returns and baselines, over rollouts or trajectories laid end to end, and their scale."""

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


def lambda_returns(
    rewards: np.ndarray, next_values: np.ndarray, ended: np.ndarray, gamma: float, lam: float
) -> np.ndarray:
    """Gₜ = rₜ + γ·((1 − λ)·V(sₜ₊₁) + λ·Gₜ₊₁) (Sutton and Barto, eq. 12.18), all [steps, envs].

    Where a trace has `ended`, and at the last step, it is rₜ + γ·V(sₜ₊₁); V of a terminal state
    must be 0. Gₜ − V(sₜ) is the generalised advantage estimate.
    """
    carry = gamma * lam * ~ended
    carry[-1] = 0
    returns = rewards + (gamma - carry) * next_values
    for t in reversed(range(len(returns) - 1)):
        returns[t] += carry[t] * returns[t + 1]
    return returns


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


class ReturnRange(Stateful):
    """The least and the greatest return that play has shown to be possible, and 0.

    For each env it follows the least and the greatest discounted sum of its latest rewards, from
    any step on. That needs no look ahead, and is about as large as the sum of those to come. A time
    limit does not end the sum, as it ends no value.
    """

    saved = ("sums", "low", "high")

    def __init__(self, n_envs: int, gamma: float) -> None:
        self.gamma, self.sums = gamma, np.zeros((2, n_envs))
        self.low = self.high = 0.0

    def add(self, rewards: np.ndarray, terminated: np.ndarray) -> None:
        least, greatest = self.gamma * self.sums + rewards
        self.low, self.high = min(self.low, *least.tolist()), max(self.high, *greatest.tolist())
        self.sums = np.array([np.minimum(least, 0), np.maximum(greatest, 0)]) * ~terminated

    def padded(self) -> tuple[float, float]:
        margin = 0.1 * (self.high - self.low) or 1.0
        return 1.2 * self.low - margin, 1.2 * self.high + margin
