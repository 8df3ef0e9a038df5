"""Learning curves as a figure for a paper."""

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from ..training.figures import literal
from .groups import band
from .page import COLOURS
from .results import Results


def curves(results: Results) -> Figure:
    """A row for each env: evaluations against steps, and against training seconds."""
    envs = list(dict.fromkeys(group.env for group in results.groups))
    labels = list(dict.fromkeys(group.label for group in results.groups))
    figure = Figure((10, 3.1 * len(envs)), layout="constrained")
    for env, row in zip(
        envs, figure.subplots(len(envs), 2, squeeze=False, sharey="row"), strict=True
    ):
        groups = [group for group in results.groups if group.env == env]
        runs = [run for group in groups for run in group.runs]
        name, title = (
            ("loss", "validation loss") if runs[0].is_fit else ("return", "evaluation return")
        )
        evaluated = all(name in run.evaluations for group in groups for run in group.finished)
        metric, title = (f"eval/{name}", title) if evaluated else (name, f"training {name}")
        for axes, axis, words in zip(
            row, ("step", "seconds"), ("steps", "training seconds"), strict=True
        ):
            lines, names, ends = [], [], []
            for group in groups:
                if (curve := band(group.finished, metric, axis)) is not None:
                    colour, seeds = (
                        COLOURS[labels.index(group.label) % len(COLOURS)],
                        len(group.finished),
                    )
                    lines += axes.plot(*curve[:2], color=colour, marker="o" * (curve.shape[1] == 1))
                    axes.fill_between(curve[0], *curve[2:], color=colour, alpha=0.18, lw=0)
                    names.append(f"{literal(group.label)} ({seeds} seed{'s' * (seeds > 1)})")
                    ends.append(curve[0, -1])
            axes.set(xlabel=words, xscale="log" if ends and max(ends) > 4 * min(ends) else "linear")
            axes.xaxis.set_major_formatter(EngFormatter(sep="") if axis == "step" else "{x:g}")
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(alpha=0.25)
        row[0].set(ylabel=title)
        row[0].set_title(literal(env), loc="left", weight="bold")
        row[1].legend(lines, names, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return figure
