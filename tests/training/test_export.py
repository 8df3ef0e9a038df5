import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from helpers import ROOT, train
from toy_envs import Contextual

import canter
from canter.errors import FileError
from canter.scripts.main import main

TREE = spaces.Dict(
    b=spaces.Box(0, 255, (2, 8, 8), np.uint8),
    a=spaces.Tuple([spaces.Discrete(3, start=2), spaces.Box(0, 9e9, (2,), np.float64)]),
)


def tree():
    return Contextual(
        TREE,
        lambda _: TREE.sample(),
        spaces.MultiDiscrete([2, 3], start=[4, -1]),
        lambda k, a: a[0],
    )


@pytest.mark.parametrize(
    ("agent", "env", "settings"),
    [
        ("rainbow", "Taxi-v4", {}),
        ("ppo", tree, {"recurrent": "lstm"}),
        ("sac", "Pendulum-v1", {}),
        ("sarsa", "MountainCar-v0", {}),
    ],
)
def test_onnxruntime_takes_the_policys_actions_on_raw_observations(agent, env, settings):
    policy = train(agent, env, 700, **settings).policy
    names = canter.export(policy, "p.onnx")
    session, game = onnxruntime.InferenceSession("p.onnx"), policy.make_env()
    (obs, info), state = game.reset(seed=0), np.zeros((1, policy.network.state_size), np.float32)
    for _ in range(25):
        mask = info.get("action_mask")
        feed = {x.key: np.array([x.find(obs)], x.dtype) for x in policy.task.observations.leaves}
        feed |= {"state": state, "mask": np.array([mask], bool)}
        outputs = dict(
            zip(
                (x.name for x in session.get_outputs()),
                session.run(None, {n: feed[n] for n in names}),
                strict=True,
            )
        )
        if "q_values" in outputs:
            assert outputs["q_values"][0] == pytest.approx(policy.q_values(obs, mask), abs=1e-3)
        action, state = policy.act(obs, mask), outputs.get("next_state", state)
        assert outputs["action"][0] == pytest.approx(action, abs=1e-4)
        obs, _, _, _, info = game.step(action)


def test_the_command_names_no_path_of_this_machine_and_overwrites_nothing(tmp_path):
    run = train("dqn", "CartPole-v1")
    assert main(["export", str(run.path), "--out", "p.onnx"]) == 0
    assert str(ROOT).encode() not in (tmp_path / "p.onnx").read_bytes()
    obs = np.stack([gym.make("CartPole-v1").reset(seed=s)[0] for s in range(100)])
    assert (
        onnxruntime.InferenceSession("p.onnx").run(["action"], {"obs": obs})[0]
        == run.policy.predict(obs)[0]
    ).all()
    with pytest.raises(FileError, match="exists already"):
        canter.export(run.policy, "p.onnx")
