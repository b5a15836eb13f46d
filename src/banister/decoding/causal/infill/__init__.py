"""Filling holes from left to right: plans for models with and without fill-in-the-middle markers.

A model without markers cannot see past a hole, so its fill is cut where the given text fits best.
"""
