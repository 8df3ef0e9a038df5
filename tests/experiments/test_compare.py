"""Comparisons and searches, in real processes and on a real loopback cluster."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from helpers import CANTER, CHILD_ENV, rows, same, train, weights
from toy_envs import Faulty, die, explode

import canter
from canter.errors import FileError, SettingError
from canter.experiments.variants import read_variants
from canter.scripts.main import main
from canter.training.config_file import read_config

BRIEF = {
    "steps": 1200,
    "eval_episodes": 2,
    "score_episodes": 2,
    "eval_interval": 400,
    "device": "cpu",
}


def compare(envs, agents, **settings):
    return canter.compare(
        envs, agents, progress=False, **BRIEF | {"seeds": 2, "processes": 2} | settings
    )


def stamps(folder):
    return {file: file.stat().st_mtime_ns for file in Path(folder).glob("*/*/*/metrics.jsonl")}


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def test_both_sides_are_judged_alike_and_a_second_call_does_only_what_is_missing(capsys):
    words = [
        "compare",
        "CartPole-v1",
        "--agents",
        "dqn",
        "sb3:dqn",
        "--steps=1400",
        "--score-episodes=3",
    ]
    words += ["--eval-episodes=2", "--max-episode-steps=30", "--device=cpu"]
    assert main([*words, "--seeds", "1"]) == 0
    (folder,) = Path("runs").iterdir()
    before = stamps(folder)
    ours, theirs = (folder / "CartPole-v1" / name / "seed0" for name in ("dqn", "sb3-dqn"))
    configs = [read_config(run / "config.yaml") for run in (ours, theirs)]
    for name in (
        "eval_interval",
        "eval_episodes",
        "score_episodes",
        "threads",
        "max_episode_steps",
    ):
        assert configs[0][name] == configs[1][name]
    assert (configs[1]["learning_rate"], configs[1]["train_freq"]) == (2.3e-3, 256)  # the zoo's
    evaluations = [row for row in rows(theirs) if row["kind"] == "eval"]
    best = max(reversed(evaluations), key=lambda row: row["return"])
    assert (
        canter.load(theirs).notes["steps"] == best["step"]
        and canter.evaluate(canter.load(theirs)).mean <= 30
    )
    assert same(weights(ours), weights(canter.train(config=ours / "config.yaml", out="alone").path))

    assert main([*words, "--seeds", "2"]) == 0
    after = stamps(folder)
    assert len(after) == 4 and before.items() <= after.items()
    assert "2 of 4 runs to do" in (said := capsys.readouterr()).err and "sb3:dqn  2" in said.out
    assert [
        row["seeds"] for row in json.loads((folder / "results.json").read_text())["results"]
    ] == [2, 2]
    assert {"results.csv", "results.md", "curves.png", "report.html"} < set(os.listdir(folder))
    with pytest.raises(FileError, match=r"holds a run with other .*steps"):
        compare("CartPole-v1", "dqn", out=folder)


def test_failed_runs_are_reported_and_the_rest_go_on():
    def crashing():
        return Faulty(die, 50)

    def raising():
        return Faulty(explode, 50)

    done = compare([crashing, raising, "CartPole-v1"], "dqn", seeds=1, processes=1)
    assert [row.env for row in done.results.rows] == ["CartPole-v1"]
    died, raised = done.failures.values()
    assert "exit code 7" in died and "the simulator broke" in raised
    assert "simulator broke" in (done.path / "results.md").read_text()


def test_variants_come_from_names_flags_and_files():
    crossed = read_variants(["dqn:double=true", "SB3:dqn"], {"Gamma": [0.9, 0.5]})
    assert [v.label for v in crossed][1:3] == ["dqn:double=true:gamma=0.5", "sb3:dqn:gamma=0.9"]
    assert crossed[0].settings == {"double": True, "gamma": 0.9}
    Path("c.yaml").write_text(
        "envs: [FrozenLake-v1]\nagents:\n  plain: sarsa\n  ../a b: {agent: sarsa, expected: true}"
    )
    done = compare(None, None, config="c.yaml", seeds=1, processes=1, out="c")
    assert [(g.label, g.runs[0].settings["expected"]) for g in done.results.groups] == [
        ("plain", False),
        ("../a b", True),
    ]
    assert len(stamps("c")) == 2


@pytest.mark.parametrize(
    ("env", "agents", "settings", "words"),
    [
        ("CartPole-v1", ["dqn", "sb3:reinforce"], {}, "no REINFORCE: .*sb3:a2c"),
        ("CartPole-v1", ["dqn", "ppo"], {"double": True}, "ppo: this agent has no double"),
        ("CartPole-v1", ["sb3:ppo:gama=1"], {}, "did you mean 'gamma'"),
        ("Pendulum-v1", ["sb3:td3"], {}, "lower learning_starts"),
        ("Acrobot-v1", ["sb3:ppo"], {}, "lower n_steps"),
        ("CartPole-v1", ["sb3:sac"], {}, "cannot take Discrete"),
        ("CartPole-v1", ["dqn", "DQN"], {}, "listed twice"),
        ("CartPol-v1", ["dqn"], {}, "did you mean 'CartPole-v1'"),
    ],
)
def test_a_mistake_stops_it_before_any_run(env, agents, settings, words):
    with pytest.raises(SettingError, match=words):
        compare(env, agents, **settings)
    assert os.listdir() == []


def test_ctrl_c_leaves_no_process_and_the_same_command_resumes_exactly():
    words = [
        "compare",
        "CartPole-v1",
        "--agents=dqn",
        "--seeds=1",
        "--steps=12000",
        "--out=c",
        "--eval-episodes=1",
        "--score-episodes=1",
    ]
    run = Path("c/CartPole-v1/dqn/seed0")
    with subprocess.Popen([*CANTER, *words], env=CHILD_ENV, stderr=subprocess.DEVNULL) as process:
        until(lambda: (run / "policy.safetensors").exists())
        children = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGINT)
    assert (
        process.returncode == 130 and children and not any(child.is_running() for child in children)
    )
    assert (run / "checkpoint.zip").exists() and not (run / "summary.json").exists()
    assert main(words) == 0
    assert same(
        weights(run), weights(canter.train(config=run / "config.yaml", progress=False).path)
    )


def test_a_search_prunes_resumes_and_writes_a_config_that_train_takes():
    Path("space.yaml").write_text(
        "initial_value: [0, -1e6, -1e7]\nlearning_rate: {low: 0.3, high: 0.6, log: true}\n"
        "exploration_fraction: null\nexploration_final_eps: null"
    )
    options = {
        "space": "space.yaml",
        "steps": 800,
        "exploration_steps": 0,
        "eval_interval": 0,
        "seeds": 2,
    }
    options |= {
        "env_kwargs": {"layout": "S....G"},
        "processes": 1,
        "progress": False,
        "max_episode_steps": 20,
    }
    first = canter.tune("q-learning", "canter/Gridworld-v0", trials=4, **options)
    before = {file: file.stat().st_mtime_ns for file in first.path.glob("*/*/summary.json")}
    again = canter.tune("q-learning", "canter/Gridworld-v0", trials=14, **options)
    assert (again.path, again.trials, again.value) == (first.path, 14, -5)
    assert all(file.stat().st_mtime_ns == stamp for file, stamp in before.items())
    assert {len(list(trial.iterdir())) for trial in again.path.glob("trial-*")} == {1, 2}
    assert canter.train(config=again.config, progress=False).score == -5
    with pytest.raises(FileError, match="other fixed, objective"):
        canter.tune(
            "q-learning",
            "canter/Gridworld-v0",
            out=first.path,
            objective="time",
            target=-5,
            **options,
        )


@pytest.mark.parametrize(
    ("space", "words"),
    [
        ("gamma: [0.5, 2]", "at most 1"),
        ("gama: [1]", "did you mean"),
        ("tau: {low: 1}", "must be a list"),
    ],
)
def test_a_bad_search_space_is_named_first(space, words):
    Path("space.yaml").write_text(space)
    with pytest.raises(SettingError, match=words):
        canter.tune("dqn", "CartPole-v1", space="space.yaml")


@contextlib.contextmanager
def cluster(count):
    """`dask scheduler` and `dask worker`, each worker in a folder of its own."""
    dask, started = [sys.executable, "-m", "dask"], []
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": CHILD_ENV}
    loopback = ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
    try:
        started.append(
            subprocess.Popen(
                [*dask, "scheduler", "--port=0", "--scheduler-file=s.json", *loopback], **quiet
            )
        )
        address = json.loads(until(lambda: Path("s.json").exists() and Path("s.json").read_text()))[
            "address"
        ]
        for number in range(count):
            Path(f"worker{number}").mkdir()
            words = ["worker", address, "--nthreads=1", "--local-directory=.", *loopback]
            started.append(subprocess.Popen([*dask, *words], cwd=f"worker{number}", **quiet))
        yield address, started[1:]
    finally:
        family = [
            p
            for x in started
            if x.poll() is None
            for p in [psutil.Process(x.pid), *psutil.Process(x.pid).children(True)]
        ]
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def test_on_a_cluster_a_killed_worker_loses_nothing_and_counts_nothing_twice():
    with cluster(2) as (address, workers):
        words = [
            "compare",
            "CartPole-v1",
            "--agents=dqn",
            "--seeds=3",
            "--steps=8000",
            "--out=c",
            "--processes=2",
        ]
        words += ["--eval-episodes=1", "--score-episodes=1", "--scheduler", address]
        with subprocess.Popen(
            [*CANTER, *words], env=CHILD_ENV, stdout=subprocess.DEVNULL
        ) as process:
            until(lambda: list(Path("worker0").rglob("policy.safetensors")))
            doomed = psutil.Process(workers[0].pid)
            for victim in [doomed, *doomed.children()]:
                victim.kill()
        assert process.returncode == 0
        tuned = canter.tune(
            "sarsa",
            "canter/Gridworld-v0",
            scheduler=address,
            objective="time",
            target=-4,
            trials=2,
            seeds=1,
            steps=3000,
        )
    results = json.loads(Path("c/results.json").read_text())
    assert sorted(run["seed"] for run in results["runs"]) == [0, 1, 2] and tuned.config.exists()
    for seed in range(3):
        alone = train("dqn", "CartPole-v1", 8000, seed=seed)
        assert same(weights(f"c/CartPole-v1/dqn/seed{seed}"), weights(alone.path))
