"""Synthetic signs and backgrounds, rendered from templates."""
