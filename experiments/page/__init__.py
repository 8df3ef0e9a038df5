"""The report's page: its data, and one HTML file that needs nothing else."""

import base64
import hashlib
import importlib.util
import json
import math
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from ..groups import Group, band, differing, points, shown
from ..health import symptoms
from ..records import Record
from ..results import Results
from ..tables import LEGEND, cells

# Okabe and Ito's colours for all kinds of colour vision, and four more.
COLOURS = "#0072b2 #d55e00 #009e73 #cc79a7 #e69f00 #56b4e9 #7b5cd6 #8c6d31 #6b7280 #b8b400".split()
TITLES = {  # of the charts, in their order
    "eval/return": "Evaluation return",
    "return": "Training return",
    "eval/accuracy": "Validation accuracy",
    "eval/loss": "Validation loss",
    "loss": "Loss",
    "generator_loss": "Generator loss",
    "discriminator_loss": "Discriminator loss",
    "q": "Q-values",
    "entropy": "Entropy",
    "steps_per_second": "Steps per second",
}
AXES = ("step", "seconds")
TYPES = {".mp4": "video/mp4", ".gif": "image/gif", ".png": "image/png"}
MOST_MEDIA = 30 * 2**20  # bytes of videos and pictures in one file


def page_data(results: Results, title: str, link: Callable[[Path], str | None]) -> dict[str, Any]:
    """`link` gives a video's or a picture's address, or None to leave it out."""
    labels = list(dict.fromkeys(group.label for group in results.groups))
    targets, envs = {row.env: row.target for row in results.rows}, []
    for env in dict.fromkeys(group.env for group in results.groups):
        groups = [group for group in results.groups if group.env == env]
        runs = [(group, run) for group in groups for run in group.runs]
        varied = _varied([run for _, run in runs])
        envs.append(
            {
                "name": env,
                "fit": groups[0].runs[0].is_fit,
                "target": targets.get(env),
                "groups": [
                    _group(g, COLOURS[labels.index(g.label) % len(COLOURS)]) for g in groups
                ],
                "settings": varied,
                "runs": [_run(run, g.label, varied, targets.get(env), link) for g, run in runs],
            }
        )
    colours = {label: COLOURS[i % len(COLOURS)] for i, label in enumerate(labels)}
    common = {"title": title, "charts": TITLES, "colours": colours, "legend": LEGEND}
    told = {name: getattr(results, name) for name in ("verdicts", "notes", "profiles")}
    return common | told | {"tables": cells(results), "envs": envs}


def _varied(runs: list[Record]) -> list[str]:
    """What differs between runs of one agent comes before what differs only between agents."""
    agents = dict.fromkeys(run.agent for run in runs)
    within = [n for a in agents for n in differing([r.settings for r in runs if r.agent == a])]
    return list(dict.fromkeys([*within, *differing([run.settings for run in runs])]))


def _short(rows: Any) -> list[list[float]]:
    return [[float(f"{x:.5g}") for x in row] for row in np.asarray(rows).tolist()]


def _group(group: Group, colour: str) -> dict[str, Any]:
    """Finished runs make one band. Each of the others is a line of its own."""
    going, curves = [run for run in group.runs if run.summary is None], {}
    for metric in TITLES:
        for axis in AXES:
            whole = band(group.finished, metric, axis)
            lines = [_short(xy) for run in going if len((xy := points(run, metric, axis))[0])]
            if whole is not None or lines:
                kept = (
                    None if whole is None else _short(whole[: 4 if len(group.finished) > 1 else 2])
                )
                curves[f"{metric} {axis}"] = {"band": kept, "lines": lines}
    return {"label": group.label, "colour": colour, "seeds": len(group.finished), "curves": curves}


def _run(
    run: Record, label: str, varied: list[str], target: float | None, link: Any
) -> dict[str, Any]:
    summary = run.summary or {}
    latest = {
        name: run.train[axis][-1]
        for name, axis in (("steps", "step"), ("seconds", "seconds"))
        if len(run.train[axis])
    }
    metric = next((k for k in summary if k.startswith("test_") and k != "test_rows"), "score")
    metric = "test_accuracy" if "test_accuracy" in summary else metric
    figures = {name: summary.get(name, latest.get(name)) for name in ("steps", "seconds")}
    figures["score"] = summary.get(metric)
    return {
        **{
            k: v if isinstance(v, int | float) and math.isfinite(v) else None
            for k, v in figures.items()
        },
        "metric": metric.replace("_", " "),
        "path": str(run.path),
        "label": label,
        "seed": run.seed if isinstance(run.seed, int) else None,
        "finished": run.summary is not None,
        "settings": [shown(run.settings[name]) if name in run.settings else "" for name in varied],
        "symptoms": symptoms(run, target),
        "media": [
            {"name": file.name, "src": address}
            for file in run.media
            if file.name != "loss.png" and (address := link(file))
        ],
    }


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def embedder(notes: list[str]) -> Callable[[Path], str | None]:
    """Links that hold the file itself, until the page is full."""
    room, full = [MOST_MEDIA], f"Videos and pictures past {MOST_MEDIA >> 20} MB are left out."

    def link(file: Path) -> str | None:
        if file.stat().st_size > room[0]:
            notes.extend([full] * (full not in notes))
            return None
        room[0] -= file.stat().st_size
        return f"data:{TYPES[file.suffix.lower()]};base64,{_base64(file.read_bytes())}"

    return link


def html(data: dict[str, Any] | None) -> bytes:
    """With no data, the page asks its server for it, again and again. Its policy lets it run only
    these two scripts, and reach nothing else."""
    spec = importlib.util.find_spec("plotly")  # importing it would take longer than the rest
    assert spec is not None and spec.origin is not None
    plotly = Path(spec.origin).parent / "package_data" / "plotly.min.js"
    own = {
        name: (resources.files(__package__) / name).read_text("utf-8")
        for name in ("page.js", "page.css", "page.html")
    }
    scripts = [plotly.read_text("utf-8"), own["page.js"]]
    hashes = " ".join(f"'sha256-{_base64(hashlib.sha256(s.encode()).digest())}'" for s in scripts)
    home = "'self'" if data is None else ""
    policy = (
        f"default-src 'none'; script-src {hashes}; style-src 'unsafe-inline'; "
        f"img-src data: blob: {home}; media-src data: {home}; connect-src {home or repr('none')}"
    )
    payload = json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")
    parts = {"policy": policy, "style": own["page.css"], "data": payload}
    return own["page.html"].format(plotly=scripts[0], script=scripts[1], **parts).encode()
