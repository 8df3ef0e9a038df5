"""SAC and TD3."""

import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import build, drive, same, train
from hypothesis import given
from hypothesis import strategies as st
from torch import distributions, nn
from toy_envs import Contextual, bandit

from canter.agents.parts.exploration import HeldNoise
from canter.agents.parts.replay import Batch
from canter.errors import SettingError
from canter.networks.heads import SquashedGaussianHead
from canter.networks.mlp import MLPEnsemble

PLAIN = {"net_arch": (), "normalize_obs": False, "normalize_reward": False}
T = torch.tensor


def line():
    return Contextual(
        spaces.Box(0, 1, (1,)), lambda k: [k], spaces.Box(-1, 1, (1,)), lambda k, a: k
    )


def worked(name, **settings):
    """Online, Q₁ = 1 + 2a and Q₂ = 5 − a. The targets are 10 + 4a and 11 − 8a."""
    agent, _ = build(name, line, **PLAIN, **settings)
    for network, slopes, biases in (
        (agent.network, [2, -1], [1, 5]),
        (agent.target, [4, -8], [10, 11]),
    ):
        layer = network.critic[1].layers[0]
        layer.weight.data[:, 1, 0], layer.bias.data[:, 0, 0] = T(slopes), T(biases)
    obs = {"obs": T([[0.0]])}
    return agent, Batch(obs, T([[0.25]]), T([3.0]), T([0.5]), obs, noise=T([[2.0]]))


def test_td3s_losses_on_worked_numbers():
    """μ⁻ = 0.2 and the noise 0.2·2 is clipped to 0.3, so a′ = 0.5 and y = 3 + 0.5·min(12, 7)."""
    agent, batch = worked("td3", target_noise_clip=0.3)
    agent.target.head.linear.bias.data.fill_(math.atanh(0.2))
    agent.network.head.linear.bias.data.fill_(math.atanh(-0.75))
    agent.target.requires_grad_(True)
    loss, _ = agent.critic_loss(batch)
    loss.backward()
    assert loss.item() == pytest.approx(((1.5 - 6.5) ** 2 + (4.75 - 6.5) ** 2) / 2)
    assert all(p.grad is None for p in [*agent.target.parameters(), agent.network.head.linear.bias])
    assert agent.actor_loss(batch)[0].item() == pytest.approx(-(1 + 2 * -0.75))


def test_sacs_losses_on_worked_numbers():
    """μ = −0.5, σ = 0.6 and the noise is 2, so a = tanh 0.7."""
    agent, batch = worked("sac", ent_coef_init=0.3, target_entropy=-4)
    agent.network.head.linear.bias.data.copy_(T([-0.5, math.log(0.6)]))
    a = math.tanh(0.7)
    log_prob = -2 - math.log(0.6 * math.sqrt(2 * math.pi)) - math.log(1 - a * a)
    y = 3 + 0.5 * (11 - 8 * a - 0.3 * log_prob)
    expected = ((1.5 - y) ** 2 + (4.75 - y) ** 2) / 2
    assert agent.critic_loss(batch)[0].item() == pytest.approx(expected, rel=1e-5)
    loss, _ = agent.actor_loss(batch)
    loss.backward()
    surplus = -log_prob + 4  # of entropy, so α must fall
    assert loss.item() == pytest.approx(
        0.3 * log_prob - (1 + 2 * a) + math.log(0.3) * surplus, rel=1e-5
    )
    assert agent.log_alpha[0].grad.item() == pytest.approx(surplus, rel=1e-5)


@given(st.integers(0, 99))
def test_the_squashed_density_is_a_change_of_variables(seed):
    torch.manual_seed(seed)
    output, noise = torch.randn(5, 6).double() / 2, torch.randn(5, 3).double()
    action, log_prob = SquashedGaussianHead(1, 3).reparameterised(output, noise)
    gaussian = distributions.Normal(output[:, :3], output[:, 3:].exp())
    expected = gaussian.log_prob(action.atanh()) - (1 - action**2).log()
    assert torch.allclose(log_prob, expected.sum(1), atol=1e-6)
    assert SquashedGaussianHead(1, 3).reparameterised(1e3 * output, noise)[1].isfinite().all()


def test_the_temperature_brings_the_entropy_to_its_target():
    env = bandit(spaces.Box(-1, 1, (2,)), lambda k, action: -float(action @ action))
    settings = {"learning_rate": 1e-2, "net_arch": (32,), "batch_size": 256, "policy_delay": 1}
    agent, collector = build("sac", env, 8, horizon=6000, target_entropy=-1, **settings)
    drive(agent, collector, 6000)
    assert agent.metrics()["entropy"] == pytest.approx(-1, abs=0.25)


def test_td3_delays_the_actor_and_the_targets():
    agent, collector = build("td3", line, policy_delay=3, learning_starts=0, train_freq=1, tau=1)
    for step in range(2, 9):
        drive(agent, collector, step)
        assert (agent.updates, agent.actor_learner.updates) == (step - 1, (step - 1) // 3)
        synced = same(agent.target.state_dict(), agent.network.state_dict())
        assert synced == (agent.updates % 3 == 0)


def test_the_ddpg_preset_has_one_critic_and_learns():
    env = bandit(spaces.Box(10, 20, (1,)), lambda k, action: -abs(float(action[0]) - 17))
    policy = train("td3", env, 2500, preset="ddpg").policy
    assert policy.network.design.n_critics == 1 and policy.act(0) == pytest.approx([17], abs=0.5)


def test_an_ensembles_members_are_separate_mlps():
    ensemble, x = MLPEnsemble(3, 4, [5], nn.Tanh), torch.randn(6, 4)
    first, _, last = ensemble.layers
    for k, output in enumerate(ensemble(x)):
        expected = (x @ first.weight[k] + first.bias[k]).tanh() @ last.weight[k] + last.bias[k]
        assert torch.allclose(output, expected[:, 0], atol=1e-6)


def test_held_noise_is_standard_and_lasts_as_long_as_it_says():
    source = HeldNoise(64, 1, 9, np.random.default_rng(0))
    noise = np.array([source.draw() for _ in range(1000)])
    assert noise.std() == pytest.approx(1, abs=0.03)
    assert (np.diff(noise, axis=0) != 0).mean() == pytest.approx(1 / 5, abs=0.01)


@pytest.mark.parametrize("name", ["sac", "td3"])
def test_unbounded_actions_are_refused(name):
    with pytest.raises(SettingError, match="give the Box bounds, or use ppo"):
        train(name, bandit(spaces.Box(0, np.inf, (1,)), lambda k, action: 0))
