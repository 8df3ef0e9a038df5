"""An encoder for inputs of several parts."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Combined(nn.Module):
    """Encodes each input with its own branch, and passes the features side by side to `trunk`."""

    def __init__(self, branches: Sequence[nn.Module], trunk: nn.Module) -> None:
        super().__init__()
        self.branches = nn.ModuleList(branches)
        self.trunk = trunk

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        features = [branch(x) for branch, x in zip(self.branches, inputs, strict=True)]
        return self.trunk(torch.cat(features, dim=1))
