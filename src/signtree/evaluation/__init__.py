"""Scores and calibration, from arrays of probabilities."""
