"""pix2pix predicts Pong's next frame from the stack of four. Needs the `atari` extra.

This is a short run. For a sharp ball, record 10,000 steps and leave `epochs` out.
"""

import canter

brief = {"steps": 512, "eval_episodes": 1, "max_episode_steps": 200}
anyone = canter.train("ppo", "PongNoFrameskip-v4", progress=False, n_envs=2, **brief).policy
fit = canter.fit("pix2pix", canter.collect(anyone, steps=1_000, epsilon=1), epochs=1)
print("Look at", fit.path / "samples.png")
