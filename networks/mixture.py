"""A mixture of Gaussians, fitted by expectation-maximisation (Dempster et al. 1977)."""

import copy
import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .inputs import Units
from .supervised import Scored


class GaussianMixture(nn.Module):
    """Components with full covariances, over [B, features]. It has no gradient to follow: call
    `start` once, and then `improve` until the likelihood stops rising.

    In standard units, no direction's variance may go below `floor`. The M-step is exact under that
    bound, so the likelihood never falls, and a component cannot collapse onto one point.
    """

    weights: Tensor
    means: Tensor
    covariances: Tensor

    def __init__(self, components: int, features: int, floor: float = 1e-6) -> None:
        super().__init__()
        self.units, self.floor = Units((features,)), floor
        self.register_buffer("weights", torch.full((components,), 1 / components).double())
        self.register_buffer("means", torch.zeros((components, features)).double())
        self.register_buffer("covariances", torch.zeros((components, features, features)).double())
        self.covariances.diagonal(dim1=1, dim2=2).fill_(1)

    def _standard(self, x: Tensor) -> Tensor:
        return (x - self.units.mean) * self.units.gain

    def forward(self, x: Tensor) -> Tensor:
        """log p(x, component), [B, components]."""
        x, columns = self._standard(x), []
        for mean, root in zip(self.means, torch.linalg.cholesky(self.covariances), strict=True):
            white = torch.linalg.solve_triangular(root, (x - mean).T, upper=False)
            columns.append(-white.square().sum(0) / 2 - root.diagonal().log().sum())
        constant = self.units.gain.log().sum() - x.shape[1] * math.log(2 * math.pi) / 2
        return torch.stack(columns, dim=1) + self.weights.log() + constant

    def log_prob(self, x: Tensor) -> Tensor:
        return self(x).logsumexp(1)

    def loss(self, x: Tensor) -> Scored:
        return -self.log_prob(x).mean(), {}

    def start(self, x: Tensor, tries: int = 5) -> None:
        """Learn the units, and choose a beginning. k-means clusters `tries` times in standard units
        and in the data's own, and a few steps from each result show which is likeliest."""
        self.units.fit(x)
        x, found = x[torch.randperm(len(x))[:10_000]], []
        views = (self._standard(x), x - self.units.mean)
        for nearest in dict(_k_means(view, len(self.means)) for view in views * tries).values():
            self._maximise(views[0], F.one_hot(nearest, len(self.means)).double())
            begun = copy.deepcopy(self.state_dict())
            found.append(([self.improve(x)[0].item() for _ in range(20)][-1], begun))
        self.load_state_dict(min(found, key=lambda pair: pair[0])[1])

    def improve(self, x: Tensor) -> Scored:
        """One E-step and one M-step. Returns the loss from before them."""
        joint = self(x)
        self._maximise(self._standard(x), joint.softmax(1))
        return -joint.logsumexp(1).mean(), {}

    def _maximise(self, x: Tensor, responsibility: Tensor) -> None:
        for k, shares in enumerate(responsibility.T):
            total = shares.sum().clamp(min=1e-300)
            self.weights[k], self.means[k] = total / len(x), shares @ x / total
            centred = x - self.means[k]
            variances, axes = torch.linalg.eigh(centred.T * shares @ centred / total)
            self.covariances[k] = axes * variances.clamp(min=self.floor) @ axes.T

    def sample(self, count: int) -> Tensor:
        """Ancestral sampling: a component, and then a point from it."""
        chosen = torch.multinomial(self.weights, count, replacement=True)
        points = torch.randn_like(self.means[chosen])
        for k, root in enumerate(torch.linalg.cholesky(self.covariances)):
            points[chosen == k] = self.means[k] + points[chosen == k] @ root.T
        return self.units.restore(points)


def _k_means(x: Tensor, count: int) -> tuple[float, Tensor]:
    """Lloyd's algorithm from k-means++ centres: the squared distances' sum, and each cluster."""
    centres = x[torch.randint(len(x), (1,))]
    for _ in range(count - 1):
        distances = torch.cdist(x, centres).amin(1).square() + 1e-300
        centres = torch.cat([centres, x[torch.multinomial(distances, 1)]])
    for _ in range(20):
        distances, nearest = torch.cdist(x, centres).min(1)
        sums = torch.zeros_like(centres).index_add_(0, nearest, x)
        centres = sums / nearest.bincount(minlength=count).clamp(min=1)[:, None]
    return distances.square().sum().item(), nearest
