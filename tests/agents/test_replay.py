import numpy as np
import pytest
from helpers import advance, build, collector_for, drive
from hypothesis import given
from hypothesis import strategies as st
from toy_envs import Counting, NumberedFrames

from canter.agents.parts.replay import Replay, bytes_needed
from canter.agents.parts.samplers import Uniform
from canter.agents.parts.storage import FrameStorage
from canter.envs.recipe import Recipe, env_config


def replay_for(collector, capacity, **settings):
    sampler = Uniform(np.random.default_rng(0))
    return Replay(
        collector.task, sampler, capacity=capacity, n_envs=collector.envs.count, **settings
    )


def by_definition(history, t, env, n, gamma):
    """The n-step return from step t of a plain list: (reward, discount, next observation)."""
    reward = 0.0
    for k, step in enumerate(history[t : t + n]):
        reward += gamma**k * step.reward[env]
        if step.terminated[env] or step.truncated[env]:
            break
    return reward, 0.0 if step.terminated[env] else gamma ** (k + 1), step.next_obs["obs"][env]


ENVS = {
    "vectors": (Counting, {}),
    "frames": (NumberedFrames, {}),
    "stacks": (NumberedFrames, {"frame_stack": 5}),
    "zero-padded": (
        NumberedFrames,
        {"wrappers": [{"FrameStackObservation": {"stack_size": 3, "padding_type": "zero"}}]},
    ),
}


@pytest.mark.parametrize("share_frames", [True, False])
@pytest.mark.parametrize("kind", ENVS)
@given(
    n_envs=st.integers(1, 4),
    n=st.integers(1, 6),
    spare=st.integers(0, 30),
    steps=st.integers(1, 90),
    lengths=st.lists(st.integers(1, 25), min_size=1, max_size=4),
    reload_at=st.integers(0, 90),
)
def test_every_row_equals_a_plain_list(
    kind, share_frames, n_envs, n, spare, steps, lengths, reload_at
):
    env, settings = ENVS[kind]
    collector = collector_for(lambda: env(lengths), n_envs, **settings)
    options = {"gamma": 0.7, "n_steps": n, "share_frames": share_frames}
    replay, history = replay_for(collector, n_envs * n + spare, **options), []
    for t in range(steps):
        if t == reload_at:
            state, replay = replay.state_dict(), replay_for(collector, replay.capacity, **options)
            replay.load_state_dict(state)
        history.append(advance(collector, (t + np.arange(n_envs)) % 3))
        replay.add(history[-1])

    assert len(replay) == min(steps * n_envs, replay.capacity)
    numbers = np.arange(steps * n_envs)[-len(replay) :]
    batch = replay.rows(numbers % replay.capacity)
    for row, (t, env) in enumerate(zip(*np.divmod(numbers, n_envs), strict=True)):
        reward, discount, next_obs = by_definition(history, t, env, n, 0.7)
        assert np.array_equal(batch.obs["obs"][row], history[t].obs["obs"][env])
        assert np.array_equal(batch.next_obs["obs"][row], next_obs)
        assert batch.action[row, 0] == history[t].action[env]
        assert (batch.reward[row], batch.discount[row]) == pytest.approx((reward, discount))


@pytest.mark.parametrize("earlier", [0, 2, 4], ids="{} steps in".format)
@pytest.mark.parametrize(("terminated", "discount"), [(False, 0.25), (True, 0.0)])
def test_n_step_return_on_worked_numbers(terminated, discount, earlier):
    """n = 3, γ = 0.5, rewards 1 and 2, then the end: 2 + 0.25·V(last), or 2 if it terminated."""
    collector = collector_for(lambda: Counting((2,)))
    replay = replay_for(collector, 3, gamma=0.5, n_steps=3)
    for t in range(earlier + 2):
        last = np.array([t % 2 == 1])
        ending = {"terminated": last & terminated, "truncated": last & (not terminated)}
        replay.add(advance(collector)._replace(reward=np.array([1.0 + t % 2]), **ending))
    batch = replay.rows(np.array([earlier % 3]))
    assert (batch.reward[0], batch.discount[0], batch.next_obs["obs"][0, 2]) == (2, discount, 2)


def test_closed_returns_take_in_no_more_steps():
    collector = collector_for(lambda: Counting((9,)), 2)
    replay = replay_for(collector, 20, gamma=1.0, n_steps=3)
    replay.add(advance(collector))
    replay.close_returns(np.array([True, False]))
    replay.add(advance(collector))
    assert replay.rows(np.arange(2)).reward.tolist() == [10, 30]


def test_sampling_is_uniform_over_what_is_held():
    collector = collector_for(lambda: Counting((99,)))
    replay = replay_for(collector, 10, gamma=0.5)
    for held in (range(4), range(4, 14)):
        for _ in held:
            replay.add(advance(collector))
        drawn = replay.sample(50_000).obs["obs"][:, 2].astype(int)
        values, counts = np.unique(drawn, return_counts=True)
        assert values.tolist() == list(held)
        assert counts / 50_000 == pytest.approx(1 / len(held), abs=0.007)


def test_pictures_that_share_nothing_still_come_back_whole():
    frames = np.random.default_rng(0).integers(256, size=(300, 2, 2, 3, 5, 5), dtype=np.uint8)
    storage = FrameStorage(100, (3, 5, 5), np.uint8, depth=3, n_envs=2)
    for t, (obs, next_obs) in enumerate(frames):
        storage.put(slice(2 * t % 100, 2 * t % 100 + 2), obs, next_obs)
    for successor in (0, 1):
        expected = frames[250:, successor].reshape(100, 3, 5, 5)
        assert np.array_equal(storage.get(np.arange(100), successor), expected)


def test_each_frame_is_kept_once_and_memory_is_flat():
    collector = collector_for(lambda: NumberedFrames((200,)), 4, frame_stack=4, image_layout="chw")
    replay, sizes = replay_for(collector, 4000, gamma=0.5), []
    for _ in range(4):
        for _ in range(1500):
            replay.add(advance(collector))
        sizes.append(len(replay.storages["obs"].frames))
    assert sizes[1] == sizes[-1] < 4000 * 1.07


def test_a_million_atari_steps_fit_in_seven_and_a_half_gigabytes():
    task = Recipe("PongNoFrameskip-v4", env_config({})).task
    assert 10**6 * 84 * 84 < bytes_needed(task, 10**6) <= 7.5e9


@pytest.mark.parametrize(("first", "expected"), [(5, [5, 4, 3, 2, 2]), (1, [1] * 5)])
def test_returns_shorten_to_final_n_steps_and_never_grow(first, expected):
    fall = {"n_steps": first, "final_n_steps": 2, "n_steps_fall": 90}
    agent, collector = build("dqn", lambda: Counting([500]), gamma=0.5, cut_returns=False, **fall)
    drive(agent, collector, 150)
    batch = agent.replay.rows(np.arange(0, 150, 30))
    assert (-np.log2(batch.discount)).tolist() == expected
