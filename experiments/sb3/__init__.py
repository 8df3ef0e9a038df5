"""Stable-Baselines3: as a peer in comparisons, and as a source of trained models."""
