"""Trainer: the loop of one run, with its logging, evaluation and checkpoints."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..agents.base import BaseAgent
from ..agents.parts.schedules import Every
from ..agents.policy import Policy
from ..envs.collector import EPISODE_CAP, Collector
from ..errors import Diverged, FileError
from ..seeding import GlobalGenerators, seeds
from ..state import Stateful
from . import checkpoint
from .console import Console, command, say
from .evaluation import Evaluation
from .folder import CHECKPOINT, METRICS, RunFolder
from .keeper import Keeper
from .loggers import Callback, Logger, Loggers, MetricsFile, Row, Status
from .plan import Plan
from .signals import Forced, Signals
from .tally import Tally

CHECKPOINT_SHARE = 0.01  # of training time, at most


class Trainer(Stateful):
    saved = (
        *("agent", "tally", "evaluations", "logs", "generators"),
        *("actions", "evaluated_at", "evaluation", "log_size"),
    )

    def __init__(
        self,
        plan: Plan,
        agent: BaseAgent,
        collector: Collector,
        folder: RunFolder,
        tally: Tally,
        callbacks: Sequence[Callback],
    ) -> None:
        self.plan, self.agent, self.collector = plan, agent, collector
        self.folder, self.tally, self.callbacks = folder, tally, callbacks
        self.signals = Signals()
        self.keeper = Keeper(plan, folder, self.signals.check)
        self.evaluations, self.logs = map(Every, plan.run.periods())
        self.generators = {"shared": GlobalGenerators(), **agent.runtime.generators()}
        self.actions: np.ndarray | None = None  # chosen, but their step is not yet observed
        self.evaluated_at, self.log_size = -1, 0
        self.evaluation: float | None = None  # the latest mean
        self._stopping = self._agent_is_busy = self._warned = False
        self._news: list[str] = []
        collector.start(seeds(plan.run.seed, "envs", collector.envs.count))

    def restore(self) -> None:
        """Go on from the folder's checkpoint. A run that died before its first starts again."""
        path = self.folder.path / CHECKPOINT
        if not path.exists():
            return
        state = checkpoint.read(path)
        with checkpoint.fitting(path):
            exact = self.collector.restore(state["collector"])
            self.load_state_dict(state)
        if not exact:
            purpose = f"envs from {self.agent.steps}"
            self.collector.start(seeds(self.plan.run.seed, purpose, self.collector.envs.count))
            self.agent.forget_open_episodes()
            self.actions = None
            self._news.append("This env's state cannot be restored, so new episodes start.")

    def run(self, loggers: Sequence[Logger], progress: bool) -> tuple[Policy, Evaluation]:
        """Train to the end. Returns the best policy, and how it does on fresh episodes."""
        plan = self.plan
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.signals)
            stack.callback(self.keeper.close)
            self.metrics = MetricsFile(self.folder.path / METRICS, self.log_size)
            stack.callback(self.metrics.close)
            self.console = Console(plan.run.steps, self.agent.steps, progress)
            stack.callback(self.console.close)
            self.loggers = Loggers([self.metrics, *loggers], say)
            where = f"{self.agent.runtime}; {plan.n_envs} envs; folder {self.folder.path}"
            self.console.tell(f"{plan.agent.name} on {plan.recipe.name}: {where}")
            for line in self._news:
                say(line)
            self._next_checkpoint = time.perf_counter() + plan.run.checkpoint_seconds
            with self._saving_on_failure():
                if self.agent.steps == 0 and getattr(plan.config, "init_from", None):
                    self._evaluate()  # so that the best policy is never worse than the given one
                self._loop()
                if self.evaluated_at != self.agent.steps:
                    self._log()
                    self._evaluate()
            self._show()
            self._checkpoint()
            self.tally.stop()
            with self._saving_on_failure():
                return self.keeper.score(self._policy().env)

    def _loop(self) -> None:
        agent, collector, budget = self.agent, self.collector, self.plan.run.steps
        while not self._attend() and agent.steps < budget:
            obs = collector.obs
            self._agent_is_busy = True
            if self.actions is None:
                self.actions = agent.act(obs)
            collector.send(self.actions)
            agent.rehearse()
            self._agent_is_busy = False
            step = collector.receive()
            self._agent_is_busy = True
            agent.observe(step)
            self.actions, self._agent_is_busy = None, False

    def _attend(self) -> bool:
        """Do whatever is due between two steps. Returns whether the run should end."""
        if self.collector.finished:
            self.tally.count(self.collector.finished)
            self._warn_once(any(episode.cut for episode in self.collector.finished))
            self.collector.finished.clear()
        self.signals.check()
        if self.logs.passed(self.agent.steps):
            self._log()
        if self.agent.steps >= self.evaluations.next:
            self._evaluate()
        now = time.perf_counter()
        if now >= self.console.next_time:
            self._show()
        if now >= self._next_checkpoint:
            self._try(self._checkpoint)
            spent = time.perf_counter() - now
            self._next_checkpoint = now + max(
                self.plan.run.checkpoint_seconds, spent / CHECKPOINT_SHARE
            )
        return self._stopping or self.reached

    @property
    def reached(self) -> bool:
        target = self.plan.run.stop_at
        return target is not None and self.evaluation is not None and self.evaluation >= target

    def _log(self) -> None:
        if row := self.tally.row(self.agent.steps):
            self._emit("train", row | self.agent.metrics())

    def _evaluate(self) -> None:
        policy, steps = self._policy(), self.agent.steps
        with self.tally.paused():
            result = self.keeper.evaluate(policy, "evaluation")  # the same starts, for a fair race
        self._warn_once(any(result.cut))
        self.evaluations.passed(steps)
        self.evaluated_at, self.evaluation = steps, result.mean
        self.keeper.consider(policy, result.mean)
        self._try(self.keeper.write_best)
        self._emit("eval", result.row())

    def _warn_once(self, cut: bool) -> None:
        if cut and not self._warned and not self.collector.task.atari:
            self._warned = True
            say(
                f"An episode was cut at {EPISODE_CAP:,} steps, as this env states no time limit. "
                "For longer or shorter ones, set max_episode_steps."
            )

    def _emit(self, kind: str, values: Row) -> None:
        row = {"kind": kind, "step": self.agent.steps, "seconds": round(self.tally.seconds, 4)}
        row |= {"updates": self.agent.updates, **values}
        self.loggers.log(row)
        for callback in self.callbacks:
            callback(Status(dict(row), self._policy(), self.folder.path, self._stop))

    def _stop(self) -> None:
        self._stopping = True

    def _show(self) -> None:
        self.console.show(self.agent.steps, self.tally.recent_return, self.evaluation)

    def _policy(self) -> Policy:
        recipe = self.plan.recipe
        notes = {"agent": self.plan.agent.name, "steps": self.agent.steps}
        return Policy(self.agent.network, {"env": recipe.source, **recipe.config.as_dict()}, notes)

    def _checkpoint(self) -> None:
        self.keeper.write_last(self._policy())  # first, as it may fit where a checkpoint does not
        with self.folder.replacing(CHECKPOINT) as file:
            self.metrics.flush()
            self.log_size = self.metrics.size
            checkpoint.write(file, self.state_dict() | {"collector": self.collector.state_dict()})

    def _try(self, save: Callable[[], None]) -> None:
        """A full disk may have room later, and the files from before are still whole."""
        try:
            save()
        except FileError as error:
            say(f"{error}; the earlier file stays")

    @contextlib.contextmanager
    def _saving_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Diverged as error:
            raise Diverged(f"at step {self.agent.steps:,}, {error}") from None
        except BaseException as error:
            if not (self._agent_is_busy or isinstance(error, Forced)):
                self._try(self._checkpoint)
            how = command("resume", self.folder.path)
            if self.plan.needs_python:
                how = f"canter.resume({str(self.folder.path)!r}, ...), with the same Python objects"
            say(f"Stopped at step {self.agent.steps:,}. To go on: {how}")
            raise
