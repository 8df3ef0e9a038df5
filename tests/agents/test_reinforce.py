import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import advance, build, drive, train
from toy_envs import Counting, Endless, bandit

import canter
from canter.errors import SettingError

BARE = {"net_arch": (), "normalize_obs": False, "normalize_advantage": False, "log_std_init": 0}
BARE |= {"optimizer": "sgd", "learning_rate": 1, "lr_schedule": "constant", "max_grad_norm": None}


class TwoSteps(gym.Env):
    """Pays 1 and then 4, whatever its 2-D action."""

    observation_space = spaces.Discrete(2)
    action_space = spaces.Box(-np.inf, np.inf, (2,))

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return 0, {}

    def step(self, action):
        self.t += 1
        return 1, 1.0 if self.t == 1 else 4.0, self.t == 2, False, {}


@pytest.mark.parametrize(
    ("settings", "returns"),
    [
        ({"returns": "total", "gamma": 1}, (5, 5)),
        ({"returns": "to-go", "gamma": 1}, (5, 4)),
        ({"returns": "to-go", "gamma": 0.5}, (3, 4)),
        ({"returns": "to-go", "gamma": 0.5, "ent_coef": 0.25}, (3, 4)),
    ],
)
def test_the_gradient_on_worked_numbers(settings, returns):
    """At μ = 0 and σ = 1, ∇μ log π = a and ∇log σ log π = a² − 1. SGD at 1 adds the gradient."""
    agent, collector = build(
        "reinforce", TwoSteps, 2, batch_episodes=2, baseline="none", **BARE, **settings
    )
    head = agent.network.head
    head.linear.weight.data.zero_()
    actions = np.float32([[[1, -2], [0.5, 3]], [[-3, 0.25], [2, 1]]])  # step, trajectory, axis
    for step in actions:
        agent.observe(advance(collector, step))
    weights = np.array(returns)[:, None, None] / 2
    bonus = 2 * settings.get("ent_coef", 0)
    assert head.linear.bias.tolist() == pytest.approx((weights * actions).sum((0, 1)))
    assert head.log_std.tolist() == pytest.approx((weights * (actions**2 - 1)).sum((0, 1)) + bonus)


def test_the_policy_loss_leaves_the_baseline_alone():
    agent, collector = build("reinforce", "CartPole-v1", 2, batch_episodes=2)
    agent.baseline_learner.step = lambda *_: None
    before = [p.clone() for p in agent.network.critic.parameters()]
    drive(agent, collector, 300)
    assert agent.learner.updates > 0
    assert all(map(torch.equal, before, agent.network.critic.parameters()))


@pytest.mark.parametrize("n_envs", [1, 3, 6])
def test_an_update_takes_the_same_episodes_with_any_number_of_envs(n_envs):
    agent, collector = build("reinforce", Counting, n_envs, batch_episodes=6)
    while agent.learner.updates < 3:
        drive(agent, collector, agent.steps + 1)
    assert len(collector.finished) == 18 and len(collector.live) == 0


@pytest.mark.parametrize(
    "settings", [{}, {"baseline": "mean"}, {"baseline": "none"}, {"preset": "textbook"}], ids=str
)
def test_every_estimator_learns_a_bandit(settings):
    run = train("reinforce", bandit(spaces.Discrete(2), lambda k, action: action), 3000, **settings)
    assert run.policy.action_probabilities(0)[1] > 0.9


def test_the_entropy_bonus_reaches_its_known_optimum():
    """With rewards 0 and 1 and a bonus of 1, the best policy is softmax(0, 1)."""
    env = bandit(spaces.Discrete(2), lambda k, action: action)
    run = train(
        "reinforce",
        env,
        12_000,
        ent_coef=1,
        normalize_advantage=False,
        baseline="mean",
        batch_episodes=64,
        n_envs=64,
    )
    assert run.policy.action_probabilities(0)[1] == pytest.approx(1 / (1 + np.exp(-1)), abs=0.05)


def test_lopsided_box_actions_stay_legal_and_near_the_best():
    env = bandit(spaces.Box(10, 20, (1,)), lambda k, action: -(float(action[0] - 17) ** 2))
    assert train("reinforce", env, 3000).policy.act(0) == pytest.approx([17], abs=0.4)


@pytest.mark.parametrize(
    ("space", "best"),
    [(spaces.MultiDiscrete([2, 4], start=[5, -2]), [6, -1]), (spaces.MultiBinary(3), [1, 0, 1])],
)
def test_actions_of_several_parts(space, best):
    policy = train(
        "reinforce", bandit(space, lambda k, action: (action == best).sum()), 2000
    ).policy
    assert policy.act(0).tolist() == best
    assert canter.evaluate(policy).mean == len(best)


def test_a_trajectory_is_a_whole_game_whatever_lives_it_loses():
    agent, collector = build("reinforce", "BreakoutNoFrameskip-v4", 1, batch_episodes=1)
    while agent.learner.updates == 0:
        drive(agent, collector, agent.steps + 1)
    assert [episode.length for episode in collector.finished] == [agent.steps]


def test_a_run_in_which_no_batch_ends_is_an_error():
    with pytest.raises(SettingError, match=r"nothing was learned.*max_episode_steps"):
        train("reinforce", Endless, 500, eval_episodes=1, score_episodes=1)
