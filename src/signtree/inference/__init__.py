"""The recognition pipeline: proposals, crops, classification and decoding."""
