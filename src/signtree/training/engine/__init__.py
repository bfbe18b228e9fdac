"""The training loop, optimizer, checkpoints and distributed context."""
