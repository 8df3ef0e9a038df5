"""The settings of a run that belong to no agent or env."""

from dataclasses import dataclass

from ..errors import SettingError
from ..settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class TrackingConfig(Settings):
    """Trackers"""

    wandb: str | None = setting(
        None, "send the settings, log, video and policy to this W&B project"
    )
    wandb_group: str | None = setting(None, "the group of runs there", needs="wandb")
    tensorboard: bool = setting(False, "write TensorBoard's event files in the run folder")


@dataclass(frozen=True, kw_only=True)
class RunConfig(TrackingConfig):
    """Run"""

    preset: str = setting("default", "a named set of settings")
    seed: int = setting(0, "all of the run's randomness derives from this", low=0)
    steps: int = setting(100_000, "the budget, in env steps summed over envs", low=1)
    schedule_steps: int | None = setting(None, "env steps that schedules span (auto: steps)", low=1)
    stop_at: float | None = setting(None, "end the run when an evaluation's mean reaches this")
    eval_interval: int | None = setting(
        None, "env steps between evaluations; 0 is only at the end (auto: 20 in a run)", low=0
    )
    eval_episodes: int | None = setting(
        None, "greedy episodes in an evaluation (auto: 20, or 10 Atari games)", low=1, high=10**6
    )
    score_episodes: int | None = setting(
        None, "fresh episodes for the best policy's score (auto: eval_episodes)", low=1, high=10**6
    )
    log_interval: int | None = setting(None, "env steps between log rows (auto: 200 a run)", low=1)
    checkpoint_seconds: float = setting(
        120.0, "least time between checkpoints; slow ones are spaced out further", low=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stop_at is not None and self.eval_interval == 0:
            raise SettingError("stop_at needs evaluations, but eval_interval is 0")

    def periods(self) -> tuple[int, int]:
        """The env steps between evaluations, and between rows of the log."""
        evaluations = max(self.steps // 20, 1) if self.eval_interval is None else self.eval_interval
        return evaluations or 2**63, self.log_interval or max(self.steps // 200, 1)
