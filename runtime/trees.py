"""Batches as trees: an array or a tensor, None, or a dict or named tuple of those."""

from collections.abc import Callable
from typing import Any


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if type(tree) is dict:
        return {key: map_leaves(function, part) for key, part in tree.items()}
    if isinstance(tree, tuple):
        return type(tree)(*[map_leaves(function, part) for part in tree])
    return None if tree is None else function(tree)


def flatten(tree: Any) -> tuple[list[Any], tuple[Any, ...]]:
    """The leaves, and a form that is equal only for trees with equal keys, shapes and dtypes."""
    leaves: list[Any] = []
    form: list[Any] = []
    parts = [tree]
    for part in parts:
        if type(part) is dict:
            form += part
            parts += part.values()
        elif isinstance(part, tuple):
            parts += part
        elif part is None:
            form.append(None)
        else:
            leaves.append(part)
            form += part.shape, part.dtype
    return leaves, tuple(form)
