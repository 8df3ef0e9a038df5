"""Last layers: features → values, or → the parameters of a distribution over actions.

A `mask` is boolean, [B, actions], and true where an action is allowed.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

IMPOSSIBLE = -1e30  # a logit with probability exactly 0 that, unlike -inf, keeps gradients finite


def in_float32(head: Any, features: Tensor, *others: Any) -> Tensor:
    """bf16 has three digits, too few to tell one action's value from another's."""
    if not torch.is_autocast_enabled(features.device.type):
        return head(features, *others)
    with torch.autocast(features.device.type, enabled=False):
        return head(features.float(), *others)


class QHead(nn.Module):
    """One value per action; minus infinity for those that are masked."""

    def __init__(self, features: int, actions: int) -> None:
        super().__init__()
        self.linear = nn.Linear(features, actions)

    def values(self, features: Tensor) -> Tensor:
        return self.linear(features)

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        return _masked(self.values(features), mask)

    def mode(self, values: Tensor) -> Tensor:
        return values.argmax(-1)


class DuelingHead(QHead):
    """Q(s, a) = V(s) + A(s, a) − mean of A(s, ·) (Wang et al. 2016)."""

    def __init__(self, features: int, actions: int) -> None:
        super().__init__(features, 1 + actions)

    def values(self, features: Tensor) -> Tensor:
        return _duel(self.linear(features))


class DistributionHead(QHead):
    """A distribution of returns for each action. Its output is their means, as a QHead's is."""

    def __init__(self, features: int, actions: int, atoms: int, dueling: bool = False) -> None:
        super().__init__(features, (dueling + actions) * atoms)
        self.atoms, self.dueling = atoms, dueling

    def distributions(self, features: Tensor) -> Tensor:
        """[B, actions, atoms]"""
        outputs = self.linear(features).view(features.shape[0], -1, self.atoms)
        return _duel(outputs) if self.dueling else outputs

    def means(self, distributions: Tensor) -> Tensor:
        raise NotImplementedError

    def values(self, features: Tensor) -> Tensor:
        return self.means(self.distributions(features))

    def best(self, distributions: Tensor, mask: Tensor | None = None) -> Tensor:
        return _masked(self.means(distributions), mask).argmax(1)


class C51Head(DistributionHead):
    """Logits of the evenly spaced returns in `support` (Bellemare et al. 2017)."""

    support: Tensor

    def __init__(self, features: int, actions: int, atoms: int = 51, dueling: bool = False) -> None:
        super().__init__(features, actions, atoms, dueling)
        self.register_buffer("support", torch.linspace(-10, 10, atoms))

    def means(self, distributions: Tensor) -> Tensor:
        return distributions.softmax(-1) @ self.support


class QuantileHead(DistributionHead):
    """The returns at the quantiles (i + ½) / atoms (Dabney et al. 2018)."""

    def means(self, distributions: Tensor) -> Tensor:
        return distributions.mean(-1)


def _masked(values: Tensor, mask: Tensor | None) -> Tensor:
    return values if mask is None else values.masked_fill(~mask, -math.inf)


def _duel(both: Tensor) -> Tensor:
    value, advantage = both.split_with_sizes([1, both.shape[1] - 1], dim=1)
    return advantage + (value - advantage.mean(1, keepdim=True))


class ValueHead(nn.Linear):
    """V(s), of shape [B]."""

    def __init__(self, features: int) -> None:
        super().__init__(features, 1)

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        return super().forward(features).squeeze(-1)


def _near_zero(features: int, outputs: int) -> nn.Linear:
    """A layer that starts a policy with almost no preference."""
    layer = nn.Linear(features, outputs)
    with torch.no_grad():
        layer.weight.mul_(0.01)
        layer.bias.zero_()
    return layer


class CategoricalHead(nn.Module):
    """Independent choices among `counts` options each. Actions are [B, choices].

    The output is log-probabilities, [B, choices, largest count], padded with impossible options.
    """

    def __init__(self, features: int, counts: Sequence[int]) -> None:
        super().__init__()
        self.counts = list(counts)
        self.linear = _near_zero(features, sum(counts))

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        logits = self.linear(features)
        if mask is not None:
            logits = logits.masked_fill(~mask, IMPOSSIBLE)
        widest = max(self.counts)
        if min(self.counts) < widest:
            parts = logits.split(self.counts, dim=1)
            padded = [
                nn.functional.pad(p, (0, widest - p.shape[1]), value=IMPOSSIBLE) for p in parts
            ]
            logits = torch.cat(padded, dim=1)
        return logits.view(logits.shape[0], -1, widest).log_softmax(-1)

    def mode(self, log_p: Tensor) -> Tensor:
        return log_p.argmax(-1)

    def sample(self, log_p: Tensor, generator: torch.Generator) -> Tensor:
        """The Gumbel-max trick."""
        noise = torch.empty(log_p.shape).exponential_(generator=generator).clamp_(min=1e-30)
        return (log_p - noise.log_().to(log_p.device)).argmax(-1)

    def log_prob(self, log_p: Tensor, actions: Tensor) -> Tensor:
        return log_p.gather(2, actions.unsqueeze(2)).sum((1, 2))

    def entropy(self, log_p: Tensor) -> Tensor:
        return -(log_p.exp() * log_p).sum((1, 2))

    def probabilities(self, log_p: Tensor) -> Tensor:
        """[B, sum of counts], in the order of a mask."""
        return torch.cat([log_p[:, i, :count] for i, count in enumerate(self.counts)], 1).exp()


class GaussianHead(nn.Module):
    """A diagonal Gaussian. The output is its mean; one learned deviation serves all states."""

    def __init__(self, features: int, size: int, log_std: float = 0.0) -> None:
        super().__init__()
        self.linear = _near_zero(features, size)
        self.log_std = nn.Parameter(torch.full((size,), float(log_std)))

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.linear(features)

    def mode(self, mean: Tensor) -> Tensor:
        return mean

    def sample(self, mean: Tensor, generator: torch.Generator) -> Tensor:
        noise = torch.randn(mean.shape, generator=generator).to(mean.device)
        return mean + self.log_std.exp() * noise

    def log_prob(self, mean: Tensor, actions: Tensor) -> Tensor:
        z = (actions - mean) / self.log_std.exp()
        return (-0.5 * z.square() - self.log_std - 0.5 * math.log(2 * math.pi)).sum(1)

    def entropy(self, mean: Tensor) -> Tensor:
        return (self.log_std + 0.5 * math.log(2 * math.pi * math.e)).sum().expand(len(mean))


class SquashedGaussianHead(nn.Module):
    """tanh of a Gaussian whose deviation depends on the state (Haarnoja et al. 2018).

    The output is the Gaussian's mean and log deviation, side by side.
    """

    LOG_STD_RANGE = (-10.0, 2.0)

    def __init__(self, features: int, size: int, clip_mean: float = 0.0) -> None:
        super().__init__()
        self.size, self.clip_mean = size, clip_mean
        self.linear = _near_zero(features, 2 * size)

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        if not self.clip_mean:
            return self.linear(features)
        mean, log_std = self.linear(features).chunk(2, dim=1)
        return torch.cat([mean.clamp(-self.clip_mean, self.clip_mean), log_std], dim=1)

    def mode(self, output: Tensor) -> Tensor:
        return output[:, : self.size].tanh()

    def sample(self, output: Tensor, generator: torch.Generator) -> Tensor:
        noise = torch.randn(len(output), self.size, generator=generator)
        return self.reparameterised(output, noise.to(output.device))[0]

    def reparameterised(self, output: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The action tanh(μ + σ·noise), and its log density."""
        mean, log_std = output.chunk(2, dim=1)
        log_std = log_std.clamp(*self.LOG_STD_RANGE)
        u = mean.addcmul(log_std.exp(), noise)
        # −log(1 − tanh²u) = 2·log(2·cosh u) − log 4, which stays finite where tanh rounds to 1.
        terms = (-log_std).add(torch.logaddexp(u, -u), alpha=2).addcmul(noise, noise, value=-0.5)
        return u.tanh(), terms.sum(1) - self.size * math.log(4 * math.sqrt(2 * math.pi))


class DeterministicHead(nn.Module):
    """One action for each state, between −1 and 1."""

    def __init__(self, features: int, size: int) -> None:
        super().__init__()
        self.linear = _near_zero(features, size)

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.linear(features).tanh()

    def mode(self, action: Tensor) -> Tensor:
        return action

    def sample(self, action: Tensor, generator: torch.Generator) -> Tensor:
        return action
