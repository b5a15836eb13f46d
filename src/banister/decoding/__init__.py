"""Decoding under a constraint: `Model`, its options and results, and what all decoders share.

A decoder (`causal` or `diffusion`) turns a task into a generator that yields events and asks for
forward passes; the scheduler lets tasks share those. Networks are reached only through the
protocols `Backend`, `Denoiser` and `Tokenizer`, which `banister.backends` implements.
"""
