"""Starting a network from a trained one, which may be another agent's or a cloned policy."""

from typing import Any

import torch
from torch import Tensor

from ..errors import SettingError
from ..networks import heads
from .network import Network

PREFERENCE = 0.02  # a logit's worth as a Q-value: enough to keep the order, and soon overwritten


def settings_of(source: Any) -> dict[str, Any]:
    """The settings that give an agent a network like this one."""
    if not isinstance(source, Network):
        raise SettingError("init_from needs a policy with a neural network, not a table")
    described, head = source.describe(), source.design.head
    found = described["network"] | {k: described["design"][k] for k in ("recurrent", "memory_size")}
    if head in ("q", "dueling"):
        kept = ("distributional", "atoms") if source.design.distributional != "none" else ()
        return found | {k: described["design"][k] for k in kept} | {"dueling": head == "dueling"}
    return found | ({"shared_encoder": head == "shared"} if source.critic is not None else {})


def copy_weights(source: Network, network: Network) -> None:
    """All that decides the greedy action must carry over. A critic does if it is of one kind."""
    given, state = source.state_dict(), network.state_dict()
    if type(source.head) is not type(network.head):
        given = {name: x for name, x in given.items() if not name.startswith("head.")}
        for name in ("weight", "bias"):
            rows = _preferences(source.head, getattr(source.head.linear, name).data)
            given[f"head.linear.{name}"] = _as_head(network.head, rows)
    same_critic = source.design.head == network.design.head
    for name, tensor in given.items():
        fits = name in state and state[name].shape == tensor.shape
        if name.startswith("critic.") and not (fits and same_critic):
            continue
        if fits:
            state[name].copy_(tensor)
        elif not name.endswith("_sigma"):
            raise SettingError(
                f"init_from's network differs from this agent's at {name}: leave the network's "
                "settings out, and they are taken from it"
            )


def _preferences(head: Any, rows: Tensor) -> Tensor:
    """The rows of a last layer that rank the actions, or give their mean."""
    if isinstance(head, heads.DistributionHead):
        raise SettingError("a distributional policy can start only an agent of the same kind")
    if isinstance(head, heads.QHead):
        return rows[isinstance(head, heads.DuelingHead) :] / PREFERENCE
    return rows[: head.size] if isinstance(head, heads.SquashedGaussianHead) else rows


def _as_head(head: Any, rows: Tensor) -> Tensor:
    if isinstance(head, heads.DistributionHead):
        raise SettingError("a distributional agent can start only from a policy of the same kind")
    if isinstance(head, heads.QHead):
        value = torch.zeros_like(rows[: isinstance(head, heads.DuelingHead)])
        return torch.cat([value, rows * PREFERENCE])
    squashed = isinstance(head, heads.SquashedGaussianHead)
    return torch.cat([rows, torch.zeros_like(rows)]) if squashed else rows
