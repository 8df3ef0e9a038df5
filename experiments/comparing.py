"""`compare`: agents × envs × seeds, all judged in the same way."""

import dataclasses
import json
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..envs.record import plain
from ..errors import SettingError
from ..settings import kinds
from ..training.config_file import read_config, to_yaml
from ..training.console import number
from ..training.folder import SUMMARY, new_file
from . import reporting, tables
from .config import ExperimentConfig, folder_name
from .groups import atari_game
from .jobs import Job
from .pool import ROOM, Pool, open_pool
from .records import read_record
from .results import Results, analyse
from .variants import Variant, read_variants

FILES = ("results.csv", "results.json", "results.md", "curves.png", "report.html")
PROTOCOL = "protocol.yaml"
MOST_EVALUATIONS = 250  # in the longest run; the shortest has 20, where that allows


@dataclasses.dataclass(frozen=True)
class Comparison:
    path: Path
    results: Results
    failures: dict[str, str]  # each run that failed, and why

    def __fspath__(self) -> str:
        return str(self.path)


def compare(
    envs: Any = None,
    agents: Any = None,
    *,
    vary: Mapping[str, Sequence[Any]] | None = None,
    out: str | Path | None = None,
    config: str | Path | None = None,
    progress: bool = True,
    **settings: Any,
) -> Comparison:
    """Train every agent on every env, for `seeds` seeds, and write the results beside the runs.

    Other `settings` go to every run. Called again, it does only what is missing.
    """
    values = (read_config(Path(config).expanduser()) if config else {}) | settings
    envs, agents = envs or values.pop("envs", None), agents or values.pop("agents", None)
    variants = read_variants(agents, vary or values.get("vary") or {})
    envs = list(dict.fromkeys(envs if isinstance(envs, list | tuple) else [envs] if envs else []))
    if not envs:
        raise SettingError("name the envs, as in: canter compare CartPole-v1 --agents dqn sb3:dqn")
    own = ExperimentConfig.pick(values)
    shared = {
        k: v
        for k, v in values.items()
        if k not in (*kinds(ExperimentConfig), "envs", "agents", "vary")
    }
    names = [env if isinstance(env, str) else getattr(env, "__name__", "env") for env in envs]
    if len({folder_name(name).lower() for name in names}) < len(names):
        raise SettingError(f"two of these envs have one name: {', '.join(names)}")
    path = Path(
        out or Path("runs", folder_name("-".join(["compare", *names]), plain(shared)))
    ).expanduser()
    # SB3's replay keeps each Atari frame eight times.
    large = any(map(atari_game, names)) and any(v.agent == "sb3:dqn" for v in variants)
    with open_pool(own, len(envs) * len(variants) * own.seeds, 7e9 if large else ROOM) as pool:
        folders = dict(zip((path / folder_name(name) for name in names), envs, strict=True))
        planned = {f: _jobs(env, variants, shared, own, f, path.name) for f, env in folders.items()}
        jobs = [job for _, some in planned.values() for job in some]
        for job in jobs:
            job.check_folder()
        for folder, (protocol, _) in planned.items():
            with new_file(folder / PROTOCOL) as file:
                file.write(to_yaml(protocol))
        failures = run_all(pool, sorted(jobs, key=lambda job: job.settings["seed"]), progress)
    notes = [f"{job} failed: {problem}" for job, problem in failures.items()]
    results = analyse([read_record(job.out) for job in jobs if job.done], own.target, notes)
    for name in FILES if results.rows else ():
        reporting.write(results, path / name, str(path))
    if progress:
        print(tables.as_text(results))
        print(f"Folder  {path}\nOpen    {path / FILES[-1]}" if results.rows else "No run finished.")
    return Comparison(path, results, failures)


def _jobs(
    env: Any,
    variants: list[Variant],
    shared: dict[str, Any],
    own: ExperimentConfig,
    folder: Path,
    group: str,
) -> tuple[dict[str, Any], list[Job]]:
    """Every setting is checked here, before any run starts. Each agent keeps its own budget, but
    all are evaluated at the same steps and on as many episodes."""
    from ..training.plan import resolve
    from .sb3.peer import resolve_peer

    drafts = [
        Job(v.label, v.agent, env, shared | v.settings | {"seed": own.seed}, folder)
        for v in variants
    ]
    plans = []
    for job in drafts:
        given = {"agent": job.agent, "env": env, **job.settings}
        try:
            plans.append(resolve_peer(given)[0] if job.is_peer else resolve(given, {}))
        except SettingError as error:
            raise SettingError(f"{job.label}: {error}") from None
    budgets = [plan.run.steps for plan in plans]
    protocol: dict[str, Any] = {
        "eval_interval": max(min(budgets) // 20, max(budgets) // MOST_EVALUATIONS, 1),
        "eval_episodes": max(plan.run.eval_episodes or 0 for plan in plans) or None,
        "score_episodes": max(plan.run.score_episodes or 0 for plan in plans) or None,
    }
    if (folder / PROTOCOL).exists():  # an agent that joins later is judged as the others were
        protocol = read_config(folder / PROTOCOL)
    extra = {"threads": own.threads} | ({"wandb_group": group} if shared.get("wandb") else {})
    return protocol, [
        dataclasses.replace(
            job,
            settings=protocol | extra | job.settings | {"seed": seed},
            out=folder / folder_name(job.label) / f"seed{seed}",
        )
        for job in drafts
        for seed in range(own.seed, own.seed + own.seeds)
    ]


def run_all(pool: Pool, jobs: list[Job], progress: bool) -> dict[str, str]:
    """Each job that failed, and why."""
    going, failures = {pool.submit(job): job for job in jobs if not job.done}, {}
    shape: dict[str, Any] = {
        "bar_format": "{n}/{total} runs |{bar}| {elapsed} {desc}",
        "disable": None if progress else True,
    }
    with tqdm(total=len(jobs), initial=len(jobs) - len(going), **shape) as bar:
        if progress:
            bar.write(f"{len(going)} of {len(jobs)} runs to do, {pool.size} at a time", sys.stderr)
        try:
            while going:
                for future in wait(going, 0.5, FIRST_COMPLETED).done:
                    job, problem = going.pop(future), future.result()
                    if problem:
                        failures[str(job)] = problem
                    bar.update()
                    if progress:
                        count = f"[{len(jobs) - len(going)}/{len(jobs)}]"
                        bar.write(
                            tables.printable(f"{count} {job}: {_news(job, problem)}"), sys.stderr
                        )
                running = [str(job) for future, job in going.items() if future.running()]
                bar.set_description_str(tables.printable("; ".join(running))[:60])
        except KeyboardInterrupt:
            bar.write("Stopping. The same command goes on from here.", sys.stderr)
            raise
    return failures


def _news(job: Job, problem: str | None) -> str:
    if problem:
        return f"failed: {problem}"
    summary = json.loads((job.out / SUMMARY).read_bytes())
    return f"{number(summary['score'])} after {summary['seconds']:,.1f} s"
