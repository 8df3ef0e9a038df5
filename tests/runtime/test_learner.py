import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import CHILD_ENV, build, drive, home, needs_cuda, same, train, weights
from torch import nn

import canter
from canter.errors import Diverged, SettingError
from canter.runtime import machine
from canter.runtime.config import LearnerConfig, RuntimeConfig
from canter.runtime.learner import Learner
from canter.runtime.runtime import Runtime
from canter.training.plan import resolve


def learner_for(network, **settings):
    def loss(x):
        return (network(x) - 1).square().sum(), {}

    return Learner([network], loss, LearnerConfig(**settings), Runtime(RuntimeConfig(device="cpu")))


def flat(network):
    return torch.cat([p.detach().flatten() for p in network.parameters()])


@pytest.mark.parametrize(
    ("settings", "reference", "options"),
    [
        ({"optimizer": "adam"}, torch.optim.Adam, {}),
        ({"optimizer": "sgd", "momentum": 0.9}, torch.optim.SGD, {"momentum": 0.9}),
        ({"optimizer": "sgd", "weight_decay": 0.1}, torch.optim.SGD, {"weight_decay": 0.1}),
        ({"optimizer": "rmsprop"}, torch.optim.RMSprop, {}),
        (
            {
                "optimizer": "rmsprop",
                "rmsprop_centered": True,
                "rmsprop_alpha": 0.9,
                "momentum": 0.5,
            },
            torch.optim.RMSprop,
            {"centered": True, "alpha": 0.9, "momentum": 0.5},
        ),
        ({"optimizer": "adagrad"}, torch.optim.Adagrad, {"eps": 1e-8}),
    ],
)
def test_the_flat_update_equals_the_plain_one_while_the_schedule_moves(
    settings, reference, options
):
    ours = nn.Sequential(nn.Conv2d(3, 4, 2), nn.Tanh(), nn.Flatten(), nn.Linear(16, 1))
    theirs = copy.deepcopy(ours)
    learner = learner_for(
        ours.to(memory_format=torch.channels_last), learning_rate=0.01, max_grad_norm=2, **settings
    )
    optimizer = reference(theirs.parameters(), **options)
    for update, x in enumerate(np.random.default_rng(0).normal(size=(30, 5, 3, 3, 3)).astype("f")):
        learner.step([x], update / 30)
        optimizer.param_groups[0]["lr"] = 0.01 * (1 - 0.9 * update / 30)
        optimizer.zero_grad()
        (theirs(torch.from_numpy(x)) - 1).square().sum().backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), 2)
        optimizer.step()
    assert torch.allclose(flat(ours), flat(theirs), atol=1e-5)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [("constant", [2, 2, 2, 2]), ("linear", [2, 1.5, 0.5, 0.5]), ("cosine", [2, 1.625, 0.5, 0.5])],
)
def test_schedules_on_worked_numbers(schedule, rates):
    learner = learner_for(
        nn.Linear(1, 1), learning_rate=2, lr_schedule=schedule, lr_final_fraction=0.25
    )
    assert [learner.learning_rate(p) for p in (0, 1 / 3, 1, 5)] == pytest.approx(rates)


def test_chunks_add_up_to_the_whole_batch():
    whole, x = nn.Linear(3, 1), np.random.default_rng(0).normal(size=(10, 3)).astype("f")
    pieces = copy.deepcopy(whole)
    learner_for(whole, optimizer="sgd").step([x])
    learner_for(pieces, optimizer="sgd").step([x[:3], x[3:]])
    assert torch.allclose(flat(whole), flat(pieces))


def test_frozen_and_unused_weights_stay():
    network = nn.Sequential(nn.Linear(2, 2).requires_grad_(False), nn.Linear(2, 1))
    network.spare = nn.Parameter(torch.ones(1))
    before = flat(network)
    learner_for(network).step([np.ones((1, 2), "f")])
    assert (flat(network) != before).tolist() == [False] * 7 + [True] * 3


def test_a_diverged_update_raises_and_changes_nothing():
    network = nn.Linear(1, 1)
    before = flat(network)
    with pytest.raises(Diverged, match="update 1 diverged"):
        learner_for(network).step([np.full((1, 1), np.inf, "f")])
    assert torch.equal(flat(network), before)


def test_compiled_equals_eager_over_many_updates_while_schedules_move(recwarn):
    results = []
    for compiled in (False, True):
        torch.manual_seed(0)
        small = {"net_arch": (16,), "learning_starts": 64, "batch_size": 16, "double": True}
        agent, collector = build(
            "dqn", "CartPole-v1", 4, {"compile": compiled}, horizon=2000, **small
        )
        drive(agent, collector, 2000)
        results.append(flat(agent.network))
    assert agent.learner.updates > 200
    assert not [warning for warning in recwarn if "this run is eager" in str(warning.message)]
    assert torch.allclose(*results, atol=1e-3)


def test_without_a_compiler_a_compiled_run_is_the_eager_run(tmp_path):
    script = "import helpers; helpers.train('dqn', 'CartPole-v1', compile=True, out='a')"
    env = CHILD_ENV | {
        "CXX": str(tmp_path / "none"),
        "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "c"),
    }
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "this run is eager" in done.stderr
    assert same(weights("a"), weights(train("dqn", "CartPole-v1", capture=False).path))


def test_bf16_gradients_point_where_float32_ones_do():
    gradients = []
    for precision in ("float32", "bf16"):
        torch.manual_seed(0)
        settings = {"learning_starts": 10**6, "buffer_size": 200, "batch_size": 32, "double": True}
        agent, collector = build(
            "dqn", "PongNoFrameskip-v4", 1, {"precision": precision}, **settings
        )
        drive(agent, collector, 100)
        agent.refit_scales()
        agent.learner.step([agent.replay.sample(32)])
        assert agent.infer(collector.obs).dtype == torch.float32
        gradients.append(agent.learner.gradient)
    assert not torch.equal(*gradients)
    assert torch.cosine_similarity(*gradients, dim=0) > 0.98


@pytest.mark.parametrize("native", [True, False])
def test_precision_and_threads_follow_the_hardware(monkeypatch, native):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    monkeypatch.setattr(machine, "cores", lambda: 4)
    cpu = RuntimeConfig(device="cpu")
    chosen = [Runtime(cpu), Runtime(cpu, heavy=True), Runtime(cpu, heavy=True, busy_envs=True)]
    assert [(r.threads, r.bf16) for r in chosen] == [(1, False), (4, native), (3, native)]


def test_a_containers_limits_count(tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    (tmp_path / "memory.max").write_text(f"{4 * 10**9}\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    assert machine.cores() == 1
    with pytest.raises(SettingError, match=r"needs 7\.\d GB, .* lower buffer_size"):
        train("dqn", "PongNoFrameskip-v4", 10**6, buffer_size=1e6)
    assert not (tmp_path / "runs").exists()


def test_a_run_gives_back_the_threads_and_generators_it_borrows():
    torch.set_num_threads(2)
    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    train("dqn", "CartPole-v1")
    assert torch.get_num_threads() == 2
    assert torch.equal(before[0], torch.get_rng_state())
    assert np.array_equal(before[1], np.random.get_state()[1])


@needs_cuda
@pytest.mark.parametrize("capture", [False, True])
def test_a_cuda_run_trains_and_goes_on_there_and_on_a_cpu(learner, capture):
    run = train(learner, home(learner), 4000, device="cuda", capture=capture)
    for steps, device in ((8000, "cuda"), (12000, "cpu")):
        before, run = run, canter.resume(run.path, steps, device=device, progress=False)
        assert run.updates > before.updates > 0


def test_the_averages_of_a_dead_unit_never_become_subnormal():
    learner = learner_for(nn.Linear(2, 1))
    learner.step([np.ones((1, 2), "f")])
    for _ in range(1_000):
        learner.step([np.array([[1, 0]], "f")])
    assert learner.optimizer.velocity[1] == 0
    assert learner.optimizer.square[1] > 0


@pytest.mark.parametrize(("cores", "expected"), [(1, [1, 1, 1]), (16, [1, 1, 2])])
def test_only_large_dense_products_take_a_second_thread(monkeypatch, cores, expected):
    monkeypatch.setattr(machine, "cores", lambda: cores)
    given = {"agent": "sac", "env": "Pendulum-v1", "device": "cpu", "preset": "zoo"}
    plans = [resolve(given | {"batch_size": rows}, {}) for rows in (8, 64, 256)]
    assert [plan.make_runtime().threads for plan in plans] == expected
