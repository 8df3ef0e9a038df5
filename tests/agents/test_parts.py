import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import advance, collector_for
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from toy_envs import Counting

from canter.agents.base import Setup
from canter.agents.parts import losses, returns, target
from canter.agents.parts.exploration import ExplorationConfig, Explorer
from canter.agents.parts.schedules import Every, linear
from canter.agents.parts.trajectories import Trajectories
from canter.envs.actions import Actions
from canter.envs.task import Task

REWARDS, LENGTHS = np.array([1.0, 2, 4, 3, 10]), np.array([3, 2])


def test_returns_on_worked_numbers():
    assert returns.rewards_to_go(REWARDS, LENGTHS, 0.5).tolist() == [3, 4, 4, 8, 10]
    bootstrapped = returns.rewards_to_go(REWARDS, LENGTHS, 0.5, np.array([8.0, 0]))
    assert bootstrapped.tolist() == [4, 6, 8, 8, 10]
    assert returns.total_returns(REWARDS, LENGTHS, 1.0).tolist() == [7, 7, 7, 13, 13]


@given(st.lists(st.floats(-9, 9), min_size=1, max_size=12))
def test_no_discount_is_the_sum_and_full_discount_the_reward(rewards):
    rewards, lengths = np.array(rewards), np.array([len(rewards)])
    assert returns.rewards_to_go(rewards, lengths, 0.0) == pytest.approx(rewards)
    assert returns.rewards_to_go(rewards, lengths, 1.0) == pytest.approx(
        rewards[::-1].cumsum()[::-1]
    )


def test_the_mean_baseline_leaves_a_trajectorys_own_return_out():
    values, lengths = np.array([1.0, 2, 4, 3, 10, 8]), np.array([3, 2, 1])
    assert returns.mean_of_others(values, lengths, True).tolist() == [5.5, 10, 0, 4.5, 2, 2]
    assert returns.mean_of_others(values, lengths, False).tolist() == [5.5, 5.5, 5.5, 4.5, 4.5, 2]


def test_losses_on_worked_numbers():
    prediction, goal = torch.tensor([1.0, 5.0]), torch.tensor([1.5, 2.0])
    assert losses.regression_loss(prediction, goal) == (0.25 + 9) / 2
    assert losses.regression_loss(prediction, goal, huber=True) == (0.125 + 2.5) / 2
    assert losses.td_target(prediction, torch.tensor([0.5, 0]), goal).tolist() == [1.75, 5]
    assert losses.policy_gradient_loss(-prediction, goal) == 11.5


@pytest.mark.parametrize("loss", [losses.regression_loss, losses.policy_gradient_loss])
def test_no_gradient_reaches_a_target_or_an_advantage(loss):
    learned, given_ = torch.ones(3, requires_grad=True), torch.full((3,), 2.0, requires_grad=True)
    loss(learned, given_).backward()
    assert learned.grad.abs().min() > 0 and given_.grad is None


@pytest.mark.parametrize(
    "loss",
    [losses.regression_loss, losses.policy_gradient_loss, lambda a, b: losses.td_target(a, a, b)],
)
def test_a_column_against_a_row_raises(loss):
    for pair in ((torch.ones(3, 1), torch.ones(3)), (torch.ones(3), torch.ones(3, 1))):
        with pytest.raises(ValueError, match=r"one number per row.*\[3, 1\]"):
            loss(*pair)


def test_linear_schedule_on_worked_numbers():
    assert [linear(step, 1, 0.2, 100) for step in (0, 25, 100, 999)] == pytest.approx(
        [1, 0.8, 0.2, 0.2]
    )


@given(st.integers(1, 20), st.integers(0, 50), st.integers(1, 40))
def test_every_gives_the_same_moments_at_any_stride(period, after, stride):
    every = Every(period, after)
    moments = [moment for step in [*range(0, 200, stride), 200] for moment in every.each(step)]
    assert moments == [step for step in range(after + 1, 201) if step % period == 0]


def explorer_of(n_envs, n_actions, hold, epsilon, **settings):
    config = ExplorationConfig(exploration_final_eps=epsilon, exploration_hold=hold, **settings)
    task = Task(None, Actions(spaces.Discrete(n_actions)))
    return Explorer(config, Setup(task, None, n_envs=n_envs))


def draws(explorer, steps, mask=None, q=(1.0, 0.0)):
    values = np.tile(q, (len(explorer.held), 1))
    return np.array([explorer.choose(lambda: values, 10**9, mask) for _ in range(steps)])


def test_boltzmann_frequencies_follow_the_softmax():
    explorer = explorer_of(64, 4, 1, 0, exploration="boltzmann", final_temperature=2)
    actions = draws(explorer, 2000, q=[1e3 + 2 * np.log(3), -np.inf, 1e3, 1e3 + 2 * np.log(6)])
    assert np.bincount(actions.ravel()) / actions.size == pytest.approx(
        [0.3, 0, 0.1, 0.6], abs=0.005
    )


def test_64_envs_explore_independently_at_the_stated_rate():
    actions = draws(explorer_of(64, 4, 1, 0.5), 2000)
    assert np.bincount(actions.ravel()) / actions.size == pytest.approx(
        [0.625, 0.125, 0.125, 0.125], abs=0.005
    )
    assert (actions > 0).sum(1).var() == pytest.approx(64 * 0.375 * 0.625, rel=0.1)  # binomial


@pytest.mark.parametrize("hold", [1, 5])
def test_random_actions_are_uniform_over_the_legal_ones(hold):
    explorer = explorer_of(50, 4, hold, 1)
    draws(explorer, 3)  # so that illegal actions are being held as the mask arrives
    actions = draws(explorer, 2000, np.tile([False, True, False, True], (50, 1)))
    assert set(actions.ravel()) == {1, 3}
    assert (actions == 1).mean() == pytest.approx(0.5, abs=0.01)


def test_holding_lengthens_exploration_as_its_formula_says():
    """A hold lasts 5 steps on average, so ε = 0.1 spends 0.5 / (0.5 + 0.9) of the time in one."""
    actions = draws(explorer_of(64, 10**6, 9, 0.1), 2000)
    assert (actions > 0).mean() == pytest.approx(0.5 / 1.4, abs=0.01)


def test_polyak_and_hard_syncs():
    online = nn.Linear(1, 1, bias=False)
    nn.init.constant_(online.weight, 2)
    lagging = target.frozen_copy(online)
    nn.init.constant_(online.weight, 10)
    seen = [(target.Sync(lagging, online)(tau), lagging.weight.item())[1] for tau in (0.25, 0.5, 1)]
    assert seen == [4, 7, 10]


@given(st.integers(1, 4), st.integers(0, 6), st.lists(st.integers(1, 9), min_size=1, max_size=4))
def test_trajectories_come_out_whole_and_in_order(n_envs, more, lengths):
    collector = collector_for(lambda: Counting(lengths), n_envs, round_size=n_envs + more)
    kept = Trajectories()
    while len(kept) < n_envs + more:
        kept.add(advance(collector))
    batch = kept.finished()
    episodes = np.split(kept.take(batch.rows)[0]["obs"], batch.lengths.cumsum()[:-1])
    assert batch.rewards.tolist() == [10 * (t + 1) for n in batch.lengths for t in range(n)]
    for obs, final, truncated in zip(
        episodes, batch.final_obs["obs"], batch.truncated, strict=True
    ):
        env, episode, n = final.astype(int)
        assert n == lengths[(env + episode) % len(lengths)] and truncated == episode % 2
        assert obs.tolist() == [[env, episode, t] for t in range(n)]
