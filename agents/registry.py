"""The agents by name. Listing them imports none."""

import contextlib
import importlib
from typing import TYPE_CHECKING, Any

from ..errors import SettingError, unknown

if TYPE_CHECKING:
    from ..envs.task import Task
    from .base import BaseAgent

AGENTS = {  # module and class
    "reinforce": ("reinforce", "Reinforce"),
    "dqn": ("dqn", "DQN"),
    "rainbow": ("rainbow", "Rainbow"),
    "pqn": ("pqn", "PQN"),
    "a2c": ("a2c", "A2C"),
    "ppo": ("ppo", "PPO"),
    "sac": ("sac", "SAC"),
    "td3": ("td3", "TD3"),
    "q-learning": ("tabular.q_learning", "QLearning"),
    "sarsa": ("tabular.sarsa", "Sarsa"),
    "monte-carlo": ("tabular.monte_carlo", "MonteCarlo"),
    "value-iteration": ("tabular.planning", "ValueIteration"),
    "policy-iteration": ("tabular.planning", "PolicyIteration"),
}


def find_agent(agent: Any) -> "type[BaseAgent]":
    """The class for a name. A user's own subclass of `Agent` stands for itself."""
    if isinstance(agent, type) and hasattr(agent, "Config"):
        return agent
    if str(agent).lower() == "ddpg":
        raise SettingError("DDPG is td3 with preset ddpg")
    if not isinstance(agent, str) or agent.lower() not in AGENTS:
        raise unknown("agent", agent, AGENTS)
    module, name = AGENTS[agent.lower()]
    return getattr(importlib.import_module(f".{module}", __package__), name)


def agents_for(task: "Task") -> list[str]:
    """Those that can take the task with their default settings."""
    fitting = []
    for name in AGENTS:
        agent = find_agent(name)
        if isinstance(task.actions.space, agent.action_spaces):
            with contextlib.suppress(SettingError):
                agent.check_task(agent.Config(), task)
                fitting.append(name)
    return fitting


def check_action_space(agent: "type[BaseAgent]", task: "Task") -> None:
    if not isinstance(task.actions.space, agent.action_spaces):
        raise SettingError(
            f"{agent.name} cannot take {type(task.actions.space).__name__} actions; "
            f"agents that can: {', '.join(agents_for(task))}"
        )
