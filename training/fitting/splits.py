"""Training, validation and test rows, and the folds of cross-validation."""

from collections.abc import Iterator

import numpy as np

from ...errors import SettingError

FEWEST = 20  # rows below which none are held out: a truth table, say
FEWEST_GROUPS = 10


def positions(
    count: int, rng: np.random.Generator, classes: np.ndarray | None, groups: np.ndarray | None
) -> np.ndarray:
    """A random number from 0 to 1 for each row, so that any interval is a fair sample.

    They are evenly spread within each class, and the same within a group. With too few groups for
    that, neighbouring rows stay together instead.
    """
    if groups is not None:
        groups = np.unique(groups, return_inverse=True)[1]
        if groups.max() + 1 < FEWEST_GROUPS:
            groups = np.arange(count) * min(FEWEST, count) // count
        return positions(groups.max() + 1, rng, None, None)[groups]
    classes = np.zeros(count, np.int64) if classes is None else classes
    order, sizes = np.lexsort((rng.random(count), classes)), np.bincount(classes)
    ranks = np.argsort(order) - (sizes.cumsum() - sizes)[classes]
    spread = (ranks + rng.random(len(sizes))[classes]) / sizes[classes]
    return (np.argsort(np.argsort(spread)) + 0.5) / count


def split(places: np.ndarray, test: float, validation: float) -> list[np.ndarray]:
    """The rows to train on, to validate on and to test on."""
    if len(places) < FEWEST:
        test = validation = 0
    parts = np.digitize(places, [test, test + validation])
    return [np.flatnonzero(parts == part) for part in (2, 1, 0)]


def folds(
    places: np.ndarray, count: int, test: float, validation: float
) -> Iterator[list[np.ndarray]]:
    """The same for each fold. Every row outside the test rows is tested on once."""
    rows = np.sort(np.concatenate(split(places, test, 0)[:2]))
    distinct, ranks = np.unique(places[rows], return_inverse=True)
    if count > len(distinct):
        raise SettingError(
            f"folds is {count:,}, but the data can be cut only {len(distinct):,} ways"
        )
    for fold in range(count):
        turned = (ranks * count - fold * len(distinct)) % (count * len(distinct))
        parts = np.digitize(turned / len(distinct), [1, 1 + validation * (count - 1)])
        yield [rows[parts == part] for part in (2, 1, 0)]
