"""Boxes, geodesy and camera models."""
