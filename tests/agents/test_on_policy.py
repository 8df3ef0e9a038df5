"""Rollouts, λ-returns, and the losses of A2C, PPO and PQN."""

import math

import numpy as np
import pytest
import torch
from helpers import advance, build, collector_for, drive
from hypothesis import given
from hypothesis import strategies as st
from toy_envs import Counting

from canter.agents.a2c import Steps
from canter.agents.parts.losses import clipped_surrogate_loss
from canter.agents.parts.returns import lambda_returns
from canter.agents.parts.rollout import Rollout
from canter.envs import probes

PLAIN = {"net_arch": (), "normalize_obs": False, "normalize_reward": False}
T = torch.tensor


@pytest.mark.parametrize(
    ("lam", "expected"), [(0, [6, 12, 23]), (1, [7.75, 13.5, 23]), (0.5, [6.6875, 12.75, 23])]
)
def test_lambda_returns_on_worked_numbers(lam, expected):
    """λ = 0 is TD, and λ = 1 is Monte Carlo up to the last value."""
    rewards, values = np.array([[1.0], [2], [3]]), np.array([[10.0], [20], [40]])
    returns = lambda_returns(rewards, values, np.zeros((3, 1), bool), 0.5, lam)
    assert returns.ravel().tolist() == expected


def value_of(obs):
    return obs["obs"] @ np.float32([7, 3, 1])


@given(
    n_envs=st.integers(1, 4),
    length=st.integers(1, 12),
    lengths=st.lists(st.integers(1, 9), min_size=1, max_size=4),
    lam=st.sampled_from([0, 0.6, 1]),
    reload_at=st.integers(0, 12),
)
def test_advantages_equal_the_sum_of_td_errors(n_envs, length, lengths, lam, reload_at):
    """Aₜ = Σ (γλ)ᵏ·δₜ₊ₖ within an episode (Schulman et al. 2016, eq. 16)."""
    collector, rollout = collector_for(lambda: Counting(lengths), n_envs), Rollout(length, n_envs)
    for _ in range(2):
        history = []
        for t in range(length):
            if t == reload_at:
                state, rollout = rollout.state_dict(), Rollout(length, n_envs)
                rollout.load_state_dict(state)
            history.append(advance(collector, (t + np.arange(n_envs)) % 3))
            rollout.add(history[-1])
        values = value_of(rollout.rows)
        following = rollout.next_values(values, value_of)
        returns = lambda_returns(rollout["reward"], following, rollout["ended"], 0.9, lam)
        for t, env in np.ndindex(length, n_envs):
            advantage = 0
            for k, step in enumerate(history[t:]):
                target = step.reward + 0.9 * value_of(step.next_obs) * ~step.terminated
                advantage += (0.9 * lam) ** k * (target - value_of(step.obs))[env]
                if step.over[env]:
                    break
            assert returns[t, env] - values[t * n_envs + env] == pytest.approx(advantage, abs=1e-3)
        rollout.clear()


@given(st.integers(1, 4), st.integers(1, 20), st.integers(1, 30), st.integers(1, 8))
def test_an_epoch_uses_every_row_once(n_envs, length, size, run):
    batches = list(Rollout(length, n_envs).shuffled(np.random.default_rng(0), size, run))
    assert sorted(np.concatenate(batches)) == list(range(n_envs * length))
    assert min(map(len, batches)) >= min(size, n_envs * length)


def test_the_clipped_objective_and_its_gradient_on_worked_numbers():
    ratio = T([1.5, 0.5, 1.5, 0.5, 1.1], requires_grad=True)
    advantage = T([2.0, 3.0, -4.0, -5.0, 6.0], requires_grad=True)
    loss = clipped_surrogate_loss(ratio, advantage, T(0.2))
    loss.backward()
    assert loss.item() == pytest.approx(-(1.2 * 2 + 0.5 * 3 - 1.5 * 4 - 0.8 * 5 + 1.1 * 6) / 5)
    assert ratio.grad == pytest.approx([0, -3 / 5, 4 / 5, 0, -6 / 5]) and advantage.grad is None
    with pytest.raises(ValueError, match="one number per row"):
        clipped_surrogate_loss(ratio[:, None], advantage, T(0.2))


@pytest.mark.parametrize(("name", "policy_part"), [("a2c", -2 * math.log(0.75)), ("ppo", -2.4)])
def test_the_whole_loss_on_worked_numbers(name, policy_part):
    """π = (¼, ¾), V = 3; action 1 had probability ½, advantage 2 and return 7."""
    agent, _ = build(name, probes.constant_reward, **PLAIN, vf_coef=0.25, ent_coef=0.1)
    agent.network.head.linear.bias.data = T([1.0, 3.0]).log()
    agent.network.critic[1].bias.data = T([3.0])
    steps = Steps({"obs": T([[0.0]])}, T([[1]]), T([0.5]).log(), T([2.0]), T([7.0]), T(0.2))
    entropy = -(0.25 * math.log(0.25) + 0.75 * math.log(0.75))
    assert agent.loss(steps)[0].item() == pytest.approx(policy_part + 0.25 * 16 - 0.1 * entropy)


@pytest.mark.parametrize("recurrent", ["none", "lstm"])
def test_ppos_first_ratios_are_1_and_its_clip_range_falls(recurrent):
    settings = {"n_epochs": 1, "batch_size": 100, "rollout_steps": 100, "clip_final_fraction": 0}
    agent, collector = build("ppo", "CartPole-v1", 4, recurrent=recurrent, **settings)
    seen, step = [], agent.learner.step
    agent.learner.step = lambda batches, p: seen.append((batches[0].clip_range, step(batches, p)))
    drive(agent, collector, 300)
    assert max(logged["kl"].max() for _, logged in seen) < 1e-5
    assert [float(clip) for clip, _ in seen] == pytest.approx([0.18, 0.16, 0.14])


def test_target_kl_ends_the_epochs_early():
    updates = []
    for limit in (None, 1e-6):
        agent, collector = build("ppo", "CartPole-v1", 4, rollout_steps=128, target_kl=limit)
        drive(agent, collector, 128)
        updates.append(agent.updates)
    assert updates[0] == 8 > updates[1]


@pytest.mark.parametrize("n_envs", [1, 8, 32])
@pytest.mark.parametrize(("name", "updates"), [("a2c", 2), ("ppo", 16), ("pqn", 16)])
def test_the_number_of_envs_leaves_the_updates_per_step(name, updates, n_envs):
    agent, collector = build(name, "CartPole-v1", n_envs, rollout_steps=128)
    drive(agent, collector, 256)
    assert agent.updates == updates


def test_pqns_targets_on_worked_numbers():
    """Q = (4, 10) everywhere, and rewards of 1 until a time limit after 5 steps."""
    settings = {"rollout_steps": 6, "gamma": 0.5, "q_lambda": 0.5, "n_epochs": 1, "dueling": False}
    agent, collector = build("pqn", probes.endless_reward, **PLAIN, **settings)
    agent.network.head.linear.bias.data = T([4.0, 10.0])
    seen = []
    agent.learner.step = lambda batches, _: seen.extend(batches[0].target)
    drive(agent, collector, 6)
    assert sorted(seen) == [4.671875, 4.6875, 4.75, 5, 6, 6]
