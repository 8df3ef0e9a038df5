"""`train`, `resume` and `load`."""

import contextlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from ..agents import policy_file, stored
from ..agents.base import BaseAgent, Setup
from ..agents.policy import Policy
from ..envs.collector import Collector
from ..envs.recipe import EnvSource
from ..errors import SettingError, unknown
from ..runtime.runtime import Runtime
from ..seeding import borrowed_globals, seeds
from .config import RunConfig
from .config_file import parse_yaml, read_config, to_yaml
from .console import command, number, say
from .evaluation import Evaluation
from .folder import (
    CHECKPOINT,
    CONFIG,
    SUMMARY,
    RunFolder,
    check_is_run,
    check_unused,
    run_around,
    stored_path,
)
from .loggers import Callback, Logger, check_hooks
from .plan import Plan, resolve
from .tally import Tally
from .trackers import Trackers, wanted
from .trainer import Trainer

PathLike = str | os.PathLike[str]
OBJECTS = ("agent", "env", "env_kwargs", "wrappers", "encoder")
_MAY_CHANGE = (
    "stop_at",
    "device",
    "threads",
    "workers",
    "checkpoint_seconds",
    "wandb",
    "tensorboard",
)


@dataclass(frozen=True)
class Run:
    """A finished run."""

    path: Path
    policy: Policy  # the best by evaluation
    steps: int  # env steps really taken, which can pass the budget by fewer than n_envs
    updates: int
    seconds: float  # the training clock: everything but imports and evaluations
    score: float  # the policy's mean return on fresh episodes
    reached: bool  # whether an evaluation reached stop_at

    def __fspath__(self) -> str:
        return str(self.path)


def train(
    agent: str | type[BaseAgent] | None = None,
    env: EnvSource | None = None,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    callbacks: Sequence[Callback] = (),
    loggers: Sequence[Logger] = (),
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train `agent` on `env`, an id or a function that makes one, in a new run folder.

    `settings` are those of `canter train AGENT --help`. They override the YAML file `config`,
    which overrides the preset.
    """
    tally = Tally()
    if isinstance(config, Mapping):
        raise SettingError("config is the path of a file: pass a dict of settings as **keywords")
    folder = None if out is None else Path(out).expanduser()
    if folder:
        check_unused(folder)
    named = {name: value for name, value in (("agent", agent), ("env", env)) if value is not None}
    file = None if config is None else Path(config).expanduser()
    plan = resolve(named | settings, read_config(file) if file else {}, file and run_around(file))
    record = to_yaml(plan.record())
    parse_yaml(record, "this run's config")  # a run that could not be resumed must not start
    name = f"{plan.agent.name}-{plan.recipe.name}-seed{plan.run.seed}"

    def create() -> RunFolder:
        return RunFolder.create(folder, name, record)

    return _carry_out(plan, create, tally, callbacks, loggers, progress)


def resume(
    path: PathLike,
    steps: float | None = None,
    *,
    callbacks: Sequence[Callback] = (),
    loggers: Sequence[Logger] = (),
    progress: bool = True,
    **settings: Any,
) -> Any:
    """Continue a run from its checkpoint. `steps` sets a new total; schedules keep their lengths.

    Pass again any Python objects that the run was started with: `env`, `wrappers`, `encoder`...
    """
    tally, path = Tally(), Path(path).expanduser()
    check_is_run(path)
    with RunFolder(path) as folder:
        before = read_config(path / CONFIG)
        if "model" in before:
            from .fitting.api import resume_fit

            settings |= {} if steps is None else {"steps": steps}
            return resume_fit(folder, before, settings, callbacks, loggers, progress)
        for name in settings.keys() - {*OBJECTS, *_MAY_CHANGE}:
            raise SettingError(
                f"a resumed run cannot change {name}, only steps, {', '.join(_MAY_CHANGE)}"
            )
        if steps is not None:
            first = RunConfig.pick(before)
            settings = {
                "steps": steps,
                "schedule_steps": first.schedule_steps or first.steps,
            } | settings
            if _reached(path):  # else the run would end again at once
                settings.setdefault("stop_at", None)
        plan = resolve(settings, before, path.resolve(), (path / CHECKPOINT).exists())
        plan.check_continues(before, OBJECTS)
        return _carry_out(plan, lambda: folder, tally, callbacks, loggers, progress, resuming=True)


def load(
    path: PathLike,
    last: bool = False,
    *,
    encoder: nn.Module | None = None,
    model: nn.Module | None = None,
    **env: Any,
) -> Any:
    """The best Policy of a run folder (or its `last`), or the one in a policy file, on the CPU.
    For a fit, its Model.

    A policy with its own `encoder`, or a fit of your own `model`, needs one like it again. A policy
    acts without its env; to rebuild one that was given as Python objects, pass `env`, `wrappers`
    or `env_kwargs` again too.
    """
    for name in env.keys() - {"env", "env_kwargs", "wrappers"}:
        raise unknown("argument", name, ["last", "model", *OBJECTS[1:]])
    file = stored_path(Path(path).expanduser(), last)
    if stored.holds(file, "model"):
        from .fitting.model import read_model

        return read_model(file, model)
    policy = policy_file.read(file, encoder)
    policy.folder = run_around(file)
    policy.env |= env
    return policy


def load_policy(path: PathLike, last: bool = False) -> Policy:
    found = load(path, last)
    if not isinstance(found, Policy):
        raise SettingError(f"{path} holds a fitted {found.name}, not a policy: use canter predict")
    return found


def _carry_out(
    plan: Plan,
    open_folder: Callable[[], RunFolder],
    tally: Tally,
    callbacks: Sequence[Callback],
    loggers: Sequence[Logger],
    progress: bool,
    resuming: bool = False,
) -> Run:
    """The folder is made last, so that a run which cannot start leaves nothing behind."""
    check_hooks(callbacks, loggers)
    wanted(plan.run)
    recipe, seed = plan.recipe, plan.run.seed
    runtime = plan.make_runtime()
    with contextlib.ExitStack() as stack:
        stack.enter_context(runtime.active(seeds(seed, "torch", 1)[0]))
        stack.enter_context(borrowed_globals(seed, "training"))
        setup = Setup(recipe.task, runtime, seed, plan.n_envs, plan.horizon, plan.encoder)
        agent = plan.agent(plan.config, setup)
        if plan.start is not None:
            agent.start_from(plan.start)  # type: ignore[attr-defined]
        collector = open_collector(plan, runtime, stack)
        folder = stack.enter_context(open_folder())
        trainer = Trainer(plan, agent, collector, folder, tally, callbacks)
        if resuming:
            trainer.restore()
            if agent.steps >= plan.run.steps + plan.n_envs:
                raise SettingError(
                    f"steps is a total, and the run has taken {agent.steps:,} already"
                )
            folder.write_config(to_yaml(plan.record()))
            (folder.path / SUMMARY).unlink(missing_ok=True)
        trackers = Trackers(plan.run, folder.path, plan.record(), agent.steps, say)
        policy, result = trainer.run([*loggers, stack.enter_context(trackers)], progress)
        updates = agent.updates
        if updates == 0 and agent.steps >= plan.run.steps:
            raise SettingError(
                f"nothing was learned, as no batch of episodes ended within {agent.steps:,} steps: "
                "raise steps, or set max_episode_steps"
            )
        run = Run(
            folder.path, policy, agent.steps, updates, tally.seconds, result.mean, trainer.reached
        )
        figures = {name: getattr(run, name) for name in ("steps", "updates", "reached")}
        summary = write_summary(
            plan, folder, tally, policy, result, figures | {"runtime": str(runtime)}
        )
        trackers.finish(summary, policy)
    if progress:
        print(_closing_words(plan, run, summary))
    return run


def open_collector(plan: Plan, runtime: Runtime, stack: contextlib.ExitStack) -> Collector:
    recipe, round_size = plan.recipe, plan.agent.episodes_per_round(plan.config)
    envs = recipe.vector(plan.n_envs, runtime.env_threads, lockstep=round_size is None)
    stack.callback(envs.close)
    clip = recipe.task.atari if recipe.config.clip_rewards is None else recipe.config.clip_rewards
    learned = {"clip_rewards": clip, "life_loss": recipe.config.life_loss}
    return Collector(envs, recipe.task, round_size=round_size, **learned)


def write_summary(
    plan: Plan,
    folder: RunFolder,
    tally: Tally,
    best: Policy,
    result: Evaluation,
    figures: dict[str, Any],
) -> dict[str, Any]:
    summary = {"agent": plan.agent.name, "env": plan.recipe.name, "seed": plan.run.seed}
    summary |= {"score": result.mean, "seconds": tally.seconds, **figures}
    summary |= {"score_std": result.std, "score_episodes": len(result.returns)}
    summary |= {"score_cut": sum(result.cut), "best_step": best.notes["steps"]}
    summary |= {"episodes": tally.episodes, "evaluation_seconds": tally.outside}
    folder.write(SUMMARY, json.dumps(summary, indent=2).encode() + b"\n")
    return summary


def _reached(path: Path) -> bool:
    try:
        return bool(json.loads((path / SUMMARY).read_bytes())["reached"])
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _closing_words(plan: Plan, run: Run, summary: dict[str, Any]) -> str:
    cut = f", {summary['score_cut']} cut at the cap" if summary["score_cut"] else ""
    missed = plan.run.stop_at is not None and not run.reached
    following = (
        f"canter.load({str(run.path)!r}, ...)" if plan.needs_python else command("watch", run.path)
    )
    return (
        f"Score   {number(run.score)} ± {number(summary['score_std'])} on "
        f"{summary['score_episodes']} fresh episodes{cut} "
        f"(the policy of step {summary['best_step']:,})\n"
        f"Trained {run.steps:,} steps and {run.updates:,} updates in {run.seconds:,.1f} s"
        f"{f', without reaching {plan.run.stop_at:g}' if missed else ''}\n"
        f"Folder  {run.path}\n"
        f"Next    {following}"
    )
