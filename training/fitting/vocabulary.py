"""Vocabulary: between text and tokens."""

import collections
import re
from collections.abc import Iterable, Sequence

import numpy as np

from ...networks.decoding import END, PAD, SPECIAL, UNKNOWN

MOST_TOKENS = 20_000  # rarer ones are all one unknown token


def tokenise(text: str, unit: str) -> list[str]:
    """A line break is a word."""
    return re.findall(r"\n|\S+", text) if unit == "words" else list(text)


class Vocabulary:
    def __init__(self, tokens: Sequence[str], unit: str) -> None:
        self.tokens, self.unit = list(tokens), unit
        self._numbers = {token: SPECIAL + i for i, token in enumerate(tokens)}

    @classmethod
    def of(cls, texts: Iterable[str], unit: str) -> "Vocabulary":
        """Where under a tenth of the text is words that come only once, those count as unknown,
        which teaches the model how often to expect a new one."""
        counts = collections.Counter(token for text in texts for token in tokenise(text, unit))
        once = sum(count == 1 for count in counts.values())
        least = 2 if once < counts.total() / 10 else 1
        return cls([t for t, count in counts.most_common(MOST_TOKENS) if count >= least], unit)

    def __len__(self) -> int:
        return SPECIAL + len(self.tokens)

    def encode(self, texts: Sequence[str], end: bool = False) -> np.ndarray:
        """[texts, the longest], filled up with `PAD`."""
        lengths = [len(tokenise(text, self.unit)) + end for text in texts]
        tokens = np.full((len(texts), max([1, *lengths])), PAD, np.int32)
        for row, (text, length) in enumerate(zip(texts, lengths, strict=True)):
            numbers = [self._numbers.get(token, UNKNOWN) for token in tokenise(text, self.unit)]
            tokens[row, :length] = numbers + [END] * end
        return tokens

    def names(self, numbers: Iterable[int]) -> list[str]:
        known = [number for number in numbers if number >= UNKNOWN]
        return [self.tokens[n - SPECIAL] if n >= SPECIAL else "\ufffd" for n in known]

    def decode(self, numbers: Iterable[int]) -> str:
        return self.join(self.names(numbers))

    def join(self, tokens: Iterable[str]) -> str:
        return (
            re.sub(r" ?\n ?", "\n", " ".join(tokens)) if self.unit == "words" else "".join(tokens)
        )
