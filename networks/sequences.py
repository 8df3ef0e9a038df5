"""Recurrent models of sequences: one answer for each, one for each step, or the next token."""

from typing import Any

import torch
from torch import Tensor, nn

from .decoding import PAD, START, State, after_start, decode, token_loss, trimmed
from .recurrent import Recurrent
from .supervised import Scored, cross_entropy, squared_error


class SequenceToOne(nn.Module):
    """[B, T, in] → [B, outputs], from the last output of each direction.

    Whole numbers for `y` are classes, and others are regressed on.
    """

    def __init__(self, recurrent: Recurrent, outputs: int) -> None:
        super().__init__()
        self.recurrent, self.head = recurrent, nn.Linear(recurrent.out_features, outputs)

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        outputs, hidden = self.recurrent(x, lengths=lengths)[0], self.recurrent.hidden
        last = outputs[torch.arange(len(x)), -1 if lengths is None else lengths - 1]
        return self.head(torch.cat([last[:, :hidden], outputs[:, 0, hidden:]], dim=1))

    def loss(self, x: Tensor, y: Tensor, lengths: Tensor | None = None) -> Scored:
        return _by_target(self(x, lengths), y)


class SequenceToSequence(nn.Module):
    """[B, T, in] → [B, T, outputs]. Steps past a row's length are no part of the loss."""

    def __init__(self, recurrent: Recurrent, outputs: int) -> None:
        super().__init__()
        self.recurrent, self.head = recurrent, nn.Linear(recurrent.out_features, outputs)

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.head(self.recurrent(x, lengths=lengths)[0])

    def loss(self, x: Tensor, y: Tensor, lengths: Tensor | None = None) -> Scored:
        limits = torch.full((len(x),), x.shape[1], device=x.device) if lengths is None else lengths
        real = torch.arange(x.shape[1], device=x.device) < limits[:, None]
        loss, logged = _by_target(self(x, lengths)[real], y[real])
        return loss, logged | {"count": real.sum()}


def _by_target(outputs: Tensor, y: Tensor) -> Scored:
    return (squared_error if y.is_floating_point() else cross_entropy)(outputs, y)


class LanguageModel(nn.Module):
    """A softmax over the next token, from a recurrent state. `options` go to `Recurrent`."""

    def __init__(
        self, vocabulary: int, embedding: int, hidden: int, dropout: float = 0.0, **options: Any
    ) -> None:
        super().__init__()
        if options.get("bidirectional"):
            raise ValueError("a language model cannot be bidirectional: it would read the answer")
        self.embedding = nn.Embedding(vocabulary, embedding)
        self.recurrent = Recurrent(embedding, hidden, **options)
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(hidden, vocabulary))

    def forward(self, tokens: Tensor) -> Tensor:
        """The logits of each token given those before it, [B, T, vocabulary]."""
        return self.head(self.recurrent(self.embedding(after_start(tokens)))[0])

    def log_likelihood(self, tokens: Tensor) -> Tensor:
        """log p(w₁ … wₙ) = Σ log p(wₜ | w₁ … wₜ₋₁), for each row."""
        each = self(tokens).log_softmax(2).gather(2, tokens[:, :, None])[:, :, 0]
        return (each * (tokens != PAD)).sum(1)

    def loss(self, x: Tensor) -> Scored:
        x = trimmed(x).long()
        return token_loss(self(x), x)

    @torch.no_grad()
    def generate(self, prompts: Tensor, length: int, **how: Any) -> Tensor:
        """Continue each prompt, which may be empty. `how` goes to `decode`."""
        read, lengths = nn.functional.pad(prompts, (1, 0), value=START), (prompts != PAD).sum(1)
        state = self.recurrent(self.embedding(read), lengths=lengths.clamp(min=1))[1]
        latest = read.gather(1, lengths[:, None])[:, 0]
        return decode(self._step, latest, (state * (lengths > 0)[:, None],), length, **how)

    def _step(self, latest: Tensor, state: State) -> tuple[Tensor, State]:
        outputs, after = self.recurrent(self.embedding(latest[:, None]), state[0])
        return self.head(outputs[:, 0]), (after,)
