"""The real Stable-Baselines3, trained on Canter's envs and judged by Canter's evaluation."""

import contextlib
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces

from ...agents.base import ANY_ACTIONS, BaseAgent, BaseConfig, check_first_update
from ...agents.parts.schedules import Every
from ...agents.policy import Policy
from ...envs.config import EnvConfig
from ...envs.recipe import Recipe
from ...errors import SettingError, require, unknown
from ...runtime.config import RuntimeConfig
from ...runtime.runtime import Runtime
from ...seeding import borrowed_globals, seeds
from ...settings import kinds
from ...training.api import open_collector, write_summary
from ...training.config import RunConfig
from ...training.config_file import parse_yaml, to_yaml
from ...training.folder import BEST, CONFIG, LAST, METRICS, RunFolder
from ...training.keeper import Keeper
from ...training.loggers import Loggers, MetricsFile, Row
from ...training.plan import Plan
from ...training.tally import Tally
from ...training.trackers import Trackers
from ...training.zoo_config import normalisation
from ..jobs import PEER
from .weights import layout_for, to_network
from .zoo import arguments, zoo_settings

ALGORITHMS = {"dqn": (spaces.Discrete,), "a2c": ANY_ACTIONS, "ppo": ANY_ACTIONS}
ALGORITHMS |= {"sac": (spaces.Box,), "td3": (spaces.Box,)}
_ZOO_ONLY = ("normalize", "noise_type", "noise_std")
_LOGGED = {"train/loss": "loss", "train/critic_loss": "loss", "train/entropy_loss": "entropy"}


def resolve_peer(given: Mapping[str, Any]) -> tuple[Plan, dict[str, Any]]:
    """The plan of an `sb3:NAME` run, and SB3's own settings: the zoo's, then any that are given."""
    name = given["agent"].lower().removeprefix(PEER)
    if name == "reinforce":
        raise SettingError("SB3 has no REINFORCE: the nearest that it has is sb3:a2c")
    if name not in ALGORITHMS:
        raise unknown("SB3 agent", PEER + name, [PEER + known for known in ALGORITHMS])
    algorithm = getattr(require("stable_baselines3", "sb3", PEER + name), name.upper())
    ours = {"agent", "env", *kinds(RunConfig), *kinds(EnvConfig), *kinds(RuntimeConfig)}
    theirs = {*inspect.signature(algorithm).parameters, *_ZOO_ONLY} - {
        "policy",
        "env",
        "tensorboard_log",
    }
    for key in given.keys() - ours - theirs:
        raise unknown("SB3 setting", key, theirs)
    recipe = Recipe(given["env"], EnvConfig.pick(given))
    task = recipe.task
    if not isinstance(task.actions.space, ALGORITHMS[name]):
        raise SettingError(
            f"SB3's {name.upper()} cannot take {type(task.actions.space).__name__} actions"
        )
    preset = str(given.get("preset", "zoo")).lower()
    if preset not in ("default", "zoo", "sb3"):
        raise unknown("SB3 preset", preset, ["zoo", "sb3"])
    zoo = {} if preset == "sb3" else zoo_settings(name, recipe.name, task.atari)
    defaults = {"steps": zoo.pop("n_timesteps", 100_000), "n_envs": zoo.pop("n_envs", 1)}
    values = defaults | {"preset": "zoo"} | {k: v for k, v in given.items() if k in ours}
    usual = {key: x.default for key, x in inspect.signature(algorithm).parameters.items()}
    zoo |= {key: _typed(key, given[key], usual.get(key)) for key in given.keys() - ours}
    recipe = recipe.changed(n_envs=values["n_envs"], image_layout=layout_for(task))
    named: Any = type("Peer", (BaseAgent,), {"name": PEER + name})
    config = BaseConfig(gamma=zoo.get("gamma", 0.99))
    plan = Plan(named, config, recipe, RunConfig.pick(values), RuntimeConfig.pick(values), None)
    if "learning_starts" in usual:
        first = int((usual | zoo)["learning_starts"]) + 1
        check_first_update(plan.run.steps, first, "learning_starts")
    else:
        check_first_update(plan.run.steps, (usual | zoo)["n_steps"] * plan.n_envs, "n_steps")
    return plan, zoo


def _typed(key: str, value: Any, default: Any) -> Any:
    """A flag's value is still text, and 1e4 is a whole number."""
    if isinstance(value, str) and "(" not in value:
        value = parse_yaml(value, key)
    whole = type(default) is int and isinstance(value, float) and value.is_integer()
    return int(value) if whole else value


def train_peer(out: Path, given: Mapping[str, Any]) -> None:
    """SB3's checkpoints are pickles, so a run that was stopped starts again."""
    plan, settings = resolve_peer(given)
    torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()  # its imports are not training
    record = plan.record() | {"agent": plan.agent.name} | settings
    tally, runtime = Tally(), Runtime(plan.runtime)
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(RunFolder(out))
        for name in (CONFIG, METRICS, BEST, LAST, "wandb-id.txt"):
            (out / name).unlink(missing_ok=True)
        folder.write_config(to_yaml(record))
        stack.enter_context(runtime.active(seeds(plan.run.seed, "torch", 1)[0]))
        stack.enter_context(borrowed_globals(plan.run.seed, "training"))
        PeerRun(plan, settings, folder, tally, runtime, stack, record).run()


class PeerRun:
    def __init__(
        self,
        plan: Plan,
        settings: dict[str, Any],
        folder: RunFolder,
        tally: Tally,
        runtime: Runtime,
        stack: contextlib.ExitStack,
        record: dict[str, Any],
    ) -> None:
        import stable_baselines3 as sb3
        from stable_baselines3.common.vec_env import VecNormalize

        from .envs import CollectorEnv

        self.plan, self.folder, self.tally, self.runtime = plan, folder, tally, runtime
        self.collector = open_collector(plan, runtime, stack)
        self.collector.start(seeds(plan.run.seed, "envs", plan.n_envs))
        settings = arguments(settings, plan.recipe.task.actions.size)
        self.envs: Any = CollectorEnv(self.collector)
        if any(scaled := normalisation(settings.pop("normalize", False))):
            self.envs = VecNormalize(
                self.envs, norm_obs=scaled[0], norm_reward=scaled[1], gamma=plan.config.gamma
            )
        kind = "MultiInput" if plan.recipe.task.observations.leaves[0].path else "Mlp"
        kind = kind if plan.recipe.task.kind == "vector" else "Cnn"
        algorithm = getattr(sb3, plan.agent.name.removeprefix(PEER).upper())
        self.model = algorithm(
            f"{kind}Policy",
            self.envs,
            seed=plan.run.seed % 2**32,
            device=runtime.device,
            **settings,
        )
        self.keeper, metrics = (
            Keeper(plan, folder, lambda: None),
            MetricsFile(folder.path / METRICS),
        )
        stack.callback(self.keeper.close), stack.callback(metrics.close)
        self.trackers = stack.enter_context(Trackers(plan.run, folder.path, record, 0, print))
        self.loggers = Loggers([metrics, self.trackers], print)
        self.evaluations, self.logs = map(Every, plan.run.periods())
        self.evaluated_at, self.stopped_at, self.reached = -1, 0, False

    def run(self) -> None:
        self.model.learn(self.plan.run.steps, callback=self._attend, log_interval=None)
        steps = self.stopped_at or self.model.num_timesteps
        if not (self._updates or self.reached):
            raise SettingError(f"SB3 made no update in {steps:,} steps: raise steps")
        if self.evaluated_at != steps:
            self._log(steps)
            self._evaluate(steps)
        self.keeper.write_last(self._policy(steps))
        self.tally.stop()
        policy, result = self.keeper.score(self._policy(steps).env)
        figures = {
            "steps": steps,
            "updates": self._updates,
            "reached": self.reached,
            "runtime": str(self.runtime),
        }
        self.trackers.finish(
            write_summary(self.plan, self.folder, self.tally, policy, result, figures), policy
        )

    def _attend(self, *_: Any) -> bool:
        """SB3 calls this before it learns from a step, so the steps before that one are counted."""
        self.tally.count(self.collector.finished)
        self.collector.finished.clear()
        steps = self.model.num_timesteps - self.plan.n_envs
        if self.logs.passed(steps):
            self._log(steps)
        if self.evaluations.passed(steps):
            self._evaluate(steps)
        if self.reached or steps >= self.plan.run.steps:  # PPO would finish its rollout first
            self.stopped_at = steps
        return not self.stopped_at

    @property
    def _updates(self) -> int:
        """SB3 counts PPO's epochs, where Canter counts its minibatches."""
        rollout = getattr(self.model, "n_steps", 0) * self.plan.n_envs
        each = -(-rollout // self.model.batch_size) if hasattr(self.model, "n_epochs") else 1
        return self.model._n_updates * each

    def _emit(self, kind: str, steps: int, values: Row) -> None:
        row = {"kind": kind, "step": steps, "seconds": round(self.tally.seconds, 4)}
        self.loggers.log(row | {"updates": self._updates, **values})

    def _log(self, steps: int) -> None:
        theirs = self.model.logger.name_to_value
        logged = {ours: float(theirs[name]) for name, ours in _LOGGED.items() if name in theirs}
        if row := self.tally.row(steps):
            self._emit(
                "train", steps, row | {k: -v if k == "entropy" else v for k, v in logged.items()}
            )

    def _evaluate(self, steps: int) -> None:
        with self.tally.paused():
            policy = self._policy(steps)
            result = self.keeper.evaluate(policy, "evaluation")
        self.keeper.consider(policy, result.mean)
        self.keeper.write_best()
        target = self.plan.run.stop_at
        self.evaluated_at, self.reached = steps, target is not None and result.mean >= target
        self._emit("eval", steps, result.row())

    def _policy(self, steps: int) -> Policy:
        recipe, statistics = self.plan.recipe, None
        if getattr(self.envs, "norm_obs", False):
            rms, leaves = self.envs.obs_rms, recipe.task.observations.leaves
            parts = (
                [(leaves[int(i)].path, x) for i, x in rms.items()]
                if isinstance(rms, dict)
                else [((), rms)]
            )
            statistics = {
                ".".join([k, *map(str, path)]): getattr(x, k)
                for path, x in parts
                for k in ("mean", "var")
            }
        state = {name: x.cpu() for name, x in self.model.policy.state_dict().items()}
        network = to_network(
            state, self.model.policy_kwargs, recipe.task, statistics, reorder=False
        )
        notes = {"agent": self.plan.agent.name, "steps": steps}
        return Policy(network, {"env": recipe.source, **recipe.config.as_dict()}, notes)
