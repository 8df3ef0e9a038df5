"""Signs that a run is sick, in plain words."""

import numpy as np

from .groups import points
from .records import Record
from .tables import brief


def symptoms(run: Record, target: float | None = None) -> list[str]:
    checks = (_overfitted,) if run.is_fit else (_inflated, _collapsed, _fallen)
    return [found for check in checks if (found := check(run, target))]


def _curve(run: Record, metric: str) -> np.ndarray:
    return points(run, metric, "step")[1]


def _inflated(run: Record, target: float | None) -> str | None:
    """A value can rightly pass an episode's return, up to its mean reward over the horizon."""
    q, returns, lengths = (_curve(run, name) for name in ("q", "return", "length"))
    gamma = run.settings.get("gamma")
    if not (
        len(q) and len(returns) == len(lengths) > 0 and isinstance(gamma, float | int) and gamma < 1
    ):
        return None
    seen = np.concatenate([returns, _curve(run, "eval/return")])
    most = max(seen.max(), (returns / lengths).max() / (1 - gamma), 0)
    if (recent := np.median(q[-5:])) > most + max(most, np.abs(seen).mean()) > 0:
        return (
            f"Q-values, near {brief(recent)}, are far above anything that its real returns could "
            f"be worth ({brief(most)}). Try a lower learning_rate, or double."
        )
    return None


def _collapsed(run: Record, target: float | None) -> str | None:
    """Being sure is fine for a policy that has solved its env, or has at least got somewhere."""
    entropy, returns = _curve(run, "entropy"), _curve(run, "return")
    if len(entropy) < 5 or len(returns) < 5 or "sac" in run.agent or entropy[0] <= 0:
        return None
    recent, start = np.mean(returns[-5:]), np.mean(returns[:5])
    poor = recent < (start + 0.1 * abs(start) if target is None else (start + target) / 2)
    sure = np.abs(entropy[-5:]).max() < 0.02 * entropy[0] or entropy[-1] < -2 * entropy[0]
    if sure and poor:
        return (
            f"Its entropy collapsed, from {brief(entropy[0])} to {brief(entropy[-1])}, before it "
            "learned much: it has stopped exploring. Try an ent_coef, or a lower learning_rate."
        )
    return None


def _fallen(run: Record, target: float | None) -> str | None:
    scores, returns = _curve(run, "eval/return"), _curve(run, "return")
    if len(scores) < 3:
        return None
    best, recent, floor = scores.max(), scores[-2:].max(), min([scores.min(), *returns[:1]])
    spread = _curve(run, "eval/return_std")
    noise = spread[scores.argmax()] if len(spread) == len(scores) else 0
    if best - recent > max(0.3 * (best - floor), 0.05 * abs(best), noise):
        kept = " The saved policy is the best one." if run.settings else ""
        return f"Its score fell from its best, {brief(best)}, to {brief(scores[-1])}.{kept}"
    return None


def _overfitted(run: Record, target: float | None) -> str | None:
    loss = _curve(run, "eval/loss")
    if len(loss) >= 5 and loss[-3:].min() - loss.min() > 0.5 * (loss[0] - loss.min()) > 0:
        return (
            f"Its validation loss rose from {brief(loss.min())} to {brief(loss[-1])}: it overfits. "
            "The saved weights are from before that."
        )
    return None
