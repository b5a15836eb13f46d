"""Attention over a packed pass, through transformers' interfaces for attention and for masks."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface

from banister.backends.transformers.tree_cache import Reach, Segment

_NAME = "banister_tree"
# Any other tensor that a layer hands to its attention, such as a bias, may change the result.
_KNOWN_TENSORS = {"position_ids", "logits_to_keep", "cache_position"}


class UnsupportedAttention(Exception):
    """The network mixes tokens in a way that `_attend` does not cover."""


@dataclass
class Packing:
    """The segments of one pass, its positions, and how many layers have attended so far."""

    segments: list[Segment]
    positions: torch.Tensor
    layer: int = 0


def use_tree_attention(network: Any) -> None:
    """From now on, `network` needs a `packing=` with each pass."""
    network.set_attn_implementation(_NAME)
    for layer in network.modules():
        # Llama 4 scales queries by their place in the pass, which here is not their position.
        if getattr(layer, "attn_temperature_tuning", False) and not layer.use_rope:
            layer.attn_temperature_tuning, layer.scales_by_position = False, True


def _reach(*, mask_function: Any, device: Any = "cpu", **_: Any) -> Reach:
    return Reach(mask_function, device)


def _attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: Any,
    *,
    packing: Packing,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: torch.Tensor | None = None,
    **others: Any,
) -> tuple[torch.Tensor, None]:
    """Tensors are [1, heads, tokens, width]. `s_aux` holds each head's sink."""
    tensors = {name for name, each in others.items() if isinstance(each, torch.Tensor)}
    if not isinstance(attention_mask, Reach) or not tensors <= _KNOWN_TENSORS:
        raise UnsupportedAttention
    if "scales_by_position" in vars(module):
        steps = ((packing.positions.to(query.device) + 1.0) / module.floor_scale).floor()
        query = (query * (steps.log1p() * module.attn_scale + 1)[:, None]).to(query.dtype)
    heads, key_heads = query.shape[1], key.shape[1]
    groups, is_fused = heads // key_heads, softcap is None and s_aux is None
    parts: Any = [(query, key, value)]
    if len(packing.segments) > 1:
        counts = [len(segment.fed) for segment in packing.segments]
        parts = zip(
            *(each.split_with_sizes(counts, 2) for each in (query, key, value)), strict=True
        )
    outputs = []
    for segment, (queries, keys, values) in zip(packing.segments, parts, strict=True):
        count = queries.shape[2]
        keys, values = segment.arena.store(packing.layer, keys, values)
        if is_fused and segment.is_plain_prompt(attention_mask):
            output = scaled_dot_product_attention(
                queries, keys, values, is_causal=True, scale=scaling, enable_gqa=groups > 1
            )
        else:
            # Query heads that share a key head go in as extra rows, so no key is copied.
            queries = queries.reshape(1, key_heads, groups * count, -1)
            mask = segment.mask(attention_mask, groups, queries)
            if is_fused:
                output = scaled_dot_product_attention(queries, keys, values, mask, scale=scaling)
            else:
                scores = queries @ keys.mT * (scaling or queries.shape[3] ** -0.5)
                output = _weights(scores, mask, softcap, s_aux).to(values.dtype) @ values
        outputs.append(output.reshape(1, heads, count, -1))
    packing.layer += 1
    output = outputs[0] if len(outputs) == 1 else torch.cat(outputs, 2)
    return output.transpose(1, 2).contiguous(), None


def _weights(
    scores: torch.Tensor, mask: torch.Tensor | None, cap: float | None, sinks: torch.Tensor | None
) -> torch.Tensor:
    """The softmax of scores under a soft cap, or beside a sink: a key that has no value."""
    if cap is not None:
        scores = scores.div_(cap).tanh_().mul_(cap)
    if mask is not None:
        scores += mask
    if sinks is None:
        return scores.softmax(-1, dtype=torch.float32)
    by_head = scores.view(sinks.numel(), -1, scores.shape[3])
    column = sinks.view(-1, 1, 1).expand(-1, by_head.shape[1], 1)
    weights = torch.cat([by_head, column], -1).softmax(-1, dtype=torch.float32)
    return weights[..., :-1].reshape(scores.shape)


AttentionInterface.register(_NAME, _attend)
AttentionMaskInterface.register(_NAME, _reach)
