"""One run: its settings, loop, evaluation, folder, checkpoints and logs."""
