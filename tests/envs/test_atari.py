import numpy as np
import pytest
from helpers import advance, collector_for, rows, train

import canter
from canter.envs.native_atari import NativeAtari
from canter.envs.recipe import Recipe, env_config
from canter.errors import EnvError, SettingError

BREAKOUT = "BreakoutNoFrameskip-v4"
both_pipelines = pytest.mark.parametrize("native", [True, False], ids=["native", "wrappers"])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"crop": True, "fire_reset": False},
        {"frame_stack": 1, "frame_skip": 3},
        {"frame_skip": 1},
    ],
    ids=str,
)
def test_native_equals_the_wrappers(settings):
    native = collector_for(BREAKOUT, noop_max=0, **settings)
    wrapped = collector_for(BREAKOUT, noop_max=0, native=False, **settings)
    assert isinstance(native.envs, NativeAtari) and not isinstance(wrapped.envs, NativeAtari)
    rng = np.random.default_rng(0)
    while len(native.finished) < 2:
        action = rng.integers(4)
        a, b = advance(native, action), advance(wrapped, action)
        for ours, theirs in ((a.obs, b.obs), (a.next_obs, b.next_obs)):
            if ours is a.next_obs and native.journal.lengths[0] == 0:
                continue  # after the game's end the picture is stale, and nothing reads it
            assert ours["obs"].shape == theirs["obs"].shape
            assert np.abs(ours["obs"].astype(int) - theirs["obs"]).max() <= 1  # resize's rounding
        assert (a.reward, a.terminated, a.truncated) == (b.reward, b.terminated, b.truncated)
    assert native.finished == wrapped.finished


@both_pipelines
def test_lives_and_clipping_reach_the_learner_but_never_the_score(native):
    """Space Invaders has three lives, and pays 5 to 30 points an invader."""
    game = {"native": native, "noop_max": 0}
    collector = collector_for("SpaceInvadersNoFrameskip-v4", clip_rewards=True, **game)
    plain = canter.make_env("SpaceInvadersNoFrameskip-v4", noop_max=0)
    plain.reset(seed=0)
    steps, score = [], 0
    while not collector.finished:
        steps.append(advance(collector, 1))
        score += plain.step(1)[1]
    assert collector.finished[0].score == score > 5 * sum(step.reward[0] for step in steps) > 0
    lost = [i for i, step in enumerate(steps) if step.terminated[0]]
    assert len(lost) == 3
    for i in lost[:2]:  # the game goes on, with no reset
        assert np.array_equal(steps[i].next_obs["obs"], steps[i + 1].obs["obs"])


def test_logs_and_evaluation_use_whole_raw_games():
    settings = {"n_envs": 2, "learning_starts": 1900, "buffer_size": 2000, "eval_episodes": 1}
    run = train(
        "dqn", "SpaceInvadersNoFrameskip-v4", 2000, score_episodes=1, log_interval=2, **settings
    )
    games = [row for row in rows(run.path) if row["kind"] == "train" and "return" in row]
    assert games and all(game["return"] % 2.5 == 0 and game["length"] > 250 for game in games)
    assert max(game["return"] for game in games) >= 50 and run.score % 5 == 0


@both_pipelines
@pytest.mark.parametrize(("env", "sticky"), [("ALE/Pong-v5", 0.25), ("PongNoFrameskip-v4", 0.0)])
def test_four_frames_a_step_and_sticky_actions_as_the_id_says(env, sticky, native):
    limit = {"max_num_frames_per_episode": 800}
    collector = collector_for(env, 2, native=native, noop_max=0, fire_reset=False, env_kwargs=limit)
    steps = [advance(collector, 2 + i % 2) for i in range(200)]
    assert [episode.length for episode in collector.finished] == [200, 200]
    assert steps[-1].truncated.all() and not steps[-1].terminated.any()
    seeds_differ = any(not np.array_equal(*step.obs["obs"]) for step in steps)
    assert seeds_differ == bool(sticky)


@both_pipelines
def test_no_ops_vary_the_start(native):
    collector = collector_for("PongNoFrameskip-v4", 4, native=native)
    final = [advance(collector) for _ in range(25)][-1].obs["obs"]
    assert len({frames.tobytes() for frames in final}) > 1


def test_a_policy_that_never_fires_stops_at_the_frame_limit():
    limit = {"max_num_frames_per_episode": 2000}
    collector = collector_for(BREAKOUT, 2, round_size=2, env_kwargs=limit, fire_reset=False)
    while len(collector.finished) < 2:
        advance(collector, 0)
    assert all(episode.cut and episode.length <= 500 for episode in collector.finished)


@both_pipelines
def test_each_life_is_served_for_a_policy_that_never_fires(native):
    limit = {"max_num_frames_per_episode": 4000}
    collector = collector_for(BREAKOUT, 2, round_size=4, env_kwargs=limit, native=native)
    while len(collector.finished) < 4:
        advance(collector, 0)
    assert not any(episode.cut for episode in collector.finished)


def test_make_env_gives_the_stack_and_native_serves_only_where_it_can():
    assert canter.make_env("ALE/Pong-v5").reset(seed=0)[0].shape == (4, 84, 84)
    assert canter.make_env("ALE/Pong-v5", env_kwargs={"obs_type": "ram"}).reset()[0].shape == (128,)
    assert Recipe(BREAKOUT, env_config({"crop": True})).native
    for settings in (
        {"wrappers": ["ClipAction"]},
        {"env_kwargs": {"mode": 4}},
        {"max_episode_steps": 9},
    ):
        assert not Recipe(BREAKOUT, env_config(settings)).native


def test_an_action_out_of_range_raises_where_ale_would_hang():
    with pytest.raises(EnvError, match="from 0 to 3"):
        advance(collector_for(BREAKOUT), 4)


def test_settings_that_would_be_ignored_are_refused():
    with pytest.raises(SettingError, match="set frame_skip"):
        canter.make_env("ALE/Pong-v5", env_kwargs={"frameskip": 2})
    with pytest.raises(SettingError, match="crop is for Atari"):
        canter.make_env("CartPole-v1", crop=True)
