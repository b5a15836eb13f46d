"""The transformers back end: left-to-right networks, and denoisers.

`loading` tells them apart, and `causal` puts a network on `tree_backend` or `state_backend`,
or on `paged` if it is asked to.
This and `banister.integrations` are the only packages that import torch.
"""
