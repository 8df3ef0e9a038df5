"""Classification and regression: perceptron, logistic, mlp, cnn and resnet."""

import dataclasses
import zlib
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import nn

from ...errors import FileError, SettingError
from ...networks.activations import ACTIVATIONS
from ...networks.encoder import Encoder
from ...networks.mlp import MLP
from ...networks.regularisers import dropout_samples
from ...networks.supervised import Classifier, Perceptron, Regressor
from ...settings import setting
from . import pictures
from .config import FitConfig
from .data import Data
from .encoded import FeatureModel, LayersConfig, encoder_source
from .features import places, tally
from .loop import Rows
from .model import fit_scaling, seeded
from .sheets import TEXT, fold

FEW = 20  # whole numbers with no more values than this are classes
MOST_CLASSES = 10_000


@dataclass(frozen=True, kw_only=True)
class TransferConfig(FitConfig):
    """Transfer"""

    encoder: str | None = setting(None, "a fitted run whose encoder comes first, under a new head")
    freeze_encoder: bool = setting(False, "keep that encoder as it is")


@dataclass(frozen=True, kw_only=True)
class LinearConfig(TransferConfig):
    """Linear model"""

    feature_map: Literal["none", "radial"] = setting("none", "radial adds the sum of the squares")


@dataclass(frozen=True, kw_only=True)
class PredictorConfig(LayersConfig, TransferConfig):
    """Task"""

    task: Literal["auto", "classification", "regression"] = setting(
        "auto", f"auto: classes for text, and for whole numbers with up to {FEW} values"
    )


class Predictor(FeatureModel):
    name = "mlp"
    Config: ClassVar[type[FitConfig]] = PredictorConfig
    body: ClassVar[str] = "mlp"
    classifier: ClassVar[type[Classifier]] = Classifier
    steady: ClassVar[bool] = True

    @classmethod
    def read(cls, source: Any, config: Any) -> Data:
        """Classes become numbers here, since a rare one may be missing from the training rows."""
        data = super().read(source, config)
        y, target = data.y, data.facts["target"]
        if y is None:
            names = ", ".join(list(data.x)[-8:]) if isinstance(data.x, dict) else "y or labels"
            raise SettingError(f"name what to predict with target, such as one of: {names}")
        y = y.ravel() if y.size == len(y) else y
        task = getattr(config, "task", "classification")
        if y.ndim == 2 and y.dtype != TEXT and task != "regression" and _is_one_hot(y):
            y, task = y.argmax(1), "classification"
        data.facts["checksum"] = zlib.crc32(str(y[:10_000].tolist()).encode(), len(y))
        if not _is_classes(y, task, data.facts):
            return dataclasses.replace(data, y=y.reshape(len(y), -1).astype(np.float64))
        if y.dtype == TEXT:
            classes: list[Any] = sorted(
                (text for text, _ in tally(y, config.match_case, data.notes)), key=fold
            )
            y = places(y, classes)
        else:
            values, y = np.unique(y, return_inverse=True)
            classes = [int(x) if x == int(x) else x for x in values.tolist()]
        if not 2 <= len(classes) <= min(MOST_CLASSES, max(len(y) // 2, FEW)):
            raise FileError(
                f"{target!r} has {len(classes):,} different values in {len(y):,} rows, "
                "which is not a set of classes to learn"
            )
        if rare := [
            str(classes[k]) for k in np.flatnonzero(np.bincount(y) == 1)[:5] if len(y) > FEW
        ]:
            data.notes.append(
                f"Only one row has each of these labels: {', '.join(map(repr, rare))}."
            )
        return dataclasses.replace(data, y=y, facts=data.facts | {"classes": classes})

    @classmethod
    def classes_of(cls, data: Data) -> np.ndarray | None:
        return data.y if "classes" in data.facts else None

    @classmethod
    def survey(cls, train: Data, config: Any) -> dict[str, Any]:
        assert train.y is not None
        spec = {"target": train.facts["target"], "classes": train.facts.get("classes")}
        spec["outputs"] = train.y[0].size
        spec["split"] = [train.facts["checksum"], config.seed, config.test_fraction]
        if config.encoder is None:
            if cls.body != "mlp":
                config.refuse(["net_arch", "activation", "drop_connect"], f"for a {cls.name}")
            if config.freeze_encoder:
                raise SettingError("freeze_encoder needs an encoder")
            return spec | super().survey(train, config)
        config.refuse({"image_shape", "feature_map"} & config.as_dict().keys(), "with an encoder")
        source = encoder_source(config.encoder)
        checksum, seed, share = source.spec.get("split", [None] * 3)
        if checksum == spec["split"][0] and (
            config.folds or seed != config.seed or share < config.test_fraction
        ):
            raise SettingError(
                "the encoder learned from these very targets, so only its own test rows are held "
                f"out: use seed {seed}, a test_fraction of {share} at most, and no folds"
            )
        return spec | {"features": source.features.spec, "encoder": source.encoder().description}

    def build(self) -> nn.Module:
        config, self.classes = self.config, self.spec["classes"]
        layers = config.layers() if isinstance(config, LayersConfig) else {}
        encoder: nn.Module
        if "encoder" in self.spec:
            self.base = Encoder(**self.spec["encoder"]).freeze(config.freeze_encoder)
            activation = ACTIVATIONS[layers.pop("activation", "relu")]
            top = MLP(self.base.out_features, layers.pop("widths", ()), activation, **layers)
            encoder, width = nn.Sequential(self.base, top), top.out_features
        else:
            radial = getattr(config, "feature_map", None) == "radial"
            encoder = base = self.new_encoder(body=self.body, radial=radial, **layers)
            width = base.out_features
        if self.classes:
            return self.classifier(width, len(self.classes), encoder)
        return Regressor(width, self.spec["outputs"], encoder)

    def tensors(self, data: Data) -> Rows:
        assert data.y is not None
        return super().tensors(data) | {"y": data.y}

    def prepare(self, train: Rows) -> None:
        if self.config.encoder and self.base is not None:
            self.base.load_state_dict(encoder_source(self.config.encoder).encoder().state_dict())
        else:
            super().prepare(train)
        if not self.classes:
            fit_scaling(self.module.units, train["y"])

    def measure(self, rows: Rows) -> dict[str, float]:
        if self.classes:
            return super().measure(rows)
        error = np.square(self.apply(self.module, x=rows["x"]) - rows["y"]).mean(0)
        spread = rows["y"].var(0)
        r2 = {"r2": float(np.mean(1 - error / spread))} if spread.all() else {}
        return r2 | {"rmse": float(np.sqrt(error.mean()))}

    def draw(self, rows: Rows, data: Data) -> dict[str, Any]:
        output = self.apply(self.module, x=rows["x"])
        if not self.classes:
            return {"predictions.png": pictures.against(rows["y"], output, self.spec["target"])}
        drawn = {"confusion.png": pictures.confusion(rows["y"], output.argmax(1), self.classes)}
        if self.features.shape == (2,) and rows["x"].dtype.kind == "f":

            def decide(points: np.ndarray) -> np.ndarray:
                return self.apply(self.module, x=points).argmax(1)

            names = self.features.names
            drawn["boundary.png"] = pictures.boundary(
                decide, rows["x"], rows["y"], self.classes, names
            )
        return drawn

    def predict(self, data: Any) -> np.ndarray:  # type: ignore[override]
        """A label, or a number, for each row."""
        return self._answers(self.apply(self.module, x=self.features.read(data)))

    def _answers(self, output: np.ndarray) -> np.ndarray:
        if self.classes:
            return np.array(self.classes)[output.argmax(1)]
        return output[:, 0] if self.spec["outputs"] == 1 else output

    def probabilities(self, data: Any) -> np.ndarray:
        """[rows, classes], in the order of `classes`."""
        if not self.classes or self.classifier is Perceptron:
            raise SettingError("only a classifier other than the perceptron gives probabilities")
        return self.apply(lambda x: self.module(x).softmax(1), x=self.features.read(data))

    def intervals(self, data: Any, coverage: float = 0.9, seed: int = 0) -> np.ndarray:
        """[low and high, rows, outputs], of the prediction or of each class's probability, from
        100 passes with dropout on."""
        return self._intervals(self.features.read(data), coverage, seed)

    def _intervals(self, x: np.ndarray, coverage: float, seed: int) -> np.ndarray:
        def bounds(x: torch.Tensor) -> torch.Tensor:
            samples = dropout_samples(self.module, x).double()
            shares = torch.tensor([1 - coverage, 1 + coverage]).double() / 2
            return (
                (samples.softmax(2) if self.classes else samples)
                .quantile(shares, 0)
                .transpose(0, 1)
            )

        if not 0 < coverage < 1:
            raise SettingError(f"an interval's coverage is a share, such as 0.9, not {coverage}")
        if not (getattr(self.config, "dropout", 0) or getattr(self.config, "drop_connect", 0)):
            raise SettingError("intervals need a model that was fitted with dropout")
        with seeded(seed):
            return self.apply(bounds, x=x).swapaxes(0, 1)

    def columns(self, data: Any, interval: float | None = None) -> dict[str, Any]:  # type: ignore[override]
        x = self.features.read(data)
        output, name = self.apply(self.module, x=x), self.spec["target"]
        found, chosen = {name: self._answers(output)}, (np.arange(len(x)), output.argmax(1))
        if self.classes and self.classifier is not Perceptron:
            name = f"{name} probability"
            found[name] = torch.from_numpy(output).softmax(1).numpy()[chosen]
        if interval is not None:
            for side, bound in zip(("low", "high"), self._intervals(x, interval, 0), strict=True):
                found[f"{name} {side}"] = bound[chosen] if self.classes else self._answers(bound)
        return found


def _is_one_hot(y: np.ndarray) -> bool:
    return bool(np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all())


def _is_classes(y: np.ndarray, task: str, facts: dict[str, Any]) -> bool:
    target = facts["target"]
    if y.dtype == TEXT and task == "regression":
        raise SettingError(f"{target!r} holds text, such as {y[0]!r:.40}, so it has no regression")
    if y.ndim > 1 and (task == "classification" or y.dtype == TEXT):
        raise SettingError(f"{target!r} has shape {y.shape}, but a class is one value for each row")
    if task != "auto" or y.ndim > 1:
        return task == "classification"
    if y.dtype == TEXT or facts["labelled"]:
        return True
    values = np.unique(y).astype(float)
    if (values != np.round(values)).any():
        return False
    if FEW < len(values) == np.ptp(values) + 1 and values[0] in (0, 1):
        raise SettingError(
            f"{target!r} counts from {values[0]:g} to {values[-1]:g}, which could be classes or "
            "amounts: set task to classification or regression"
        )
    return len(values) <= FEW


class CNN(Predictor):
    name, body, needs_picture = "cnn", "cnn", True


class ResNet(Predictor):
    name, body, needs_picture = "resnet", "resnet", True


class Logistic(Predictor):
    name = "logistic"
    Config = LinearConfig


class PerceptronModel(Logistic):
    name, classifier, steady = "perceptron", Perceptron, False
