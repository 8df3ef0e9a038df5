"""Many runs: comparing, tuning, statistics and reports, and the way from Stable-Baselines3."""
