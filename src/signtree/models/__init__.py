"""The model archive, its manifest, the bundled models and ONNX graph editing."""
