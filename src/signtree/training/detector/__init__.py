"""Training of the proposal detector."""
