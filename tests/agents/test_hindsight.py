import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import advance, build, same, train, weights
from hypothesis import given
from hypothesis import strategies as st
from toy_envs import Bonus, Counting

from canter.envs.puzzles import BitFlip
from canter.errors import EnvError

GOAL = spaces.Box(-1, np.inf, (3,))


class Spelt(Counting):
    """What it achieves is (env, episode, step), and the goal that it sets is never met."""

    observation_space = spaces.Dict(achieved_goal=GOAL, desired_goal=GOAL)

    def observe(self):
        return {"achieved_goal": self.state, "desired_goal": np.float32([-1, -1, -1])}

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, self.compute_reward(*obs.values(), {}), *rest

    def compute_reward(self, achieved, desired, info):
        return (achieved - desired)[..., 2]

    def compute_terminated(self, achieved, desired, info):
        return (achieved == desired).all(-1)


def filled(n_envs, kept, steps, lengths):
    settings = {"hindsight": True, "buffer_size": kept * n_envs, "gamma": 0.5, "net_arch": ()}
    agent, collector = build("dqn", lambda: Spelt(lengths), n_envs, **settings)
    reached = set()
    for _ in range(steps):
        agent.replay.add(step := advance(collector))
        reached |= set(map(tuple, step.next_obs["obs['achieved_goal']"].tolist()))
    return agent.replay, reached


@given(
    n_envs=st.integers(1, 3),
    kept=st.integers(3, 20),
    steps=st.integers(1, 50),
    lengths=st.lists(st.integers(1, 25), min_size=1, max_size=3),
)
def test_a_retold_goal_was_achieved_later_in_the_same_episode(n_envs, kept, steps, lengths):
    replay, reached = filled(n_envs, kept, steps, lengths)
    batch = replay.sample(200)
    now, goal = batch.obs.values()
    after, same_goal = batch.next_obs.values()
    retold = goal[:, 0] >= 0
    assert (goal == same_goal).all() and set(map(tuple, goal[retold].tolist())) <= reached
    assert (goal[retold, :2] == now[retold, :2]).all() and (after - now)[retold, 2].max() == 1
    late = (after - goal)[retold, 2]
    assert (late <= 0).all() and (batch.reward[retold] == late).all()
    assert (batch.discount[retold] == 0.5 * (late < 0)).all()
    assert (replay.storages["obs['desired_goal']"].pairs[:, : len(replay)] == -1).all()


def test_goals_are_retold_as_often_as_asked_and_uniformly_over_the_future():
    replay, _ = filled(1, 20, 10, [4])
    steps = replay.rows(np.zeros(20_000, int)).obs["obs['desired_goal']"][:, 2]
    assert np.unique(steps, return_counts=True)[1] / len(steps) == pytest.approx(
        [0.2] * 5, abs=0.01
    )


def test_hindsight_solves_bit_flipping_that_plain_dqn_does_not():
    settings = {"env_kwargs": {"bits": 10}, "score_episodes": 50, "learning_rate": 3e-3}
    plain, retold = (
        train("dqn", "canter/BitFlip-v0", 10_000, hindsight=on, **settings).score for on in (0, 1)
    )
    assert plain < -9 and retold > -6.5


class Reach(gym.Env):
    """One step to a point on a line, with no compute_terminated."""

    action_space = spaces.Box(-1, 1, (1,))
    observation_space = spaces.Dict(achieved_goal=action_space, desired_goal=action_space)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = self.np_random.uniform(-1, 1, 1)
        return {"achieved_goal": [0], "desired_goal": self.goal}, {}

    def step(self, action):
        reward = self.compute_reward(action, self.goal, {})
        return {"achieved_goal": action, "desired_goal": self.goal}, reward, True, False, {}

    def compute_reward(self, achieved, desired, info):
        return (np.abs(achieved - desired)[..., 0] < 0.15) - 1.0


@pytest.mark.parametrize("name", ["sac", "td3"])
def test_continuous_agents_take_hindsight_too(name):
    assert train(name, Reach, 3000, hindsight=True, score_episodes=50).score > -0.3


def test_a_reward_that_is_not_the_goals_own_is_refused():
    with pytest.raises(EnvError, match="paid 0 where compute_reward gives -1"):
        train("dqn", BitFlip, hindsight=True, wrappers=[Bonus])


def test_methods_that_take_one_goal_at_a_time_serve_too():
    class OneAtATime(BitFlip):
        def compute_terminated(self, achieved, desired, info):
            return np.array_equal(achieved, desired)

    runs = [
        train("dqn", env, 700, hindsight=True, env_kwargs={"bits": 3})
        for env in (BitFlip, OneAtATime)
    ]
    assert same(*(weights(run.path) for run in runs))
