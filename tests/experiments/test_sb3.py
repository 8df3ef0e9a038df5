"""Models and settings that come from Stable-Baselines3."""

import base64
import contextlib
import importlib.util
import json
import os
import pickle
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from helpers import rows
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn
from toy_envs import Contextual

import canter
from canter.errors import FileError, SettingError
from canter.experiments.sb3 import peer
from canter.scripts.main import main
from canter.training.config_file import read_config
from canter.training.plan import resolve
from canter.training.zoo_config import parse_expression

ZOO = Path(importlib.util.find_spec("rl_zoo3").origin).parent / "hyperparams"
VECTOR, LOPSIDED = spaces.Box(-3, 3, (5,)), spaces.Box(np.float32([-1, 10]), np.float32([5, 11]))
CHW, HWC = spaces.Box(0, 255, (4, 44, 52), np.uint8), spaces.Box(0, 255, (44, 52, 3), np.uint8)
UNSORTED = spaces.Dict([("z", spaces.Box(-1, 1, (2,))), ("a", spaces.Discrete(3))])


def saved(name, env, policy="MlpPolicy", steps=0, **options):
    small = (
        {"buffer_size": 500, "batch_size": 8} if name in ("DQN", "SAC", "TD3") else {"n_steps": 64}
    )
    model = getattr(sb3, name)(policy, env, seed=0, device="cpu", **small | options)
    if steps:
        model.learn(steps)
    for weight in model.policy.parameters():  # so that its actions vary
        weight.data += torch.randn_like(weight) / weight[0].numel() ** 0.5 * (weight.ndim > 1)
    model.save("m.zip")
    return model


@pytest.mark.parametrize(
    ("name", "observations", "actions", "options"),
    [
        ("DQN", VECTOR, spaces.Discrete(4), {"policy_kwargs": {"net_arch": [9, 8, 7]}}),
        ("DQN", CHW, spaces.Discrete(4), {"policy": "CnnPolicy"}),
        ("DQN", spaces.Discrete(9), spaces.Discrete(4), {"policy_kwargs": {"net_arch": []}}),
        ("A2C", UNSORTED, spaces.MultiDiscrete([2, 5]), {"policy": "MultiInputPolicy"}),
        ("A2C", HWC, spaces.Discrete(3), {}),
        ("PPO", VECTOR, spaces.MultiBinary(3), {"policy_kwargs": {"activation_fn": nn.ELU}}),
        (
            "PPO",
            spaces.Box(0, 1, (6, 6)),
            spaces.Box(-1, 3, (2,)),
            {"policy_kwargs": {"net_arch": {"pi": [5], "vf": [7, 7]}}},
        ),
        ("PPO", HWC, spaces.Discrete(3), {"policy": "CnnPolicy"}),
        ("PPO", VECTOR, LOPSIDED, {"use_sde": True, "policy_kwargs": {"squash_output": True}}),
        ("SAC", VECTOR, LOPSIDED, {}),
        ("SAC", VECTOR, LOPSIDED, {"use_sde": True}),
        ("SAC", CHW, LOPSIDED, {"policy": "CnnPolicy"}),
        ("TD3", VECTOR, LOPSIDED, {}),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_an_imported_policy_takes_sb3s_actions(name, observations, actions, options):
    def make():
        return Contextual(observations, lambda _: observations.sample(), actions, lambda *_: 0)

    observations.seed(0)
    model = saved(name, make(), **options)
    canter.import_sb3("m.zip", make, "p.safetensors")
    policy, seen = canter.load("p.safetensors"), set()
    for obs in (observations.sample() for _ in range(40)):
        theirs = model.predict(obs, deterministic=True)[0]
        assert policy.act(obs) == pytest.approx(theirs, abs=1e-3)
        seen.add(str(theirs))
    assert len(seen) > 1


@pytest.mark.parametrize(
    ("name", "env", "steps"),
    [
        ("PPO", "CartPole-v1", 64),
        ("DQN", "CartPole-v1", 150),
        ("SAC", "Pendulum-v1", 200),
        ("TD3", "Hopper-v5", 110),
    ],
)
def test_vecnormalize_is_detected_and_its_statistics_are_taken_as_arrays(name, env, steps):
    saved(name, env, steps=steps)
    assert main(["import-sb3", "m.zip", "--env", env, "--out", "plain"]) == 0
    envs = VecNormalize(make_vec_env(env, seed=0))
    model = saved(name, envs, steps=steps)
    with pytest.raises(SettingError, match="under VecNormalize"):
        canter.import_sb3("m.zip", env)
    envs.save("stats.pkl")
    with pytest.raises(FileError, match="a pickle is never read"):
        canter.import_sb3("m.zip", env, normalization="stats.pkl")
    np.savez("stats.npz", mean=envs.obs_rms.mean, var=envs.obs_rms.var, clip_obs=envs.clip_obs)
    assert (
        main(["import-sb3", "m.zip", "--env", env, "--out", "p", "--normalization", "stats.npz"])
        == 0
    )
    obs = np.random.default_rng(0).normal(
        envs.obs_rms.mean, 6 * envs.obs_rms.var**0.5, (50, len(envs.obs_rms.mean))
    )
    theirs = model.predict(envs.normalize_obs(obs), deterministic=True)[0]
    assert canter.load("p").predict(obs)[0] == pytest.approx(theirs, abs=1e-3)


def test_a_dicts_order_comes_from_the_zip_and_its_parts_must_match():
    def make(space):
        return lambda: Contextual(space, lambda _: space.sample(), LOPSIDED, lambda *_: 0)

    model = saved("SAC", make(UNSORTED)(), "MultiInputPolicy")
    policy, obs = canter.import_sb3("m.zip", make(spaces.Dict(dict(UNSORTED)))), UNSORTED.sample()
    assert policy.act(obs) == pytest.approx(model.predict(obs, deterministic=True)[0], abs=1e-4)
    with pytest.raises(SettingError, match="the model's observations are"):
        canter.import_sb3(
            "m.zip", make(spaces.Dict(z=spaces.Box(-1, 1, (3,)), a=spaces.Discrete(2)))
        )


class Doubling(FlattenExtractor):
    def forward(self, x):
        return 2 * super().forward(x)


@pytest.mark.parametrize(
    ("kwargs", "env", "words"),
    [
        ({"activation_fn": nn.LeakyReLU}, "Pendulum-v1", "activation is LeakyReLU"),
        ({"features_extractor_class": Doubling}, "Pendulum-v1", "features extractor is .*Doubling"),
        ({}, "MountainCarContinuous-v0", "the model's observations are"),
        (
            {},
            lambda: gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), -1, 1),
            "the model's actions are",
        ),
    ],
)
def test_what_cannot_be_carried_over_is_refused_by_name(kwargs, env, words):
    saved("PPO", "Pendulum-v1", policy_kwargs=kwargs)
    with pytest.raises(SettingError, match=words):
        canter.import_sb3("m.zip", env, "p")
    assert os.listdir() == ["m.zip"]


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.mark.parametrize("member", ["data", "policy.pth"])
def test_nothing_in_a_zip_is_unpickled(member):
    saved("DQN", "CartPole-v1", steps=120)
    with zipfile.ZipFile("m.zip") as source, zipfile.ZipFile("trap.zip", "w") as trap:
        members = {name: source.read(name) for name in source.namelist()}
        data = json.loads(members["data"])
        for value in data.values():
            if isinstance(value, dict) and ":serialized:" in value:
                value[":serialized:"] = base64.b64encode(pickle.dumps(Trap())).decode()
        members[member] = json.dumps(data) if member == "data" else pickle.dumps(Trap(), 2)
        for name, content in members.items():
            trap.writestr(name, content)
    with contextlib.nullcontext() if member == "data" else pytest.raises(FileError):
        canter.import_sb3("trap.zip", "CartPole-v1", unnormalized=True)
    with pytest.raises(canter.CanterError):
        canter.import_sb3("trap.zip", "CartPole-v1")
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    ("name", "env"),
    [
        ("a2c", "Acrobot-v1"),
        ("ppo", "Pendulum-v1"),
        ("sac", "MountainCarContinuous-v0"),
        ("td3", "MountainCarContinuous-v0"),
        ("ppo", "Blackjack-v1"),
        ("a2c", "PongNoFrameskip-v4"),
    ],
)
def test_a_peer_trains_with_the_zoos_settings_and_is_judged_by_its_own_actions(
    name, env, monkeypatch
):
    convert, agreed = peer.PeerRun._policy, []

    def checked(self, steps):
        policy, obs = convert(self, steps), self.collector.obs
        seen = getattr(self.envs, "normalize_obs", lambda x: x)(self.envs.unwrapped.reset())
        theirs = self.model.predict(seen, deterministic=True)[0]
        ours = policy.task.actions.to_env(policy.choose(obs, np.zeros((len(theirs), 0)))[0])
        agreed.append(np.allclose(ours, theirs, atol=1e-3))
        return policy

    monkeypatch.setattr(peer.PeerRun, "_policy", checked)
    short = {"ppo": {"n_steps": 32, "batch_size": "3.2e1"}, "a2c": {}}.get(
        name, {"learning_starts": 50}
    )
    limit = (
        {"env_kwargs": {"max_num_frames_per_episode": 200}, "n_envs": 2}
        if "Pong" in env
        else {"max_episode_steps": 30}
    )
    given = {
        "agent": f"sb3:{name}",
        "env": env,
        "steps": 128,
        "eval_interval": 0,
        "eval_episodes": 1,
        "threads": 1,
    }
    Path("run").mkdir()
    peer.train_peer(Path("run"), given | short | limit | {"device": "cpu"})
    assert agreed and all(agreed) and rows("run")[-1]["updates"] > 0
    assert rows("run")[-1]["step"] == 128


@pytest.mark.parametrize(
    ("name", "env"),
    [
        *(
            (name, env)
            for name in ("dqn", "a2c", "ppo")
            for env in ("CartPole-v1", "Acrobot-v1", "LunarLander-v3")
        ),
        *((name, "PongNoFrameskip-v4") for name in ("dqn", "ppo")),
        *((name, env) for name in ("sac", "td3") for env in ("Pendulum-v1", "HalfCheetah-v5")),
    ],
)
def test_the_zoos_own_file_gives_the_zoo_preset(name, env):
    task = {"agent": name, "env": env}
    ours, theirs = (
        resolve(task | {"preset": "zoo"}, {}).record(),
        resolve(task, read_config(ZOO / f"{name}.yml")).record(),
    )
    other = {key for key in ours if ours[key] != theirs[key]}
    assert other <= {"preset", "encoder", "frame_stack"}


def test_a_zoo_file_trains_and_what_cannot_be_honoured_is_named():
    Path("z.yml").write_text(
        "CartPole-v1:\n  n_timesteps: !!float 1e3\n  n_envs: 2\n  policy: MlpPolicy\n"
        "  train_freq: [4, step]\n"
        '  learning_rate: lin_5e-3\n  policy_kwargs: "dict(net_arch=[7], activation_fn=th.nn.Tanh)"'
    )
    config = read_config(
        canter.train("dqn", "CartPole-v1", config="z.yml", progress=False).path / "config.yaml"
    )
    expected = {
        "steps": 1000,
        "train_freq": 8,
        "net_arch": [7],
        "activation": "tanh",
        "lr_final_fraction": 0,
    }
    assert (
        expected | {"exploration_fraction": 0.1, "learning_rate": 5e-3}
    ).items() <= config.items()
    with pytest.raises(SettingError, match=r"cannot honour .*: use_sde \(True\), sde_sample_freq"):
        canter.train("ppo", "Pendulum-v1", config=ZOO / "ppo.yml")
    with pytest.raises(SettingError, match="no settings for Acrobot-v1"):
        canter.train("dqn", "Acrobot-v1", config="z.yml")


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').mkdir('sprung')",
        "dict(a=open('sprung', 'w'))",
        "dict(a=[1] * 9)",
        "(" * 999,
    ],
)
def test_policy_kwargs_are_never_evaluated(text):
    with pytest.raises(SettingError, match="may hold only"):
        parse_expression(text, "policy_kwargs")
    assert os.listdir() == []
