"""Models that write text: language-model, and seq2seq from sentences or pictures."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import nn

from ...errors import FileError, SettingError
from ...networks.seq2seq import EncoderDecoder, ImageReader, TextReader
from ...networks.sequences import LanguageModel
from ...settings import Settings, setting
from . import pictures
from .config import FitConfig
from .data import Data, as_path, is_table, read_arrays
from .features import Features
from .loop import Rows
from .model import Model, fit_scaling, seeded
from .sheets import TEXT
from .text_files import read_text
from .vocabulary import Vocabulary, tokenise

LONGEST = 1024  # tokens on one side of a pair


@dataclass(frozen=True, kw_only=True)
class TextConfig(FitConfig):
    """Text"""

    tokens: Literal["auto", "characters", "words"] = setting(
        "auto", "auto: characters, but words for sentence pairs with spaces"
    )
    cell: Literal["lstm", "gru", "rnn"] = setting("lstm", "the recurrent layer")
    hidden_size: int = setting(128, "its width", low=1, high=2**14)
    embedding_size: int = setting(32, "numbers that stand for a token", low=1, high=2**14)
    dropout: float = setting(0.1, "before the last layer", low=0, high=0.99)


@dataclass(frozen=True, kw_only=True)
class LanguageConfig(TextConfig):
    """Language model"""

    layers: int = setting(1, "recurrent layers in a stack", low=1, high=64)
    sequence_length: int = setting(64, "tokens in a row, which starts with no memory", low=2)
    truncate: int | None = setting(None, "cut the gradient every this many tokens", low=1)


@dataclass(frozen=True, kw_only=True)
class Seq2SeqConfig(TextConfig):
    """Encoder-decoder"""

    attention: bool = setting(True, "look back at the source for each token")


@dataclass(frozen=True, kw_only=True)
class Decoding(Settings):
    decoding: Literal["greedy", "sample", "beam"] = "greedy"
    beams: int = setting(4, "", low=1, high=1024)
    temperature: float = setting(1.0, "", above=0)
    length: int = setting(200, "", low=1, high=10**6)
    seed: int = setting(0, "", low=0)


def _lines(source: Any) -> list[str]:
    """Those of a file, or the texts themselves."""
    path = as_path(source)
    return re.split(r"\r\n?|\n", read_text(path).rstrip("\r\n")) if path else list(source)


class Writer(Model):
    written: Vocabulary

    def write(self, x: np.ndarray, **options: Any) -> list[str]:
        how = Decoding(**options)
        texts: list[str] = []
        with seeded(how.seed):
            for some in torch.from_numpy(x).split(max(256 // how.beams, 1)):
                tokens = self.module.generate(
                    some,
                    how.length,
                    method=how.decoding,
                    beams=how.beams,
                    temperature=how.temperature,
                )
                texts += map(self.written.decode, tokens.tolist())
        return texts

    def measure(self, rows: Rows) -> dict[str, float]:
        return {"perplexity": math.exp(min(super().measure(rows)["loss"], 700))}


class LanguageWriter(Writer):
    name = "language-model"
    Config = LanguageConfig

    @classmethod
    def read(cls, source: Any, config: LanguageConfig) -> Data:
        """The text in rows of `sequence_length`. A split takes long stretches, not single rows."""
        text, size = "\n".join(_lines(source)), config.sequence_length
        joiner = Vocabulary([], "words" if config.tokens == "words" else "characters")
        tokens = tokenise(text, joiner.unit)
        if len(tokens) < 2:
            raise FileError(f"{as_path(source) or 'the data'} has no text to learn from")
        rows = [joiner.join(tokens[i : i + size]) for i in range(0, len(tokens), size)]
        stretches = np.arange(len(rows)) * min(100, len(rows)) // len(rows)
        return Data(np.array(rows, TEXT), groups=stretches, facts={"unit": joiner.unit})

    @classmethod
    def survey(cls, train: Data, config: Any) -> dict[str, Any]:
        unit = train.facts["unit"]
        return {"written": [Vocabulary.of(train.x.tolist(), unit).tokens, unit]}

    def build(self) -> nn.Module:
        c, self.written = self.config, Vocabulary(*self.spec["written"])
        options = {"cell": c.cell, "layers": c.layers, "truncate": c.truncate}
        return LanguageModel(
            len(self.written), c.embedding_size, c.hidden_size, c.dropout, **options
        )

    def tensors(self, data: Data) -> Rows:
        return {"x": self.written.encode(data.x.tolist())}

    def draw(self, rows: Rows, data: Data) -> dict[str, Any]:
        return {"samples.txt": "\n\n".join(self.sample(4)) + "\n"}

    def predict(self, data: Any, **options: Any) -> list[str]:
        """What follows each text of a list, or each line of a file."""
        return self.write(self.written.encode(_lines(data)).astype(np.int64), **options)

    def sample(self, count: int, seed: int = 0, **options: Any) -> list[str]:
        return self.predict([""] * count, **{"decoding": "sample", "seed": seed} | options)

    def log_likelihood(self, data: Any) -> np.ndarray:
        tokens = self.written.encode(_lines(data)).astype(np.int64)
        return self.apply(self.module.log_likelihood, x=tokens)


class Translator(Writer):
    name = "seq2seq"
    Config = Seq2SeqConfig

    @classmethod
    def read(cls, source: Any, config: Seq2SeqConfig) -> Data:
        """Lines of source, tab and target; a list of such pairs; or pictures with captions."""
        if not (is_table(source) or isinstance(source, list)):
            data = read_arrays(source, config)
            if data.y is None or data.y.dtype != TEXT or data.y.ndim != 1:
                raise SettingError("pictures need an array of texts beside them, such as captions")
            return data
        config.refuse(["target", "inputs", "ignore"], "for pairs: the first two columns are read")
        pairs, name = [], as_path(source) or "the data"
        for number, line in enumerate(_lines(source), 1):
            sides = [x.strip() for x in (line.split("\t") if isinstance(line, str) else line)]
            if any(sides):
                if len(sides) < 2 or not all(sides[:2]):
                    raise FileError(f"{name}, row {number}: it needs a source, a tab and a target")
                if max(len(tokenise(x, _unit(config, [x]))) for x in sides[:2]) > LONGEST:
                    raise FileError(f"{name}, row {number}: over {LONGEST:,} tokens, the limit")
                pairs.append(sides[:2])  # a third column is, by custom, the pair's credit
        if not pairs:
            raise FileError(f"{name} is empty")
        x, y = np.array(pairs[bool(config.header) :], TEXT).T
        return Data(
            x, y, np.unique(x, return_inverse=True)[1]
        )  # a source's translations stay together

    @classmethod
    def survey(cls, train: Data, config: Any) -> dict[str, Any]:
        def vocabulary(texts: Any) -> list[Any]:
            unit = _unit(config, texts.tolist())
            return [Vocabulary.of(texts.tolist(), unit).tokens, unit]

        spec: dict[str, Any] = {"written": vocabulary(train.y)}
        spec["longest"] = max(len(tokenise(y, spec["written"][1])) for y in train.y)  # type: ignore[union-attr]
        if train.x.dtype == TEXT:
            return spec | {"read": vocabulary(train.x)}
        return spec | {"features": Features.survey(train, config, picture=True).spec}

    def build(self) -> nn.Module:
        c, self.written = self.config, Vocabulary(*self.spec["written"])
        self.features = Features(self.spec["features"]) if "features" in self.spec else None
        reader: TextReader | ImageReader
        if self.features:
            reader = ImageReader(self.features.shape, c.hidden_size, self.features.layout == "hwc")
        else:
            self.source = Vocabulary(*self.spec["read"])
            reader = TextReader(len(self.source), c.embedding_size, -(-c.hidden_size // 2), c.cell)
        sizes = (len(self.written), c.embedding_size, c.hidden_size)
        return EncoderDecoder(reader, *sizes, c.cell, c.attention, c.dropout)

    def tensors(self, data: Data) -> Rows:
        assert data.y is not None
        x = self.features(data.x) if self.features else self.source.encode(data.x.tolist())
        return {"x": x, "y": self.written.encode(data.y.tolist(), end=True)}

    def prepare(self, train: Rows) -> None:
        if self.features:
            fit_scaling(self.module.reader.inputs, train["x"])

    def measure(self, rows: Rows) -> dict[str, float]:
        """Accuracy is the share of greedy outputs that are exactly right."""
        made = self.write(rows["x"], length=rows["y"].shape[1])
        wanted = map(self.written.decode, rows["y"].tolist())
        right = [a == b and "\ufffd" not in b for a, b in zip(made, wanted, strict=True)]
        return {"accuracy": float(np.mean(right))} | super().measure(rows)

    def draw(self, rows: Rows, data: Data) -> dict[str, Any]:
        if not self.config.attention:
            return {}
        lengths = (rows["y"] > 0).sum(1)
        row = int(np.abs(lengths - 13).argmin())
        x, y = torch.from_numpy(rows["x"][[row]]), torch.from_numpy(rows["y"][[row]]).long()
        with torch.no_grad():
            weights = self.module(x, y)[1][0, : lengths[row] - 1].numpy()
        words = self.written.names(y[0].tolist())
        if self.features is None:
            return {
                "attention.png": pictures.attention(
                    weights, self.source.names(x[0].tolist()), words
                )
            }
        maps = weights.reshape(-1, *self.module.reader.grid)
        return {"attention.png": pictures.gaze(x[0].numpy(), self.features.layout, maps, words)}

    def predict(self, data: Any, **options: Any) -> list[str]:
        """The output for each picture, each text of a list, or each line of a file."""
        read: Callable[[Any], np.ndarray] = self.features.read if self.features else self._sources
        return self.write(read(data), **{"length": 2 * self.spec["longest"] + 1} | options)

    def _sources(self, data: Any) -> np.ndarray:
        return self.source.encode([line.split("\t")[0].strip() for line in _lines(data)])


def _unit(config: TextConfig, texts: list[str]) -> str:
    if config.tokens != "auto":
        return config.tokens
    return "words" if 4 * sum(" " in text for text in texts) > len(texts) else "characters"
