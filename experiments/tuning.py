"""`tune`: a search for better settings, with Optuna."""

import dataclasses
import math
import statistics
import sys
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

from ..envs.record import plain
from ..errors import CanterError, FileError, SettingError, require
from ..settings import kinds
from ..training.config_file import read_config, to_yaml
from ..training.console import number
from ..training.folder import CHECKPOINT, RunFolder
from .config import TuneConfig, folder_name
from .jobs import Job
from .pool import Pool, open_pool
from .records import read_record
from .results import first_reached
from .search_space import ends, search_space, suggest
from .tables import printable

BEST = "best.yaml"
MOST_FAILURES = 8
MISSED = 1e6  # the seconds that a seed counts for if it never reaches the target


@dataclasses.dataclass(frozen=True)
class Tuning:
    path: Path
    config: Path  # which `train` takes
    settings: dict[str, Any]  # those that were searched; none, if the defaults won
    value: float  # the best trial's mean score or seconds, on the seeds that chose it
    trials: int


def tune(
    agent: Any,
    env: Any,
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    progress: bool = True,
    **settings: Any,
) -> Tuning:
    """Search until there have been `trials`. Called again, it goes on. Other settings stay."""
    from ..training.plan import resolve

    optuna = require("optuna", "tune", "tuning")
    values = (read_config(Path(config).expanduser()) if config else {}) | settings
    own = TuneConfig.pick(values)
    fixed = {k: v for k, v in values.items() if k not in (*kinds(TuneConfig), "agent", "env")}
    given = {"agent": agent, "env": env, **fixed}
    plan = resolve(given, {})
    rivals = [
        f.metadata.get("replaces") for f in dataclasses.fields(plan.config) if f.name in fixed
    ]
    space = search_space(plan.agent.name, own.space, [*fixed, *filter(None, rivals)])
    for name, shape in space.items():
        for value in ends(shape):
            _check_value(given, plan, name, value)
    target = next(
        (
            x
            for x in (
                own.target,
                plan.run.stop_at,
                getattr(plan.recipe.spec, "reward_threshold", None),
            )
            if x is not None
        ),
        None,
    )
    if own.objective == "time" and target is None:
        raise SettingError(f"the time objective needs a target, and {plan.recipe.name} names none")
    if own.objective == "time":
        fixed = fixed | {"stop_at": target}
    setup = plain({"agent": plan.agent.name, "env": env, "fixed": fixed, "space": space})
    setup |= {name: getattr(own, name) for name in ("objective", "seeds", "seed")}
    name = folder_name(f"tune-{plan.agent.name}-{plan.recipe.name}", setup)
    path = Path(out or Path("runs", name)).expanduser()
    path.mkdir(parents=True, exist_ok=True)
    with RunFolder(path) as folder:  # for its lock
        study = _study(optuna, path, own, setup)
        with open_pool(own, own.trials) as pool:
            template = Job("", agent, env, fixed | {"threads": own.threads}, path)
            reals = {k for k, kind in kinds(plan.agent.Config).items() if "float" in str(kind)}
            Search(optuna, study, template, own, space, reals, progress).run(pool)
        done = study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
        if not done or (own.objective == "time" and study.best_value >= MISSED):
            raise CanterError(
                f"no trial {'reached the target' if done else 'finished'}: see {path}"
            )
        best = study.best_trial.user_attrs["settings"]
        folder.write(BEST, to_yaml(plain(given | best)))
    result = Tuning(path, path / BEST, best, study.best_value, len(study.trials))
    if progress:
        first = f"; the defaults, {number(done[0].value)}" if done[0].number == 0 else ""
        unit = "seconds to the target" if own.objective == "time" else "score"
        print(f"Best    {unit} {number(result.value)} in trial {study.best_trial.number}{first}")
        print("        Those seeds chose it, so check it on others.")
        print(f"Next    canter train --config {result.config} --seed {own.seed + own.seeds}")
    return result


def _check_value(given: dict[str, Any], plan: Any, name: str, value: Any) -> None:
    from ..training.plan import resolve

    if name in kinds(plan.agent.Config):
        dataclasses.replace(plan.config, **{name: value})
    else:
        resolve(given | {name: value}, {})


def _study(optuna: Any, path: Path, own: TuneConfig, setup: dict[str, Any]) -> Any:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    journal = optuna.storages.journal.JournalFileBackend(str(path / "study.log"))
    study = optuna.create_study(
        study_name="canter",
        storage=optuna.storages.JournalStorage(journal),
        load_if_exists=True,
        direction="minimize" if own.objective == "time" else "maximize",
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3),
    )
    before = study.user_attrs.get("setup", setup)
    if other := [name for name in setup if before[name] != setup[name]]:
        raise FileError(f"{path} holds a search with other {', '.join(other)}: give another out")
    study.set_user_attr("setup", setup)
    study.sampler = optuna.samplers.TPESampler(seed=(own.seed + len(study.trials)) % 2**32)
    return study


@dataclasses.dataclass
class Search:
    """A trial runs its seeds one after another, and is pruned once it is behind the median."""

    optuna: Any
    study: Any
    template: Job
    own: TuneConfig
    space: dict[str, Any]
    reals: set[str]  # the settings that take fractions
    progress: bool

    def run(self, pool: Pool) -> None:
        states = self.optuna.trial.TrialState
        stopped = [
            self.optuna.Trial(self.study, t._trial_id)
            for t in self.study.get_trials(states=[states.RUNNING])
        ]
        going: dict[Future[Any], tuple[Any, Job, list[float]]] = {}

        def start(trial: Any, values: list[float]) -> None:
            job = self._job(trial, self.own.seed + len(values))
            going[pool.submit(job)] = trial, job, values

        # What made earlier trials fail may have been mended, so they do not count.
        wanted, failures = self.own.trials + len(self.study.get_trials(states=[states.FAIL])), 0
        while True:
            while len(going) < pool.size and (stopped or len(self.study.trials) < wanted):
                start(stopped.pop() if stopped else self.study.ask(), [])
            if not going:
                return
            for future in wait(going, return_when=FIRST_COMPLETED).done:
                trial, job, values = going.pop(future)
                if problem := future.result():
                    self._tell(trial, f"failed: {problem}", state=states.FAIL)
                    if (failures := failures + 1) == MOST_FAILURES:
                        raise CanterError(f"{failures} trials in a row failed: {problem}")
                    continue
                failures = 0
                if self._goes_on(trial, values := [*values, self._value(job)]):
                    start(trial, values)

    def _job(self, trial: Any, seed: int) -> Job:
        if "settings" not in trial.user_attrs:
            space = self.space if trial.number else {}
            trial.set_user_attr(
                "settings", {k: suggest(trial, k, v, k in self.reals) for k, v in space.items()}
            )
        label, template = f"trial-{trial.number}", self.template
        settings = template.settings | trial.user_attrs["settings"] | {"seed": seed}
        out = template.out / label / f"seed{seed}"
        return dataclasses.replace(template, label=label, settings=settings, out=out)

    def _value(self, job: Job) -> float:
        """Nothing will resume a finished trial, so its checkpoint goes."""
        (job.out / CHECKPOINT).unlink(missing_ok=True)
        record = read_record(job.out)
        if self.own.objective == "score":
            return (record.summary or {})["score"]
        seconds = first_reached(record, job.settings["stop_at"])[1]
        return seconds if math.isfinite(seconds) else MISSED

    def _goes_on(self, trial: Any, values: list[float]) -> bool:
        mean = statistics.fmean(values)
        if len(values) == self.own.seeds:
            self._tell(trial, number(mean), values=mean)
            return False
        if (
            len(values)
            not in self.study.get_trials(deepcopy=False)[trial.number].intermediate_values
        ):
            trial.report(mean, len(values))
        if pruned := trial.number > 0 and trial.should_prune():
            self._tell(
                trial, f"pruned at {number(mean)}", state=self.optuna.trial.TrialState.PRUNED
            )
        return not pruned

    def _tell(self, trial: Any, news: str, **outcome: Any) -> None:
        self.study.tell(trial, **outcome)
        if self.progress:
            settings = ", ".join(f"{k}={v}" for k, v in trial.user_attrs["settings"].items())
            print(
                printable(f"trial {trial.number}: {news} ({settings or 'the defaults'})"),
                file=sys.stderr,
            )
