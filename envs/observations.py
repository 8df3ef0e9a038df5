"""Observations as trees: any nesting of Dict and Tuple becomes a flat dict of batched arrays."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from ..errors import EnvError, SettingError

Obs = dict[str, np.ndarray]
"""A batch of observations: one array per leaf, and the action mask under `MASK` if there is one."""

MASK = "mask"
SMALLEST_IMAGE = 5  # a grid with a shorter side is treated as a vector


@dataclass(frozen=True)
class Leaf:
    """One array of an observation."""

    key: str  # as the user would index it: obs['arm'][0]
    path: tuple[Any, ...]
    space: Any
    shape: tuple[int, ...]
    dtype: np.dtype
    kind: Literal["vector", "categories", "chw", "hwc"]

    @property
    def is_image(self) -> bool:
        return self.kind in ("chw", "hwc")

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def counts(self) -> np.ndarray:
        """How many values each entry of a Discrete or MultiDiscrete leaf can take."""
        return category_counts(self.space)

    def find(self, obs: Any) -> Any:
        try:
            for step in self.path:
                obs = obs[step]
        except (KeyError, IndexError, TypeError):
            raise EnvError(f"the observation has no {self.key}, which its space declares") from None
        return obs

    def conform(self, value: Any, batch: tuple[int, ...] = ()) -> np.ndarray:
        """The value in the declared dtype. Anything that the cast would distort is an error."""
        try:
            array = np.asarray(value)
        except ValueError:
            array = np.asarray(None)
        if array.dtype.kind not in "biuf":
            raise EnvError(f"{self.key} must be numbers, but is {value!r:.80}")
        if array.shape != batch + self.shape:
            raise EnvError(
                f"{self.key} has shape {array.shape}, but its space declares {batch + self.shape}"
            )
        if array.dtype == self.dtype:
            return array
        with np.errstate(invalid="ignore", over="ignore"):
            cast = array.astype(self.dtype)
        if self.dtype.kind != "f" and (cast != array).any():
            wrong = array[cast != array].flat[0]
            raise EnvError(f"{self.key} holds {wrong:g}, but its space declares {self.dtype}")
        return cast

    def first_fault(self, batch: np.ndarray) -> tuple[int, str] | None:
        """The first row that is not finite or not one of the categories, and what is wrong."""
        if self.dtype.kind == "f":
            good, what = np.isfinite(batch), ""
        elif self.kind == "categories":
            offset = batch.astype(np.int64) - self.space.start
            good = (offset >= 0) & (offset < self.counts.reshape(self.shape))
            what = f", which is outside {self.space}"
        else:
            return None
        if np.count_nonzero(good) == good.size:  # a third of the time of all()
            return None
        return int(np.argwhere(~good)[0, 0]), f"{self.key} holds {batch[~good][0]}{what}"


class Observations:
    """The leaves of an observation space, in an order that does not depend on a Dict's."""

    def __init__(self, space: spaces.Space, image_layout: str = "auto") -> None:
        self.space = space
        self.leaves = [_leaf(path, part, image_layout) for path, part in _walk(space, ())]
        if not self.leaves:
            raise SettingError(f"the observation space {space} is empty")

    def empty(self, rows: int) -> Obs:
        return {leaf.key: np.empty((rows, *leaf.shape), leaf.dtype) for leaf in self.leaves}

    def write(self, batch: Obs, row: int, obs: Any) -> None:
        """Copy one raw observation into a batch, so that the env may reuse its arrays."""
        for leaf in self.leaves:
            value = leaf.find(obs) if leaf.path else obs
            exact = type(value) is np.ndarray and value.dtype is leaf.dtype
            if not (exact and value.shape == leaf.shape):
                value = leaf.conform(value)
            batch[leaf.key][row] = value

    def first_fault(self, batch: Obs) -> tuple[int, str] | None:
        for leaf in self.leaves:
            if fault := leaf.first_fault(batch[leaf.key]):
                return fault
        return None

    def nest(self, values: Mapping[tuple[Any, ...], Any]) -> Any:
        """Arrange one value per leaf path in the shape of the space."""
        return _map(self.space, (), values.__getitem__)


def category_counts(space: spaces.Discrete | spaces.MultiDiscrete) -> np.ndarray:
    return np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(np.int64)


def namespace(array: Any) -> Any:
    """NumPy, or torch for a tensor: code on this serves an agent and an exported graph alike."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def select(obs: Obs, rows: np.ndarray) -> Obs:
    return {key: array[rows] for key, array in obs.items()}


def join(batches: list[Obs]) -> Obs:
    return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}


def _walk(space: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces, key=str):
            if not isinstance(key, str | int):
                raise SettingError(f"the keys of a Dict space must be text or ints, unlike {key!r}")
            yield from _walk(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from _walk(part, (*path, index))
    else:
        yield path, space


def _map(space: Any, path: tuple[Any, ...], value_at: Callable[[tuple[Any, ...]], Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _map(part, (*path, key), value_at) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_map(part, (*path, i), value_at) for i, part in enumerate(space.spaces))
    return value_at(path)


def _leaf(path: tuple[Any, ...], space: Any, image_layout: str) -> Leaf:
    key = "obs" + "".join(f"[{step!r}]" for step in path)
    kind: Any
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        kind = "categories"
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        kind = _layout(key, space, image_layout)
    else:
        raise SettingError(
            f"{key} is a {type(space).__name__} space, which no network here can read: "
            "turn it into a Box with an observation wrapper, or filter it out"
        )
    return Leaf(key, path, space, tuple(map(int, space.shape or ())), np.dtype(space.dtype), kind)


def _layout(key: str, space: Any, declared: str) -> str:
    """Whether an array is a picture and, if so, where its channels are. A 4th axis is a stack."""
    shape = space.shape
    if declared == "flat" or not 2 <= len(shape) <= 4:
        return "vector"
    if len(shape) == 2:  # a grey picture, or a table such as a stack of vectors
        pixels = isinstance(space, spaces.MultiBinary) or space.dtype.itemsize == 1
        pixels = pixels or (space.low.min() == 0 and np.isin(space.high, (1, 255)).all())
        return (
            "chw" if declared != "auto" or (pixels and min(shape) >= SMALLEST_IMAGE) else "vector"
        )
    if declared != "auto":
        return declared
    first, middle, last = shape[-3:]
    fits = {"chw": min(middle, last) >= SMALLEST_IMAGE, "hwc": min(first, middle) >= SMALLEST_IMAGE}
    if not all(fits.values()):
        return next((layout for layout in fits if fits[layout]), "vector")
    if middle == last != first or (first != middle and first < min(middle, last)):
        return "chw"
    if first == middle != last or last < min(first, middle):
        return "hwc"
    raise SettingError(
        f"{key} has shape {shape}, which could keep its channels first or last: "
        "set image_layout to chw, hwc or flat"
    )
