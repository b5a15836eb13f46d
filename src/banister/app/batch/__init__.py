"""Batch jobs: JSON Lines in, JSON Lines out, in order and resumable."""
