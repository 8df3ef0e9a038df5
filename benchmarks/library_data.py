"""Data for the network library's benchmark and tests: made up here, or shipped with a package."""

import csv
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from sklearn import datasets

COLOURS = {"red": (230, 40, 40), "green": (40, 200, 60), "blue": (50, 90, 240)}
SHAPES = ("circle", "square", "triangle", "cross")


def table(name: str, folder: Path) -> Path:
    """One of scikit-learn's small tables, as a CSV file with a column called target."""
    data, path = getattr(datasets, f"load_{name}")(), folder / f"{name}.csv"
    names = getattr(data, "target_names", None)
    labels = data.target if names is None else np.asarray(names)[data.target]
    with path.open("w", newline="") as file:
        rows = [[*x, y] for x, y in zip(data.data.tolist(), labels.tolist(), strict=True)]
        csv.writer(file).writerows([[*data.feature_names, "target"], *rows])
    return path


def digits() -> tuple[np.ndarray, np.ndarray]:
    data = datasets.load_digits()
    return data.images.astype(np.float32), data.target


def manual() -> str:
    """Python's language reference, as the interpreter's own help has it, each paragraph once."""
    paragraphs = (" ".join(p.split()) for text in topics.values() for p in text.split("\n\n"))
    return "\n".join(dict.fromkeys(paragraphs))


def ring(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Points from 8 Gaussians of deviation 0.1 on a circle of radius 2, and their centres."""
    angles = np.arange(8) * np.pi / 4
    centres = 2 * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return centres[rng.integers(8, size=count)] + rng.normal(0, 0.1, (count, 2)), centres


def modes_covered(samples: np.ndarray, centres: np.ndarray) -> int:
    """Modes that have at least 4% of the samples, a third of their due, within 3 deviations."""
    near = np.linalg.norm(samples[:, None] - centres, axis=2) < 0.3
    return int((near.mean(0) >= 0.04).sum())


def reversals(count: int, longest: int, rng: np.random.Generator) -> list[tuple[str, str]]:
    lengths = rng.integers(max(longest // 4, 1), longest + 1, count)
    texts = ("".join(rng.choice(list("abcdefghijklmnopqrst"), length)) for length in lengths)
    return [(text, text[::-1]) for text in texts]


def shapes(count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """32×32 pictures with captions such as "a red circle at the top left"."""
    images, captions = rng.integers(0, 30, (count, 32, 32, 3), np.uint8), []
    for image in images:
        colour, shape = rng.choice(list(COLOURS)), rng.choice(SHAPES)
        corner, size = rng.integers(2, size=2), rng.uniform(4, 6.5)
        y, x = (np.mgrid[:32, :32].T - (8 + 15 * corner + rng.uniform(-2, 2, 2))).T / size
        inside = {
            "circle": x**2 + y**2 < 1,
            "square": np.maximum(abs(x), abs(y)) < 0.9,
            "triangle": (2 * abs(x) < y + 1) & (y < 1),
            "cross": (np.minimum(abs(x), abs(y)) < 0.3) & (np.maximum(abs(x), abs(y)) < 1),
        }
        image[inside[shape]] = COLOURS[colour]
        place = f"{('top', 'bottom')[corner[0]]} {('left', 'right')[corner[1]]}"
        captions.append(f"a {colour} {shape} at the {place}")
    return {"images": images, "captions": np.array(captions)}


def adding(count: int, length: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The sum of two marked numbers, one in each half (Hochreiter and Schmidhuber 1997).
    Always answering 1 has a squared error of 1/6."""
    x = np.stack([rng.random((count, length)), np.zeros((count, length))], axis=2)
    for start in (0, length // 2):
        x[np.arange(count), start + rng.integers(length // 2, size=count), 1] = 1
    return x.astype(np.float32), x.prod(2).sum(1).astype(np.float32)


def split_of(model: Any, data: Any, **settings: Any) -> tuple[Any, Any]:
    """The rows that a fit learns from, validation included, and those that it is tested on."""
    from canter.training.fitting.api import Job
    from canter.training.fitting.splits import split

    job = Job({"model": model, "data": data, **settings})
    train, _, test = split(job.places, job.config.test_fraction, 0)
    return job.data[train], job.data[test]
