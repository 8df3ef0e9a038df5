"""Small envs for the tests. Subprocesses reach the registered ones as `toy_envs:Id-v0`."""

import itertools
import os

import gymnasium as gym
import gymnasium.envs.classic_control
import numpy as np
from gymnasium import spaces


class Counting(gym.Env):
    """Its observation spells (env, episode, step), and its reward is 10·step + action.

    Episode lengths cycle through `lengths`; even episodes terminate and odd ones are truncated.
    It edits one array in place, as careless envs do.
    """

    observation_space = spaces.Box(0, np.inf, (3,), np.float32)
    action_space = spaces.Discrete(3)

    def __init__(self, lengths=(3, 1, 5, 2, 7)):
        self.lengths, self.state = lengths, np.array([0, -1, 0], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state[:] = self.state[0] if seed is None else seed % 1000, self.state[1] + 1, 0
        return self.observe(), {}

    def step(self, action):
        self.state[2] += 1
        env, episode, step = self.state.astype(int)
        over = step == self.lengths[(env + episode) % len(self.lengths)]
        return (
            self.observe(),
            10 * step + action,
            over and episode % 2 == 0,
            over and episode % 2 == 1,
            {},
        )

    def observe(self):
        return self.state


class NumberedFrames(Counting):
    """Every frame is different: it carries (env, episode, step) in its corner."""

    observation_space = spaces.Box(0, 255, (6, 6), np.uint8)

    def observe(self):
        frame = np.full((6, 6), 255, np.uint8)
        frame[0, :3] = self.state.astype(int) % 256
        return frame


class Contextual(gym.Env):
    """One step. A coin k gives the observation `show(k)` and the reward `pay(k, action)`."""

    def __init__(self, observation_space, show, action_space=None, pay=None):
        self.observation_space, self.show = observation_space, show
        self.action_space = action_space or spaces.Discrete(2)
        self.pay = pay or (lambda k, action: float(action == k))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.k = int(self.np_random.integers(2))
        return self.show(self.k), {}

    def step(self, action):
        assert self.action_space.contains(action), f"illegal action {action!r}"
        return self.show(self.k), self.pay(self.k, action), True, False, {}


def bandit(action_space, pay):
    return lambda: Contextual(spaces.Discrete(2), int, action_space, pay)


class Masked(gym.Env):
    """Two steps, each with one of three actions forbidden. The highest legal action pays 1."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(3)

    def __init__(self, by_method=False):
        self.by_method = by_method
        if by_method:
            self.action_masks = lambda: self.mask().astype(bool)

    def mask(self):
        return np.array([[0, 1, 1], [1, 1, 0], [0, 0, 0]][self.t], np.int8)

    def info(self):
        return {} if self.by_method else {"action_mask": self.mask()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return 0, self.info()

    def step(self, action):
        assert self.mask()[action], "an illegal action was taken"
        reward = float(action == 2 - self.t)
        self.t += 1
        return self.t, reward, self.t == 2, False, self.info()


class Faulty(gym.Wrapper):
    """CartPole, whose step number `at` (counted over this process) goes through `fault`."""

    def __init__(self, fault, at=5, counter=None):
        super().__init__(gym.make("CartPole-v1"))
        self.fault, self.at, self.counter = fault, at, counter or itertools.count(1)

    def step(self, action):
        result = self.env.step(action)
        return self.fault(*result) if next(self.counter) == self.at else result


def explode(*_):
    raise ZeroDivisionError("the simulator broke")


def die(*_):
    os._exit(7)


class GlobalNoise(gym.Env):
    """Ignores its seed and draws from NumPy's global generator, so it cannot be replayed."""

    observation_space = spaces.Box(0, 1, (2,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self):
        self.unused = np.random.rand()

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self.observe(), {}

    def observe(self):
        return np.array([np.random.rand(), self.t / 7], np.float32)

    def step(self, action):
        self.t += 1
        return self.observe(), float(action), self.t == 7, False, {}


class Endless(gym.Env):
    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, 1.0, False, False, {}


class Bonus(gym.RewardWrapper):
    def __init__(self, env, amount=1.0):
        super().__init__(env)
        self.amount = amount

    def reward(self, reward):
        return reward + self.amount


class Chatty(gym.Wrapper):
    def step(self, action):
        print("noise from the env")
        return self.env.step(action)


class Sliding(gym.ActionWrapper):
    """Discrete actions as equal parts of a line."""

    def __init__(self, env):
        super().__init__(env)
        self.action_space = spaces.Box(0, 1, (1,))

    def action(self, action):
        choices = self.env.action_space
        return int(choices.start) + int(min(action[0] * choices.n, choices.n - 1))


class SlidingPole(gym.envs.classic_control.CartPoleEnv):
    """CartPole, pushed by a real number."""

    def __init__(self, **options):
        super().__init__(**options)
        self.action_space = spaces.Box(-1, 1, (1,))

    def step(self, action):
        assert self.action_space.contains(action)
        self.force_mag, box = 10 * float(action[0]), self.action_space
        self.action_space = spaces.Discrete(2)
        try:
            return super().step(1)
        finally:
            self.action_space = box


gym.register("SlidingPole-v0", SlidingPole, max_episode_steps=500)
gym.register("Endless-v0", Endless)
gym.register("GlobalNoise-v0", GlobalNoise)
gym.register("Exploding-v0", lambda: Faulty(explode, at=150))
gym.register("NotANumber-v0", lambda: Faulty(lambda o, r, *rest: (o, np.nan, *rest), at=20))
