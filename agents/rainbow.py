"""Rainbow (Hessel et al. 2018): DQN with all six of its improvements switched on."""

from dataclasses import dataclass
from typing import Literal

from .dqn import DQN, DQNConfig


@dataclass(frozen=True, kw_only=True)
class RainbowConfig(DQNConfig):
    """Rainbow, with the dueling head and n-step returns that DQN has on already"""

    double: bool = DQNConfig.but("double", True)
    prioritized: bool = DQNConfig.but("prioritized", True)
    distributional: Literal["none", "c51", "quantile"] = DQNConfig.but("distributional", "c51")
    noisy: bool = DQNConfig.but("noisy", True)


class Rainbow(DQN):
    name = "rainbow"
    Config = RainbowConfig
