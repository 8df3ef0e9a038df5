"""The ids of Canter's own envs. For `gym.make`, write `canter.envs.builtin:canter/Bandit-v0`."""

import gymnasium as gym

gym.register("canter/Gridworld-v0", f"{__package__}.gridworld:Gridworld", max_episode_steps=200)
gym.register("canter/Bandit-v0", f"{__package__}.puzzles:Bandit")
gym.register("canter/CueRecall-v0", f"{__package__}.puzzles:CueRecall")
gym.register("canter/BitFlip-v0", f"{__package__}.puzzles:BitFlip")
