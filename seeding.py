"""Each source of randomness gets its own stream, derived from the run's seed and a name."""

import contextlib
import random
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np


def _sequence(seed: int, purpose: str) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()),))


def generator(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng(_sequence(seed, purpose))


def seeds(seed: int, purpose: str, count: int) -> list[int]:
    """Python ints below 2^31, which every env accepts."""
    return [int(word) >> 1 for word in _sequence(seed, purpose).generate_state(count)]


class GlobalGenerators:
    """Python's and NumPy's global generators. Canter draws from neither, but many envs do."""

    def state_dict(self) -> dict[str, Any]:
        version, words, spare = random.getstate()
        return {
            "python": [version, np.array(words), spare],
            "numpy": np.random.get_state(legacy=False),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        version, words, spare = state["python"]
        random.setstate((version, tuple(words.tolist()), spare))
        np.random.set_state(state["numpy"])

    def seed(self, seed: int) -> None:
        random.seed(seed)
        np.random.seed(seed)


@contextlib.contextmanager
def borrowed_globals(seed: int, purpose: str) -> Iterator[None]:
    """Seed the global generators inside the block, and give them back as they were."""
    generators = GlobalGenerators()
    before = generators.state_dict()
    generators.seed(seeds(seed, f"{purpose} globals", 1)[0])
    try:
        yield
    finally:
        generators.load_state_dict(before)
