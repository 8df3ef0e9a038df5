import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import DEVICES, build, drive, home, own, same, train, weights
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from toy_envs import Contextual

import canter
from canter.agents.dqn import DQN
from canter.errors import SettingError
from canter.runtime.capture import Captured
from canter.training.plan import resolve

CPU = torch.device("cpu")


def copied(narrow, spoil):
    wide = narrow.float()
    place = torch.empty_like(wide)
    if spoil:
        narrow.neg_()
    torch._foreach_copy_([place], [wide])
    return place


STEPS = [
    lambda x, y: x + y,
    lambda x, y: x.sub(y, alpha=2),
    lambda x, y: (x * 0.5).mul_(y[0]),
    lambda x, y: x / (y.abs() + 1),
    lambda x, y: x.tanh().exp(),
    lambda x, y: (-x).relu(),
    lambda x, y: x.clone().clamp_(-0.5, 0.25),
    lambda x, y: x.clamp(max=y),
    lambda x, y: x @ (y.T @ y).tanh(),
    lambda x, y: torch.addmm(y[0], x, y.T @ y),
    lambda x, y: torch.baddbmm(y, x.expand(2, -1, -1), (y.T @ y).expand(2, -1, -1))[1],
    lambda x, y: x + y.sum(0),
    lambda x, y: x + y.mean(1, keepdim=True),
    lambda x, y: x + y.T.mean(-1),
    lambda x, y: x + y.mean() + y[None].sum((0, 2))[:, None],
    lambda x, y: x.T.contiguous().t_(),
    lambda x, y: torch.zeros_like(x).add_(y),
    lambda x, y: x + torch.tensor(1.0).add_(y[0, 0]),
    lambda x, y: torch.cat([x, y]).split(len(x))[1],
    lambda x, y: nn.functional.layer_norm(torch.cat([x, y, y + 3], 1), [3 * x.shape[1]])[:, ::3],
    lambda x, y: x + y.double().sin().float(),
    lambda x, y: x + torch.rand(x.shape),
    lambda x, y: x * y[:1, :1],
    lambda x, y: copied(torch.rand(x.shape).bfloat16(), spoil=False),
    lambda x, y: copied(torch.rand(x.shape).T.bfloat16(), spoil=True).T,
]


@given(
    st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 9), st.integers(0, 9)), max_size=8),
    st.tuples(st.sampled_from([1, 2, 70]), st.sampled_from([1, 3, 70])),
)
def test_any_program_repeats_as_it_runs(program, shape):
    def function(data):
        values = [data["a"], data["b"]]
        for step, i, j in program:
            values.append(step(values[i % len(values)], values[j % len(values)]).tanh())
        return values[-1], values[len(values) // 2], data["a"].argmax(1)

    captured, rng = Captured(function, CPU), np.random.default_rng(0)
    for seed, keys in enumerate(["ab", "ab", "ba", "ab"]):
        data = {key: rng.normal(size=shape).astype("f") for key in keys}
        torch.manual_seed(seed)
        expected = function({key: torch.from_numpy(x) for key, x in data.items()})
        torch.manual_seed(seed)
        torch.testing.assert_close(captured(data), expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("function", [lambda x: x * x.sum().item(), lambda x: x[x > 0]])
def test_a_branch_on_values_is_refused(function):
    with pytest.raises(SettingError, match="cannot be captured"):
        Captured(function, CPU)(np.ones(3, "f"))


SWITCHES = [
    {},
    {"double": True, "prioritized": True, "noisy": True, "distributional": "c51"},
    {
        "distributional": "quantile",
        "ent_coef": 0.1,
        "clip_final_fraction": 0.1,
        "layer_norm": False,
    },
]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("switches", SWITCHES)
def test_captured_equals_eager_while_schedules_move(neural, switches, device):
    settings = {"learning_starts": 64, "batch_size": 16, "rollout_steps": 32, "batch_episodes": 4}
    settings |= {"net_arch": (16,), "n_epochs": 2, "optimizer_eps": 1e-3} | switches
    agents = []
    for capture in (False, True):
        torch.manual_seed(0)
        runtime = {"capture": capture, "device": device}
        agent, collector = build(
            neural, home(neural), 4, runtime, None, 400, **own(neural, **settings)
        )
        drive(agent, collector, 400)
        agents.append(agent)
    assert agents[0].updates == agents[1].updates > 1
    torch.testing.assert_close(*(x.network.state_dict() for x in agents), atol=1e-4, rtol=1e-4)
    assert agents[0].metrics() == pytest.approx(agents[1].metrics(), abs=1e-3, rel=1e-3)


def pictures():
    space = spaces.Box(0, 255, (2, 6, 6), np.uint8)
    return Contextual(space, lambda k: np.arange(72, dtype=np.uint8).reshape(2, 6, 6) * (k + 1))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("agent", ["dqn", "ppo"])
def test_pictures_on_the_device_change_nothing_and_resume(agent, device):
    settings = {"learning_starts": 64, "buffer_size": 128, "rollout_steps": 64, "batch_size": 16}
    settings = own(agent, **settings) | {"device": device, "capture": True, "schedule_steps": 600}
    plain = train(agent, pictures, 600, **settings)
    half = train(agent, pictures, 300, resident=True, **settings)
    assert canter.resume(half.path, 600, env=pictures, progress=False).updates == plain.updates > 0
    exact = {"atol": 0, "rtol": 0} if device == "cpu" else {"atol": 1e-3, "rtol": 1e-3}
    torch.testing.assert_close(weights(half.path), weights(plain.path), **exact)


class Annealed(DQN):
    def loss(self, batch):
        loss, logged = super().loss(batch)
        return loss * (1 - self.progress), logged


@pytest.mark.parametrize(
    ("given", "captured"),
    [
        ({}, True),
        ({"agent": Annealed}, False),
        ({"agent": Annealed, "capture": True}, True),
        ({"encoder": nn.Linear(4, 8)}, False),
        ({"recurrent": "gru"}, False),
        ({"compile": True}, False),
    ],
)
def test_only_code_that_is_known_to_be_steady_is_captured_unasked(given, captured):
    plan = resolve({"agent": "dqn", "env": "CartPole-v1", "device": "cpu"} | given, {})
    assert plan.make_runtime().capture == captured


@pytest.mark.parametrize("other", [{"compile": True}, {"recurrent": "lstm"}])
def test_what_cannot_be_captured_says_so(other):
    with pytest.raises(SettingError, match="capture"):
        train("dqn", "CartPole-v1", capture=True, **other)


def test_act_follows_the_weights_in_copies_and_in_threads():
    policy = train("sac", "Pendulum-v1", 600).policy
    observations = np.random.default_rng(0).normal(size=(400, 3)).astype("f")

    def agrees(policy):
        with ThreadPoolExecutor(4) as pool:
            actions = [policy.act(observations[0]), *pool.map(policy.act, observations[1:])]
        return np.allclose(actions, policy.predict(observations)[0], atol=1e-5)

    assert agrees(policy)
    for other in (copy.deepcopy(policy), pickle.loads(pickle.dumps(policy)), policy):
        before = copy.deepcopy(other.network.state_dict())
        flat = nn.utils.parameters_to_vector(other.network.parameters())
        nn.utils.vector_to_parameters(-flat, other.network.parameters())
        assert agrees(other) and not same(before, other.network.state_dict())


def negated(network):
    return {name: -x if "head" in name else x for name, x in network.state_dict().items()}


@pytest.mark.parametrize(
    "edit",
    [
        lambda p: p.network.load_state_dict(negated(p.network), assign=True),
        lambda p: setattr(p, "network", train("sac", "Pendulum-v1", 600, seed=1).policy.network),
        lambda p: setattr(p.network.head, "linear", nn.Linear(64, 2).eval()),
        lambda p: setattr(p.network.inputs[0], "mean", torch.full((3,), 5.0)),
        lambda p: p.network.head.register_forward_hook(lambda module, args, output: -output),
    ],
)
def test_act_follows_a_network_whose_parts_are_replaced(edit):
    policy, obs = train("sac", "Pendulum-v1", 600).policy, np.float32([0.6, 0.8, -1])
    before = policy.act(obs)
    edit(policy)
    assert before != pytest.approx(policy.act(obs), abs=1e-4)
    assert policy.act(obs) == pytest.approx(policy.predict(obs)[0], abs=1e-5)
