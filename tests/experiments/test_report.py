"""What a set of runs is said to show, in tables and pictures."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import stable_baselines3 as sb3
from helpers import TESTS, fit, train
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from written_runs import write_run, write_seeds

import canter
from canter.errors import FileError
from canter.experiments import tables
from canter.experiments.groups import band
from canter.experiments.health import symptoms
from canter.experiments.records import read_record
from canter.scripts.main import main


def results(**options):
    return canter.report("runs", out=None, **options)


def test_one_three_and_five_seeds_with_one_unfinished():
    write_seeds("one", [100], agent="a2c")
    write_seeds("three", [100, 200, 600], agent="ppo", steps=7_001, rows=13)
    write_seeds("five", [100, 200, 300, 400, 5000])
    write_run("runs/five/cut", 9000, 5, finished=False)
    found = results()
    by_agent = {row.agent: row for row in found.rows}
    assert {name: row.seeds for name, row in by_agent.items()} == {"a2c": 1, "ppo": 3, "dqn": 5}
    assert by_agent["a2c"].score == (100, None, None) and by_agent["dqn"].score.value == 300
    assert found.notes == ["runs/five/cut has not finished, and is left out of the statistics."]
    assert "too few seeds" in found.verdicts[0]


def test_curves_share_a_grid_and_a_run_that_ended_keeps_its_value():
    short, long = write_run("a", 20, steps=100, rows=2), write_run("b", 40, steps=400, rows=4)
    x, mean, *_ = band([read_record(short), read_record(long)], "eval/return", "step")
    assert x.tolist() == [100, 200, 300, 400] and mean.tolist() == [15, 20, 25, 30]


@pytest.mark.parametrize(
    ("theirs", "verdict"),
    [
        ([100, 110, 120, 130, 140], "dqn scores highest; dqn reaches 475 soonest"),
        ([300, 490, 505, 530, 600], "the intervals cannot tell which scores highest"),
        ([100, 101], "too few seeds to tell which scores highest"),
    ],
)
def test_a_winner_is_named_only_where_the_intervals_tell(theirs, verdict):
    write_seeds("ours", [490, 500, 510, 520, 530])
    write_seeds("theirs", theirs, agent="ppo")
    assert results().verdicts[0].startswith(f"CartPole-v1: {verdict}")


def test_time_to_target_counts_a_miss_as_never():
    for seed, evals in enumerate(
        [[0, 50, 0, 0], [0, 0, 60, 0], [0, 0, 0, 70], [80, 0, 0, 0], [0] * 4]
    ):
        write_run(f"runs/{seed}", seed=seed, evals=evals)
    (row,) = results(target=50).rows
    assert (row.reached, row.steps_to_target.value, row.seconds_to_target.value) == (4, 7500, 7.5)
    assert row.steps_to_target.high == np.inf and "never" in tables.as_text(results(target=50))


def test_atari_scores_are_human_normalised_and_pooled_overall():
    write_seeds("pong", [14.6, 14.6], env="PongNoFrameskip-v4")
    write_seeds("breakout", [1.7, 1.7], env="ALE/Breakout-v5")
    found = {row.env: row for row in results().rows}
    assert found["PongNoFrameskip-v4"].human_normalised.value == pytest.approx(1)
    assert found["overall"].score.value == pytest.approx(0.5)


def test_other_protocols_settings_and_repeated_seeds_are_kept_apart_and_named():
    write_seeds("plain", [1, 2], env="ALE/Pong-v5")
    write_seeds("skip", [3, 4], env="ALE/Pong-v5", frame_skip=2)
    write_seeds("firm", [3, 4], env="ALE/Pong-v5", env_kwargs={"repeat_action_probability": 0})
    write_seeds("old", [5, 6], env="PongNoFrameskip-v4")
    write_seeds("other-gamma", [7, 8], env="PongNoFrameskip-v4", gamma=0.9)
    shutil.copytree("runs/old/0", "runs/old/copy")
    found = results()
    assert [len(group.runs) for group in found.groups] == [2] * 5
    assert {"dqn (gamma=0.9)", "dqn (gamma=0.99)"} < {row.agent for row in found.rows}
    for words in (
        "differ in env_kwargs, frame_skip",
        "sticky actions",
        "repeats of seed 0: runs/old/copy",
    ):
        assert any(words in note for note in found.notes)


def test_a_damaged_run_is_named_and_the_rest_are_reported():
    (write_seeds("a", [1, 2])[0] / "metrics.jsonl").write_text("not json\n")
    found = results()
    assert found.rows[0].seeds == 1 and "runs/a/0 is left out" in found.notes[0]
    Path("empty").mkdir()
    with pytest.raises(FileError, match="no run in empty"):
        canter.report("empty")
    with pytest.raises(FileError, match="not an earlier report"):
        canter.report("runs", out="runs/a/1/summary.json")


def test_every_format_is_written_and_names_stay_text():
    name = "=cmd|<b>$\\x{$ [a](b)\x1b[2J"
    write_seeds("a", [1, 2], agent=name)
    for suffix in ("csv", "json", "md", "png", "svg", "pdf", "html"):
        assert [main(["report", "runs", "--out", f"out.{suffix}"]) for _ in range(2)] == [0, 0]
    with open("out.csv") as file:
        (row,) = csv.DictReader(file)
    assert row["agent"] == f"'{name}" and (row["score"], row["score_low"], row["score_high"]) == (
        "1.5",
        "1",
        "2",
    )
    assert json.loads(Path("out.json").read_text())["results"][0]["agent"] == name
    assert r"| =cmd\|\<b\>\$\\x{\$ [a\](b) [2J |" in Path("out.md").read_text()
    assert "<b>$" not in Path("out.html").read_text() and "\x1b" not in tables.as_text(results())


FLAT = np.full(20, 10.0)


@pytest.mark.parametrize(
    ("curves", "words"),
    [
        ({"train": {"q": np.linspace(0, 95, 20), "entropy": np.linspace(0.7, 0.001, 20)}}, None),
        ({"train": {"q": np.geomspace(1, 1e5, 20)}}, "far above"),
        ({"train": {"return": FLAT, "entropy": np.geomspace(0.7, 1e-6, 20)}}, "entropy collapsed"),
        ({"evals": [20, 200, 500, 480, 90, 110]}, "fell from its best, 500"),
        ({"evals": [20, 200, 500, 100, 490]}, None),
    ],
)
def test_sickness_is_told_in_plain_words(curves, words):
    found = symptoms(read_record(write_run("a", 500, **curves)), 475)
    assert (len(found) == 1 and words in found[0]) if words else found == []


def test_real_runs_fits_and_runs_of_format_1_are_read_without_torch():
    run = train("dqn", "CartPole-v1", eval_interval=500)
    fit("mlp", (np.arange(40.0), np.arange(40) > 20), epochs=3)
    shutil.copytree(TESTS / "fixtures" / "format-1" / "reinforce", "runs/old")
    found = results()
    assert len(found.groups) == 3 and run.score in [row.score.value for row in found.rows]
    script = "import canter, sys; canter.report('runs'); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_sb3s_own_logs_are_read_with_frames_as_steps():
    for seed in (1, 2):
        folder = f"runs/a2c/CartPole-v1_{seed}"
        evaluation = EvalCallback(
            make_vec_env("CartPole-v1"), eval_freq=100, log_path=folder, verbose=0
        )
        envs = make_vec_env("CartPole-v1", 2, seed, monitor_dir=folder)
        sb3.A2C("MlpPolicy", envs, seed=seed, device="cpu").learn(600, evaluation)
    Path("runs/pong").mkdir()
    header = '#{"t_start": 5.0, "env_id": "PongNoFrameskip-v4"}\nr,l,t\r\n'
    Path("runs/pong/0.monitor.csv").write_text(header + "-21,4000,2.5\r\n-19,8000,6\r\n-1,40")
    cartpole, pong = results().groups
    assert (cartpole.env, cartpole.label, len(cartpole.runs)) == ("CartPole-v1", "sb3 log: a2c", 2)
    last = cartpole.runs[1]
    assert (
        last.summary["score"] == evaluation.last_mean_reward and 400 < last.train["step"][-1] <= 600
    )
    assert (
        pong.runs[0].train["step"].tolist() == [1000, 3000] and pong.runs[0].summary["score"] == -20
    )
