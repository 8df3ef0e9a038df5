"""The pictures that a fit writes. The user's labels in them are text, never formulas."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..figures import literal

MOST_POINTS = 3000
MOST_LABELS = 40


def _axes(width: float = 5.5, height: float = 4.5) -> tuple[Figure, Any]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots()


def _ticks(axes: Any, across: Sequence[Any], down: Sequence[Any]) -> None:
    if max(len(across), len(down)) <= MOST_LABELS:
        long = max(len(str(name)) for name in across) > 2
        axes.set_xticks(range(len(across)), map(literal, across), rotation=90 * long)
        axes.set_yticks(range(len(down)), map(literal, down))


def losses(rows: Sequence[Mapping[str, Any]]) -> Figure:
    figure, axes = _axes(height=3.5)
    for kind, word in (("train", "training"), ("eval", "validation")):
        own = [row for row in rows if row["kind"] == kind]
        for name in [key for key in (own[0] if own else ()) if key.endswith("loss")]:
            curve = [row.get(name, np.nan) for row in own]
            axes.plot(
                [row["epoch"] for row in own], curve, label=f"{word} {name.replace('_', ' ')}"
            )
    axes.set_xlabel("epoch")
    axes.legend(frameon=False)
    return figure


def confusion(true: np.ndarray, predicted: np.ndarray, classes: Sequence[Any]) -> Figure:
    """Of many classes, the commonest 100."""
    shown = np.sort(np.argsort(-np.bincount(true, minlength=len(classes)), kind="stable")[:100])
    counts = np.array(
        [np.bincount(predicted[true == k], minlength=len(classes))[shown] for k in shown]
    )
    figure, axes = _axes(5.5, 5.2)
    axes.imshow(counts, cmap="Blues")
    _ticks(axes, *[[classes[k] for k in shown]] * 2)
    for (row, column), count in np.ndenumerate(counts) if len(shown) <= 20 else ():
        colour = "white" if count > counts.max() / 2 else "black"
        axes.text(column, row, count or "", ha="center", va="center", color=colour, size=9)
    axes.set(xlabel="predicted", ylabel="true")
    return figure


def boundary(
    decide: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    y: np.ndarray,
    classes: Sequence[Any],
    names: Sequence[str],
) -> Figure:
    margin = 0.1 * np.ptp(x, axis=0) + (np.ptp(x, axis=0) == 0)
    grid = np.meshgrid(*np.linspace(x.min(0) - margin, x.max(0) + margin, 200).T)
    regions = decide(np.stack(grid, axis=2).reshape(-1, 2)).reshape(200, 200)
    figure, axes = _axes()
    axes.pcolormesh(*grid, regions % 10, cmap="tab10", vmin=-0.5, vmax=9.5, alpha=0.2)
    points = [x[y == k][:MOST_POINTS].T for k in range(min(len(classes), 10))]
    dots = [axes.scatter(*some, s=14, color=f"C{k}") for k, some in enumerate(points)]
    axes.legend(dots, [*map(literal, classes[:10])])
    axes.set(xlabel=literal(names[0]), ylabel=literal(names[1]))
    return figure


def against(true: np.ndarray, predicted: np.ndarray, name: str) -> Figure:
    figure, axes = _axes()
    axes.scatter(true[:MOST_POINTS, 0], predicted[:MOST_POINTS, 0], s=12, alpha=0.7)
    axes.axline((true[:, 0].mean(),) * 2, slope=1, color="0.6", lw=1)
    axes.set(xlabel=f"true {literal(name)}", ylabel="predicted")
    return figure


def scatter(groups: Mapping[str, np.ndarray], names: Sequence[str]) -> Figure:
    """By the two features that vary most, or as histograms if there is only one."""
    figure, axes = _axes()
    flat = {
        name: x[:MOST_POINTS].reshape(min(len(x), MOST_POINTS), -1) for name, x in groups.items()
    }
    chosen = np.sort(np.argsort(-next(iter(flat.values())).std(0))[:2])
    for name, x in flat.items():
        if len(chosen) == 2:
            axes.scatter(*x[:, chosen].T, s=9, alpha=0.5, label=name, zorder=1 + (name == "real"))
        else:
            axes.hist(x[:, 0], 50, density=True, alpha=0.5, label=name)
    axes.set(**dict(zip(("xlabel", "ylabel"), (literal(names[i]) for i in chosen), strict=False)))
    axes.legend(frameon=False)
    return figure


def _viewable(x: np.ndarray, layout: str, low: float, high: float) -> np.ndarray:
    """[B, H, W, 3] from 0 to 1. Of a stack, the last frame."""
    x = x[:, -1] if x.ndim == 5 else x
    x = x[..., None] if x.ndim == 3 else x if layout == "hwc" else np.moveaxis(x, 1, -1)
    x = x if x.shape[-1] == 3 else x[..., -1:].repeat(3, axis=-1)
    return ((x.astype(np.float32) - low) / (high - low or 1)).clip(0, 1)


def sheet(groups: Mapping[str, np.ndarray], layout: str) -> Figure:
    """A row of pictures for each group. The last is shown on the scale of the one before it."""
    count = min(12, *map(len, groups.values()))
    size = 1.3 if max(next(iter(groups.values())).shape[1:]) > 32 else 0.7
    count = min(count, 8) if size > 1 else count
    figure = Figure((size * count + 0.5, size * len(groups) + 0.2), layout="constrained")
    grid = figure.subplots(len(groups), count, squeeze=False)
    shown = [
        x[:, -1] if layout == "chw" and x.ndim > 3 and x.shape[1] != 3 else x
        for x in groups.values()
    ]
    scales = [(float(x.min()), float(x.max())) for x in shown]
    for row, (name, x), scale in zip(grid, groups.items(), [*scales[:-1], scales[-2]], strict=True):
        row[0].set_ylabel(name, size=9)
        for axes, picture in zip(row, _viewable(x[:count], layout, *scale), strict=True):
            axes.imshow(picture)
            axes.set(xticks=[], yticks=[])
    return figure


def attention(weights: np.ndarray, source: Sequence[str], target: Sequence[str]) -> Figure:
    figure, axes = _axes(5.5, 5.2)
    axes.imshow(weights[:, : len(source)], cmap="Blues", vmin=0)
    _ticks(axes, source, target)
    axes.set(xlabel="source", ylabel="target")
    return figure


def gaze(image: np.ndarray, layout: str, maps: np.ndarray, words: Sequence[str]) -> Figure:
    """The picture for each word, faded where the decoder did not look."""
    picture = _viewable(image[None], layout, float(image.min()), float(image.max()))[0]
    count = min(len(words), 8)
    figure = Figure((1.6 * count, 1.9), layout="constrained")
    for axes, weights, word in zip(
        *figure.subplots(1, count, squeeze=False), maps, words, strict=False
    ):
        axes.imshow(picture, extent=(0, 1, 0, 1))
        veil = np.dstack([np.ones((*weights.shape, 3)), 0.75 * (1 - weights / weights.max())])
        axes.imshow(veil, extent=(0, 1, 0, 1), interpolation="bilinear")
        axes.set(xticks=[], yticks=[], title=literal(word))
    return figure
