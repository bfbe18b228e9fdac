"""Training of the per-group experts of a hierarchical model."""
