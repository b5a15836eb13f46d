"""The experiments of the AdapTrack paper and of the paper on constrained diffusion models.

`divergence`, `completion`, `typescript` and `filling` are commands; docs/evaluation.md has their
results. `published_check` is the second paper's algorithm, as a baseline and as an oracle.
"""
