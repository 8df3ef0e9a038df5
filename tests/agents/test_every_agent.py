"""What every agent must learn, with its default settings."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import LEARNERS, NEURAL, own, suited, takes, train
from torch import nn
from toy_envs import Contextual, Masked, bandit

import canter
from canter.envs import probes
from canter.errors import SettingError
from canter.networks.heads import QHead


def often(agent):
    """Short rollouts, so that a short run has many updates."""
    return (
        own(agent, rollout_steps=32) if agent in ("a2c", "pqn") else own(agent, rollout_steps=128)
    )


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
def test_probes(learner, probe, values, actions):
    settings = often(learner) | own(learner, exploration_final_eps=0.01)  # on-policy values hold ε
    policy = train(learner, suited(learner, probe), 4000, gamma=0.5, **settings).policy
    states = np.float32([[0], [1]])[: len(values)]
    assert policy.value(states) == pytest.approx(values, abs=0.06)
    if actions and isinstance(policy.network.head, QHead):
        assert policy.q_values(states) == pytest.approx(2 * np.eye(2)[actions] - 1, abs=0.06)
    elif actions and takes(learner, spaces.Discrete):
        assert policy.action_probabilities(states) == pytest.approx(np.eye(2)[actions], abs=0.05)
    elif actions:
        assert policy.predict(states)[0].round().ravel().tolist() == actions


def chosen(policy, obs):
    """The Discrete action, whether or not it is behind a Box."""
    action = policy.act(obs)
    return policy.make_env().action(action) if np.ndim(action) else action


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


def check_learned_from(agent, name):
    space, show = OBSERVATIONS[name]
    env = suited(agent, lambda: Contextual(space, show))
    policy = canter.load(train(agent, env, 1100, **often(agent)).path, env=env)
    assert [chosen(policy, show(k)) for k in (0, 1)] == [0, 1]


@pytest.mark.parametrize("name", OBSERVATIONS)
@pytest.mark.parametrize("agent", ["dqn", "reinforce"])
def test_any_observation_is_learned_from_and_survives_loading(agent, name):
    check_learned_from(agent, name)


@pytest.mark.parametrize("name", ["discrete from -1", "multi-discrete", "nested", "tuple"])
def test_every_agent_reads_categories_and_trees(learner, name):
    check_learned_from(learner, name)


@pytest.mark.parametrize("name", ["10x10 chw", "vector decides"])
def test_every_network_reads_pictures(neural, name):
    check_learned_from(neural, name)


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_rewards_of_any_size_and_values_in_their_units(learner, unit):
    env = bandit(spaces.Discrete(2, start=-1), lambda k, action: unit * (action == k - 1))
    env = suited(learner, env)
    policy = canter.load(train(learner, env, 3000, **often(learner)).path, env=env)
    assert [chosen(policy, k) for k in (0, 1)] == [-1, 0]
    assert policy.value(0) == pytest.approx(unit, rel=0.1)


def test_all_zero_rewards_leave_the_weights_finite(learner):
    env = suited(learner, bandit(spaces.Discrete(2), lambda k, action: 0))
    network = train(learner, env).policy.network
    assert all(tensor.isfinite().all() for tensor in network.state_dict().values())


ACTIONS = {
    "box": (spaces.Box(10, 20, (2,)), np.array([[17, 14], [13, 17]])),
    "multi-discrete": (spaces.MultiDiscrete([3, 2], start=[-1, 5]), np.array([[1, 5], [-1, 6]])),
    "multi-binary": (spaces.MultiBinary(3), np.array([[1, 0, 1], [0, 0, 1]])),
}


@pytest.mark.parametrize(
    ("agent", "name"), [(a, n) for a in NEURAL for n in ACTIONS if takes(a, type(ACTIONS[n][0]))]
)
def test_every_fitting_action_space_is_learned(agent, name):
    space, best = ACTIONS[name]
    env = bandit(space, lambda k, action: -float(np.square(action - best[k]).sum()))
    policy = canter.load(
        train(agent, env, 5000, **often(agent) | own(agent, batch_episodes=32)).path
    )
    assert policy.predict([0, 1])[0] == pytest.approx(best, abs=0.9)


@pytest.mark.parametrize("by_method", [False, True])
@pytest.mark.parametrize("agent", [name for name in LEARNERS if takes(name, spaces.Discrete)])
def test_masks_are_obeyed_and_required(agent, by_method):
    run = train(agent, lambda: Masked(by_method))
    assert run.score == 2
    assert run.policy.act(0, mask=[1, 1, 0]) in (0, 1)
    assert run.policy.predict([0, 1], mask=[[0, 1, 1], [1, 1, 0]])[0].tolist() == [2, 1]
    with pytest.raises(SettingError, match="trained with action masks"):
        run.policy.act(0)


def test_a_users_encoder_with_batchnorm_and_dropout(neural):
    def encoder():
        return nn.Sequential(nn.Linear(1, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.2))

    mine, env = encoder(), suited(neural, probes.reward_by_both)
    before = mine[0].weight.clone()
    run = train(neural, env, encoder=mine)
    assert torch.equal(mine[0].weight, before)
    loaded = canter.load(run.path, encoder=encoder(), env=env)
    assert len({float(p.value([1.0])) for p in [run.policy, loaded] * 5}) == 1
    assert [chosen(loaded, [k]) for k in (0, 1)] == [0, 1]
    with pytest.raises(SettingError, match=r"pass the nn\.Module as encoder"):
        canter.load(run.path)
    with pytest.raises(SettingError, match="not like the trained one"):
        canter.load(run.path, encoder=nn.Linear(1, 32))


@pytest.mark.parametrize("agent", ["dqn", "reinforce", "sac"])
def test_a_users_encoder_gets_the_spaces_own_nesting(agent):
    class Reader(nn.Module):
        def forward(self, obs):
            assert obs["i"].shape[1:] == (3, 8, 8)
            return torch.cat([obs["i"].view(len(obs["i"]), -1), obs["v"]], 1)

    space, show = OBSERVATIONS["vector decides"]
    env = suited(agent, lambda: Contextual(space, show))
    assert train(agent, env, 2000, encoder=Reader()).score == 1


def test_an_action_space_that_does_not_fit_names_the_agents_that_take_it():
    with pytest.raises(
        SettingError,
        match=r"dqn cannot take Box actions; agents that can: reinforce, a2c, ppo, sac, td3$",
    ):
        train("dqn", "Pendulum-v1")


@pytest.mark.parametrize("agent", ["dqn", "reinforce", "ppo"])
def test_cartpole_is_solved_by_default(agent):
    policy = canter.train(agent, "CartPole-v1", seed=7, progress=False).policy
    assert canter.evaluate(policy, gym.make("CartPole-v1")).mean >= 475
