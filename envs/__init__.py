"""Spaces, wrappers, vector envs and the Collector. Nothing here imports torch."""
