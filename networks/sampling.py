"""Sampling from distributions that can be evaluated, or taken apart, but not drawn from directly.

They draw from torch's global generator, as `torch.distributions` does.
"""

import math
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor
from torch.distributions import Distribution

LogDensity = Callable[[Tensor], Tensor]
"""[B, ...] → [B]. It need not be normalised."""


def ancestral(
    nodes: Mapping[str, Callable[[dict[str, Tensor]], Distribution]], count: int
) -> dict[str, Tensor]:
    """Draw each variable, in order, from its distribution given those drawn before it. One that
    has no parents is the same for all `count` draws."""
    drawn: dict[str, Tensor] = {}
    for name, given in nodes.items():
        distribution = given(drawn)
        drawn[name] = distribution.sample(() if distribution.batch_shape else (count,))
    return drawn


def gibbs(
    conditionals: Sequence[Callable[[Tensor], Distribution]],
    start: Tensor,
    steps: int,
    burn_in: int = 0,
) -> Tensor:
    """Redraw each coordinate in turn, given the others. [chains, D] → [steps, chains, D]."""
    x, kept = start.clone(), []
    for _ in range(burn_in + steps):
        for index, given in enumerate(conditionals):
            x[:, index] = given(x).expand(x.shape[:1]).sample()
        kept.append(x.clone())
    return torch.stack(kept[burn_in:])


def metropolis_hastings(
    log_density: LogDensity,
    start: Tensor,
    steps: int,
    proposal: Callable[[Tensor], Distribution] | float = 1.0,
    burn_in: int = 0,
) -> Tensor:
    """Propose x′ from q(·|x), and accept with probability p(x′)·q(x|x′) / (p(x)·q(x′|x)).

    A number for `proposal` is the deviation of a Gaussian step. [chains, D] → [steps, chains, D].
    """
    x, log_p, kept = start, log_density(start), []
    for _ in range(burn_in + steps):
        if callable(proposal):
            forward = proposal(x)
            offered = forward.sample()
            bias = (
                (proposal(offered).log_prob(x) - forward.log_prob(offered)).view(len(x), -1).sum(1)
            )
        else:
            offered, bias = x + proposal * torch.randn_like(x), torch.zeros_like(log_p)
        offered_log_p = log_density(offered)
        accepted = torch.rand_like(log_p).log() < offered_log_p - log_p + bias
        x, log_p = offered.where(accepted[:, None], x), offered_log_p.where(accepted, log_p)
        kept.append(x)
    return torch.stack(kept[burn_in:])


def importance_sampling(
    log_density: LogDensity, proposal: Distribution, count: int
) -> tuple[Tensor, Tensor]:
    """Draws from `proposal`, and weights that sum to 1: E[f] is about `weights @ f(draws)`."""
    draws = proposal.sample((count,))
    log_q = proposal.log_prob(draws).view(count, -1).sum(1)
    return draws, _normalised(log_density(draws) - log_q).exp()


def effective_size(weights: Tensor) -> float:
    """How many equally weighted draws these normalised weights are worth."""
    return 1 / weights.square().sum().item()


class ParticleFilter:
    """The bootstrap filter (Gordon et al. 1993): a belief about a hidden state, as weighted
    `particles`, [N, D]. Call `predict` for each step of the world, and `update` for each reading.
    """

    def __init__(self, particles: Tensor) -> None:
        self.particles = particles
        self.log_weights = particles.new_full((len(particles),), -math.log(len(particles)))

    def predict(self, move: Callable[[Tensor], Tensor]) -> None:
        """`move` draws a next state for each particle. Before that, particles are resampled,
        systematically, if they are worth fewer than half of their number."""
        weights, count = self.log_weights.exp(), len(self.particles)
        if effective_size(weights) < count / 2:
            marks = (torch.arange(count).to(weights) + torch.rand(())) / count
            chosen = torch.searchsorted(weights.cumsum(0), marks).clamp(max=count - 1)
            self.particles = self.particles[chosen]
            self.log_weights = torch.full_like(weights, -math.log(count))
        self.particles = move(self.particles)

    def update(self, log_likelihood: LogDensity) -> None:
        """`log_likelihood` gives log p(reading | state) for each particle."""
        likelihoods = log_likelihood(self.particles).view(len(self.particles))
        self.log_weights = _normalised(self.log_weights + likelihoods)

    @property
    def mean(self) -> Tensor:
        return self.log_weights.exp() @ self.particles

    @property
    def covariance(self) -> Tensor:
        return torch.cov(self.particles.T, correction=0, aweights=self.log_weights.exp())


def _normalised(log_weights: Tensor) -> Tensor:
    if log_weights.ndim != 1 or not log_weights.logsumexp(0).isfinite():
        raise ValueError("a log density must give one number for each draw, and allow at least one")
    return log_weights.log_softmax(0)
