"""From a policy to data, and from fitted models back to agents."""

import shutil

import numpy as np
import pytest
from gymnasium import spaces
from helpers import fit, own, rows, same, takes, train
from toy_envs import Counting, Masked, NumberedFrames, bandit

import canter
from canter.errors import FileError, SettingError
from canter.scripts.main import main


@pytest.mark.parametrize("steps", [20, 5003])
def test_a_recording_holds_real_transitions_in_order(steps):
    canter.collect(train("dqn", Counting, 600).policy, "d.npz", steps, epsilon=1)
    d = dict(np.load("d.npz"))
    assert len(d["obs"]) == steps and (d["next_obs"] - d["obs"] == [0, 0, 1]).all()
    assert (d["reward"] == 10 * d["next_obs"][:, 2] + d["action"]).all() and set(d["action"]) == {
        0,
        1,
        2,
    }
    over = d["terminated"] | d["truncated"]
    assert over[-1] and (np.diff(d["episode"]) == over[:-1]).all()
    assert (d["obs"][1:] == d["next_obs"][:-1])[~over[:-1]].all()
    with pytest.raises(FileError, match="exists already"):
        canter.collect(train("dqn", Counting, 600).policy, "d.npz")


def test_an_expert_is_cloned_from_the_command_line(capsys):
    expert = train("ppo", "CartPole-v1", 20_000, eval_interval=2000, stop_at=500, eval_episodes=20)
    assert (
        main(["collect", str(expert.path), "--out", "d.npz", "--steps", "5000", "--epsilon", "0.1"])
        == 0
    )
    assert main(["fit", "clone", "d.npz", "--out", "a", "--epochs", "10"]) == 0
    assert (
        main(["watch", "a", "--video", "a.mp4"])
        == main(["predict", "a", "d.npz", "--out", "a.csv"])
        == 0
    )
    assert canter.evaluate(canter.load("a")).mean >= 475


def test_masks_and_continuous_actions_are_cloned():
    masked = fit(
        "clone", canter.collect(train("dqn", Masked).policy, steps=400, epsilon=0.3), epochs=20
    )
    assert canter.evaluate(masked.model, Masked).mean == 2
    expert = train(
        "td3", bandit(spaces.Box(10, 20, (2,)), lambda k, a: -abs(a - 13 - 4 * k).sum())
    ).policy
    clone = fit("clone", canter.collect(expert, steps=400), epochs=60).model
    assert clone.predict([0, 1])[0] == pytest.approx(expert.predict([0, 1])[0], abs=0.1)


@pytest.mark.parametrize("name", ["reinforce", "dqn", "pqn", "a2c", "ppo", "sac"])
def test_an_agent_starts_as_the_clone_plays_and_resumes_without_it(name):
    env = "CartPole-v1" if takes(name, spaces.Discrete) else "toy_envs:SlidingPole-v0"
    clone = fit(
        "clone", canter.collect(train("ppo", env, 1024).policy, steps=600), epochs=10, net_arch=[24]
    )
    started, obs = [], np.random.default_rng(0).normal(0, 0.1, (50, 4))
    note = [lambda status: started.append(status.policy.predict(obs)[0])]
    run = train(name, env, 1000, init_from=clone.path, callbacks=note)
    expected = clone.model.predict(obs)[0]
    assert rows(run.path)[0]["step"] == 0 and run.policy.network.config.net_arch == (24,)
    assert started[0] == pytest.approx(expected, abs=0.25 if name == "sac" else 0)
    shutil.rmtree(clone.path)
    assert canter.resume(run, 1500, progress=False).steps >= 1500


def test_ppo_improves_on_a_poor_clone():
    poor = train("a2c", "CartPole-v1", 9000, stop_at=40, eval_interval=128).policy
    clone = fit("clone", canter.collect(poor, steps=2000), epochs=10)
    better = train("ppo", "CartPole-v1", 12_000, init_from=clone.path, eval_interval=3000)
    assert better.score > 2 * canter.evaluate(clone.model).mean


def test_what_cannot_start_a_run_is_named():
    source = train("dqn", "CartPole-v1").path
    for name, env, settings, words in [
        ("dqn", "Acrobot-v1", {}, "the policy reads"),
        ("dqn", "CartPole-v1", {"net_arch": [7]}, "differs from this agent's"),
        ("rainbow", "CartPole-v1", {"distributional": "c51"}, "same kind"),
    ]:
        with pytest.raises(SettingError, match=words):
            train(name, env, init_from=source, **settings)


@pytest.mark.parametrize(
    ("model", "name", "frozen"), [("vae", "dqn", True), ("autoencoder", "ppo", False)]
)
def test_a_fitted_encoder_travels_with_the_policy(model, name, frozen):
    frames = canter.collect(train("dqn", NumberedFrames, 600).policy, steps=200)
    source = fit(model, frames, epochs=2)
    run = train(
        name,
        NumberedFrames,
        encoder=source.path,
        freeze_encoder=frozen,
        **own(name, buffer_size=500),
    )
    with pytest.raises(SettingError, match=r"reads arrays of shape \(6, 6\)"):
        train(name, "CartPole-v1", encoder=source.path)
    shutil.rmtree(source.path)
    canter.resume(run, 2100, env=NumberedFrames, progress=False)
    encoder = canter.load(run.path, last=True).network.fitted
    assert same(encoder.state_dict(), source.model.encoder().state_dict()) == frozen
