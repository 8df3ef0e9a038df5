"""Losses, as pure functions of tensors of shape [B]. No gradient reaches a target or advantage."""

from typing import Any

from torch import Tensor
from torch.nn import functional as F


def check_rows(**tensors: Tensor) -> None:
    """[B, 1] against [B] would broadcast to [B, B], and train on nonsense without an error."""
    shapes = [tensor.shape for tensor in tensors.values()]
    if len(shapes[0]) != 1 or any(shape != shapes[0] for shape in shapes):
        found = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in tensors.items())
        raise ValueError(f"expected one number per row, [B], but got {found}")


def td_target(reward: Tensor, discount: Tensor, next_value: Tensor) -> Tensor:
    """r + γⁿ·V(s′), where `discount` is γⁿ, or 0 after a terminal state."""
    check_rows(reward=reward, discount=discount, next_value=next_value)
    return reward.addcmul(discount, next_value)


def regression_loss(
    prediction: Tensor, target: Tensor, huber: bool = False, weight: Tensor | None = None
) -> Tensor:
    """The mean of the squared error δ², or of Huber's loss: δ²/2 up to |δ| = 1, then |δ| − 1/2."""
    check_rows(prediction=prediction, target=target)
    loss: Any = F.huber_loss if huber else F.mse_loss
    if weight is None:
        return loss(prediction, target.detach())
    return weighted_mean(loss(prediction, target.detach(), reduction="none"), weight)


def weighted_mean(losses: Tensor, weight: Tensor | None) -> Tensor:
    """The mean of each row's loss times its importance weight, where replay gives one."""
    if weight is None:
        return losses.mean()
    check_rows(losses=losses, weight=weight)
    return losses.dot(weight) / len(losses)


def clipped_surrogate_loss(ratio: Tensor, advantage: Tensor, clip_range: Tensor) -> Tensor:
    """−mean of min(ρ·A, clip(ρ, 1 − ε, 1 + ε)·A) (Schulman et al. 2017, eq. 7)."""
    check_rows(ratio=ratio, advantage=advantage)
    advantage = advantage.detach()
    # The clipped term is the lesser only where it is constant, at the bound that A points to.
    bound = advantage.addcmul(advantage.abs(), clip_range)
    return -(ratio * advantage).clamp(max=bound).mean()


def policy_gradient_loss(log_prob: Tensor, advantage: Tensor) -> Tensor:
    """−Σ log π(a|s)·A, whose gradient is minus the policy gradient (Williams 1992)."""
    check_rows(log_prob=log_prob, advantage=advantage)
    return -(log_prob * advantage.detach()).sum()
