"""Mirror: a copy of an array on the device, so that a batch need not be sent there each time."""

import numpy as np
import torch
from torch import Tensor

from .runtime import Runtime


class Mirror:
    """The array stays the original, which checkpoints hold. Its owner says which rows changed."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.rows = runtime, torch.empty(0)

    def load(self, array: np.ndarray) -> None:
        self.rows = torch.empty(0)  # so that the device never holds two copies
        self.rows = torch.from_numpy(array).to(self.runtime.device, copy=True)

    def update(self, array: np.ndarray, rows: np.ndarray) -> None:
        if len(array) != len(self.rows):
            self.load(array)
        else:
            self.rows[self.runtime.tensors(rows)] = self.runtime.tensors(array.take(rows, axis=0))

    def take(self, rows: np.ndarray) -> Tensor:
        return self.rows[self.runtime.tensors(rows)]
