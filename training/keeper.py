"""Keeper: evaluates a run's policy as it learns, and keeps the best one."""

from collections.abc import Callable
from typing import Any

from ..agents import policy_file
from ..agents.policy import Policy
from ..envs.vector import VectorEnv
from ..seeding import borrowed_globals, seeds
from .evaluation import Evaluation, default_episodes, evaluation_envs, play
from .folder import BEST, LAST, RunFolder
from .plan import Plan


class Keeper:
    """The best policy's mean is stored in its file, so a resumed run never loses a better one."""

    def __init__(self, plan: Plan, folder: RunFolder, each_step: Callable[[], None]) -> None:
        self.plan, self.folder, self.each_step = plan, folder, each_step
        self.episodes = plan.run.eval_episodes or default_episodes(plan.recipe.task)
        self._envs: VectorEnv | None = None
        self._unwritten: bytes | None = None
        self.best: float | None = None
        if (folder.path / BEST).exists():
            self.best = policy_file.read(folder.path / BEST, plan.own_encoder).notes.get(
                "evaluation"
            )

    def evaluate(self, policy: Policy, purpose: str, episodes: int | None = None) -> Evaluation:
        """On envs and seeds of its own, so that training goes the same with or without it."""
        recipe = self.plan.recipe
        if self._envs is None:
            with borrowed_globals(self.plan.run.seed, "evaluation envs"):
                self._envs = evaluation_envs(recipe, self.episodes)
        episode_seeds = seeds(self.plan.run.seed, purpose, episodes or self.episodes)
        return play(policy, self._envs, recipe.task, episode_seeds, self.each_step)

    def score(self, env: dict[str, Any]) -> tuple[Policy, Evaluation]:
        """The best policy, given its env's Python objects again, on fresh episodes."""
        best = policy_file.read(self.folder.path / BEST, self.plan.own_encoder)
        best.env = env
        return best, self.evaluate(best, "score", self.plan.run.score_episodes)

    def consider(self, policy: Policy, mean: float) -> None:
        """Of two that score the same, the later has learned more."""
        if self.best is None or mean >= self.best:
            policy.notes["evaluation"] = self.best = mean
            self._unwritten = policy_file.to_bytes(policy)

    def write_best(self) -> None:
        """If this raises, the next call tries again."""
        if self._unwritten:
            self.folder.write(BEST, self._unwritten)
            self._unwritten = None

    def write_last(self, policy: Policy) -> None:
        data = policy_file.to_bytes(policy)
        self.folder.write(LAST, data)
        if self.best is None:  # until there has been an evaluation, the last is the best known
            self._unwritten = data
        self.write_best()

    def close(self) -> None:
        if self._envs:
            self._envs.close()
