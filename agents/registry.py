"""The agents by name. Listing them imports none."""

import importlib
from typing import TYPE_CHECKING, Any

from ..errors import SettingError, unknown

if TYPE_CHECKING:
    from .base import Agent

AGENTS = {"dqn": ("dqn", "DQN"), "reinforce": ("reinforce", "Reinforce")}  # module and class


def find_agent(agent: Any) -> "type[Agent]":
    """The class for a name. A user's own subclass of `Agent` stands for itself."""
    if isinstance(agent, type) and hasattr(agent, "Config"):
        return agent
    if not isinstance(agent, str) or agent.lower() not in AGENTS:
        raise unknown("agent", agent, AGENTS)
    module, name = AGENTS[agent.lower()]
    return getattr(importlib.import_module(f".{module}", __package__), name)


def agents_for(action_space: Any) -> list[str]:
    return [name for name in AGENTS if isinstance(action_space, find_agent(name).action_spaces)]


def check_action_space(agent: "type[Agent]", action_space: Any) -> None:
    if not isinstance(action_space, agent.action_spaces):
        raise SettingError(
            f"{agent.name} cannot take {type(action_space).__name__} actions; "
            f"agents that can: {', '.join(agents_for(action_space))}"
        )
