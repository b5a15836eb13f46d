"""The transformers back end: left-to-right networks on a cache that forks, and denoisers.

This and `banister.integrations.transformers` are the only packages that import torch.
"""
