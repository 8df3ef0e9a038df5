"""Planning, prediction and tabular control, against Sutton and Barto's definitions."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import build, train
from hypothesis import given
from hypothesis import strategies as st
from toy_envs import Bonus, Masked

import canter
from canter.agents import tabular
from canter.agents.parts.exploration import epsilon_greedy, ucb
from canter.agents.tabular.prediction import Episode
from canter.agents.tabular.table import Coder, TableConfig
from canter.envs.collector import Transition
from canter.envs.gridworld import Gridworld
from canter.envs.observations import Observations
from canter.envs.puzzles import Bandit
from canter.errors import EnvError, SettingError
from canter.scripts.main import main
from canter.training.grid_picture import read_grid

GRID, RANDOM = "canter/Gridworld-v0", np.full((16, 4), 0.25)
PLANNERS = ["value-iteration", "policy-iteration"]


def test_example_4_1():
    values = tabular.policy_evaluation(GRID, RANDOM, gamma=1)
    assert values[:8] == pytest.approx([0, -14, -20, -22, -14, -18, -20, -20])
    for solve in (tabular.value_iteration, tabular.policy_iteration):
        assert solve(GRID, gamma=1).values[:8] == pytest.approx([0, -1, -2, -3, -1, -2, -3, -2])


def linear_solve(P, policy, gamma):
    """V = (I − γP)⁻¹·r, straight from the env's own table."""
    moves, rewards = np.zeros((len(policy), len(policy))), np.zeros(len(policy))
    for state, action in enumerate(policy):
        for p, successor, reward, terminated in P[state][action]:
            moves[state, successor] += p * (not terminated)
            rewards[state] += p * reward
    return np.linalg.solve(np.eye(len(policy)) - gamma * moves, rewards)


@pytest.mark.parametrize("env", ["FrozenLake8x8-v1", "Taxi-v4", "CliffWalkingSlippery-v1"])
def test_both_planners_equal_a_linear_solve(env):
    P = gym.make(env).unwrapped.P
    states, mask = np.arange(len(P)), np.ones((len(P), len(P[0])))
    for name in PLANNERS:
        policy = canter.load(train(name, env, 200))
        exact = linear_solve(P, policy.predict(states, mask=mask)[0], 0.99)
        assert policy.value(states, mask) == pytest.approx(exact, abs=1e-7)
        assert tabular.value_iteration(env).values == pytest.approx(exact, abs=1e-7)


@given(st.text(".#GXC", min_size=11, max_size=11), st.floats(0, 1), st.sampled_from([0, 0.5, 0.9]))
def test_the_planners_agree_on_any_grid(cells, slip, gamma):
    env = Gridworld([f"S{cells[:3]}", cells[3:7], cells[7:]], goal_reward=7, slip=slip)
    by_values, by_policies = (
        tabular.value_iteration(env, gamma),
        tabular.policy_iteration(env, gamma),
    )
    assert by_values.values == pytest.approx(by_policies.values, abs=1e-5)
    assert linear_solve(env.P, by_values.policy, gamma) == pytest.approx(by_values.values, abs=1e-8)


def test_values_that_never_settle_and_bad_policies_are_errors():
    with pytest.raises(SettingError, match="gamma below 1"):
        tabular.policy_evaluation(GRID, np.zeros(16), gamma=1)
    with pytest.raises(SettingError, match="rows sum to 1"):
        tabular.policy_evaluation(GRID, RANDOM * 2)


def test_a_table_that_is_not_the_envs_is_refused():
    class Shaped(gym.Wrapper):
        def step(self, action):
            obs, reward, *rest = self.env.step(action)
            return obs, reward + 0.1, *rest

    class Mirrored(gym.Wrapper):
        def step(self, action):
            return self.env.step(3 - action)

    def leaky():
        env = gym.make("FrozenLake-v1")
        env.unwrapped.P[3][1].pop()
        return env

    for env, wrappers, error, words in [
        (GRID, [Bonus], SettingError, "no wrapper overrides"),
        (GRID, [Shaped], EnvError, "rewards are not those"),
        (GRID, [Mirrored], EnvError, "does not list"),
        (leaky, [], SettingError, r"P\[3\]\[1\] needs probabilities"),
    ]:
        with pytest.raises(error, match=words):
            train("value-iteration", env, wrappers=wrappers)
    assert train("value-iteration", Bandit).policy.act(0) == Bandit().means.argmax()


def test_td_lambda_on_worked_numbers():
    """With α = γ = λ = ½: δ is 4, then 8 + ½·2, then 16 − 2 − ⅛·9."""
    values = tabular.td_lambda([Episode([0, 1, 0, 2], [4, 8, 16])], 3, 0.5, 0.5, 0.5)
    assert values == pytest.approx([3.125 + 0.5 * 12.875 * 1.0625, 4.5 + 0.5 * 12.875 * 0.25, 0])
    cut = [Episode([1, 2], [6]), Episode([0, 1], [2], terminated=False)]
    assert tabular.td_lambda(cut, 3, 0.5, 0, 1).tolist() == [5, 6, 0]
    assert tabular.monte_carlo_prediction(cut, 3, 0.5).tolist() == [5, 6, 0]


def test_lambda_1_is_monte_carlo_and_visits_count_as_asked():
    episode = Episode([0, 1, 2, 3], [1, 2, 4])
    assert tabular.td_lambda([episode], 4, 0.5, 1, 1).tolist() == [3, 4, 4, 0]
    twice = [Episode([0, 0, 1], [1, 4])]
    assert [tabular.monte_carlo_prediction(twice, 2, 1, first)[0] for first in (1, 0)] == [5, 4.5]


def test_prediction_nears_the_true_values():
    episodes = tabular.sample_episodes(GRID, RANDOM, 3000)
    true = tabular.policy_evaluation(GRID, RANDOM, 0.9)
    assert np.abs(tabular.td_lambda(episodes, 16, 0.9, 0.7, 0.01) - true).mean() < 0.3
    assert tabular.monte_carlo_prediction(episodes, 16, 0.9) == pytest.approx(true, abs=0.3)


def fed(name, *steps, **settings):
    """Q(1, ·) starts at (100, 4, 10), with action 0 forbidden there. α = γ = ½."""
    base = {"gamma": 0.5, "learning_rate": 0.5, "lr_schedule": "constant", "exploration_steps": 0}
    base |= {"exploration_fraction": None, "exploration_final_eps": 0}
    agent, _ = build(name, Masked, **base | settings)
    agent.weights[1] = 100, 4, 10
    if settings.get("double"):
        agent.pair[:, 1] = [(100, 6, 2), (100, 2, 18)]
    for state, action, reward, successor, terminated, truncated in steps:
        obs, next_obs = (
            {"obs": np.array([s]), "mask": np.array([[s != 1, True, True]])}
            for s in (state, successor)
        )
        agent.chances = np.array([0.25])
        values = [[action], [reward], [terminated], [truncated], [terminated or truncated]]
        action, reward, *flags = map(np.array, values)
        agent.observe(Transition(np.array([0]), obs, action, reward, next_obs, *flags))
    return agent


@pytest.mark.parametrize(
    ("name", "settings", "following"),
    [
        ("q-learning", {"exploration_final_eps": 1}, 10),
        ("q-learning", {"double": True}, 2),
        ("sarsa", {}, 10),
        ("sarsa", {"expected": True, "exploration_final_eps": 0.5}, 0.25 * 4 + 0.75 * 10),
    ],
)
@pytest.mark.parametrize("terminated", [False, True])
def test_one_update_on_worked_numbers(name, settings, following, terminated):
    agent = fed(name, (0, 1, 3.0, 1, terminated, not terminated), **settings)
    learned = agent.pair.sum(0) if "double" in settings else agent.weights
    assert learned[0].tolist() == [0, 0.5 * (3 + 0.5 * following * (not terminated)), 0]


def test_sarsa_takes_the_action_that_it_bootstrapped_from():
    for seed in range(8):
        agent = fed(
            "sarsa",
            *[(2, 0, 0.0, 2, True, False)] * seed,
            (0, 1, 0.0, 1, False, False),
            exploration_final_eps=1,
        )
        assert agent.weights[0, 1] == 0.25 * agent.weights[1, agent.act({})[0]]


def test_sarsas_trace_reaches_back_within_an_episode_only():
    steps = [(0, 1, 0.0, 2, False, False), (2, 2, 8.0, 0, True, False), (1, 1, 9.0, 0, True, False)]
    agent = fed("sarsa", *steps, trace_lambda=0.5)
    assert (agent.weights[0, 1], agent.weights[2, 2]) == (1, 4)


def test_weighted_importance_sampling_on_worked_numbers():
    """Q(0, 0) meets G = 1 + ½·8 with W = 4, and G = 2 with W = 1. The third episode's last action
    is not greedy, so what came before it counts for nothing."""
    steps = [(0, 0, 1.0, 2, False, False), (2, 1, 8.0, 2, True, False), (0, 0, 2.0, 2, True, False)]
    steps += [(0, 0, 50.0, 2, False, False), (2, 2, 3.0, 2, True, False)]
    agent = fed("monte-carlo", *steps, off_policy=True, lr_schedule="average")
    assert agent.weights[0, 0] == pytest.approx((4 * 5 + 2) / 5) and agent.weights[2, 2] == 3


@pytest.mark.parametrize(("off_policy", "value"), [(True, 2), (False, 1.5)])
def test_monte_carlo_learns_the_greedy_or_the_exploring_policys_value(off_policy, value):
    run = train(
        "monte-carlo",
        Masked,
        4000,
        gamma=1,
        off_policy=off_policy,
        exploration_final_eps=1,
        lr_schedule="average",
    )
    assert run.policy.value(0, [0, 1, 1]) == pytest.approx(value, abs=0.05)


def test_exploration_rules_on_worked_numbers():
    q = np.array([[3, -np.inf, 3, 1]])
    assert epsilon_greedy(q, 0.3)[0] == pytest.approx([0.45, 0, 0.45, 0.1])
    visits = np.array([[60, 0, 36, 4]])  # the bonuses are c·(0.28, –, 0.36, 1.07)
    assert [ucb(q, visits, c).argmax() for c in (2, 3)] == [2, 3]
    assert ucb(q, np.array([[5, 0, 5, 0]]), 0).tolist() == [[0, 0, 0, 1]]


@pytest.mark.parametrize("exploration", ["epsilon-greedy", "boltzmann", "ucb"])
def test_each_rule_finds_the_best_arm(exploration):
    settings = {"exploration": exploration, "env_kwargs": {"means": [0, 1, 0.3, -1]}}
    policy = train("q-learning", "canter/Bandit-v0", 3000, **settings).policy
    assert policy.act(0) == 1 and policy.value(0) == pytest.approx(1, abs=0.1)


def test_on_the_cliff_q_learning_takes_the_edge_and_sarsa_keeps_away():
    q_learning, sarsa = (
        train(name, "CliffWalking-v1", 40_000).score for name in ("q-learning", "sarsa")
    )
    assert q_learning == -13 and sarsa in (-15, -17)


@given(st.floats(-3, 9), st.floats(-3, 9), st.integers(1, 8), st.integers(1, 6))
def test_tiles_are_shared_in_proportion_to_nearness(x, y, tilings, tiles):
    space = spaces.Tuple([spaces.Discrete(2, start=5), spaces.Box(-1, 7, (1,), np.float64)])
    coder = Coder(Observations(space), TableConfig(tilings=tilings, tiles=tiles))
    rows = coder({"obs[0]": np.array([5, 5, 6]), "obs[1]": np.array([[x], [y], [x]])})
    assert rows.min() >= 0 and rows.max() < coder.size and len(set(rows[0])) == tilings
    apart = abs(np.clip(x, -1, 7) - np.clip(y, -1, 7)) / (8 / tiles)
    assert abs((rows[0] == rows[1]).sum() - tilings * max(1 - apart, 0)) <= 1 + 1e-9
    assert not set(rows[0]) & set(rows[2])


def test_linear_sarsa_climbs_the_mountain():
    assert train("sarsa", "MountainCar-v0", 30_000).score > -170


def test_an_unbounded_observation_needs_a_range():
    with pytest.raises(SettingError, match="set tile_low and tile_high"):
        train("sarsa", lambda: gym.make("CartPole-v1"))


@pytest.mark.parametrize("layout", ["s.#/x.g", " S.#\r\nX.G\n", ["S.#", "X.G"], "S.#, X.G"])
def test_a_layout_reads_the_same_however_it_is_typed_and_steps_follow_its_table(layout):
    env = Gridworld(layout, goal_reward=5, pit_reward=-9, slip=0.2)
    assert env.P[4][1] == [(0.8, 5, 4, True), (0.1, 4, -1, False), (0.1, 1, -1, False)]
    env.reset(seed=0)
    firsts = [(env.reset(), env.step(1))[1][0] for _ in range(2000)]
    assert np.bincount(firsts) / 2000 == pytest.approx([0.1, 0.8, 0, 0.1], abs=0.03)


@pytest.mark.parametrize(
    ("layout", "words"), [("S./.", "row 2 of the layout has 1"), ("S?", r"'\?'"), ("G#", "no free")]
)
def test_a_bad_layout_is_named(layout, words):
    with pytest.raises(SettingError, match=words):
        train("sarsa", GRID, env_kwargs={"layout": layout})


def test_the_picture_has_each_cells_value_and_arrow():
    run = train("value-iteration", GRID, gamma=1, env_kwargs={"layout": "S#G/..."}, out="a")
    values, arrows, _ = read_grid(run.policy)
    assert np.array_equal(values, [[-4, np.nan, np.nan], [-3, -2, -1]], equal_nan=True)
    assert arrows[~np.isnan(values)].tolist() == [[1, 0], [0, 1], [0, 1], [-1, 0]]
    assert main(["values", "a"]) == main(["values", "a"]) == 0
    assert Path("a/values-2.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(SettingError, match="needs a grid"):
        canter.draw_values(train("sarsa", "Taxi-v4").policy, "taxi.png")


def test_the_picture_obeys_masks():
    class Fenced(Gridworld):
        def action_masks(self):
            return [outcomes[0][1] != self.state for outcomes in self.P[self.state]]

    policy = train("q-learning", Fenced, 4000, gamma=1, env_kwargs={"layout": "S..G"}).policy
    assert read_grid(policy).values[0, :3] == pytest.approx([-3, -2, -1], abs=0.01)


@pytest.mark.parametrize("name", PLANNERS)
def test_without_a_discount_a_planner_still_gets_there(name):
    assert train(name, "FrozenLake-v1", gamma=1, env_kwargs={"is_slippery": False}).score == 1


@pytest.mark.parametrize("settings", [{}, {"double": True}])
def test_the_average_is_the_sample_mean_with_several_envs(settings):
    arms = {"means": [100, 101, 102], "noise": 0}
    policy = train("q-learning", "canter/Bandit-v0", 200, env_kwargs=arms, **settings).policy
    assert policy.q_values(0) == pytest.approx(arms["means"])


def test_monte_carlo_prediction_sees_past_a_time_limit():
    cut = [Episode([0] * 6, [1] * 5, terminated=False)] * 3
    assert tabular.monte_carlo_prediction(cut, 1, 0.9, first_visit=False) == pytest.approx([10])
