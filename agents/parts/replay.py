"""Replay: the latest transitions, with n-step returns (Lin 1992; Sutton and Barto, chapter 7)."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...envs.collector import Transition
from ...envs.observations import MASK, Leaf
from ...envs.task import Task
from ...errors import SettingError
from ...runtime import machine
from ...runtime.mirror import Mirror
from ...runtime.runtime import Runtime
from ...state import Stateful
from .samplers import Uniform
from .storage import FlatStorage, FrameStorage


class Batch(NamedTuple):
    """The target of a row is `reward + discount · V(next_obs)`. Arrays here, tensors in a loss."""

    obs: Any
    action: Any
    reward: Any  # the discounted sum over up to n steps
    discount: Any  # γ to the number of those steps, or 0 if the last one terminated
    next_obs: Any  # the observation after them
    weight: Any = None  # of each row's loss, where rows are not drawn uniformly
    noise: Any = None  # standard normal, like `action`, for a loss that samples


class Replay(Stateful):
    """A ring of `capacity` transitions, rounded up to whole steps of `n_envs`.

    A row's return grows as its env's next steps arrive, until it has `n_steps` of them or the
    episode ends. So the newest rows hold shorter returns, and every row is always valid.
    """

    saved: ClassVar[tuple[str, ...]] = ("storages", "sampler", "added", "open")
    _COLUMNS: ClassVar[tuple[str, ...]] = ("action", "reward", "discount", "last")

    def __init__(
        self,
        task: Task,
        sampler: Uniform,
        *,
        capacity: int,
        n_envs: int,
        gamma: float,
        n_steps: int = 1,
        share_frames: bool = True,
        extra_bytes: int = 0,  # that a subclass keeps for each row
        resident: Runtime | None = None,  # whose device holds a copy of the pictures
    ) -> None:
        if capacity < n_envs * n_steps:
            raise SettingError(
                f"buffer_size must be at least n_envs × n_steps = {n_envs * n_steps}"
            )
        self.capacity = capacity = -(-capacity // n_envs) * n_envs
        self.n_envs, self.sampler = n_envs, sampler
        self.gamma, self.n_steps = gamma, n_steps
        self.longest = n_steps  # lower this, and returns stop growing sooner
        needed = bytes_needed(task, capacity, share_frames) + capacity * extra_bytes
        machine.check_room(f"a replay of {capacity:,} steps", needed, "buffer_size")
        sampler.allocate(capacity)
        self.storages: dict[str, FlatStorage | FrameStorage] = {}
        for leaf in task.observations.leaves:
            rows = (capacity, leaf.shape, leaf.dtype)
            if leaf.is_image and share_frames:
                mirror = Mirror(resident) if resident else None
                self.storages[leaf.key] = FrameStorage(*rows, _depth(leaf), n_envs, mirror)
            else:
                self.storages[leaf.key] = FlatStorage(*rows)
        if task.masked:
            self.storages[MASK] = FlatStorage(capacity, (sum(task.actions.counts),), bool)
        self.action = np.zeros((capacity, task.actions.size), task.actions.dtype)
        self.reward = np.zeros(capacity, np.float32)
        self.discount = np.zeros(capacity, np.float32)
        self.last = np.zeros(capacity, np.int64)  # the row whose successor ends this row's return
        self.added = 0
        self.open = np.zeros(n_envs, np.int64)  # how many of an env's rows are still growing
        self._ages = np.arange(n_steps)[:, None]
        self._powers = gamma ** np.arange(n_steps + 1.0)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    @property
    def next_rows(self) -> slice:
        return slice(self.added % self.capacity, self.added % self.capacity + self.n_envs)

    def add(self, step: Transition) -> None:
        rows = self.next_rows
        self.sampler.add(rows)
        for key, storage in self.storages.items():
            storage.put(rows, step.obs[key], step.next_obs[key])
        self.action[rows] = step.action.reshape(self.n_envs, -1)
        going_on, newest = ~step.terminated, np.arange(rows.start, rows.stop)
        self.reward[rows], self.discount[rows] = step.reward, self.gamma * going_on
        self.last[rows] = newest
        if self.n_steps > 1:
            age, env = (self._ages < self.open).nonzero()
            age += 1
            last = newest[env]
            growing = last - age * self.n_envs  # a negative row wraps round, as it should
            self.reward[growing] += self._powers[age] * step.reward[env]
            self.discount[growing] = self._powers[age + 1] * going_on[env]
            self.last[growing] = last
            self.open = np.minimum(self.open + 1, self.longest - 1)
        self.added += self.n_envs
        self.end_episodes(step.terminated | step.truncated)

    def end_episodes(self, envs: np.ndarray | slice) -> None:
        """The next step of these envs does not follow on from their last."""
        self.close_returns(envs)

    def close_returns(self, envs: np.ndarray | slice) -> None:
        """The returns of these envs' rows take in no more steps."""
        self.open[envs] = 0

    def sample(self, count: int, progress: float = 1.0) -> Batch:
        self._drawn = self.sampler.draw(len(self), count)
        batch, weight = self.rows(self._drawn), self.sampler.weights(self._drawn, progress)
        return batch if weight is None else batch._replace(weight=weight)

    def prioritise(self, errors: Any) -> None:
        """Tell the sampler the error of each row of the latest sample."""
        self.sampler.update(self._drawn, errors)

    def rows(self, rows: np.ndarray) -> Batch:
        return self.gather(rows, self.last[rows])

    def gather(self, rows: np.ndarray, last: np.ndarray) -> Batch:
        """These rows, with the successors of `last`."""
        return Batch(
            {key: storage.get(rows, successor=False) for key, storage in self.storages.items()},
            self.action.take(rows, axis=0),
            self.reward[rows],
            self.discount[rows],
            {key: storage.get(last, successor=True) for key, storage in self.storages.items()},
        )

    def state_dict(self) -> dict[str, Any]:
        filled = {name: getattr(self, name)[: len(self)] for name in self._COLUMNS}
        return super().state_dict() | filled

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        for name in self._COLUMNS:
            getattr(self, name)[: len(self)] = state[name]


def _depth(leaf: Leaf) -> int:
    """The length of the axis along which frames could be stacked."""
    return (
        leaf.shape[0] if len(leaf.shape) == 4 or (leaf.kind, len(leaf.shape)) == ("chw", 3) else 1
    )


def bytes_needed(task: Task, capacity: int, share_frames: bool = True) -> int:
    """A full replay with priorities, and 3% more frames for the starts of episodes."""
    row = 25.0 + 8 * task.actions.size + 2 * task.masked * sum(task.actions.counts)
    for leaf in task.observations.leaves:
        if leaf.is_image and share_frames:
            row += 1.03 * leaf.nbytes / (_depth(leaf) if task.stacked else 1) + 8 * _depth(leaf) + 8
        else:
            row += 2 * leaf.nbytes
    return int(capacity * row)
