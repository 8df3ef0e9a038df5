"""Recurrent layers: torch's, with their state as one tensor and with sequences of any lengths."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

Cell = Literal["rnn", "lstm", "gru"]
_CELLS = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}


class Recurrent(nn.Module):
    """A tanh RNN, an LSTM or a GRU: [B, T, in] → [B, T, `out_features`].

    The state is [B, `state_size`], and zeros at the start of a sequence. `forget_bias` is added to
    the gate that keeps the state, so that memories start out long (Gers et al. 2000). With
    `truncate`, a gradient goes back in time only to the last multiple of that many steps.
    """

    def __init__(
        self,
        in_features: int,
        hidden: int,
        cell: Cell = "lstm",
        layers: int = 1,
        bidirectional: bool = False,
        dropout: float = 0.0,
        forget_bias: float = 1.0,
        truncate: int | None = None,
    ) -> None:
        super().__init__()
        if truncate and bidirectional:
            raise ValueError("a bidirectional layer cannot be truncated: it reads from both ends")
        self.truncate = truncate
        self.layers = _CELLS[cell](
            in_features, hidden, layers, dropout=dropout, bidirectional=bidirectional
        )
        self.hidden, self.has_cell = hidden, cell == "lstm"
        self.out_features = hidden * (1 + bidirectional)
        self.state_size = self.out_features * layers * (1 + self.has_cell)
        for name, bias in self.layers.named_parameters():
            if name.startswith("bias_hh") and cell != "rnn":
                bias.data[hidden : 2 * hidden] += forget_bias

    def forward(
        self, x: Tensor, state: Tensor | None = None, lengths: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The outputs and the final state. Steps past a row's length are zeros, and unread."""
        if not self.truncate or x.shape[1] <= self.truncate:
            return self._whole(x, state, lengths)
        pieces, state = [], x.new_zeros(len(x), self.state_size) if state is None else state
        left = torch.full((len(x),), x.shape[1], device=x.device) if lengths is None else lengths
        final = state
        for part in x.split(self.truncate, dim=1):
            some = None if lengths is None else left.clamp(1, part.shape[1])
            outputs, state = self._whole(part, state, some)
            pieces.append(outputs * (left > 0)[:, None, None])
            final, state = state.where(left[:, None] > 0, final), state.detach()
            left = left - self.truncate
        return torch.cat(pieces, dim=1), final

    def _whole(
        self, x: Tensor, state: Tensor | None, lengths: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        start = None
        if state is not None:
            planes = state.reshape(state.shape[0], -1, self.hidden).transpose(0, 1).contiguous()
            start = planes.chunk(2) if self.has_cell else planes
        if lengths is None:
            outputs, end = self.layers(x.transpose(0, 1), start)
        else:
            packed = pack_padded_sequence(x.transpose(0, 1), lengths.cpu(), enforce_sorted=False)
            outputs, end = self.layers(packed, start)
            outputs = pad_packed_sequence(outputs, total_length=x.shape[1])[0]
        planes = torch.cat(end) if self.has_cell else end
        return outputs.transpose(0, 1), planes.transpose(0, 1).flatten(1)

    def end_to_end(self, x: Tensor, first: Tensor, state: Tensor | None = None) -> Tensor:
        """Sequences laid end to end, [N, in] → [N, out]. `first` is true where one begins."""
        sequence, starts = first.cumsum(0) - 1, first.nonzero().squeeze(1)
        time = torch.arange(len(x), device=x.device) - starts[sequence]
        padded = x.new_zeros(len(starts), int(time.max()) + 1, x.shape[1])
        # Only a backward direction would read the padding, and packing is slow.
        lengths = sequence.bincount() if self.layers.bidirectional else None
        return self(padded.index_put((sequence, time), x), state, lengths)[0][sequence, time]
