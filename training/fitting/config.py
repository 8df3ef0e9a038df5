"""The settings that every fitted model has, and the models by name. Listing them imports none."""

import importlib
import tomllib
from dataclasses import dataclass
from importlib import resources
from typing import Any, Literal

from ...errors import SettingError, unknown
from ...runtime.config import LearnerConfig
from ...settings import Settings, setting
from ..config import TrackingConfig

MODELS = {  # module and class
    "perceptron": ("predictors", "PerceptronModel"),
    "logistic": ("predictors", "Logistic"),
    "mlp": ("predictors", "Predictor"),
    "cnn": ("predictors", "CNN"),
    "resnet": ("predictors", "ResNet"),
    "autoencoder": ("generators", "AutoencoderModel"),
    "vae": ("generators", "VAEModel"),
    "gan": ("generators", "GANModel"),
    "mixture": ("generators", "Mixture"),
    "pix2pix": ("pix2pix", "Pix2PixModel"),
    "language-model": ("writers", "LanguageWriter"),
    "seq2seq": ("writers", "Translator"),
    "clone": ("clone", "Clone"),
}
OWN = "custom"  # the name of the user's own nn.Module


def find_model(name: Any) -> Any:
    if name == OWN:
        return importlib.import_module(".custom", __package__).Custom
    if not isinstance(name, str) or name.lower() not in MODELS:
        raise unknown("model", name, MODELS)
    module, cls = MODELS[name.lower()]
    return getattr(importlib.import_module(f".{module}", __package__), cls)


def defaults_of(name: str) -> dict[str, Any]:
    return tomllib.loads((resources.files(__package__) / "presets.toml").read_text("utf-8"))[name]


@dataclass(frozen=True, kw_only=True)
class DataConfig(Settings):
    """Data"""

    target: str | None = setting(None, "the column, or the array of an .npz, to predict")
    inputs: tuple[str, ...] = setting((), "the columns, or the array, to read (auto: the others)")
    ignore: tuple[str, ...] = setting((), "columns to leave out")
    categorical: tuple[str, ...] = setting((), "columns of numbers that are only names")
    decimal: Literal["auto", "point", "comma"] = setting("auto", "the table's decimal mark")
    header: bool | None = setting(None, "whether the table names its columns (auto: by its look)")
    match_case: bool = setting(False, "labels that differ only in letter case are different ones")
    image_shape: tuple[int, ...] = setting((), "read each row as a picture, such as 8,8", low=1)
    test_fraction: float = setting(0.2, "share of rows kept for the final metrics", low=0, high=0.9)
    validation_fraction: float = setting(0.1, "share kept for early stopping", low=0, high=0.9)
    folds: int | None = setting(None, "also cross-validate, outside the test rows", low=2)


@dataclass(frozen=True, kw_only=True)
class FitConfig(DataConfig, LearnerConfig, TrackingConfig):
    """Fitting"""

    seed: int = setting(0, "of the splits, the weights and the batches", low=0)
    epochs: int | None = setting(None, "most passes over the data (auto: from updates)", low=1)
    updates: int = setting(4000, "sets epochs: as many as make this many, from 3 to 1,000", low=1)
    batch_mode: Literal["minibatch", "full", "single"] = setting(
        "minibatch", "an update sees batch_size rows, all of them, or one"
    )
    batch_size: int = setting(64, "rows in a minibatch", low=1)
    patience: int | None = setting(
        30, "stop after this many epochs with no better validation loss, or none", low=1
    )
    min_gradient_norm: float = setting(0.0, "stop when no gradient of an epoch reaches this", low=0)
    min_loss_change: float = setting(0.0, "stop when an epoch changes the loss by less", low=0)
    weight_penalty: float | None = setting(
        0.0, "times Σ|w|ᵖ, added to the loss (auto: ½ / rows)", low=0
    )
    weight_norm: float = setting(2.0, "its p: 1 is L1, 2 is L2", above=0)
    activation_penalty: float = setting(0.0, "times Σ|a|ᵖ over a row's hidden activations", low=0)
    activation_norm: float = setting(1.0, "its p", above=0, needs="activation_penalty")
    checkpoint_seconds: float = setting(120.0, "least time between checkpoints", low=0)
    learning_rate: float = LearnerConfig.but("learning_rate", 3e-3)
    lr_final_fraction: float = LearnerConfig.but("lr_final_fraction", 0.02)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.test_fraction + self.validation_fraction > 0.9:
            raise SettingError("test_fraction and validation_fraction may come to 0.9 at most")
