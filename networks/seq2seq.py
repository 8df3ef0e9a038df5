"""The encoder-decoder (Sutskever et al. 2014), with attention (Luong et al. 2015), from a sentence
or from a picture (Xu et al. 2015)."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .decoding import PAD, START, State, after_start, decode, token_loss, trimmed
from .inputs import Pixels
from .recurrent import Cell, Recurrent
from .supervised import Scored

Read = tuple[Tensor, Tensor, Tensor]
"""What a reader gives: features [B, S, F], which of the S places are real, and a summary [B, F]."""


class TextReader(nn.Module):
    """Reads tokens, [B, S], in both directions."""

    def __init__(self, vocabulary: int, embedding: int, hidden: int, cell: Cell = "lstm") -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, embedding)
        # Two layers of one direction need no packing, which makes them several times faster.
        self.forwards, self.backwards = (Recurrent(embedding, hidden, cell) for _ in range(2))
        self.out_features = 2 * hidden

    def forward(self, tokens: Tensor) -> Read:
        tokens = trimmed(tokens).long()
        real, rows = tokens != PAD, torch.arange(len(tokens), device=tokens.device)
        last = (real.sum(1) - 1).clamp(min=0)
        mirrored = (last[:, None] - torch.arange(tokens.shape[1], device=last.device)).clamp(min=0)
        ahead = self.forwards(self.embedding(tokens))[0]
        back = self.backwards(self.embedding(tokens.gather(1, mirrored)))[0]
        features = torch.cat([ahead, back[rows[:, None], mirrored]], dim=2)
        return features, real, torch.cat([ahead[rows, last], back[rows, last]], dim=1)


class ImageReader(nn.Module):
    """Reads a picture as a grid of at most 6×6 features, each of which knows its place."""

    def __init__(self, shape: Sequence[int], features: int, channels_last: bool = False) -> None:
        super().__init__()
        self.inputs, self.out_features = Pixels(shape, channels_last), features
        (channels, *sides), self.convs = self.inputs.shape, nn.Sequential()
        while max(sides) > 6 or not len(self.convs):
            width = min(32 + 8 * len(self.convs), 64)
            self.convs.extend(
                [nn.Conv2d(channels, width, 3, 2, 1), nn.BatchNorm2d(width), nn.ReLU()]
            )
            channels, sides = width, [(side + 1) // 2 for side in sides]
        self.convs.extend([nn.Conv2d(channels, features, 3, 1, 1), nn.ReLU()])
        self.places = nn.Parameter(torch.empty((math.prod(sides), features)).normal_(0, 0.5))
        self.grid = tuple(sides)

    def forward(self, images: Tensor) -> Read:
        seen = self.convs(self.inputs(images)).flatten(2).transpose(1, 2)
        return seen + self.places, torch.ones_like(seen[:, :, 0], dtype=torch.bool), seen.amax(1)


class EncoderDecoder(nn.Module):
    """Writes tokens from what `reader` read. Without `attention`, it has only the summary.

    A target ends with `END`. With an `ImageReader`, this is a model for captions.
    """

    def __init__(
        self,
        reader: TextReader | ImageReader,
        vocabulary: int,
        embedding: int,
        hidden: int,
        cell: Cell = "lstm",
        attention: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.reader, self.embedding = reader, nn.Embedding(vocabulary, embedding)
        self.recurrent = Recurrent(embedding, hidden, cell)
        self.begin = nn.Linear(reader.out_features, self.recurrent.state_size)
        self.query = nn.Linear(hidden, reader.out_features, bias=False) if attention else None
        self.head = nn.Sequential(
            nn.Linear(hidden + reader.out_features, hidden),
            nn.Tanh(),
            nn.Dropout(dropout),
            nn.Linear(hidden, vocabulary),
        )

    def forward(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor | None]:
        """The logits of each token of `y` given those before it, and the attention [B, T, S]."""
        read = self.reader(x)
        return self._write(after_start(y), self.begin(read[2]), *read)[:2]

    def _write(
        self, tokens: Tensor, state: Tensor, features: Tensor, real: Tensor, summary: Tensor
    ) -> tuple[Tensor, Tensor | None, Tensor]:
        outputs, state = self.recurrent(self.embedding(tokens), state)
        context, attention = summary[:, None].expand(-1, tokens.shape[1], -1), None
        if self.query is not None:
            scores = self.query(outputs) @ features.transpose(1, 2)
            attention = scores.masked_fill(~real[:, None], -1e30).softmax(2)
            context = attention @ features
        return self.head(torch.cat([outputs, context], dim=2)), attention, state

    def loss(self, x: Tensor, y: Tensor) -> Scored:
        y = trimmed(y).long()
        return token_loss(self(x, y)[0], y)

    @torch.no_grad()
    def generate(self, x: Tensor, length: int, **how: Any) -> Tensor:
        """`how` goes to `decode`."""
        read = self.reader(x)
        starts = torch.full((len(x),), START, device=x.device)
        return decode(self._step, starts, (self.begin(read[2]), *read), length, **how)

    def _step(self, latest: Tensor, state: State) -> tuple[Tensor, State]:
        logits, _, after = self._write(latest[:, None], *state)
        return logits[:, 0], (after, *state[1:])
