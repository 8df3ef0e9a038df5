import os
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from helpers import home, rows, suited, train
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from toy_envs import Bonus, Endless

import canter
from canter.envs.collector import EPISODE_CAP
from canter.errors import SettingError


class ShortOrLong(Endless):
    """Lasts 1 step or 19, on a coin, and pays a random amount near 1 a step."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.choice([1, 19])
        return 0, {}

    def step(self, action):
        self.left -= 1
        return 0, self.np_random.uniform(0.99, 1.01), self.left == 0, False, {}


def test_parallel_evaluation_does_not_favour_short_episodes(learner):
    policy = train(learner, suited(learner, ShortOrLong)).policy
    parallel, serial = (canter.evaluate(policy, episodes=400, n_envs=n) for n in (256, 1))
    assert parallel == serial and parallel.mean == pytest.approx(10, abs=1)
    assert canter.evaluate(policy, episodes=400, seed=1).returns != serial.returns


def test_the_score_comes_from_fresh_episodes(learner):
    run = train(learner, suited(learner, ShortOrLong), eval_interval=300)
    assert run.score not in [row["return"] for row in rows(run.path) if row["kind"] == "eval"]


def test_an_endless_episode_is_cut_and_marked(capsys):
    train("dqn", Endless, eval_episodes=1, score_episodes=1)
    assert capsys.readouterr().err.count("set max_episode_steps") == 1
    result = canter.evaluate(train("dqn", ShortOrLong).policy, Endless, episodes=1)
    assert (result.returns, result.cut) == ([EPISODE_CAP], [True])


def test_evaluation_uses_the_runs_arguments_and_wrappers(learner):
    settings = {"env_kwargs": {"sutton_barto_reward": True}, "max_episode_steps": 3}
    run = train(
        learner, home(learner), wrappers=[{"toy_envs:Bonus": {"amount": 5}}, Bonus], **settings
    )
    policy = canter.load(run.path)
    for env in (None, home(learner), policy.make_env, policy.make_env()):
        assert canter.evaluate(policy, env, episodes=2).mean == run.score == 18


def test_python_objects_must_be_passed_again_to_rebuild_the_env():
    wrappers = [lambda env: Bonus(env, 2)]
    run = train("dqn", "CartPole-v1", wrappers=wrappers, max_episode_steps=3)
    with pytest.raises(SettingError, match=r"pass wrappers=\.\.\. again"):
        canter.evaluate(canter.load(run.path), "CartPole-v1")
    assert (
        canter.evaluate(run.policy).mean
        == canter.evaluate(canter.load(run.path, wrappers=wrappers)).mean
        == 9
    )


def test_an_env_that_does_not_fit_is_named():
    with pytest.raises(SettingError, match=r"the policy reads Box.*but this env gives Box"):
        canter.evaluate(train("dqn", "CartPole-v1").policy, "Acrobot-v1")


def test_the_policy_file_alone_acts_the_same_and_speaks_sb3s_protocol(learner):
    run = train(learner, home(learner), 3000)
    shutil.copy(run.path / "policy.safetensors", "alone")
    shutil.rmtree(run.path)
    policy, obs = canter.load("alone"), np.random.default_rng(0).normal(0, 0.2, (50, 4))
    assert policy.predict(obs)[0] == pytest.approx(np.array([*map(run.policy.act, obs)]), abs=1e-5)
    assert policy.predict(obs[0])[0].shape == policy.task.actions.space.shape
    assert evaluate_policy(policy, make_vec_env(home(learner), 2, seed=0), 4)[0] > 8
    for bad in ([0, 0, 0], [0, 0, 0, np.nan], obs):
        with pytest.raises(SettingError, match=r"obs (has shape|holds nan)"):
            policy.act(bad)


MODULE = (
    "import gymnasium; open('imported', 'w'); gymnasium.register('Planted-v0', 'toy_envs:Masked')"
)


def test_a_stored_name_is_imported_only_to_rebuild_the_env_and_never_from_the_run(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("planted.py").write_text(MODULE)
    run = train("dqn", "planted:Planted-v0").path.resolve()
    del sys.modules["planted"], gym.registry["Planted-v0"], sys.path[-1]
    shutil.move("planted.py", run)
    monkeypatch.chdir(run)
    policy = canter.load(".")
    for rebuild in (
        policy.make_env,
        lambda: canter.resume("."),
        lambda: canter.train(config="config.yaml"),
    ):
        with pytest.raises(SettingError, match="lies inside the run folder"):
            rebuild()
    assert not Path("imported").exists()
    (
        run / "canter.json"
    ).unlink()  # now it is just a folder with a policy file and the user's module
    assert canter.evaluate(canter.load("policy.safetensors")).mean == 2


@pytest.mark.parametrize("name", ["a.mp4", "folder/b.GIF"])
def test_a_video_has_a_frame_for_each_step(name):
    result = canter.watch(train("dqn", "CartPole-v1", max_episode_steps=6).policy, name, episodes=2)
    about, *frames = imageio_ffmpeg.read_frames(name)
    assert about["size"] == (600, 400) and len(frames) == sum(result.lengths) == 12
    assert frames[0] != frames[5]


def test_a_window(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert canter.watch(train("dqn", "CartPole-v1", max_episode_steps=3).policy).lengths == [3]
    with pytest.raises(SettingError, match="no 'human' render mode"):
        canter.watch(train("dqn", ShortOrLong).policy)


def test_filming_without_a_display_is_quiet_and_leaves_the_environment(monkeypatch, capfd):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "XDG_RUNTIME_DIR"):
        monkeypatch.delenv(name, raising=False)
    canter.watch(train("value-iteration", "FrozenLake-v1").policy, "play.mp4")
    assert "XDG_RUNTIME_DIR" not in capfd.readouterr().err
    assert "SDL_VIDEODRIVER" not in os.environ
