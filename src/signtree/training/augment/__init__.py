"""Batched geometric, photometric and sensor augmentation."""
