"""Conversion of trained networks to ONNX graphs."""
