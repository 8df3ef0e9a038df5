"""What `canter predict` writes."""

import inspect
import sys
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.policy import Policy
from ...envs.observations import MASK
from ...errors import FileError, SettingError
from ...settings import kinds
from ..api import load
from ..folder import new_file
from ..spreadsheet import to_csv
from .clone import read_observations
from .data import Arrays
from .writers import Decoding, Writer

MOST_SAMPLES = 10**7


def write_predictions(
    run: str,
    data: str | None = None,
    out: str | None = None,
    samples: int | None = None,
    **options: Any,
) -> None:
    """Text goes out a line for each row, with \\n for a break in it; pictures as an .npz; all else
    as CSV."""
    if (data is None) == (samples is None) or not 1 <= (
        samples or data is not None
    ) <= MOST_SAMPLES:
        raise SettingError(f"give DATA, or else --samples from 1 to {MOST_SAMPLES:,}")
    path = None if out is None else Path(out).expanduser()
    if path and path.exists():
        raise FileError(f"{path} exists already: choose another name")
    model = load(run)
    columns = _columns(model, data, samples, options)
    if path and path.suffix.lower() == ".npz":
        with new_file(path) as file:
            np.savez_compressed(file, allow_pickle=False, **columns)
        return
    if isinstance(model, Writer) and not (path and path.suffix.lower() == ".csv"):
        text = "".join(x.replace("\n", "\\n") + "\n" for x in next(iter(columns.values())))
    else:
        text = _table(columns)
    if path is None:
        sys.stdout.write(text)
    else:
        with new_file(path) as file:
            file.write(text.encode())


def _columns(model: Any, data: Any, samples: int | None, options: dict[str, Any]) -> dict[str, Any]:
    if isinstance(model, Policy):
        if samples or options or model.network.state_size:
            raise SettingError("a policy takes only an .npz of observations, and no memory")
        obs, _ = read_observations(Arrays(data), model.task)
        mask, tree = obs.get(MASK), model.task.observations
        nested = tree.nest({leaf.path: obs[leaf.key] for leaf in tree.leaves})
        return {"action": model.predict(nested, mask=mask)[0]}
    method = model.sample_columns if samples else model.columns
    known = kinds(Decoding) if isinstance(model, Writer) else inspect.signature(method).parameters
    for name in options.keys() - known.keys():
        raise SettingError(f"--{name} does nothing for this {model.name}")
    return (
        method(samples, options.pop("seed", 0), **options) if samples else method(data, **options)
    )


def _table(columns: dict[str, Any]) -> str:
    flat: dict[str, list[Any]] = {}
    for name, values in columns.items():
        array = np.asarray(values)
        if array.ndim > 2:
            raise SettingError("this model's output is pictures: give --out FILE.npz")
        parts = (
            {name: array} if array.ndim == 1 else {f"{name} {i}": x for i, x in enumerate(array.T)}
        )
        flat |= {key: part.tolist() for key, part in parts.items()}
    return to_csv([list(flat), *zip(*flat.values(), strict=True)])
