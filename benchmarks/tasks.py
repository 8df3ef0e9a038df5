"""The benchmark's tasks: each env's target score and the protocol that both sides follow."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    """An agent on an env. `eval_interval` is set where the task is raced against peers."""

    agent: str
    env: str
    target: float
    seeds: int
    eval_interval: int | None = None
    peer_seeds: int | None = None  # fewer for the peers, where they take long
    flags: tuple[str, ...] = ()
    episodes: int = 100  # that score the saved policy
    stop_at: float | None = None  # above the target, where the rest of the budget takes minutes
    relative_to: str | None = None  # an agent whose score, on the same episodes, adds to the target

    @property
    def name(self) -> str:
        return f"`{' '.join((self.agent, *self.flags))}` {self.env}"


PONG = "PongNoFrameskip-v4"

# Evaluations come every 1/50 of rl-zoo's budget (LunarLander 1/10; Pong every 25,000 steps).
TASKS = [
    Task("dqn", "CartPole-v1", 475, seeds=10, eval_interval=1_000, peer_seeds=3),
    Task("dqn", "Acrobot-v1", -100, seeds=5, eval_interval=2_000, peer_seeds=3),
    Task("dqn", "MountainCar-v0", -110, seeds=5, eval_interval=2_400, peer_seeds=3),
    Task("dqn", "LunarLander-v3", 200, seeds=5, eval_interval=10_000, peer_seeds=1),
    Task("ppo", "CartPole-v1", 475, seeds=5, eval_interval=2_000),
    Task("sac", "Pendulum-v1", -200, seeds=5, eval_interval=400, peer_seeds=3),
    Task("dqn", PONG, 18, seeds=3, eval_interval=25_000, episodes=10, stop_at=20),
    Task("dqn", "BreakoutNoFrameskip-v4", 30, seeds=1, episodes=10, stop_at=36),
    Task("dqn", "BoxingNoFrameskip-v4", 50, seeds=1, episodes=10, stop_at=60),
    Task("dqn", "ALE/Pong-v5", 15, seeds=1, episodes=10, stop_at=17),
    Task("reinforce", "CartPole-v1", 475, seeds=10),
    Task("reinforce", "Acrobot-v1", -100, seeds=5),
    Task("reinforce", "InvertedPendulum-v5", 950, seeds=5),
    *(
        Task(agent, env, target, seeds=5)
        for agent in ("rainbow", "pqn", "a2c")
        for env, target in (("CartPole-v1", 475), ("Acrobot-v1", -100))
    ),
    Task("ppo", "Acrobot-v1", -100, seeds=5),
    Task("ppo", "LunarLander-v3", 200, seeds=5),
    Task("ppo", "InvertedPendulum-v5", 950, seeds=5),
    *(Task(agent, "Pendulum-v1", -200, seeds=5) for agent in ("ppo", "td3")),
    Task("sac", "MountainCarContinuous-v0", 90, seeds=5),
    # Guessing the cue scores 0.25. Never reaching the bits scores -15, and perfect play -6.5.
    *(
        Task(agent, "canter/CueRecall-v0", 0.95, seeds=5, flags=flags)
        for agent in ("ppo", "dqn")
        for flags in (("--recurrent=lstm",), ("--recurrent=gru",), ())
    ),
    Task("dqn", "canter/BitFlip-v0", -7.5, seeds=5, flags=("--hindsight",)),
    Task("dqn", "canter/BitFlip-v0", -7.5, seeds=5),
    *(
        Task(agent, "Taxi-v4", -0.5, seeds=5, relative_to="value-iteration")
        for agent in ("q-learning", "sarsa")
    ),
    Task("q-learning", "CliffWalking-v1", -13, seeds=5),
    Task("sarsa", "CliffWalking-v1", -17, seeds=5),
    Task("ppo", PONG, 18, seeds=1, episodes=10),
    Task("sac", "HalfCheetah-v5", 4800, seeds=1),
]

# Presets are tuned on seeds below 1,000.
FIRST_SEED = 1_000
