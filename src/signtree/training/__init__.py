"""Training: from data sets and recipes to model files. Only this package imports PyTorch."""
