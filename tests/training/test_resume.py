import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from crash import crash_test
from helpers import (
    CANTER,
    CHILD_ENV,
    TESTS,
    cli,
    home,
    own,
    rows,
    same,
    suited,
    train,
    weights,
)
from torch import nn
from toy_envs import Faulty, GlobalNoise, NumberedFrames, explode

import canter
from canter.errors import EnvCrash, FileError, SettingError
from canter.training import checkpoint


def interrupt_at(step):
    def callback(status):
        if status.row["step"] >= step:
            raise KeyboardInterrupt

    return [callback]


def stopped(agent, env, steps, at, **settings):
    with pytest.raises(KeyboardInterrupt):
        train(agent, env, steps, out="stopped", callbacks=interrupt_at(at), **settings)
    return "stopped"


def check_exact_resume(agent, env, steps, new_process, **settings):
    settings = {"eval_interval": 1000} | own(agent, buffer_size=800, exploration_hold=3) | settings
    unbroken = train(agent, env, steps, **settings)
    stopped(agent, env, steps, steps * 0.55, **settings)
    if new_process:
        done = cli("resume", "stopped")
        assert done.returncode == 0 and "new episodes" not in done.stderr
    else:
        canter.resume("stopped", progress=False)
    assert same(weights("stopped"), weights(unbroken.path))
    assert rows("stopped") == rows(unbroken.path)
    assert json.loads(Path("stopped/summary.json").read_text())["score"] == unbroken.score


def test_resumed_in_a_new_process_equals_unbroken(agent):
    check_exact_resume(agent, home(agent), 2000, new_process=True)


@pytest.mark.parametrize(
    ("name", "env", "settings"),
    [
        ("dqn", "CartPole-v1", {"workers": 2}),
        ("reinforce", "CartPole-v1", {"workers": 2}),
        ("dqn", "Taxi-v4", {"distributional": "quantile", "exploration": "boltzmann"}),
        ("reinforce", "Taxi-v4", {"max_episode_steps": 50}),
        ("dqn", "LunarLander-v3", {"learning_starts": 500}),
        ("reinforce", "Pendulum-v1", {"max_episode_steps": 50}),
        ("rainbow", "canter/CueRecall-v0", {"recurrent": "lstm"}),
        ("rainbow", "canter/BitFlip-v0", {"hindsight": True}),
        ("ppo", "Pendulum-v1", {"recurrent": "lstm", "rollout_steps": 400}),
        ("sac", "Pendulum-v1", {"prioritized": True}),
        ("q-learning", "Taxi-v4", {"double": True, "exploration": "ucb"}),
        ("sarsa", "MountainCar-v0", {"trace_lambda": 0.9}),
        ("monte-carlo", "Taxi-v4", {"off_policy": True}),
    ],
    ids=str,
)
def test_every_switch_resumes_exactly(name, env, settings):
    check_exact_resume(name, env, 2000, new_process=False, **settings)


def test_where_envs_cannot_be_restored_every_agent_goes_on(learner, capsys):
    env, settings = suited(learner, GlobalNoise), own(learner, recurrent="gru", trace_lambda=0.5)
    stopped(learner, env, 1500, 830, **settings)
    assert canter.resume("stopped", env=env, progress=False).steps >= 1500
    assert "new episodes start" in capsys.readouterr().err


def test_pictures_and_python_objects_resume_exactly_once_passed_again(neural):
    class Frames(NumberedFrames):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.state[:2] = self.np_random.integers(9, size=2)
            return self.observe(), {}

    encoder = nn.Sequential(nn.Flatten(), nn.Dropout(0.3), nn.Linear(72, 8), nn.BatchNorm1d(8))
    settings = {"encoder": encoder, "frame_stack": 2} | own(neural, buffer_size=300)
    env = suited(neural, Frames)
    unbroken = train(neural, env, 1200, **settings)
    stopped(neural, env, 1200, 900, **settings)
    with pytest.raises(SettingError, match=r"pass env=\.\.\. again"):
        canter.resume("stopped", encoder=encoder)
    with pytest.raises(SettingError, match=r"as encoder=\.\.\."):
        canter.resume("stopped", env=env)
    resumed = canter.resume("stopped", env=env, encoder=encoder, progress=False)
    assert same(
        *(
            canter.load(r.path, True, encoder=encoder).network.state_dict()
            for r in (resumed, unbroken)
        )
    )


def test_an_extended_run_keeps_its_schedules_and_its_config_repeats_it(learner):
    first = train(learner, home(learner), 2000)
    longer = canter.resume(first.path, 3500, progress=False)
    again = canter.train(config=first.path / "config.yaml", progress=False)
    assert longer.steps == again.steps >= 3500 and longer.seconds > first.seconds
    assert same(weights(longer.path), weights(again.path))
    rates = [
        row["learning_rate"]
        for row in rows(longer.path)
        if row["step"] > 3300 and "learning_rate" in row
    ]
    assert len(set(rates)) == 1


def test_a_finished_run_resumes_to_itself_and_one_that_reached_its_target_extends():
    first = train("dqn", "CartPole-v1", 9000, stop_at=5, eval_interval=800)
    log = rows(first.path)
    again = canter.resume(first.path, progress=False)
    assert (again.steps, again.score, rows(first.path)) == (800, first.score, log)
    assert canter.resume(first.path, 1600, progress=False).steps == 1600


def test_env_arguments_come_back_as_they_were_or_are_asked_for_again():
    def make(**_):
        return GlobalNoise()

    kept = {"goal": (1, [2, 3]), "walls": {(0, 1): None}, "day": "2020-01-01"}
    assert canter.load(train("dqn", make, env_kwargs=kept)).env["env_kwargs"] == kept
    large = {"prices": np.random.default_rng(0).random(15_000).tolist()}
    run = train("dqn", make, env_kwargs=large)
    with pytest.raises(SettingError, match=r"pass env_kwargs=\.\.\. again"):
        canter.resume(run, env=make)
    assert canter.resume(run, 2000, env=make, env_kwargs=large, progress=False).steps == 2000


def test_what_would_change_the_run_is_refused():
    run = train("dqn", "CartPole-v1")
    for change, message in [
        ({"steps": 1000}, "is a total"),
        ({"gamma": 0.5}, "cannot change gamma"),
        ({"env": "CartPole-v0"}, "cannot change"),
    ]:
        with pytest.raises(SettingError, match=message):
            canter.resume(run.path, **change)
    assert (run.path / "summary.json").exists()


def test_an_env_that_cannot_be_restored_starts_new_episodes_and_keeps_the_rest(capsys):
    before = checkpoint.read(
        Path(stopped("dqn", GlobalNoise, 2000, 1030, n_steps=4, cut_returns=False, n_envs=8))
        / "checkpoint.zip"
    )
    run = canter.resume("stopped", env=GlobalNoise, progress=False)
    assert capsys.readouterr().err.count("new episodes start") == 1
    assert run.updates == train("dqn", GlobalNoise, 2000, n_envs=8).updates
    old, new = (
        before["agent"]["replay"],
        checkpoint.read(run.path / "checkpoint.zip")["agent"]["replay"],
    )
    assert old["open"].any()
    for column in ("action", "reward", "discount", "last"):  # so none of them spans the cut
        assert np.array_equal(new[column][: old["added"]], old[column])


def test_an_env_that_objects_to_its_old_actions_starts_new_episodes(capsys):
    stopped("dqn", lambda: Faulty(explode, -1), 2000, 1000)
    counter = itertools.count(1)
    run = canter.resume("stopped", env=lambda: Faulty(explode, 3, counter), progress=False)
    assert run.steps == 2000 and "new episodes start" in capsys.readouterr().err


@pytest.mark.parametrize("agent", ["dqn", "reinforce", "ppo"])
def test_native_atari_resumes_with_new_games(agent, capsys):
    short = own(agent, learning_starts=20, buffer_size=500, batch_episodes=2, rollout_steps=64)
    settings = {
        "env_kwargs": {"max_num_frames_per_episode": 160},
        "eval_episodes": 1,
        "score_episodes": 1,
    }
    stopped(agent, "ALE/Pong-v5", 240, 100, n_envs=2, **short, **settings)
    assert canter.resume("stopped", progress=False).steps >= 240
    assert "new episodes start" in capsys.readouterr().err


def test_an_exception_in_the_env_checkpoints_and_the_run_goes_on_exactly(learner, capsys):
    counter = itertools.count(1)
    settings = own(learner, tile_low=-3, tile_high=3, recurrent="gru", expected=True)
    with pytest.raises(EnvCrash, match="the simulator broke"):
        train(
            learner,
            suited(learner, lambda: Faulty(explode, 1203, counter)),
            2000,
            out="a",
            **settings,
        )
    assert "To go on: canter.resume('a'" in capsys.readouterr().err
    sound = suited(learner, lambda: Faulty(explode, -1))
    canter.resume("a", env=sound, progress=False)
    assert same(weights("a"), weights(train(learner, sound, 2000, **settings).path))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_a_run_to_resume_and_no_worker(number):
    words = [
        "train",
        "dqn",
        "CartPole-v1",
        "--out=a",
        "--steps=1e7",
        "--workers=2",
        "--log-interval=100",
    ]
    process = subprocess.Popen([*CANTER, *words], stderr=subprocess.PIPE, text=True, env=CHILD_ENV)
    try:
        while not (Path("a/metrics.jsonl").exists() and Path("a/metrics.jsonl").stat().st_size):
            assert process.poll() is None
            time.sleep(0.02)
        workers = psutil.Process(process.pid).children()
        process.send_signal(number)
        said = process.communicate(timeout=60)[1]  # ends only when the workers have closed it too
    finally:
        process.kill()
    assert len(workers) == 2 and "Traceback" not in said
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number and "canter resume a" in said
        assert not any(worker.is_running() for worker in workers)
        assert checkpoint.read(Path("a/checkpoint.zip"))["agent"]["steps"] > 0
    steps = rows("a")[-1]["step"] + 2000
    assert canter.resume("a", steps, progress=False).steps >= steps


@pytest.mark.parametrize("agent", ["dqn", "ppo"])
def test_killed_at_random_moments(agent, tmp_path):
    assert crash_test(agent, kills=3, folder=tmp_path)["kills"] == 3


def test_a_full_disk_leaves_the_earlier_checkpoint_and_training_goes_on(monkeypatch, capsys):
    unbroken = train("dqn", "CartPole-v1", 3000)
    before = (Path(stopped("dqn", "CartPole-v1", 3000, 1000)) / "checkpoint.zip").read_bytes()

    def write_until_full(file, state):
        file.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(FileError, match="No space left"):
        patch.setattr(checkpoint, "write", write_until_full)
        canter.resume("stopped", checkpoint_seconds=0, progress=False)
    assert "the earlier file stays" in capsys.readouterr().err
    assert Path("stopped/checkpoint.zip").read_bytes() == before
    assert same(weights("stopped"), weights(unbroken.path))  # the policy itself still got out
    with Path("stopped/metrics.jsonl").open("a") as log:
        log.write('{"kind": "tr')
    canter.resume("stopped", progress=False)
    assert same(weights("stopped"), weights(unbroken.path)) and rows("stopped") == rows(
        unbroken.path
    )


FIXTURES = TESTS / "fixtures"


@pytest.mark.parametrize(
    "name",
    [
        *(f"format-1/{name}" for name in ("dqn", "dqn-frames", "reinforce")),
        *(f"format-2/{name}" for name in ("rainbow", "ppo", "sac", "sarsa")),
    ],
)
def test_the_runs_of_every_release_open_whole(name):
    """These files were written by a release. Never write them again."""
    shutil.copytree(FIXTURES / name, "run")
    expected = json.loads(Path("run/expected.json").read_text())
    policy, before, obs = canter.load("run"), rows("run"), expected["obs"]
    assert policy.predict(obs)[0] == pytest.approx(np.array(expected["actions"]), abs=1e-5)
    assert policy.value(obs) == pytest.approx(expected["values"], rel=1e-4)
    run = canter.resume("run", expected["steps"] + 600, progress=False)
    assert run.updates > expected["updates"] and rows("run")[: len(before)] == before


def test_a_fit_of_format_2_opens_whole():
    shutil.copytree(FIXTURES / "format-2" / "mlp", "run")
    table, expected = (
        FIXTURES / "format-2" / "table.csv",
        json.loads(Path("run/expected.json").read_text()),
    )
    for model in (canter.load("run"), canter.resume("run", data=table, progress=False).model):
        assert model.probabilities(table) == pytest.approx(np.array(expected), abs=1e-5)


def test_a_resumed_run_takes_nothing_from_a_preset_that_has_changed(monkeypatch):
    run = train("dqn", "CartPole-v1", 600)
    config = run.path / "config.yaml"
    config.write_text(config.read_text().replace("final_n_steps: null\n", ""))
    assert "final_n_steps" not in config.read_text()
    monkeypatch.setattr("canter.training.plan.preset_layers", lambda *_: [{"final_n_steps": 1}])
    canter.resume(run, 700, progress=False)
    assert "final_n_steps: null" in config.read_text()
