"""Trying an env before a long run: Gymnasium's checker, and then what that misses."""

import contextlib
import re
import time
import warnings
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import check_env

from ..agents.registry import agents_for
from ..envs.collector import EPISODE_CAP, Collector, Transition
from ..envs.observations import MASK, Leaf, Obs
from ..envs.recipe import EnvSource, Recipe, env_config
from ..envs.task import Task
from ..envs.vector import InProcess
from ..errors import EnvError

SECONDS = 5.0  # of random play, unless EPISODE_CAP steps come sooner
REPEATED_STEPS = 200
_HANDLED = re.compile("infinity|symmetric and normalized|unconventional shape|np.uint8|255")


class Finding(NamedTuple):
    level: Literal["ok", "warning", "error"]  # a run stops, or learns wrongly, on an error
    topic: str
    text: str


def check(env: EnvSource, **settings: Any) -> list[Finding]:
    """What a few seconds of random play show. Takes `train`'s env settings."""
    recipe = Recipe(env, env_config(settings))
    findings: list[Finding] = []
    try:
        task = recipe.task
        for leaf in task.observations.leaves:
            kind = f"an image ({leaf.kind})" if leaf.is_image else f"as {leaf.kind}"
            findings.append(
                Finding("ok", "spaces", f"{leaf.key} {leaf.dtype}{list(leaf.shape)}, read {kind}")
            )
        actions = " ".join(str(task.actions.space).split()) + ", with masks" * task.masked
        findings.append(Finding("ok", "spaces", f"actions {actions}"))
        findings.append(Finding("ok", "agents", ", ".join(agents_for(task))))
        for part in (_gymnasium_checker, _random_play, _repeatability):
            findings.extend(part(recipe))
    except EnvError as error:
        findings.append(Finding("error", "contract", str(error)))
    return findings


def _gymnasium_checker(recipe: Recipe) -> Iterator[Finding]:
    """Its complaints are warnings: what would harm a run is an error in the play that follows."""
    with contextlib.closing(recipe.make()) as env, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            check_env(env.unwrapped, skip_render_check=True, skip_close_check=True)
            complaints = []
        except Exception as error:
            complaints = [str(error) or repr(error)]
    complaints += [str(w.message) for w in caught if not _HANDLED.search(str(w.message))]
    for text in dict.fromkeys(complaints):
        yield Finding(
            "warning", "gymnasium", " ".join(re.sub(r"\x1b\[\d+m|WARN:", "", text).split())[:300]
        )
    if not complaints:
        yield Finding("ok", "gymnasium", "its checker passes")


def _play(collector: Collector, steps: int) -> Iterator[Transition]:
    rng, deadline = np.random.default_rng(0), time.perf_counter() + SECONDS
    collector.start([1])
    while collector.steps < steps and (time.perf_counter() < deadline or not collector.steps):
        collector.send(_random_action(collector.task, collector.obs, rng))
        yield collector.receive()


def _random_action(task: Task, obs: Obs, rng: np.random.Generator) -> np.ndarray:
    counts = task.actions.counts
    if not counts:
        return rng.uniform(-1, 1, (1, task.actions.size)).astype(np.float32)
    scores = (1 + rng.random(sum(counts))) * (obs[MASK][0] if task.masked else 1)
    return np.array([[part.argmax() for part in np.split(scores, np.cumsum(counts)[:-1])]])


@contextlib.contextmanager
def _collector(recipe: Recipe) -> Iterator[Collector]:
    with contextlib.closing(InProcess([recipe.make()], recipe.task)) as envs:
        yield Collector(envs, recipe.task)


def _random_play(recipe: Recipe) -> Iterator[Finding]:
    leaves, rewards = recipe.task.observations.leaves, []
    lows: dict[str, Any] = {leaf.key: np.inf for leaf in leaves}
    highs: dict[str, Any] = {leaf.key: -np.inf for leaf in leaves}
    with _collector(recipe) as collector:
        start = time.perf_counter()
        for step in _play(collector, EPISODE_CAP):
            rewards.append(step.reward[0])
            for key in lows:
                both = np.concatenate([step.obs[key], step.next_obs[key]])
                lows[key] = np.minimum(lows[key], both.min(0))
                highs[key] = np.maximum(highs[key], both.max(0))
        rate = collector.steps / (time.perf_counter() - start)
    for leaf in leaves:
        yield _range_of(leaf, lows[leaf.key], highs[leaf.key])

    low, high = min(rewards), max(rewards)
    if low == high == 0:
        advice = "random play found none, so an agent may not either; try exploration_hold"
        yield Finding("warning", "rewards", f"all 0 in {len(rewards):,} steps: {advice}")
    else:
        far = not 0.01 <= max(-low, high) <= 100
        note = "; far from 1, which normalize_reward (on by default) takes care of" * far
        yield Finding("ok", "rewards", f"from {low:.4g} to {high:.4g}{note}")

    if episodes := collector.finished:
        length, score = np.mean([(e.length, e.score) for e in episodes], axis=0)
        text = f"{len(episodes):,} at random, with mean length {length:,.0f} and return {score:.4g}"
        yield Finding("ok", "episodes", text)
    if not (recipe.task.episode_limit or recipe.task.atari):
        advice = (
            f"no time limit; evaluation cuts them at {EPISODE_CAP:,} steps: set max_episode_steps"
        )
        never = "" if episodes else f"none ended in {collector.steps:,} steps, and there is "
        yield Finding("warning", "episodes", never + advice)
    note = "; slow enough for workers to help" * (rate < 2000 and not recipe.native)
    yield Finding("ok", "speed", f"{rate:,.0f} steps/s for one copy, with checks{note}")


def _range_of(leaf: Leaf, low: np.ndarray, high: np.ndarray) -> Finding:
    text = f"{leaf.key} from {low.min():.4g} to {high.max():.4g}"
    if (
        isinstance(leaf.space, gym.spaces.Box)
        and ((low < leaf.space.low) | (high > leaf.space.high)).any()
    ):
        return Finding("warning", "observations", f"{text}, outside its declared bounds")
    if (low == high).all():
        return Finding("warning", "observations", f"{text}, and it never changed")
    far = leaf.kind == "vector" and not 0.01 <= max(-low.min(), high.max()) <= 100
    note = "; far from 1, which normalize_obs (on by default) takes care of" * far
    return Finding("ok", "observations", text + note)


def _repeatability(recipe: Recipe) -> Iterator[Finding]:
    with _collector(recipe) as one, _collector(recipe) as other:
        for a, b in zip(_play(one, REPEATED_STEPS), _play(other, REPEATED_STEPS), strict=False):
            pairs = [(a.reward, b.reward), *((a.next_obs[k], b.next_obs[k]) for k in a.obs)]
            if not all(
                np.array_equal(x, y) for x, y in [*pairs, *((a.obs[k], b.obs[k]) for k in a.obs)]
            ):
                advice = "call super().reset(seed=seed), and draw only from self.np_random"
                text = f"the same seed and actions differ at step {one.steps}: {advice}"
                yield Finding("warning", "seeding", text)
                return
    yield Finding("ok", "seeding", "the same seed and actions repeat")
