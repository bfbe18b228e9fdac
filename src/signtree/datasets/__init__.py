"""Datasets: formats, splits, templates and audits."""
