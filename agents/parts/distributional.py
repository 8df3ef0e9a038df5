"""Losses for a distribution of returns. Each gives one number per row, [B]."""

import torch
from torch import Tensor
from torch.nn import functional as F


def project(returns: Tensor, probabilities: Tensor, support: Tensor) -> Tensor:
    """Move each return's probability to the two nearest atoms of an evenly spaced support, in
    shares that keep its mean (Bellemare et al. 2017, algorithm 1). All [B, atoms]."""
    last = len(support) - 1
    place = ((returns - support[0]) * (last / (support[-1] - support[0]))).clamp(0, last)
    below = place.nan_to_num().floor().clamp(max=last - 1)
    upper, index = probabilities * (place - below), below.long()
    lower = torch.zeros_like(probabilities).scatter_add_(1, index, probabilities - upper)
    return lower.scatter_add_(1, index + 1, upper)


def categorical_loss(logits: Tensor, target: Tensor) -> Tensor:
    """KL(target ‖ softmax of the logits)"""
    return F.kl_div(logits.log_softmax(1), target.detach(), reduction="none").sum(1)


def quantile_loss(quantiles: Tensor, target: Tensor, kappa: float) -> Tensor:
    """Σᵢ meanⱼ |τᵢ − 1(uᵢⱼ < 0)|·Huberκ(uᵢⱼ)/κ, where uᵢⱼ = targetⱼ − quantileᵢ and τᵢ = (i + ½)/N
    (Dabney et al. 2018, eq. 10). At κ = 0 it is plain quantile regression."""
    count = quantiles.shape[1]
    tau = (torch.arange(count, device=quantiles.device)[:, None] + 0.5) / count
    ours, theirs = torch.broadcast_tensors(quantiles[:, :, None], target.detach()[:, None, :])
    weight = torch.where(theirs < ours, 1 - tau, tau)
    return (weight * F.smooth_l1_loss(ours, theirs, reduction="none", beta=kappa)).mean(2).sum(1)
