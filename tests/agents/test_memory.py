"""Recurrent agents, and the sequences that they learn from."""

import itertools

import numpy as np
import pytest
import torch
from helpers import build, train
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from toy_envs import Counting

import canter
from canter.agents.parts.memory import MEMORY
from canter.errors import SettingError
from canter.networks.recurrent import Recurrent

CUE = "canter/CueRecall-v0"
STILL = {"net_arch": (8,), "memory_size": 4, "normalize_obs": False}


@pytest.mark.parametrize("cell", ["rnn", "lstm", "gru"])
@pytest.mark.parametrize("bidirectional", [False, True])
def test_sequences_of_unequal_lengths_equal_each_one_alone(cell, bidirectional):
    layer, lengths = Recurrent(3, 4, cell, 2, bidirectional), [2, 5, 1]
    x, state = torch.randn(3, 5, 3), torch.randn(3, layer.state_size)
    outputs, final = layer(x, state, torch.tensor(lengths))
    alone = [layer(x[[i], :n], state[[i]]) for i, n in enumerate(lengths)]
    assert torch.allclose(final, torch.cat([end for _, end in alone]), atol=1e-6)
    real = torch.arange(5) < torch.tensor(lengths)[:, None]
    expected = torch.cat([some[0] for some, _ in alone])
    first = (torch.arange(5) == 0).expand(3, 5)[real]
    assert torch.allclose(outputs[real], expected, atol=1e-6) and not outputs[~real].any()
    assert torch.allclose(layer.end_to_end(x[real], first, state), expected, atol=1e-6)


def play(agent, collector, steps):
    """Act without learning. Returns each step as the agent stored it."""
    history, remember = [], agent.remember
    agent.remember = lambda step: history.append(remember(step)) or history[-1]
    for _ in range(steps):
        collector.send(agent.act(collector.obs))
        agent.observe(collector.receive())
    return history


@settings(max_examples=30)
@given(
    n_envs=st.integers(1, 3),
    n_steps=st.integers(1, 4),
    length=st.integers(1, 9),
    kept=st.integers(4, 20),
    steps=st.integers(1, 40),
    lengths=st.lists(st.integers(1, 12), min_size=1, max_size=3),
)
def test_replayed_sequences_give_the_values_that_acting_gave(
    n_envs, n_steps, length, kept, steps, lengths
):
    """For observations and n-step successors alike, across episodes and the ring's end."""
    options = {"n_steps": n_steps, "sequence_length": length, "buffer_size": kept * n_envs}
    agent, collector = build(
        "dqn", lambda: Counting(lengths), n_envs, recurrent="lstm", **options, **STILL
    )
    q, acted = lambda obs: agent.network(agent.runtime.tensors(obs)).detach(), {}
    for step in play(agent, collector, steps):
        for obs in (step.obs, step.next_obs):
            one_by_one = q({"obs": obs["obs"], MEMORY: obs[MEMORY]})
            acted |= dict(zip(map(tuple, obs["obs"].tolist()), one_by_one, strict=True))
    replay = agent.replay
    batch = replay.rows(np.arange(len(replay)))
    rows = ((np.arange(len(replay))[:, None] + n_envs * np.arange(length)) % len(replay)).ravel()
    plain = replay.gather(rows, replay.last[rows])
    for ours, theirs in ((batch.obs, plain.obs), (batch.next_obs, plain.next_obs)):
        expected = torch.stack([acted[tuple(obs)] for obs in theirs["obs"].tolist()])
        assert torch.allclose(q(ours), expected, atol=1e-5)
    assert set(np.bincount(rows)) == {length}  # so no row is favoured


@settings(max_examples=20)
@given(st.integers(1, 3), st.integers(1, 9), st.integers(1, 30))
def test_a_rollouts_minibatches_give_the_values_that_acting_gave(n_envs, length, size):
    agent, collector = build("ppo", Counting, n_envs, recurrent="gru", n_steps=20, **STILL)
    agent.update = agent.rollout.clear = lambda: None
    play(agent, collector, 20)
    acted = agent.compute(agent.network.value, agent.rollout.rows)
    for rows in agent.rollout.shuffled(agent.shuffling, size, length):
        values = agent.network.value(agent.runtime.tensors(agent.rollout.take(rows)[0]))
        assert values.detach().numpy() == pytest.approx(acted[rows], abs=1e-5)


def test_memory_is_cleared_by_a_new_episode_but_not_by_a_lost_life():
    agent, collector = build("ppo", "ALE/Breakout-v5", recurrent="gru", n_steps=999)
    history = play(agent, collector, 250)
    assert any(step.terminated[0] and not step.over[0] for step in history)
    for before, after in itertools.pairwise(history):
        assert after.obs[MEMORY].any() != before.over[0]


@pytest.mark.parametrize(("name", "steps"), [("dqn", 4000), ("ppo", 8000)])
@pytest.mark.parametrize("cell", ["lstm", "gru", "none"])
def test_a_cue_is_recalled_only_with_memory(name, steps, cell):
    run = train(name, CUE, steps, recurrent=cell, env_kwargs={"delay": 4}, score_episodes=100)
    assert run.score < 0.45 if cell == "none" else run.score == 1


def test_a_policy_carries_its_state_and_forgets_it_when_told():
    policy = canter.load(train("dqn", CUE, 3000, recurrent="gru", env_kwargs={"delay": 2}))
    blank, question, fresh = np.zeros(5), np.eye(5)[4], policy.q_values(np.eye(5)[4])
    for cue in range(4):
        policy.reset()
        assert (policy.q_values(question) == fresh).all()
        policy.act(np.eye(5)[cue]), policy.act(blank)
        assert policy.q_values([question] * 2).argmax(1).tolist() == [cue, cue]
        assert policy.act(question) == cue
    envs = make_vec_env(policy.make_env, 3, seed=0)
    assert evaluate_policy(policy, envs, 30)[0] == 1
    with pytest.raises(SettingError, match="what predict returned"):
        policy.predict(blank, state=np.zeros(3))
