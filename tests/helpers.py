"""Ways to train, build and compare that many tests share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from toy_envs import Sliding

import canter
from canter.agents.base import Agent, Setup
from canter.agents.registry import AGENTS, find_agent
from canter.agents.tabular.planning import Planner
from canter.envs.collector import Collector
from canter.envs.recipe import Recipe, env_config
from canter.runtime.config import RuntimeConfig
from canter.runtime.runtime import Runtime
from canter.settings import kinds

TESTS = Path(__file__).parent
ROOT = TESTS.parent
CANTER = [sys.executable, "-m", "canter"]
CHILD_ENV = {**os.environ, "PYTHONPATH": str(TESTS)}

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]

NEURAL = [name for name in AGENTS if issubclass(find_agent(name), Agent)]
LEARNERS = [name for name in AGENTS if not issubclass(find_agent(name), Planner)]


def takes(agent, space):
    return space in find_agent(agent).action_spaces


def own(agent, **settings):
    """Those of the settings that the agent has."""
    return {name: x for name, x in settings.items() if name in kinds(find_agent(agent).Config)}


def suited(agent, make):
    """A factory of envs with Discrete actions, behind a Box for an agent that needs one."""
    return make if takes(agent, spaces.Discrete) else lambda: Sliding(make())


def home(agent):
    """The id of a quick env that the agent takes."""
    if agent not in LEARNERS:
        return "FrozenLake-v1"
    return "CartPole-v1" if takes(agent, spaces.Discrete) else "toy_envs:SlidingPole-v0"


def train(agent, env, steps=1500, **settings):
    """A quiet run on the CPU that evaluates once, briefly."""
    brief = {"eval_interval": 0, "eval_episodes": 4, "score_episodes": 4, "device": "cpu"}
    brief["threads"] = 1  # tests run side by side
    return canter.train(agent, env, steps=steps, progress=False, **brief | settings)


def cli(*words, **options):
    command = [*CANTER, *map(str, words)]
    return subprocess.run(
        command, capture_output=True, text=True, env=CHILD_ENV, timeout=300, **options
    )


def weights(path):
    return canter.load(path, last=True).network.state_dict()


def same(a, b):
    return a.keys() == b.keys() and all(torch.equal(a[key], b[key]) for key in a)


def rows(path, timings=False):
    found = [json.loads(line) for line in (Path(path) / "metrics.jsonl").read_text().splitlines()]
    return [{k: v for k, v in row.items() if timings or "second" not in k} for row in found]


def collector_for(env, n_envs=1, *, round_size=None, clip_rewards=False, **settings):
    recipe = Recipe(env, env_config(settings))
    envs = recipe.vector(n_envs, lockstep=round_size is None)
    collector = Collector(
        envs,
        recipe.task,
        round_size=round_size,
        clip_rewards=clip_rewards,
        life_loss=recipe.config.life_loss,
    )
    collector.start(list(range(n_envs)))
    return collector


def advance(collector, action=0):
    rows = len(next(iter(collector.obs.values())))
    collector.send(np.broadcast_to(action, (rows, *np.shape(action)[1:])).copy())
    return collector.receive()


def build(name, env, n_envs=1, runtime=None, encoder=None, horizon=1000, **settings):
    """An agent and its collector, without a run around them."""
    cls = find_agent(name)
    config = cls.Config(**settings, **({"encoder": "custom"} if encoder else {}))
    collector = collector_for(env, n_envs, round_size=cls.episodes_per_round(config))
    runtime = Runtime(RuntimeConfig(**{"device": "cpu", **(runtime or {})}))
    return cls(config, Setup(collector.task, runtime, 0, n_envs, horizon, encoder)), collector


def drive(agent, collector, steps):
    while agent.steps < steps:
        collector.send(agent.act(collector.obs))
        agent.rehearse()
        agent.observe(collector.receive())


def fit(model, data, **settings):
    return canter.fit(model, data, progress=False, device="cpu", threads=1, **settings)
