"""A picture of a policy on a grid: each cell's value, and an arrow for its action."""

import contextlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ..agents.policy import Policy
from ..envs.model import Model
from ..envs.observations import MASK
from ..envs.recipe import describe
from ..errors import SettingError
from .collecting import collect
from .figures import literal, save_figure

MOST_LABELS = 20  # cells along a side that still have room for a number


class Grid(NamedTuple):
    values: np.ndarray  # [rows, columns]; NaN where the agent never acts
    arrows: np.ndarray  # [rows, columns, (down, right)]
    signs: np.ndarray  # the env's own letter for each cell


def read_grid(policy: Policy) -> Grid:
    with contextlib.closing(policy.make_env()) as env:
        world, task = env.unwrapped, describe(env)
        sides = (getattr(world, "nrow", 0), getattr(world, "ncol", 0))
        shape = tuple(getattr(world, "shape", sides))
        cells = getattr(task.observations.space, "n", None)
        if len(shape) != 2 or shape[0] * shape[1] != cells or task.transitions is None:
            raise SettingError(
                "a picture of values needs a grid: an env with a state for each cell, a transition "
                "table, and shape or nrow and ncol, such as FrozenLake-v1 or canter/Gridworld-v0"
            )
        model, start = Model.of(task), task.observations.space.start  # type: ignore[attr-defined]
        signs = np.asarray(getattr(world, "desc", np.full(shape, ""))).astype(str)
        firsts = {env.reset(seed=seed)[0] - start for seed in range(20)}
    states = np.arange(model.n_states)
    mask, known = None, states
    if task.masked:  # an env tells a state's mask only once it is there
        played, mask = (
            collect(policy, steps=50 * len(states), epsilon=0.8),
            np.ones((len(states), model.n_actions), bool),
        )
        mask[known := played["obs"] - start] = played[MASK]
    values = policy.value(states + start, mask).astype(float)
    actions = policy.predict(states + start, mask=mask)[0] - task.actions.space.start

    # An action's direction is its mean move to a neighbour, so that no env's numbering is assumed.
    origin, action = np.divmod(model.pair, model.n_actions)
    moves = np.subtract(np.divmod(model.successor, shape[1]), np.divmod(origin, shape[1]))
    likely = model.probability * (np.abs(moves).max(0) == 1)
    mean = np.stack([np.bincount(action, likely * move) for move in moves], axis=1)
    directions = np.round(mean / np.abs(mean).max(1, keepdims=True).clip(1e-12))
    entered = model.successor[~model.terminated & (model.probability > 0)]
    values[~(np.isin(states, [*entered, *firsts]) & np.isin(states, known))] = np.nan
    return Grid(values.reshape(shape), directions[actions].reshape(*shape, 2), signs)


def draw_values(policy: Policy, path: str | Path) -> None:
    """Write the picture as .png, .svg or .pdf."""
    values, arrows, signs = read_grid(policy)
    rows, columns = values.shape
    cell = min(0.8, 14 / max(rows, columns))  # inches
    figure = Figure((columns * cell + 1.8, rows * cell + 0.8), layout="constrained")
    axes = figure.subplots()
    axes.set(xticks=[], yticks=[], facecolor="0.85", title="Values and greedy actions")
    image = axes.imshow(values, cmap="Blues", alpha=0.65)
    figure.colorbar(image, label="V(s)")
    row, column = np.nonzero(~np.isnan(values))
    labelled = max(rows, columns) <= MOST_LABELS
    down, right = arrows[row, column].T
    shape: dict[str, Any] = {
        "angles": "xy",
        "scale_units": "xy",
        "units": "xy",
        "width": 0.04,
        "pivot": "middle",
    }
    axes.quiver(column, row - 0.12 * labelled, right, down, scale=2.4, **shape)
    for (y, x), value in np.ndenumerate(values) if labelled else ():
        text, drop = (signs[y, x], 0) if np.isnan(value) else (f"{value:.3g}", 0.3)
        axes.text(x, y + drop, literal(text), ha="center", va="center", size=9)
    save_figure(figure, path)
