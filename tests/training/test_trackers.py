"""W&B, offline, and TensorBoard: what the real clients wrote is read back."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import fit, rows, same, train, weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import canter
from canter.training import trackers


@pytest.fixture(autouse=True)
def _offline(monkeypatch, tmp_path):
    settings = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "WANDB_DOCKER": "none"}
    for name, value in (settings | {"HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    for name in ("WANDB_DIR", "WANDB_API_KEY"):
        monkeypatch.delenv(name, raising=False)


def wandb_records(folder):
    """For each time that the run was started, what the client recorded."""
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json"]
    files = sorted(Path(folder).glob("wandb/offline-run-*/*.wandb"))
    texts = [subprocess.run([*command, f], capture_output=True, check=True).stdout for f in files]
    return [[*map(json.loads, text.splitlines())] for text in texts]


def of_kind(records, kind):
    return [record[kind] for record in records if record["type"] == kind]


def test_wandb_gets_the_run_and_a_resumed_run_is_the_same_one():
    run = train(
        "dqn", "CartPole-v1", 1000, wandb="demo", wandb_group="g", eval_interval=500, gamma=0.9
    )
    canter.resume(run, 1600, progress=False)
    first, second = wandb_records(run.path)
    (start,), (again,) = of_kind(first, "run"), of_kind(second, "run")
    assert (start["project"], start["run_group"], start["run_id"]) == ("demo", "g", again["run_id"])
    assert start["config"]["update"]["gamma"] == 0.9
    assert any(metric.get("step_metric") == "env_steps" for metric in of_kind(first, "metric"))
    history = [entry["item"] for entry in of_kind(first + second, "history")]
    logged = [(row["env_steps"], row["eval/return"]) for row in history if "eval/return" in row]
    assert logged == [
        (row["step"], row["return"]) for row in rows(run.path) if row["kind"] == "eval"
    ]
    sent = {file.suffix or file.name for file in run.path.glob("wandb/offline-run-*/files/**/*")}
    assert {".mp4", ".safetensors"} <= sent and not {".txt", ".py", ".patch"} & sent


def scalars(folder, tag):
    events = EventAccumulator(str(folder)).Reload()
    return [(event.step, event.value) for event in events.Scalars(tag)]


def test_tensorboard_gets_each_row_once_across_a_crash_and_the_weights_are_untouched():
    def crash(status):
        if status.row["step"] >= 1200:
            Path("kept").write_bytes((status.path / "checkpoint.zip").read_bytes())
            status.stop()

    run = train("dqn", "CartPole-v1", 800, tensorboard=True, log_interval=200, schedule_steps=2000)
    canter.resume(run, 2000, callbacks=[crash], progress=False)
    Path("kept").replace(run.path / "checkpoint.zip")
    canter.resume(run, progress=False)
    expected = [(row["step"], row["epsilon"]) for row in rows(run.path) if row["kind"] == "train"]
    assert np.allclose(scalars(run.path, "train/epsilon"), expected)
    assert same(weights(run.path), weights(train("dqn", "CartPole-v1", 2000).path))


def test_a_fit_is_tracked_too():
    run = fit("mlp", (np.arange(40.0), np.arange(40) > 20), epochs=3, tensorboard=True)
    assert len(scalars(run.path, "eval/accuracy")) == 3


@pytest.mark.parametrize(
    ("client", "words"),
    [
        ("raise ConnectionError('no route')", "wandb failed (ConnectionError: no route)"),
        ("import time; time.sleep(999)", "wandb did not finish"),
        ("import os; os._exit(3)", "wandb ended with exit code 3"),
    ],
)
def test_a_tracker_that_raises_hangs_or_dies_costs_one_line(
    client, words, monkeypatch, capsys, tmp_path
):
    Path("mock").mkdir()
    Path("mock/wandb.py").write_text(client)
    monkeypatch.syspath_prepend(tmp_path / "mock")
    monkeypatch.setattr(trackers, "PATIENCE", 2)
    run = train("dqn", "toy_envs:GlobalNoise-v0", 3000, wandb="demo", log_interval=1)
    said = [line for line in capsys.readouterr().err.splitlines() if "no video" not in line]
    assert len(said) == 1 and words in said[0] and len(rows(run.path)) > 300


def test_not_being_logged_in_costs_one_line(monkeypatch, capsys):
    """Online, but at a server of this test's own, which would accept nothing."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("WANDB_MODE", "online")
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.getsockname()[1]}")
        run = train("dqn", "toy_envs:GlobalNoise-v0", wandb="demo")
    assert capsys.readouterr().err.count("API key") == 1 and (run.path / "summary.json").exists()
