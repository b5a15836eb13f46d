"""Back ends: what runs the networks. Each has a folder, and an extra that installs its library.

A back end implements `Backend` (left to right) or `Denoiser` (diffusion), and `Tokenizer`; it knows
no grammar and no method. `loading` picks one from a model's name, and `conformance` checks one.
"""
