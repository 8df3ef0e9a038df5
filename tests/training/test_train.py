import json
import os
import subprocess
import sys

import gymnasium as gym
import pytest
import torch
from helpers import CHILD_ENV, LEARNERS, home, own, rows, same, suited, takes, train, weights
from toy_envs import Bonus, GlobalNoise

import canter
from canter.agents.presets import presets_of
from canter.errors import Diverged, EnvError, FileError, SettingError
from canter.training.config_file import read_config
from canter.training.folder import RunFolder
from canter.training.plan import resolve


def test_the_folder_holds_the_whole_run(agent):
    run = train(agent, home(agent), 3000, eval_interval=500)
    names = {"canter.json", "checkpoint.zip", "config.yaml", "last.safetensors", "metrics.jsonl"}
    assert set(os.listdir(run.path)) - {".lock"} == names | {"policy.safetensors", "summary.json"}
    summary = json.loads((run.path / "summary.json").read_text())
    for name in ("steps", "updates", "seconds", "score"):
        assert summary[name] == getattr(run, name) > 0
    evaluations = [row for row in rows(run.path) if row["kind"] == "eval"]
    best = max(reversed(evaluations), key=lambda row: row["return"])
    assert len(evaluations) == 6 and run.policy.notes["steps"] == best["step"]
    assert canter.load(run.path, last=True).notes["steps"] == run.steps


def test_its_config_repeats_a_run_and_another_seed_does_not(learner):
    first = train(
        learner,
        home(learner),
        gamma=0.9,
        wrappers=[Bonus],
        env_kwargs={"sutton_barto_reward": True},
    )
    again = canter.train(config=first.path / "config.yaml", progress=False)
    other = canter.train(config=first.path / "config.yaml", seed=1, progress=False)
    assert len({first.path, again.path, other.path}) == 3
    assert same(weights(first.path), weights(again.path)) and rows(first.path) == rows(again.path)
    assert not same(weights(first.path), weights(other.path))


@pytest.mark.parametrize("env", [None, GlobalNoise])
def test_evaluation_logs_and_checkpoints_leave_the_weights_alone(agent, env):
    if env and agent not in LEARNERS:
        pytest.skip("this env has no transition table")
    env = suited(agent, env) if env else home(agent)
    plain = train(agent, env)
    watched = train(
        agent,
        env,
        eval_interval=300,
        log_interval=29,
        checkpoint_seconds=0,
        callbacks=[
            lambda status: status.policy.act(
                status.policy.task.observations.space.sample().clip(0, 1)
            )
        ],
    )
    assert same(weights(plain.path), weights(watched.path))


def test_workers_change_nothing(agent):
    assert same(*(weights(train(agent, home(agent), workers=n).path) for n in (0, 2)))


def test_the_true_step_count_is_reported():
    assert train("dqn", "CartPole-v1", 1001, n_envs=8).steps == 1008


def test_stop_at_ends_the_run_at_the_first_evaluation_that_reaches_it(learner):
    run = train(learner, home(learner), 50_000, stop_at=40, eval_interval=600)
    *earlier, last = [row["return"] for row in rows(run.path) if row["kind"] == "eval"]
    assert run.reached and run.steps < 50_000 and last >= 40 > max(earlier, default=0)


def test_callbacks_see_each_row_and_can_stop():
    seen = []

    def callback(status):
        seen.append(status.row)
        if status.row["step"] >= 1200:
            status.stop()

    run = train("dqn", "CartPole-v1", 50_000, n_envs=8, log_interval=400, callbacks=[callback])
    assert run.steps == 1200 and seen == rows(run.path, timings=True)


def test_a_failing_logger_costs_one_line(capsys):
    class Broken:
        def log(self, row):
            raise ConnectionError("no tracker")

    run = train("dqn", "CartPole-v1", loggers=[Broken()])
    assert capsys.readouterr().err.count("no tracker") == 1 and len(rows(run.path)) > 50


def test_logs_do_not_grow_with_the_budget():
    assert len(rows(train("dqn", "CartPole-v1", 20_000, train_freq=500).path)) <= 202


def test_no_run_is_overwritten_and_none_is_shared(tmp_path):
    run = train("dqn", "CartPole-v1", out="a")
    before = {file: file.read_bytes() for file in run.path.iterdir()}
    with pytest.raises(FileError, match="already holds"):
        train("dqn", "CartPole-v1", out="a", seed=1)
    with RunFolder(run.path):
        script = "import canter; canter.resume('a', 9999)"
        other = subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, env=CHILD_ENV
        )
    assert "in use by a run that is still going" in other.stderr
    assert before == {file: file.read_bytes() for file in before}


def test_a_nan_stops_the_run_by_name(learner):
    with pytest.raises(EnvError, match=r"at step \d+, env \d+: the reward is nan"):
        train(
            learner,
            suited(learner, lambda: gym.make("NotANumber-v0")),
            out="a",
            **own(learner, tile_low=-5, tile_high=5),
        )
    assert all(tensor.isfinite().all() for tensor in weights("a").values())


@pytest.mark.filterwarnings("ignore:invalid value")
def test_divergence_stops_the_run_and_the_last_good_checkpoint_stays(learner):
    run = train(
        learner, "CartPole-v1" if takes(learner, gym.spaces.Discrete) else "Pendulum-v1", out="a"
    )
    before = (run.path / "checkpoint.zip").read_bytes()

    def spoil(status):
        next(status.policy.network.parameters()).data.fill_(torch.nan)

    with pytest.raises(Diverged, match=r"at step [\d,]+, update [\d,]+ diverged"):
        canter.resume("a", 30_000, callbacks=[spoil], progress=False)
    assert (run.path / "checkpoint.zip").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"agent": "dqm"}, "did you mean 'dqn'"),
        ({"env": "cartpole-v1"}, "did you mean 'CartPole-v1'"),
        ({"env": "LunarLander-v2"}, "did you mean 'LunarLander-v3'"),
        ({"env": "nowhere:Thing-v0"}, "no module 'nowhere'"),
        ({"env": gym.make("CartPole-v1")}, "a function that makes a new env"),
        ({"learning_rat": 1}, "did you mean 'learning_rate'"),
        ({"lr": 1}, "did you mean 'learning_rate'"),
        ({"preset": "zo"}, "did you mean 'zoo'"),
        ({"preset": "dqn-2013"}, "is for atari envs"),
        ({"optimizer": "adan"}, "did you mean 'adam'"),
        ({"gamma": 1.5}, "gamma must be at most 1"),
        ({"gamma": "high"}, "gamma must be a number"),
        ({"gamma": float("nan")}, "gamma must be a number"),
        ({"learning_rate": 0}, "must be above 0"),
        ({"batch_size": 2.5}, "whole number"),
        ({"double": "maybe"}, "true or false"),
        ({"steps": 100}, "nothing would be learned"),
        ({"gradient_steps": 0}, "nothing would be learned"),
        ({"buffer_size": 1e13}, "lower buffer_size"),
        ({"exploration_steps": 5, "exploration_fraction": 0.5}, "not both"),
        ({"stop_at": 1}, "needs evaluations"),
        ({"clip_range": 0.1}, "no clip_range; agents that do: ppo"),
        ({"atoms": 9}, "would do nothing without distributional"),
        ({"agent": "ddpg"}, "td3 with preset ddpg"),
        ({"agent": "ppo", "recurrent": "gru", "sequence_length": 99}, "raise n_steps"),
        ({"hindsight": True}, "needs a goal env"),
        ({"distributional": "c51", "v_min": 1}, "together"),
        ({"agent": "ppo", "steps": 100}, "lower rollout_steps"),
        ({"agent": "ppo", "steps": 1e13, "n_steps": 1e11}, "a rollout of"),
        ({"agent": "ppo", "n_steps": 8, "rollout_steps": 8}, "not both"),
        ({"agent": "value-iteration"}, "transition table"),
        ({"agent": "sarsa", "env": "CartPole-v0", "tile_low": (1, 2)}, "each of 4"),
        ({"agent": "sarsa", "env": "LunarLander-v3"}, "lower tiles"),
        ({"agent": "sarsa", "env": "ALE/Pong-v5"}, "cannot hold pictures"),
        ({"device": "gpu"}, "use auto, cpu, cuda"),
        ({"device": "cuda:99"}, "CUDA devices"),
        ({"env_kwargs": {"gravity": 1}}, "unexpected keyword argument 'gravity'"),
        ({"wrappers": ["os:system"]}, "not a subclass of gymnasium.Wrapper"),
        ({"wrappers": ["TimeLimt"]}, "did you mean 'TimeLimit'"),
        ({"wrappers": ["NormalizeObservation"]}, "leave it to normalize_obs"),
        ({"encoder": "nature-2015"}, "is for images"),
        ({"encoder": torch.nn.Linear(9, 9)}, r"fails on a batch of shape \[\(2, 4\)\]"),
    ],
    ids=str,
)
def test_a_mistake_gets_one_line_before_any_work(arguments, message):
    with pytest.raises(SettingError, match=message) as caught:
        train(**{"agent": "dqn", "env": "CartPole-v1"} | arguments)
    assert "\n" not in str(caught.value) and os.listdir() == []


@pytest.mark.parametrize(
    ("env", "module", "extra"),
    [
        ("ALE/Nothing-v5", "ale_py", "atari"),
        ("LunarLander-v3", "Box2D", "box2d"),
        ("Hopper-v5", "mujoco", "mujoco"),
    ],
)
def test_a_missing_extra_gives_the_install_command(monkeypatch, env, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SettingError, match=rf'-m pip install "canter\[{extra}\]"'):
        train("reinforce", env)


def test_the_order_is_preset_then_file_then_keywords(tmp_path):
    (tmp_path / "c.yaml").write_text("preset: zoo\nbatch_size: 7\ngamma: 0.5\nexploration_steps: 9")
    plan = resolve(
        {"agent": "dqn", "env": "CartPole-v1", "gamma": 0.6}, read_config(tmp_path / "c.yaml")
    )
    assert (plan.config.train_freq, plan.config.batch_size, plan.config.gamma) == (256, 7, 0.6)
    assert (plan.config.exploration_steps, plan.config.exploration_fraction) == (9, None)


def test_a_new_budget_replaces_the_presets_span_of_schedules():
    task = {"agent": "dqn", "env": "Acrobot-v1"}
    assert [resolve(task | more, {}).horizon for more in ({}, {"steps": 1e6})] == [60_000, 10**6]


def test_every_section_of_every_preset_resolves(agent):
    examples = {"image": "CarRacing-v3", "atari": "ALE/Boxing-v5"}
    examples["any"] = "FrozenLake-v1" if takes(agent, gym.spaces.Discrete) else home(agent)
    for preset, sections in presets_of(agent).items():
        sections.pop("extends", None)
        for name, section in sections.items():
            for env in section.pop("envs", None) or [examples.get(name, "canter/BitFlip-v0")]:
                switch = {
                    key: "gru" if key == "recurrent" else True
                    for key in [section.pop("when", None)]
                    if key
                }
                kwargs = (
                    {"continuous": not takes(agent, gym.spaces.Discrete)} if name == "image" else {}
                )
                record = resolve(
                    {"agent": agent, "env": env, "preset": preset, "env_kwargs": kwargs} | switch,
                    {},
                ).record()
                expected = {
                    k: tuple(v)
                    if type(v) is list
                    else None
                    if (k, v) == ("max_grad_norm", "none")
                    else v
                    for k, v in section.items()
                }
                assert {key: record[key] for key in section} == expected


@pytest.mark.parametrize(
    ("agent", "preset"),
    [
        ("dqn", "default"),
        ("dqn", "zoo"),
        ("dqn", "dqn-2013"),
        ("dqn", "nature-2015"),
        *((name, "default") for name in ("reinforce", "rainbow", "pqn", "a2c", "ppo")),
        ("ppo", "zoo"),
    ],
)
def test_atari_presets_train(agent, preset):
    short = own(agent, learning_starts=60, buffer_size=500, batch_episodes=2, rollout_steps=64)
    limit = {"max_num_frames_per_episode": 160}
    run = train(
        agent,
        "ALE/Pong-v5",
        100,
        preset=preset,
        n_envs=2,
        env_kwargs=limit,
        eval_episodes=1,
        score_episodes=1,
        **short,
    )
    assert run.updates > 0 and run.policy.act(run.policy.make_env().reset()[0]) in range(6)
