"""Results as text: for a terminal, and as Markdown, CSV and JSON. Users' names stay text."""

import dataclasses
import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from ..training.spreadsheet import to_csv
from .results import Results, Row
from .statistics import Estimate

LEGEND = "Interquartile means over seeds, with 95% bootstrap intervals."


def brief(value: float | None) -> str:
    if value is None or math.isnan(value):
        return ""
    if math.isinf(value):
        return "never"
    for size, letter in ((1e6, "M"), (1e3, "k")):
        if abs(value) >= max(0.9995 * size, 1e4):
            return f"{value / size:.3g}{letter}"
    return (
        f"{value:,.0f}"
        if abs(value) >= 1000
        else f"{value:.4g}"
        if abs(value) >= 100
        else f"{value:.3g}"
    )


def _estimate(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    value, low, high = map(brief, estimate)
    return value if estimate.low in (None, math.inf) else f"{value} [{low}, {high}]"


def cells(results: Results) -> list[list[list[str]]]:
    """The scores and the probabilities of improvement, each a header and rows. No empty column."""
    scores = [["env", "agent", "seeds", "score", "human-normalised", "steps", "seconds"]]
    scores[0] += ["target", "reached", "steps to it", "seconds to it"]
    for row in results.rows:
        reached = "" if row.reached is None else f"{row.reached} of {row.seeds}"
        line = [
            row.env,
            row.agent,
            str(row.seeds),
            _estimate(row.score),
            _estimate(row.human_normalised),
        ]
        line += [brief(row.steps), brief(row.seconds), brief(row.target), reached]
        scores.append([*line, _estimate(row.steps_to_target), _estimate(row.seconds_to_target)])
    used = [i for i in range(len(scores[0])) if any(line[i] for line in scores[1:])]
    chances = [["env", "a run of", "beats one of", "with probability"]]
    chances += [
        [x["env"], x["agent"], x["over"], _estimate(x["probability"])] for x in results.improvements
    ]
    return [table for table in ([[line[i] for i in used] for line in scores], chances) if table[1:]]


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def _document(
    results: Results, table: Callable[[list[list[str]]], list[str]], line: Callable[[str], str]
) -> str:
    parts = [table(found) for found in cells(results)]
    parts += [
        [line(text) for text in texts]
        for texts in (results.verdicts, [LEGEND] * bool(parts) + results.notes)
    ]
    return "\n\n".join("\n".join(part) for part in parts if part) + "\n"


def as_text(results: Results) -> str:
    def table(lines: list[list[str]]) -> list[str]:
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines = [lines[0], ["-" * width for width in widths], *lines[1:]]
        return [printable("  ".join(map(str.ljust, line, widths))).rstrip() for line in lines]

    return _document(results, table, printable)


def as_markdown(results: Results) -> str:
    def plain(text: str) -> str:
        """Brackets make a link only before a parenthesis, and a colon only before a slash."""
        return re.sub(
            r"[\\`*_<>|$~&#!@]|\](?=[(\[:])|:(?=/)|(?<=www)\.", r"\\\g<0>", printable(text)
        )

    def table(lines: list[list[str]]) -> list[str]:
        lines = [lines[0], ["---"] * len(lines[0]), *lines[1:]]
        return [f"| {' | '.join(map(plain, line))} |" for line in lines]

    return _document(results, table, lambda text: f"- {plain(text)}")


def _flat(row: Row) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for field in dataclasses.fields(row):
        value = getattr(row, field.name)
        if "Estimate" in str(field.type):
            names = (field.name, f"{field.name}_low", f"{field.name}_high")
            flat |= dict(zip(names, value or [None] * 3, strict=True))
        else:
            flat[field.name] = value
    return {
        k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in flat.items()
    }


def as_csv(results: Results) -> str:
    rows: Sequence[dict[str, Any]] = [*map(_flat, results.rows)]
    return to_csv([*(list(row) for row in rows[:1]), *(row.values() for row in rows)])


def as_json(results: Results) -> str:
    """A time or a step that never came is null."""
    runs = [
        {"env": group.env, "agent": group.label, "seed": run.seed, "path": str(run.path)}
        | {"score": (run.summary or {}).get("score")}
        for group in results.groups
        for run in group.runs
    ]
    improvements = [x | {"probability": x["probability"]._asdict()} for x in results.improvements]
    document = {"results": [*map(_flat, results.rows)], "improvements": improvements, "runs": runs}
    extra = {name: getattr(results, name) for name in ("profiles", "verdicts", "notes")}
    return json.dumps(document | extra, indent=1) + "\n"
