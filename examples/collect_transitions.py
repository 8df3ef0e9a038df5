"""Record a policy's transitions, and read them back with NumPy."""

import numpy as np

import canter

policy = canter.train("dqn", "CartPole-v1", stop_at=475).policy
canter.collect(policy, "cartpole.npz", steps=2_000, epsilon=0.1)

with np.load("cartpole.npz") as steps:
    print("Returns", np.bincount(steps["episode"], steps["reward"]))
    print("Pushes to the right", steps["action"].mean())
