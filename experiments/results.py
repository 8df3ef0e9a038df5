"""Results: what a set of runs shows, for each env and overall, with what it cannot tell."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from .groups import Group, atari_game, atari_scores, group_runs, points
from .records import UNKNOWN, Record
from .statistics import Estimate, bootstrap, can_tell, improvement, iqm, profile

OVERALL = "overall"
MOST_PAIRED = 12  # agents on an env up to which every pair is compared


@dataclasses.dataclass(frozen=True)
class Row:
    """An agent on an env, or overall, where the score is normalised. Each estimate is an
    interquartile mean over seeds. A seed that misses the target takes for ever."""

    env: str
    agent: str
    seeds: int
    score: Estimate
    steps: float  # the mean budget that was spent
    seconds: float
    human_normalised: Estimate | None = None
    target: float | None = None
    reached: int | None = None
    steps_to_target: Estimate | None = None
    seconds_to_target: Estimate | None = None


@dataclasses.dataclass(frozen=True)
class Results:
    groups: list[Group]
    rows: list[Row]
    improvements: list[dict[str, Any]]  # env, agent, over, and the probability
    profiles: dict[str, Any]  # thresholds, and each agent's shares of runs above them
    verdicts: list[str]
    notes: list[str]


def analyse(
    records: Sequence[Record], target: float | None = None, notes: Sequence[str] = ()
) -> Results:
    groups, found = group_runs(records)
    results = Results(groups, [], [], {}, [], [*notes, *found])
    scored = [group for group in groups if group.finished and not group.runs[0].is_fit]
    normalised: dict[str, dict[str, np.ndarray]] = {}
    for env in dict.fromkeys(group.env for group in scored):
        own = {group.label: group.finished for group in scored if group.env == env}
        runs = [run for some in own.values() for run in some]
        scores = {label: _figures(some, "score") for label, some in own.items()}
        zero, one = _scale(env, runs)
        normalised[env] = {label: (x - zero) / (one - zero) for label, x in scores.items()}
        aim, rows = _target(runs) if target is None else target, []
        for label, some in own.items():
            more: dict[str, Any] = {} if aim is None else _race(some, aim)
            if atari_game(env):
                more["human_normalised"] = bootstrap(iqm, [normalised[env][label]])
            rows.append(_row(env, label, some, [scores[label]], **more))
        _conclude(results, rows, {label: [x] for label, x in scores.items()})
    if len(normalised) > 1:
        labels = dict.fromkeys(group.label for group in scored)
        everywhere = [a for a in labels if all(a in scores for scores in normalised.values())]
        if missing := [label for label in labels if label not in everywhere]:
            results.notes.append(f"Not on every env, so not overall: {', '.join(missing)}.")
        table = {a: [scores[a] for scores in normalised.values()] for a in everywhere}
        runs_of = {a: [r for g in scored if g.label == a for r in g.finished] for a in everywhere}
        _conclude(results, [_row(OVERALL, a, runs_of[a], table[a]) for a in everywhere], table)
    else:
        table = {a: [x] for scores in normalised.values() for a, x in scores.items()}
    if table:
        every = np.concatenate([x for scores in table.values() for x in scores])
        thresholds = np.linspace(min(every.min(), 0), max(every.max(), 1), 201)
        shares = {label: profile(scores, thresholds).tolist() for label, scores in table.items()}
        results.profiles.update(thresholds=thresholds.tolist(), shares=shares)
    return results


def _figures(runs: Sequence[Record], name: str) -> np.ndarray:
    return np.array([(run.summary or {}).get(name) for run in runs], float)


def _row(env: str, label: str, runs: list[Record], scores: list[np.ndarray], **more: Any) -> Row:
    steps, seconds = (float(_figures(runs, name).mean()) for name in ("steps", "seconds"))
    return Row(env, label, min(map(len, scores)), bootstrap(iqm, scores), steps, seconds, **more)


def _scale(env: str, runs: Sequence[Record]) -> tuple[float, float]:
    """What counts as 0 and as 1: on Atari, random and human play. Elsewhere, the return as
    training begins, and the best score of any run."""
    if game := atari_game(env):
        return atari_scores()[game]
    scores = _figures(runs, "score")
    firsts = [y[0] for run in runs if len(y := points(run, "return", "step")[1])]
    zero = min(np.mean(firsts) if firsts else math.inf, scores.min())
    return (zero if zero < scores.max() else zero - 1), scores.max()


def _target(runs: Sequence[Record]) -> float | None:
    """The runs' own `stop_at`, or else the score at which Gymnasium calls the env solved."""
    asked = {run.settings.get("stop_at") for run in runs}
    if len(asked) == 1 and isinstance(stop_at := asked.pop(), int | float):
        return stop_at
    changed = any(runs[0].settings.get(k) for k in ("env_kwargs", "wrappers", "max_episode_steps"))
    spec = gym.registry.get(runs[0].env)
    return None if changed or spec is None else spec.reward_threshold


def first_reached(run: Record, target: float) -> tuple[float, float]:
    """The step and the training seconds of the first evaluation at or above the target."""
    hits = np.flatnonzero(run.evaluations.get("return", np.empty(0)) >= target)
    step, seconds = (
        run.evaluations[k][hits[0]] if len(hits) else math.inf for k in ("step", "seconds")
    )
    return float(step), float(seconds)


def _race(runs: Sequence[Record], target: float) -> dict[str, Any]:
    if not all(len(run.evaluations["step"]) for run in runs):
        return {"target": target}
    steps, seconds = np.array([first_reached(run, target) for run in runs]).T
    race = {"target": target, "reached": int(np.isfinite(steps).sum())}
    timed = None if np.isnan(seconds).any() else bootstrap(iqm, [seconds])
    return race | {"steps_to_target": bootstrap(iqm, [steps]), "seconds_to_target": timed}


def _conclude(results: Results, rows: list[Row], scores: dict[str, list[np.ndarray]]) -> None:
    results.rows.extend(rows)
    if len(rows) < 2 or rows[0].env == UNKNOWN:
        return
    ranked, env = sorted(rows, key=lambda row: -row.score.value), rows[0].env
    pairs = list(itertools.combinations(ranked, 2))
    for a, b in pairs if len(rows) <= MOST_PAIRED else pairs[: len(rows) - 1]:
        chance = bootstrap(improvement, scores[a.agent] + scores[b.agent], draws=2000)
        results.improvements.append(
            {"env": env, "agent": a.agent, "over": b.agent, "probability": chance}
        )
    seeds = {label: [*map(len, arrays)] for label, arrays in scores.items()}
    verdict = _leader({row.agent: row.score for row in rows}, seeds, "scores highest")
    if all(row.seconds_to_target for row in rows):
        sooner = {row.agent: _negated(row.seconds_to_target) for row in rows}
        verdict += "; " + _leader(sooner, seeds, f"reaches {rows[0].target:g} soonest")
    results.verdicts.append(f"{env}: {verdict}.")


def _negated(estimate: Any) -> Estimate:
    value, low, high = (None if x is None else -x for x in estimate)
    return Estimate(value or 0.0, high, low)


def _leader(estimates: dict[str, Estimate], seeds: dict[str, list[int]], what: str) -> str:
    """A winner's interval lies wholly above every other."""
    best = max(estimates, key=lambda name: estimates[name].value)
    low, others = estimates[best].low, [name for name in estimates if name != best]
    highs = [high for name in others if (high := estimates[name].high) is not None]
    if (
        low is None
        or len(highs) < len(others)
        or not all(can_tell(seeds[best], seeds[o]) for o in others)
    ):
        return f"too few seeds to tell which {what}"
    level = [name for name, high in zip(others, highs, strict=True) if high >= low]
    if level:
        return f"the intervals cannot tell which {what} of {', '.join([best, *level])}"
    return f"{best} {what}"
