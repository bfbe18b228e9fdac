"""Batch jobs that run inference over users' files and write the results."""
