"""Clone a middling player from its recorded actions, and then let PPO improve on it."""

import canter

player = canter.train("a2c", "CartPole-v1", stop_at=80, eval_interval=256).policy
clone = canter.fit("clone", canter.collect(player, steps=3_000), epochs=20)
better = canter.train("ppo", "CartPole-v1", init_from=clone.path, steps=16_000)
print(
    f"The clone scores {canter.evaluate(clone.model).mean:.0f}, and PPO from it {better.score:.0f}"
)
