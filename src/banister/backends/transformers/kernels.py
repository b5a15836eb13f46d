"""Which of torch's kernels run the networks. This holds the one private part of torch in use."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from types import MethodType
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def without_cudnn(device: torch.device) -> AbstractContextManager[Any]:
    """cuDNN's attention builds a new plan for every length, and lengths change at each pass."""
    return sdpa_kernel(_ATTENTION) if device.type == "cuda" else nullcontext()


def to_host(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Small tensors in one transfer, as each waits for the device. float32 holds any token's id."""
    flat = torch.cat([each.flatten().float() for each in tensors]).cpu()
    parts = flat.split_with_sizes([each.numel() for each in tensors])
    return [part.view(each.shape).to(each.dtype) for part, each in zip(parts, tensors, strict=True)]


def use_onednn(network: torch.nn.Module) -> None:
    """On an x86 CPU, oneDNN multiplies a few float32 rows much faster than the default BLAS.

    The public way to it, `torch.utils.mkldnn`, would keep a second copy of every weight.
    """
    if torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        for layer in network.modules():
            plain = type(layer) is torch.nn.Linear and "forward" not in vars(layer)
            if plain and layer.weight.is_cpu and layer.weight.dtype == torch.float32:
                layer.forward = MethodType(_linear, layer)


def _linear(layer: torch.nn.Linear, inputs: torch.Tensor) -> Any:
    return torch.ops.mkldnn._linear_pointwise(inputs, layer.weight, layer.bias, "none", [], "")
