"""Diffusion methods: what to commit of a step's draws, and what to do when one does not fit."""
