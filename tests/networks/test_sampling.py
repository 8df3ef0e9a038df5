"""Each sampler's moments against closed forms."""

import pytest
import torch
from torch import distributions as D

from canter.networks import sampling

T = torch.tensor


def moments(x):
    return [x.mean().item(), x.var().item()]


def test_ancestral():
    nodes = {
        "rain": lambda _: D.Bernoulli(0.25),
        "wet": lambda drawn: D.Normal(4 * drawn["rain"], 1),
    }
    assert moments(sampling.ancestral(nodes, 100_000)["wet"]) == pytest.approx([1, 4], rel=0.03)


def test_gibbs_on_a_correlated_gaussian():
    given = [lambda x, k=k: D.Normal(0.8 * x[:, 1 - k], 0.6) for k in (0, 1)]
    x = sampling.gibbs(given, torch.full((1000, 2), 9.0), 100, burn_in=30).flatten(0, 1)
    assert torch.allclose(x.T.cov(), T([[1, 0.8], [0.8, 1]]), atol=0.04) and x.mean().abs() < 0.03


@pytest.mark.parametrize(
    "proposal", [1.5, lambda x: D.LogNormal(x.log(), 0.8)], ids=["walk", "skewed"]
)
def test_metropolis_hastings_on_a_gamma(proposal):
    def log_density(x):
        return (2 * x.clamp(min=0).log() - 2 * x)[:, 0]

    x = sampling.metropolis_hastings(log_density, torch.ones(1000, 1), 150, proposal, burn_in=50)
    assert x.shape == (150, 1000, 1) and moments(x) == pytest.approx([1.5, 0.75], rel=0.04)


def test_importance_sampling():
    x, weights = sampling.importance_sampling(
        lambda x: 7 - (x - 1) ** 2 / 2, D.Normal(0.0, 3), 100_000
    )
    assert [(weights @ x).item(), (weights @ x**2).item()] == pytest.approx([1, 2], rel=0.02)
    assert sampling.effective_size(T([0.5, 0.5, 0])) == 2
    with pytest.raises(ValueError, match="allow at least one"):
        sampling.importance_sampling(lambda x: x - torch.inf, D.Normal(0.0, 1), 9)


def test_the_particle_filter_equals_the_kalman_filter():
    """Position and speed, of which only the position is read."""
    A, mean, covariance, state = (
        T([[1.0, 1], [0, 0.9]]),
        torch.zeros(2),
        torch.eye(2),
        torch.randn(2),
    )
    belief = sampling.ParticleFilter(torch.randn(40_000, 2))
    for _ in range(25):
        state = A @ state + 0.5 * torch.randn(2)
        reading = state[0] + torch.randn(())
        mean, covariance = A @ mean, A @ covariance @ A.T + 0.25 * torch.eye(2)
        gain = covariance[0] / (covariance[0, 0] + 1)
        mean, covariance = mean + gain * (reading - mean[0]), covariance - gain.outer(covariance[0])
        belief.predict(lambda x: x @ A.T + 0.5 * torch.randn_like(x))
        belief.update(lambda x, y=reading: -((x[:, 0] - y) ** 2) / 2)
        assert torch.allclose(belief.mean, mean, atol=0.06)
        assert torch.allclose(belief.covariance, covariance, atol=0.06)
