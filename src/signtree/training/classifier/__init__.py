"""Classifier training, calibration and incremental classes."""
