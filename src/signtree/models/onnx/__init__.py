"""Building, editing and exporting ONNX graphs."""
