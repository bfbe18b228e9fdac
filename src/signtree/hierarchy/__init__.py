"""Clustering of classes into a tree, from a classifier's confusion matrix."""
