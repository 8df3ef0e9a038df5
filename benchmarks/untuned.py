"""Default settings on a dozen envs that have no preset, written as a new user might write them.

    python benchmarks/untuned.py [--agents dqn] [--seed N]

A result is the share of the way from a random policy's return to a scripted expert's.
"""

import argparse
import tempfile
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import canter
from canter.agents.registry import AGENTS, agents_for
from canter.envs.recipe import describe


class Simple(gym.Env):
    """Subclasses give `begin`, `move` (which returns the reward and whether it is over), `show`
    and `expert`."""

    limit = 50
    begin: Callable[[], None]
    move: Callable[[Any], tuple[float, bool]]
    show: Callable[[], Any]
    expert: Callable[[], Any]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.t = 0
        self.begin()
        return self.show(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        self.t += 1
        reward, over = self.move(action)
        return self.show(), reward, over, self.t >= self.limit, {}


class Furnace(Simple):
    """Kelvins near 1,200; costs in the thousands."""

    observation_space = spaces.Box(0, 5000, (1,))
    action_space = spaces.Discrete(3, start=-1)

    def begin(self) -> None:
        self.heat = self.np_random.uniform(1180, 1220)

    def move(self, action: Any) -> tuple[float, bool]:
        self.heat += 2 * action + self.np_random.normal(0, 0.3)
        return -500 * abs(self.heat - 1200), False

    def show(self) -> Any:
        return np.float32([self.heat])

    def expert(self) -> Any:
        return int(np.clip(round((1200 - self.heat) / 2), -1, 1))


class Valve(Furnace):
    """Lopsided Box actions, from 100 to 900, with the balance at 700."""

    action_space = spaces.Box(100, 900, (1,))

    def move(self, action: Any) -> tuple[float, bool]:
        return super().move((action[0] - 700) / 200)

    def expert(self) -> Any:
        return np.float32([np.clip(700 + 100 * (1200 - self.heat), 100, 900)])


class Trader(Simple):
    """A float64 price near a million that reverts to its mean; rewards in the thousandths."""

    observation_space = spaces.Box(0, np.inf, (1,), np.float64)
    action_space = spaces.Discrete(2)

    def begin(self) -> None:
        self.gap = self.np_random.normal()

    def move(self, action: Any) -> tuple[float, bool]:
        change = -0.5 * self.gap + self.np_random.normal(0, 0.8)
        self.gap += change
        return 1e-3 * change * (2 * action - 1), False

    def show(self) -> Any:
        return np.array([1e6 + 0.01 * self.gap])

    def expert(self) -> Any:
        return int(self.gap < 0)


class Stock(Simple):
    """An inventory: a Tuple of an integer level and tomorrow's demand."""

    observation_space = spaces.Tuple([spaces.Box(0, 10**4, (), np.int64), spaces.Discrete(4)])
    action_space = spaces.Discrete(4)

    def begin(self) -> None:
        self.level, self.demand = 0, self.np_random.integers(4)

    def move(self, action: Any) -> tuple[float, bool]:
        sold = min(self.level + 100 * action, 100 * self.demand)
        self.level += 100 * action - sold
        self.demand = self.np_random.integers(4)
        return 30.0 * sold - 1000 * action - 5 * self.level, False

    def show(self) -> Any:
        return self.level, self.demand

    def expert(self) -> Any:
        return max(self.demand - self.level // 100, 0)


class Courier(Simple):
    """A nested Dict of map coordinates in metres, and a reward only at the goal."""

    _PLACE = spaces.Box(0, 1e7, (2,))
    observation_space = spaces.Dict(me=_PLACE, job=spaces.Dict(to=_PLACE, paid=spaces.Discrete(2)))
    action_space = spaces.Discrete(4)
    limit = 20

    def begin(self) -> None:
        self.me, self.goal = (np.array(divmod(i, 5)) for i in self.np_random.choice(25, 2, False))

    def move(self, action: Any) -> tuple[float, bool]:
        self.me = np.clip(self.me + [(1, 0), (-1, 0), (0, 1), (0, -1)][action], 0, 4)
        arrived = bool((self.me == self.goal).all())
        return 2500.0 * arrived, arrived

    def show(self) -> Any:
        me, to = (np.float32([450_000, 5_400_000] + 100 * place) for place in (self.me, self.goal))
        return {"me": me, "job": {"to": to, "paid": 1}}

    def expert(self) -> Any:
        gap = self.goal - self.me
        return int(gap[0] < 0) if gap[0] else 2 + int(gap[1] < 0)


class Cells(Courier):
    """The same walk as MultiDiscrete cells counted from 1, paying a thousandth."""

    observation_space = spaces.MultiDiscrete([5] * 4, start=[1] * 4)

    def move(self, action: Any) -> tuple[float, bool]:
        arrived = super().move(action)[1]
        return 0.001 * arrived, arrived

    def show(self) -> Any:
        return np.concatenate([self.me, self.goal]) + 1


class Aerial(Courier):
    """The same walk as a small colour picture, channels last."""

    observation_space = spaces.Box(0, 255, (5, 5, 3), np.uint8)

    def show(self) -> Any:
        picture = np.full((5, 5, 3), 120, np.uint8)
        picture[*self.me, 0] = picture[*self.goal, 1] = 160
        return picture


class Catch(Simple):
    """A falling ball, as a 10x7 grey picture of floats."""

    observation_space = spaces.Box(0, 1, (10, 7))
    action_space = spaces.Discrete(3)

    def begin(self) -> None:
        self.ball, self.paddle = self.np_random.integers(7), 3

    def move(self, action: Any) -> tuple[float, bool]:
        self.paddle = min(max(self.paddle + action - 1, 0), 6)
        return float(self.t == 9 and self.ball == self.paddle), self.t == 9

    def show(self) -> Any:
        picture = np.zeros((10, 7), np.float32)
        picture[self.t, self.ball] = picture[9, self.paddle] = 1
        return picture

    def expert(self) -> Any:
        return 1 + np.sign(self.ball - self.paddle)


class Jobs(Simple):
    """Take 3 of 8 jobs, each once, by an action mask."""

    observation_space = spaces.Box(0, 9000, (8,))
    action_space = spaces.Discrete(8)

    def begin(self) -> None:
        self.pay, self.open = self.np_random.uniform(1000, 9000, 8), np.ones(8, bool)

    def action_masks(self) -> np.ndarray:
        return self.open

    def move(self, action: Any) -> tuple[float, bool]:
        self.open[action] = False
        return self.pay[action], self.t == 3

    def show(self) -> Any:
        return self.pay

    def expert(self) -> Any:
        return (self.pay * self.open).argmax()


class Lights(Simple):
    """MultiBinary in and out: switch on the lights of the rooms that are in use."""

    observation_space = action_space = spaces.MultiBinary(5)
    limit = 10

    def begin(self) -> None:
        self.used = self.np_random.integers(2, size=5, dtype=np.int8)

    def move(self, action: Any) -> tuple[float, bool]:
        reward = -0.002 * (action != self.used).sum()
        self.begin()
        return reward, False

    def show(self) -> Any:
        return self.used

    expert = show


class Crane(Simple):
    """MultiDiscrete actions, and positions in micrometres."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.MultiDiscrete([3, 5], start=[-1, -2])
    limit = 15

    def begin(self) -> None:
        self.offset = self.np_random.integers(-6, 7, 2)

    def move(self, action: Any) -> tuple[float, bool]:
        self.offset = self.offset + action
        return -float(np.abs(self.offset).sum()), False

    def show(self) -> Any:
        return np.float32(1e-6 * self.offset)

    def expert(self) -> Any:
        return np.clip(-self.offset, [-1, -2], [1, 2])


class Mixer(Simple):
    """Two Box actions of very different sizes."""

    observation_space = spaces.Box(250, 350, (1,))
    action_space = spaces.Box(np.float32([0, -5000]), np.float32([0.01, 1000]))
    limit = 10

    def begin(self) -> None:
        self.order = self.np_random.uniform(-1, 1)

    def move(self, action: Any) -> tuple[float, bool]:
        miss = np.abs((action - self.expert()) / [0.01, 6000]).sum()
        self.begin()
        return -1e4 * miss, False

    def show(self) -> Any:
        return np.float32([300 + 50 * self.order])

    def expert(self) -> Any:
        return np.float32([0.007 + 0.002 * self.order, -1000 - 1500 * self.order])


ENVS = [Furnace, Valve, Trader, Stock, Courier, Cells, Aerial, Catch, Jobs, Lights, Crane, Mixer]
EPISODES = 500


def mean_return(env: Simple, choose: Callable[[Any, Any], Any]) -> float:
    total = 0.0
    for episode in range(EPISODES):
        (obs, _), over = env.reset(seed=episode), False
        while not over:
            mask = env.action_masks().astype(np.int8) if isinstance(env, Jobs) else None
            obs, reward, terminated, truncated, _ = env.step(choose(obs, mask))
            total, over = total + reward, terminated or truncated
    return total / EPISODES


def share_of_expert(agent: str, make: type[Simple], seed: int) -> str:
    env = make()
    if agent not in agents_for(describe(make())):
        return "-"
    with tempfile.TemporaryDirectory() as out:
        run = canter.train(agent, make, seed=seed, out=out, progress=False)
    env.action_space.seed(0)
    random = mean_return(env, lambda _, mask: env.action_space.sample(mask))
    expert = mean_return(env, lambda *_: env.expert())
    return f"{(mean_return(env, run.policy.act) - random) / (expert - random):.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--agents", nargs="+", default=list(AGENTS))
    parser.add_argument("--seed", type=int, default=1000)
    flags = parser.parse_args()
    for make in ENVS:
        shares = [f"{agent} {share_of_expert(agent, make, flags.seed)}" for agent in flags.agents]
        print(f"{make.__name__:9}", *shares, sep="  ", flush=True)


if __name__ == "__main__":
    main()
