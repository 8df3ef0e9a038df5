"""Turning a model of the next token into sequences: greedy, sampled and beam decoding.

Sequences of tokens are [B, T], filled up with `PAD`.
"""

import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from .supervised import Scored

PAD, START, END, UNKNOWN = range(4)
SPECIAL = 4  # tokens of the data itself count from here

State = tuple[Tensor, ...]
Step = Callable[[Tensor, State], tuple[Tensor, State]]
"""The latest tokens [B], and a state whose tensors each have B rows → logits and the next state."""
Method = Literal["greedy", "sample", "beam"]


def token_loss(logits: Tensor, targets: Tensor) -> Scored:
    """The mean of −log p over the tokens that are not padding. "count" is how many there are."""
    loss = F.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=PAD)
    return loss, {"count": (targets != PAD).sum()}


def after_start(tokens: Tensor) -> Tensor:
    """What a decoder reads while it predicts `tokens`: `START`, and then all but the last."""
    return F.pad(tokens[:, :-1], (1, 0), value=START)


def trimmed(tokens: Tensor) -> Tensor:
    """Without the columns that are padding in every row."""
    return tokens[:, : max(int((tokens != PAD).sum(1).max()), 1)]


@torch.no_grad()
def decode(
    step: Step,
    latest: Tensor,
    state: State,
    length: int,
    method: Method = "greedy",
    beams: int = 4,
    temperature: float = 1.0,
) -> Tensor:
    """Up to `length` tokens for each row, ending with `END` if the model gets there.

    Beam search keeps the `beams` likeliest beginnings, and greedy decoding is its case of one.
    """
    if method not in ("greedy", "sample", "beam"):
        raise ValueError(f"method must be greedy, sample or beam, not {method!r}")
    rows, width = len(latest), beams if method == "beam" else 1
    latest, *parts = (x.repeat_interleave(width, dim=0) for x in (latest, *state))
    state, firsts = tuple(parts), torch.arange(rows, device=latest.device)[:, None] * width
    scores = F.pad(torch.zeros(rows, 1, device=latest.device), (0, width - 1), value=-math.inf)
    tokens, ended = latest.new_empty(rows * width, 0), torch.zeros_like(latest, dtype=torch.bool)
    while tokens.shape[1] < length and not ended.all():
        logits, state = step(latest, state)
        log_p = (logits / temperature).log_softmax(1)
        log_p[:, [PAD, START]] = -math.inf
        log_p[ended], log_p[ended, PAD] = -math.inf, 0  # an ended sequence keeps its score
        if method == "sample":
            latest = torch.multinomial(log_p.softmax(1), 1)[:, 0]
        else:
            scores, best = (scores.view(-1, 1) + log_p).view(rows, -1).topk(width)
            parents, latest = (
                (firsts + best // log_p.shape[1]).flatten(),
                best.flatten() % log_p.shape[1],
            )
            if width > 1:
                tokens, ended, state = (
                    tokens[parents],
                    ended[parents],
                    tuple(x[parents] for x in state),
                )
        tokens, ended = torch.cat([tokens, latest[:, None]], dim=1), ended | (latest == END)
    return tokens[firsts[:, 0]]
