"""Canter: reinforcement learning that learns sooner and reads like the textbook."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .agents.policy import Policy
    from .envs.recipe import make_env
    from .errors import CanterError
    from .experiments.comparing import compare
    from .experiments.reporting import report
    from .experiments.sb3.importing import import_sb3
    from .experiments.tuning import tune
    from .training.api import Run, load, resume, train
    from .training.checkup import check
    from .training.collecting import collect
    from .training.evaluation import evaluate
    from .training.exporting import export
    from .training.fitting.api import Fit, fit
    from .training.grid_picture import draw_values
    from .training.watching import watch

__all__ = [
    "CanterError",
    "Fit",
    "Policy",
    "Run",
    "check",
    "collect",
    "compare",
    "draw_values",
    "evaluate",
    "export",
    "fit",
    "import_sb3",
    "load",
    "make_env",
    "report",
    "resume",
    "train",
    "tune",
    "watch",
]

# Names are imported on first use, so that `import canter` and `canter --help` load no torch.
_HOMES = {
    "CanterError": ".errors",
    "Fit": ".training.fitting.api",
    "Policy": ".agents.policy",
    "Run": ".training.api",
    "check": ".training.checkup",
    "collect": ".training.collecting",
    "draw_values": ".training.grid_picture",
    "evaluate": ".training.evaluation",
    "fit": ".training.fitting.api",
    "compare": ".experiments.comparing",
    "report": ".experiments.reporting",
    "tune": ".experiments.tuning",
    "import_sb3": ".experiments.sb3.importing",
    "export": ".training.exporting",
    "load": ".training.api",
    "make_env": ".envs.recipe",
    "resume": ".training.api",
    "train": ".training.api",
    "watch": ".training.watching",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
