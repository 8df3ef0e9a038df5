import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import build, drive, rows, same, train
from toy_envs import Masked

from canter.agents.parts.replay import Batch
from canter.envs import probes

PLAIN = {"net_arch": (), "normalize_obs": False, "normalize_reward": False, "dueling": False}


def set_values(network, values):
    network.head.linear.weight.data.zero_()
    network.head.linear.bias.data.copy_(torch.tensor(values))


def one_row(**obs):
    return Batch(obs, torch.tensor([[1]]), torch.tensor([3.0]), torch.tensor([0.5]), obs)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, (2 - 8) ** 2), ({"double": True}, (2 - 5) ** 2), ({"loss": "huber"}, 5.5)],
)
def test_the_loss_on_worked_numbers(settings, expected):
    """y = 3 + 0.5·10; or, as the online network prefers action 1, 3 + 0.5·4."""
    agent, _ = build("dqn", probes.constant_reward, **PLAIN, **settings)
    set_values(agent.network, [1.0, 2.0])
    set_values(agent.target, [10.0, 4.0])
    agent.target.requires_grad_(True)
    loss, _ = agent.loss(one_row(obs=torch.zeros(1, 1)))
    loss.backward()
    assert loss.item() == expected
    assert agent.network.head.linear.bias.grad.count_nonzero() == 1
    assert all(weight.grad is None for weight in agent.target.parameters())


@pytest.mark.parametrize("double", [False, True])
def test_an_illegal_action_worth_100_is_never_chosen_or_bootstrapped_from(double):
    agent, collector = build(
        "dqn",
        Masked,
        **PLAIN,
        double=double,
        learning_starts=0,
        exploration_fraction=0,
        exploration_final_eps=0,
    )
    for network in (agent.network, agent.target):
        set_values(network, [100.0, 2.0, 4.0])
    batch = one_row(obs=torch.tensor([0]), mask=torch.tensor([[False, True, True]]))
    assert agent.loss(batch)[0].item() == (2 - 5) ** 2
    assert agent.act(collector.obs).tolist() == [2]


def as_picture(make):
    picture = spaces.Box(0, 255, (2, 6, 6), np.uint8)
    return lambda: gym.wrappers.TransformObservation(
        make(), lambda _: np.full((2, 6, 6), 9, np.uint8), picture
    )


@pytest.mark.parametrize("n_steps", [1, 3])
@pytest.mark.parametrize("storage", [lambda make: make, as_picture], ids=["flat", "frames"])
@pytest.mark.parametrize(
    ("make", "value"), [(probes.endless_reward, 10), (probes.constant_reward, 1)]
)
def test_a_time_limit_is_not_terminal(make, value, storage, n_steps):
    settings = {"gamma": 0.9, "n_steps": n_steps, "target_update_interval": 40, "batch_size": 16}
    policy = train("dqn", storage(make), 5000, buffer_size=300, **settings).policy
    obs, _ = policy.make_env().reset()
    assert policy.q_values(obs).max() == pytest.approx(value, rel=0.03)


def test_cut_returns_keep_exploration_out_of_the_values():
    """Only action 1 pays, in the second step. At ε = 1, an uncut return sees it half the time."""
    env = lambda: probes.Probe(lambda state, action: (action, None) if state else (0, 1))  # noqa: E731
    for cut, value in ((True, 0.5), (False, 0.25)):
        run = train("dqn", env, 4000, gamma=0.5, exploration_final_eps=1, cut_returns=cut)
        assert run.policy.q_values([0.0]) == pytest.approx([value, value], abs=0.05)


def test_the_target_syncs_on_schedule_and_only_then():
    settings = {
        "learning_starts": 0,
        "train_freq": 1,
        "target_update_interval": 10,
        "batch_size": 4,
    }
    agent, collector = build("dqn", "CartPole-v1", **PLAIN, **settings)
    online = {}
    for step in range(1, 35):
        drive(agent, collector, step)
        online[step] = agent.network.head.linear.weight.clone()
        assert torch.equal(agent.target.head.linear.weight, online[max((step - 1) // 10 * 10, 1)])


def test_polyak_syncs_count_env_steps_however_far_apart_the_bursts_are():
    settings = {"learning_starts": 0, "train_freq": 8, "target_update_interval": 2, "tau": 0.5}
    agent, collector = build("dqn", probes.constant_reward, 8, **PLAIN, **settings)
    set_values(agent.network, [16.0, 32.0])
    set_values(agent.target, [0.0, 0.0])
    drive(agent, collector, 16)
    assert agent.target.head.linear.bias.tolist() == [15, 30]


def test_epsilon_moves_as_configured():
    run = train(
        "dqn",
        "CartPole-v1",
        2000,
        learning_starts=200,
        exploration_fraction=0.5,
        exploration_final_eps=0.1,
        log_interval=400,
    )
    logged = [row["epsilon"] for row in rows(run.path) if row["kind"] == "train"]
    assert logged == pytest.approx([0.64, 0.28, 0.1, 0.1, 0.1])


def test_acting_follows_epsilon():
    settings = {"learning_starts": 0, "exploration_steps": 100, "exploration_final_eps": 0.2}
    agent, collector = build("dqn", probes.constant_reward, 2000, **PLAIN, **settings)
    set_values(agent.network, [1.0, 0.0])
    for agent.steps, epsilon in ((0, 1.0), (50, 0.6), (500, 0.2)):
        assert agent.act(collector.obs).mean() == pytest.approx(epsilon / 2, abs=0.03)


@pytest.mark.parametrize("n_envs", [1, 5, 64])
@pytest.mark.parametrize(("gradient_steps", "per_step"), [(2, 0.25), (-1, 1)])
def test_the_number_of_envs_leaves_the_updates_per_step(n_envs, gradient_steps, per_step):
    agent, collector = build(
        "dqn",
        "CartPole-v1",
        n_envs,
        **PLAIN,
        learning_starts=64,
        train_freq=8,
        gradient_steps=gradient_steps,
        batch_size=2,
    )
    drive(agent, collector, 320)
    agent.rehearse()
    assert agent.learner.updates == (320 - 64) * per_step


def test_the_target_equals_the_online_network_after_a_sync_batchnorm_included():
    layers = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout())
    agent, collector = build(
        "dqn", "CartPole-v1", 2, encoder=layers, learning_starts=8, target_update_interval=104
    )
    drive(agent, collector, 104)
    assert agent.network.encoder.module[1].running_mean.any()
    assert not same(agent.target.state_dict(), agent.network.state_dict())
    agent.learner.step = lambda *_: {"error": None}
    agent.rehearse()
    assert same(agent.target.state_dict(), agent.network.state_dict())
    assert torch.equal(
        agent.infer(collector.obs), agent.target(agent.runtime.tensors(collector.obs))
    )
