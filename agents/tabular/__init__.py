"""Tabular and linear methods, in NumPy: agents, and functions for planning and prediction.

A policy here is π(a|s) as [states, actions], or one action for each state.
"""

from .planning import policy_evaluation, policy_iteration, transition_table, value_iteration
from .prediction import monte_carlo_prediction, sample_episodes, td_lambda

__all__ = [
    "monte_carlo_prediction",
    "policy_evaluation",
    "policy_iteration",
    "sample_episodes",
    "td_lambda",
    "transition_table",
    "value_iteration",
]
