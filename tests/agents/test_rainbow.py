"""Prioritised replay, noisy layers and distributions of returns."""

import itertools

import numpy as np
import pytest
import torch
from helpers import build, drive, train
from hypothesis import given
from hypothesis import strategies as st
from toy_envs import Masked

from canter.agents.parts.distributional import categorical_loss, project, quantile_loss
from canter.agents.parts.replay import Batch
from canter.agents.parts.returns import ReturnRange
from canter.agents.parts.samplers import Prioritised, SumTree
from canter.envs import probes
from canter.networks.noisy import NoisyLinear, noise
from canter.training.plan import resolve

PLAIN = {"net_arch": (), "normalize_obs": False, "normalize_reward": False, "dueling": False}
T = torch.tensor


@given(st.sampled_from([1, 7, 4096, 4097, 70_000]), st.integers(0, 99))
def test_the_sum_tree_equals_a_running_sum(capacity, seed):
    rng, tree, plain = np.random.default_rng(seed), SumTree(capacity), np.zeros(capacity)
    for _ in range(3):
        rows = np.unique(rng.integers(capacity, size=50))
        plain[rows] = 10 ** rng.uniform(-3, 3, len(rows))
        tree.set(rows, plain[rows])
    shares = np.concatenate([[0], rng.random(100)])
    assert (tree.find(shares) == plain.cumsum().searchsorted(shares * plain.sum(), "right")).all()
    assert plain[tree.find(np.array([1 - 2**-53, 1]))].all()


def test_priorities_frequencies_and_weights_follow_the_paper():
    sampler = Prioritised(np.random.default_rng(0), alpha=0.5, beta=0.5)
    sampler.allocate(10)
    sampler.add(slice(0, 3))
    sampler.update(np.arange(3), T([1.0, -4.0, 9.0]))
    sampler.add(slice(3, 4))  # as great as the greatest so far
    drawn = np.concatenate([sampler.draw(4, 32) for _ in range(1000)])
    assert np.bincount(drawn) / len(drawn) == pytest.approx(np.array([1, 2, 3, 3]) / 9, abs=0.005)
    assert sampler.weights(np.arange(3), 0) == pytest.approx([1, 2**-0.5, 3**-0.5], rel=1e-5)
    assert sampler.weights(np.arange(3), 1) == pytest.approx([1, 1 / 2, 1 / 3], rel=1e-5)


def test_projection_on_worked_numbers():
    """1 + 0.5·(−2, 0, 2, 4) = (0, 1, 2, 3); far outside the support, all goes to its edge."""
    support, p = T([-2.0, 0.0, 2.0, 4.0]), T([[0.1, 0.2, 0.3, 0.4]])
    assert project(1 + 0.5 * support[None], p, support)[0] == pytest.approx([0, 0.2, 0.6, 0.2])
    assert project(support[None] + 50, p, support)[0] == pytest.approx([0, 0, 0, 1])


@given(st.integers(2, 9), st.integers(0, 99))
def test_projection_equals_a_loop(atoms, seed):
    torch.manual_seed(seed)
    support = torch.linspace(-1, 3, atoms)
    returns, p = (torch.randn(3, atoms) * 8).round() / 4, torch.rand(3, atoms).softmax(1)
    expected, spacing = torch.zeros(3, atoms), 4 / (atoms - 1)
    for row, i, j in itertools.product(range(3), range(atoms), range(atoms)):
        nearness = 1 - abs(returns[row, j].clamp(-1, 3) - support[i]) / spacing
        expected[row, i] += nearness.clamp(0, 1) * p[row, j]
    assert torch.allclose(project(returns, p, support), expected, atol=1e-5)


def test_the_two_losses_on_worked_numbers():
    kl = categorical_loss(T([[1.0, 3.0, 4.0]]).log(), T([[0.25, 0.75, 0.0]]))
    assert kl.item() == pytest.approx(np.log(2))
    # τ = ¼ meets errors 0.5 and 3; τ = ¾ meets −1.5 and 1.
    quantiles, target = T([[1.0, 3.0]]), T([[1.5, 4.0]])
    plain = (0.25 * 0.5 + 0.25 * 3 + 0.25 * 1.5 + 0.75 * 1) / 2
    huber = (0.25 * 0.125 + 0.25 * 2.5 + 0.25 * 1 + 0.75 * 0.5) / 2
    assert [quantile_loss(quantiles, target, k).item() for k in (0, 1)] == [plain, huber]


def set_outputs(network, values):
    network.head.linear.weight.data.zero_()
    network.head.linear.bias.data.copy_(T(values).flatten())


@pytest.mark.parametrize(("double", "y"), [(False, [7.0, 8.0]), (True, [3.0, 5.0])])
def test_the_quantile_backup_takes_the_legal_action_that_its_judge_prefers(double, y):
    agent, _ = build("dqn", Masked, **PLAIN, distributional="quantile", atoms=2, double=double)
    set_outputs(agent.network, [[90.0, 99.0], [1.0, 2.0], [5.0, 6.0]])
    set_outputs(agent.target, [[90.0, 99.0], [8.0, 10.0], [0.0, 4.0]])
    obs = {"obs": T([0]), "mask": T([[False, True, True]])}
    loss, _ = agent.distributional_loss(Batch(obs, T([[1]]), T([3.0]), T([0.5]), obs))
    assert loss.item() == pytest.approx(quantile_loss(T([[1.0, 2.0]]), T([y]), 0.01).item())


@pytest.mark.parametrize("kind", ["none", "c51", "quantile"])
def test_every_loss_heeds_importance_weights_and_sets_priorities(kind):
    agent, collector = build("dqn", "CartPole-v1", 4, distributional=kind, prioritized=True)
    drive(agent, collector, 600)
    assert len(np.unique(agent.replay.sampler.tree.leaves)) > 100
    loss = agent.loss if kind == "none" else agent.distributional_loss
    batch = agent.runtime.tensors(agent.replay.sample(2))
    both, first, second = (
        loss(batch._replace(weight=T(w)))[0].item() for w in ([3.0, 0.5], [1.0, 0.0], [0.0, 1.0])
    )
    assert first != second and both == pytest.approx(3 * first + 0.5 * second, rel=1e-4)


class Lottery(probes.Probe):
    """Action 1 pays 500 one time in five, and action 0 always pays 70."""

    def __init__(self):
        super().__init__(lambda _, a: (500 * (self.np_random.random() < 0.2) if a else 70, None))


@pytest.mark.parametrize("kind", ["c51", "quantile"])
def test_a_skewed_return_keeps_its_mean(kind):
    settings = {"distributional": kind, "exploration_final_eps": 1, "atoms": 25}
    policy = train("dqn", Lottery, 6000, learning_rate=3e-3, net_arch=(32,), **settings).policy
    assert policy.q_values([0.0]) == pytest.approx([70, 100], rel=0.12)


def test_the_support_holds_what_is_earned_after_paying():
    seen = ReturnRange(1, gamma=1)
    for reward in [-10.0] + [1.0] * 12:
        seen.add(np.array([reward]), np.array([False]))
    assert (seen.low, seen.high) == (-10, 12)


def test_rainbow_without_noise_explores_by_epsilon():
    plans = [resolve({"agent": "rainbow", "env": "CartPole-v1", "noisy": on}, {}) for on in (1, 0)]
    assert [plan.config.exploration_initial_eps for plan in plans] == [0, 1]


def test_the_support_holds_an_endless_reward_and_a_late_penalty():
    seen = ReturnRange(2, gamma=0.9)
    for t in range(200):
        seen.add(np.array([1.0, -30.0 if t == 50 else 0.5]), np.array([False, t == 50]))
    assert (seen.low, seen.high) == pytest.approx((-30, 10))


@pytest.mark.parametrize("rows", [1, 3])
def test_a_noisy_layer_equals_its_formula_and_is_plain_outside_the_noise(rows):
    layer, x = NoisyLinear(4, 2), torch.randn(3, 4)
    with noise([layer], torch.Generator().manual_seed(5), rows):
        noisy = layer(x)
    drawn = torch.randn(rows, 6, generator=torch.Generator().manual_seed(5)).expand(3, 6)
    for row, f in enumerate(drawn.sign() * drawn.abs().sqrt()):
        weight = layer.weight + 0.25 * torch.outer(f[4:], f[:4])
        assert torch.allclose(noisy[row], weight @ x[row] + layer.bias + 0.25 * f[4:], atol=1e-6)
    assert torch.allclose(layer(x), x @ layer.weight.T + layer.bias)


def test_noisy_envs_explore_independently_and_the_noise_is_learned():
    agent, collector = build(
        "rainbow",
        probes.constant_reward,
        200,
        learning_starts=0,
        exploration_initial_eps=0,
        exploration_final_eps=0,
    )
    assert 0.1 < agent.act(collector.obs).mean() < 0.9
    before = [layer.weight_sigma.clone() for layer in agent.noisy]
    drive(agent, collector, 400)
    assert len(before) == 2
    assert not any(torch.equal(a, b.weight_sigma) for a, b in zip(before, agent.noisy, strict=True))


@pytest.mark.parametrize("kind", ["none", "c51", "quantile"])
@pytest.mark.parametrize("on", [(1, 1, 1, 1, 3), (0, 1, 0, 1, 1), (1, 0, 0, 0, 3), (0, 0, 1, 0, 1)])
def test_the_switches_combine(kind, on):
    switches = dict(zip(("prioritized", "noisy", "double", "dueling", "n_steps"), on, strict=True))
    quick = {"net_arch": (32,), "learning_rate": 1e-2, "batch_size": 32, "gamma": 0.5}
    quick |= {} if kind == "none" else {"atoms": 11}
    run = train("dqn", Masked, 2000, distributional=kind, **switches, **quick)
    assert run.score == 2 and run.policy.value(0, [0, 1, 1]) == pytest.approx(1.5, abs=0.15)
