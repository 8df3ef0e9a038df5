"""The benchmark's tasks: each env's target score and the protocol that both sides follow."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    """An agent on an env. `eval_interval` is set where the task is raced against SB3."""

    agent: str
    env: str
    target: float
    seeds: int
    eval_interval: int | None = None
    peer_seeds: int | None = None  # fewer for SB3, where it takes minutes a seed


PONG = "PongNoFrameskip-v4"

# Evaluations come every 1/50 of rl-zoo's budget (LunarLander 1/10; Pong every 25,000 steps).
TASKS = [
    Task("dqn", "CartPole-v1", 475, seeds=10, eval_interval=1_000),
    Task("dqn", "Acrobot-v1", -100, seeds=5, eval_interval=2_000),
    Task("dqn", "MountainCar-v0", -110, seeds=5, eval_interval=2_400, peer_seeds=3),
    Task("dqn", "LunarLander-v3", 200, seeds=5, eval_interval=10_000, peer_seeds=3),
    Task("reinforce", "CartPole-v1", 475, seeds=10),
    Task("reinforce", "Acrobot-v1", -100, seeds=5),
    Task("reinforce", "InvertedPendulum-v5", 950, seeds=5),
    Task("dqn", PONG, 18, seeds=3, eval_interval=25_000),
]

# Presets are tuned on seeds below 1,000.
FIRST_SEED = 1_000
