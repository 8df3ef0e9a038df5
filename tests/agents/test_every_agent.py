"""What every agent must learn, with its default settings."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import train
from torch import nn
from toy_envs import Contextual, Masked, bandit

import canter
from canter.envs import probes
from canter.errors import SettingError


@pytest.mark.parametrize(
    ("probe", "values", "actions"),
    [
        (probes.constant_reward, [1], None),
        (probes.reward_by_observation, [-1, 1], None),
        (probes.delayed_reward, [0.5, 1], None),
        (probes.reward_by_action, [1], [1]),
        (probes.reward_by_both, [1, 1], [0, 1]),
        (probes.endless_reward, [2], None),
    ],
    ids=lambda x: getattr(x, "__name__", ""),
)
def test_probes(agent, probe, values, actions):
    policy = train(agent, probe, 3000, gamma=0.5).policy
    states = np.float32([[0], [1]])[: len(values)]
    assert policy.value(states) == pytest.approx(values, abs=0.06)
    if actions and agent == "dqn":
        assert policy.q_values(states) == pytest.approx(2 * np.eye(2)[actions] - 1, abs=0.06)
    elif actions:
        assert policy.action_probabilities(states) == pytest.approx(np.eye(2)[actions], abs=0.05)


def dot(shape, dtype, high, channels_last=False):
    """A picture in which one pixel tells k."""

    def show(k):
        picture = np.zeros(shape, dtype)
        spot = (..., 1, 1 + 3 * k) + (slice(None),) * channels_last
        picture[spot] = high
        return picture

    return spaces.Box(0, high, shape, dtype), show


def loud(k):
    picture = np.full((2, 6, 6), np.random.uniform(0, 1000), np.float32)
    picture[0] = k
    return picture


MAP = spaces.Box(-np.inf, np.inf, (2, 6, 6))
NESTED = spaces.Dict(
    z=spaces.Tuple([spaces.Discrete(3), spaces.Dict(k=spaces.MultiBinary(2))]),
    a=spaces.Box(0, 1, (2,)),
)
PICTURE, SHOW = dot((8, 8, 3), np.uint8, 255, True)
OBSERVATIONS = {
    "discrete from -1": (spaces.Discrete(3, start=-1), lambda k: 2 * k - 1),
    "multi-discrete": (spaces.MultiDiscrete([2, 3], start=[4, -1]), lambda k: np.array([5, k])),
    "multi-binary": (spaces.MultiBinary(3), lambda k: np.int8([1, k, 0])),
    "tuple": (spaces.Tuple([spaces.Box(0, 1, ()), spaces.Discrete(2)]), lambda k: (0.5, k)),
    "nested": (NESTED, lambda k: {"z": (2, {"k": np.int8([k, 1])}), "a": np.float32([0, 1])}),
    "far from zero": (spaces.Box(0, np.inf, (1,), np.float64), lambda k: np.array([1e9 + k])),
    "tiny": (spaces.Box(0, 1, (1,)), lambda k: np.float32([1e-6 * k])),
    "7x7 hwc": dot((7, 7, 3), np.uint8, 255, True),
    "10x10 chw": dot((3, 10, 10), np.uint8, 255),
    "grey floats": dot((10, 10), np.float32, 1),
    "map in tiny units": (MAP, lambda k: dot((2, 6, 6), np.float32, 1e-5)[1](k)),
    "map with a loud channel": (MAP, loud),
    "grid that declares 255": (
        spaces.Box(0, 255, (7, 7, 3), np.uint8),
        dot((7, 7, 3), np.uint8, 1, True)[1],
    ),
    "stacked colour": dot((2, 10, 10, 3), np.uint8, 255, True),
    "64x64": dot((1, 64, 64), np.uint8, 255),
    "picture decides": (
        spaces.Dict(i=PICTURE, v=spaces.Discrete(2)),
        lambda k: {"i": SHOW(k), "v": 0},
    ),
    "vector decides": (
        spaces.Dict(i=PICTURE, v=spaces.Discrete(2)),
        lambda k: {"i": SHOW(0), "v": k},
    ),
}


@pytest.mark.parametrize("name", OBSERVATIONS)
def test_any_observation_is_learned_from_and_survives_loading(agent, name):
    space, show = OBSERVATIONS[name]
    policy = canter.load(train(agent, lambda: Contextual(space, show), 900).path)
    assert [policy.act(show(k)) for k in (0, 1)] == [0, 1]


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_rewards_of_any_size_and_values_in_their_units(agent, unit):
    env = bandit(spaces.Discrete(3, start=-1), lambda k, action: unit * (action == 2 * k - 1))
    policy = canter.load(train(agent, env, 3000).path)
    assert [policy.act(k) for k in (0, 1)] == [-1, 1]
    assert policy.value(0) == pytest.approx(unit, rel=0.1)


def test_all_zero_rewards_leave_the_weights_finite(agent):
    network = train(agent, bandit(spaces.Discrete(2), lambda k, action: 0)).policy.network
    assert all(tensor.isfinite().all() for tensor in network.state_dict().values())


@pytest.mark.parametrize("by_method", [False, True])
def test_masks_are_obeyed_and_required(agent, by_method):
    run = train(agent, lambda: Masked(by_method))
    assert run.score == 2
    assert run.policy.act(0, mask=[1, 1, 0]) in (0, 1)
    assert run.policy.predict([0, 1], mask=[[0, 1, 1], [1, 1, 0]])[0].tolist() == [2, 1]
    with pytest.raises(SettingError, match="trained with action masks"):
        run.policy.act(0)


def test_a_users_encoder_with_batchnorm_and_dropout(agent):
    def encoder():
        return nn.Sequential(nn.Linear(1, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.2))

    mine = encoder()
    before = mine[0].weight.clone()
    run = train(agent, probes.reward_by_both, encoder=mine)
    assert torch.equal(mine[0].weight, before)
    loaded = canter.load(run.path, encoder=encoder())
    assert len({float(p.value([1.0])) for p in [run.policy, loaded] * 5}) == 1
    assert [loaded.act([k]) for k in (0, 1)] == [0, 1]
    with pytest.raises(SettingError, match=r"pass the nn\.Module as encoder"):
        canter.load(run.path)
    with pytest.raises(SettingError, match="not like the trained one"):
        canter.load(run.path, encoder=nn.Linear(1, 32))


def test_a_users_encoder_gets_the_spaces_own_nesting(agent):
    class Reader(nn.Module):
        def forward(self, obs):
            assert obs["i"].shape[1:] == (3, 8, 8)
            return torch.cat([obs["i"].view(len(obs["i"]), -1), obs["v"]], 1)

    space, show = OBSERVATIONS["vector decides"]
    assert train(agent, lambda: Contextual(space, show), 2000, encoder=Reader()).score == 1


def test_an_action_space_that_does_not_fit_names_the_agents_that_take_it():
    with pytest.raises(
        SettingError, match="dqn cannot take Box actions; agents that can: reinforce"
    ):
        train("dqn", "Pendulum-v1")


def test_cartpole_is_solved_by_default(agent):
    policy = canter.train(agent, "CartPole-v1", seed=7, progress=False).policy
    assert canter.evaluate(policy, gym.make("CartPole-v1")).mean >= 475
