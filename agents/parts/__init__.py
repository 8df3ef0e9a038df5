"""Returns, losses, memory, exploration and schedules, shared by the agents."""
