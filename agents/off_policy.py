"""What DQN, SAC and TD3 share: a replay, a target network, and when updates are due."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from ..envs.collector import Transition
from ..envs.goals import Goals
from ..envs.task import Task
from ..errors import SettingError
from ..seeding import generator
from ..settings import setting
from .base import Agent, AgentConfig, Setup, check_first_update
from .network import Head, Network
from .parts.hindsight import HindsightReplay
from .parts.replay import Batch, Replay
from .parts.returns import RewardScale
from .parts.samplers import Prioritised, Uniform
from .parts.schedules import Every, Thinning, linear
from .parts.sequences import SequenceReplay
from .parts.target import Sync, frozen_copy


@dataclass(frozen=True, kw_only=True)
class OffPolicyConfig(AgentConfig):
    """Replay"""

    batch_size: int = setting(128, "transitions in an update", low=1, high=2**20)
    buffer_size: int = setting(100_000, "transitions in replay", low=1)
    learning_starts: int = setting(500, "env steps of random actions before any update", low=0)
    train_freq: int = setting(8, "env steps, over all envs, between bursts of updates", low=1)
    gradient_steps: int = setting(1, "updates in a burst; -1 is one per env step", low=-1)
    tau: float = setting(1.0, "share of the way that a sync moves the target", above=0, high=1)
    n_steps: int = setting(3, "rewards in a target before it bootstraps", low=1, high=1000)
    final_n_steps: int | None = setting(None, "what n_steps falls to, if it is above this", low=1)
    n_steps_fall: int = setting(
        500_000, "env steps over which it falls", low=1, needs="final_n_steps"
    )
    normalize_reward: bool = setting(True, "learn values in units of the rewards' typical size")
    prioritized: bool = setting(False, "replay a transition more often the larger its error was")
    priority_alpha: float = setting(
        0.5, "α: 0 is uniform, 1 is in proportion to errors", low=0, needs="prioritized"
    )
    priority_beta: float = setting(
        0.4, "β, which undoes that bias; it rises to 1", low=0, high=1, needs="prioritized"
    )
    hindsight: bool = setting(False, "goal envs: also learn as if what was achieved was the goal")
    n_sampled_goal: int = setting(
        4, "hindsight: retold transitions for each real one", low=1, needs="hindsight"
    )


class OffPolicy(Agent):
    saved: ClassVar[tuple[str, ...]] = ("target", "replay", "rewards", "bursts", "refits")
    config: OffPolicyConfig

    def __init__(self, config: OffPolicyConfig, setup: Setup, head: Head) -> None:
        super().__init__(config, setup, head)
        self.target = frozen_copy(self.network)
        self.sync = Sync(self.target, self.network)
        self.replay = _replay(config, setup, self.network.state_size)
        self.rewards = RewardScale(config.gamma)
        self.bursts = Every(config.train_freq, after=config.learning_starts)
        self.refits = Thinning()

    @classmethod
    def check_task(cls, config: OffPolicyConfig, task: Task) -> None:
        if config.hindsight:
            Goals(task)

    @classmethod
    def check_budget(cls, config: OffPolicyConfig, steps: int, n_envs: int) -> None:
        if config.gradient_steps == 0:
            raise SettingError("gradient_steps is 0, so nothing would be learned")
        first = Every(config.train_freq, after=config.learning_starts).next
        check_first_update(steps, -(-first // n_envs) * n_envs + 1, "learning_starts")

    def start_from(self, source: Network) -> None:
        super().start_from(source)
        self.sync(tau=1.0)

    def observe(self, step: Transition) -> None:
        config = self.config
        if config.final_n_steps:  # long returns spread value sooner; short ones are less noisy
            length = linear(self.steps, config.n_steps, config.final_n_steps, config.n_steps_fall)
            self.replay.longest = min(round(length), config.n_steps)
        self.replay.add(self.remember(step))
        self.rewards.add(step.reward)

    def batches_due(self) -> Iterator[tuple[int, Batch]]:
        """A batch for each update that is due, and the step at which it fell due."""
        config = self.config
        updates = config.train_freq if config.gradient_steps < 0 else config.gradient_steps
        for step in self.bursts.each(self.steps):
            if self.refits.passed(step):
                self.refit_scales()
                self.sync(tau=0.0)
            for _ in range(updates):
                yield step, self.replay.sample(config.batch_size, self.progress)

    def refit_scales(self) -> None:
        """Bring the normalisation of inputs and rewards up to date."""
        if self.config.normalize_obs:
            self.network.fit_inputs(self.runtime.tensors(self.replay.sample(256).obs))
        if self.config.normalize_reward:
            self.network.reward_scale.fill_(self.rewards.value)

    def forget_open_episodes(self) -> None:
        super().forget_open_episodes()
        self.replay.end_episodes(slice(None))


def _replay(config: Any, setup: Setup, state_size: int) -> Replay:
    rng, task = generator(setup.seed, "replay"), setup.task
    sampler = Uniform(rng)
    if config.prioritized:
        sampler = Prioritised(rng, config.priority_alpha, config.priority_beta)
    shape = {"capacity": config.buffer_size, "n_envs": setup.n_envs}
    options: dict[str, Any] = shape | {"gamma": config.gamma, "n_steps": config.n_steps}
    if setup.runtime.resident and (state_size or config.hindsight):
        raise SettingError("resident would do nothing with a recurrent or hindsight replay")
    if state_size:
        length = config.sequence_length
        return SequenceReplay(task, sampler, length=length, state_size=state_size, **options)
    if config.hindsight:
        share = config.n_sampled_goal / (config.n_sampled_goal + 1)
        return HindsightReplay(task, sampler, goals=Goals(task), share=share, **options)
    resident = setup.runtime if setup.runtime.resident else None
    return Replay(task, sampler, resident=resident, **options)
