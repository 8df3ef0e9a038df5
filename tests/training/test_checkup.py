import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toy_envs import Contextual, Endless, Faulty, GlobalNoise, bandit

import canter


@pytest.mark.parametrize("env", ["CartPole-v1", "Taxi-v4", "Pendulum-v1"])
def test_a_sound_env_passes_and_its_agents_are_named(env):
    findings = canter.check(env)
    assert {finding.level for finding in findings} == {"ok"}
    agents = next(finding.text for finding in findings if finding.topic == "agents")
    assert ("dqn" in agents) == isinstance(gym.make(env).action_space, spaces.Discrete)


@pytest.mark.parametrize(
    ("env", "level", "words"),
    [
        (Endless, "warning", "none ended in"),
        (GlobalNoise, "warning", "the same seed and actions differ"),
        (bandit(spaces.Discrete(2), lambda k, action: 0), "warning", "all 0"),
        (bandit(spaces.Discrete(2), lambda k, action: 5000), "ok", "5000; far from 1"),
        (
            lambda: Contextual(spaces.Box(0, 1, (1,)), lambda k: np.float32([9 * k])),
            "warning",
            "outside its declared",
        ),
        (
            lambda: Faulty(lambda o, r, *rest: (o, np.nan, *rest), 700),
            "error",
            "step 700, env 0: the reward is nan",
        ),
    ],
    ids=range(6),
)
def test_what_gymnasiums_checker_misses(env, level, words):
    assert any(finding.level == level and words in finding.text for finding in canter.check(env))
