"""Model: a network together with all that turns the user's data into its tensors, and back."""

import abc
import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import nn

from ...agents import stored
from ...errors import SettingError
from ...networks.encoder import Encoder
from ...runtime.config import RuntimeConfig
from ...runtime.runtime import Runtime
from ..folder import MODEL
from . import data as sources
from .config import OWN, FitConfig, find_model
from .data import Data
from .loop import Rows, chunks, mean_loss

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Model(abc.ABC):
    """`spec` is what was learned from the data besides weights: columns, classes, a vocabulary.
    With the config, it builds `module` again."""

    name: ClassVar[str]
    Config: ClassVar[type[FitConfig]] = FitConfig
    file_name: ClassVar[str] = MODEL
    steady: ClassVar[bool] = False  # whether its loss can be captured

    def __init__(self, config: Any, spec: dict[str, Any], given: nn.Module | None = None) -> None:
        self.config, self.spec, self.given = config, spec, given
        self.module: Any = self.build().eval()

    def __repr__(self) -> str:
        return f"Model({self.name})"

    @classmethod
    def read(cls, source: Any, config: Any) -> Data:
        return sources.read(source, config)

    @classmethod
    def classes_of(cls, data: Data) -> np.ndarray | None:
        """Each row's class, if splits should keep their shares."""
        return None

    @classmethod
    @abc.abstractmethod
    def survey(cls, train: Data, config: Any) -> dict[str, Any]: ...

    @abc.abstractmethod
    def build(self) -> nn.Module: ...

    @abc.abstractmethod
    def tensors(self, data: Data) -> Rows: ...

    def prepare(self, train: Rows) -> None:  # noqa: B027
        """Learn what no gradient teaches, such as the scaling."""

    def measure(self, rows: Rows) -> dict[str, float]:
        return mean_loss(self.module, rows, Runtime(RuntimeConfig(device="cpu")))

    def draw(self, rows: Rows, data: Data) -> "dict[str, Figure | str]":
        """Pictures, or texts, by file name."""
        return {}

    def predict(self, data: Any, **options: Any) -> Any:
        raise SettingError(f"a {self.name} takes no data: ask it for samples")

    def sample(self, count: int, seed: int = 0, **options: Any) -> Any:
        raise SettingError(f"a {self.name} makes no samples: give it data")

    def columns(self, data: Any, **options: Any) -> dict[str, Any]:
        """What `canter predict` writes: arrays by name, with a row for each of `data`'s."""
        return {"prediction": self.predict(data, **options)}

    def sample_columns(self, count: int, seed: int, **options: Any) -> dict[str, Any]:
        return {"sample": self.sample(count, seed, **options)}

    def encoder(self) -> Encoder:
        """A copy of the part that turns an input into features, for another model or an agent."""
        raise SettingError(f"a {self.name} has no encoder to pass on")

    def apply(self, function: Callable[..., Any], **rows: np.ndarray) -> np.ndarray:
        """A function of tensors on any number of rows."""
        with torch.no_grad():
            results = [function(*map(torch.from_numpy, some.values())) for some in chunks(rows)]
        return torch.cat(results).numpy()

    def to_bytes(self) -> bytes:
        settings = self.config.as_dict()
        description = {"name": self.name, "config": settings, "spec": self.spec}
        return stored.pack("model", description, self.module.state_dict())


def read_model(path: Path, given: nn.Module | None = None) -> Model:
    with stored.reading(path, "model") as (description, tensors):
        cls = find_model(description["name"])
        config = cls.Config(**description["config"])
        if cls.name != OWN:
            with stored.allowance(tensors):
                model = cls(config, description["spec"])
            model.module.load_state_dict(tensors)
    if (cls.name == OWN) != (given is not None):
        own = "has a module of its own, and no file can hold code: pass one like it as model=..."
        raise SettingError(f"{path} " + (own if given is None else "is built in: leave model out"))
    if given is not None:
        model = cls(config, description["spec"], given)
        stored.load_into(model.module, tensors, "module")
    return model


def fit_scaling(layer: Any, x: np.ndarray) -> None:
    for piece in torch.from_numpy(x).split(1 + 2**20 // x[0].size):
        layer.fit(piece)


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng([]), torch.no_grad():
        torch.default_generator.manual_seed(FitConfig(seed=seed).seed)
        yield
