"""Run folders written by hand, with whatever curves a test of the reports needs."""

import json
from pathlib import Path

import numpy as np

from canter.training.config_file import to_yaml


def write_run(
    path,
    score=100.0,
    seed=0,
    *,
    steps=10_000,
    rows=20,
    finished=True,
    train=None,
    evals=None,
    **settings,
):
    """By default a DQN on CartPole whose returns rise in a line to `score`, at 1,000 steps/s."""
    path, rising = Path(path), np.linspace(10, score, rows)
    path.mkdir(parents=True)
    (path / "canter.json").write_text('{"format": 2}')
    config = {"agent": "dqn", "env": "CartPole-v1", "seed": seed, "gamma": 0.99} | settings
    (path / "config.yaml").write_bytes(to_yaml(config))
    columns = {"train": {"return": rising, "length": rising} | (train or {})}
    columns["eval"], lines = {"return": rising if evals is None else evals}, []
    for kind, values in columns.items():
        count = len(values["return"])
        for i in range(count):
            step = steps * (i + 1) // count
            row = {"kind": kind, "step": step, "seconds": step / 1000, "updates": i}
            lines.append(json.dumps(row | {name: float(x[i]) for name, x in values.items()}))
    (path / "metrics.jsonl").write_text("\n".join(lines) + ("\n" if finished else '\n{"kind": "tr'))
    if finished:
        summary = {"score": float(score), "steps": steps, "seconds": steps / 1000}
        (path / "summary.json").write_text(json.dumps(summary))
    return path


def write_seeds(name, scores, **settings):
    return [write_run(f"runs/{name}/{seed}", x, seed, **settings) for seed, x in enumerate(scores)]
