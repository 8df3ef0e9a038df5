import itertools

import gymnasium as gym
import numpy as np
import psutil
import pytest
from gymnasium import spaces
from helpers import advance, collector_for
from toy_envs import Chatty, Contextual, Counting, Endless, Faulty, Masked, die, explode

from canter.envs.collector import EPISODE_CAP
from canter.errors import EnvCrash, EnvError, SettingError

LENGTHS = Counting().lengths


@pytest.mark.parametrize(
    "settings",
    [{}, {"workers": 2, "wrappers": [Chatty]}, {"wrappers": [gym.wrappers.Autoreset]}],
    ids=["in process", "workers", "an env that resets itself"],
)
def test_only_real_transitions_and_none_crosses_a_reset(settings):
    collector = collector_for(Counting, 5, **settings)
    steps = [advance(collector, np.arange(5) % 3) for _ in range(40)]
    collector.envs.close()
    for env in range(5):
        lengths = ((episode, LENGTHS[(env + episode) % 5]) for episode in itertools.count())
        expected = ((episode, t, t + 1 == n) for episode, n in lengths for t in range(n))
        for step, (episode, t, last) in zip(steps, expected, strict=False):
            assert step.obs["obs"][env].tolist() == [env, episode, t]
            assert step.next_obs["obs"][env].tolist() == [env, episode, t + 1]
            assert step.reward[env] == 10 * (t + 1) + env % 3
            assert step.terminated[env] == (last and episode % 2 == 0)
            assert step.truncated[env] == (last and episode % 2 == 1)
    assert collector.steps == 200


@pytest.mark.parametrize("mode", list(gym.vector.AutoresetMode))
def test_a_vector_env_with_its_own_autoreset_is_refused(mode):
    with pytest.raises(SettingError, match="return one env, and set n_envs"):
        collector_for(lambda: gym.vector.SyncVectorEnv([Counting] * 2, autoreset_mode=mode))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_round_is_exactly_its_episodes_each_played_to_the_end(workers):
    collector = collector_for(Counting, 3, round_size=7, workers=workers)
    for finished in (7, 14):
        advance(collector)
        while len(collector.live):
            advance(collector)
        assert sorted(episode.number for episode in collector.finished) == list(range(finished))
        assert collector.steps == sum(episode.length for episode in collector.finished)
    collector.envs.close()


def test_an_endless_episode_is_cut_at_the_cap_and_marked():
    collector = collector_for(Endless, round_size=1)
    while not collector.finished:
        step = advance(collector)
    assert collector.finished == [(0, EPISODE_CAP, EPISODE_CAP, True)]
    assert step.truncated[0] and not step.terminated[0]


def test_clipping_is_for_the_learner_only():
    collector = collector_for(lambda: Counting((3,)), clip_rewards=True)
    assert [advance(collector).reward[0] for _ in range(3)] == [1, 1, 1]
    assert collector.finished[0].score == 60


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda o, r, *rest: (o, np.nan, *rest), "at step 9, env 0: the reward is nan"),
        (lambda o, r, *rest: (o, -np.inf, *rest), "the reward is -inf"),
        (lambda o, r, *rest: (o, None, *rest), "the reward must be one number"),
        (lambda o, r, *rest: (o, np.ones(2), *rest), "the reward must be one number"),
        (lambda o, *rest: (o * np.inf, *rest), "at step 9, env 0: obs holds -?inf"),
        (lambda o, *rest: (o[:1], *rest), r"shape \(1,\), but its space declares \(4,\)"),
        (lambda o, *rest: (0.5, *rest), r"shape \(\)"),
        (lambda o, *rest: (None, *rest), "obs must be numbers"),
        (lambda o, r, a, b, info: (o, r, a, info), "four values, as in the old Gym"),
    ],
)
def test_a_broken_step_names_the_step_env_and_cause(fault, message):
    collector = collector_for(lambda: Faulty(fault), 2)
    with pytest.raises(EnvError, match=message):
        for _ in range(5):
            advance(collector)
    assert collector.steps == 8


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (spaces.Box(0, 255, (2,), np.uint8), np.array([0.7, 0]), "holds 0.7, but .* uint8"),
        (spaces.Box(0, 255, (2,), np.uint8), np.array([300, 0]), "holds 300, but .* uint8"),
        (spaces.Discrete(3, start=-1), 2, "holds 2, which is outside"),
        (spaces.Dict(a=spaces.Discrete(2)), {"b": 0}, r"has no obs\['a'\]"),
        (spaces.Dict(a=spaces.Box(0, 1, (1,))), {"a": [np.nan]}, r"obs\['a'\] holds nan"),
    ],
)
def test_an_observation_that_its_space_cannot_hold_is_an_error(space, value, message):
    with pytest.raises(EnvError, match=message):
        advance(collector_for(lambda: Contextual(space, lambda k: value)))


def test_float64_for_float32_is_fine():
    env = lambda: Contextual(spaces.Box(0, 1, (1,), np.float32), lambda k: np.array([0.1]))  # noqa: E731
    assert advance(collector_for(env)).obs["obs"][0, 0] == np.float32(0.1)


def test_the_old_reset_is_named():
    class Old(Endless):
        def reset(self, *, seed=None, options=None):
            return 0

    with pytest.raises(EnvError, match=r"reset must return \(observation, info\)"):
        collector_for(Old)


def test_an_all_false_mask_in_a_live_state_is_an_error():
    class Stuck(Masked):
        def mask(self):
            return np.array([0, 1, 1]) * (self.t == 0)

    with pytest.raises(EnvError, match="allows no action"):
        advance(collector_for(Stuck), 1)


def test_a_mask_that_only_step_gives_is_an_error():
    collector = collector_for(lambda: Faulty(lambda *r: (*r[:4], {"action_mask": [1, 0]}), at=1))
    with pytest.raises(EnvError, match="the first reset gave none"):
        advance(collector)


def test_copies_share_no_argument_that_they_could_edit():
    first, second = collector_for(Counting, 2, env_kwargs={"lengths": [2]}).envs.envs
    first.lengths[0] = 9
    assert second.lengths == [2]


def test_a_time_limit_replaces_the_registered_one_or_says_why_not():
    assert collector_for("MountainCar-v0", max_episode_steps=999).task.episode_limit == 999
    with pytest.raises(SettingError, match="cannot lift the limit of 200"):
        collector_for(lambda: gym.make("MountainCar-v0"), max_episode_steps=999)


def test_a_factory_that_shares_one_env_is_refused():
    env = gym.make("CartPole-v1")
    with pytest.raises(SettingError, match="the same env every time"):
        collector_for(lambda: env, 2)


@pytest.mark.parametrize("fault", [explode, die])
def test_a_failing_worker_is_reported_and_none_is_left(fault):
    before = set(psutil.Process().children())
    collector = collector_for(lambda: Faulty(fault), 4, workers=2)
    with pytest.raises(EnvError) as caught:
        for _ in range(5):
            advance(collector)
    collector.envs.close()
    if fault is explode:
        assert isinstance(caught.value, EnvCrash) and "in explode" in caught.value.trace
        assert "env 0: ZeroDivisionError: the simulator broke" in str(caught.value)
    else:
        assert "envs 0 to 1 died with exit code 7" in str(caught.value)
    assert set(psutil.Process().children()) <= before
