"""Attention over a packed pass, through transformers' interfaces for attention and for masks."""

from abc import ABC, abstractmethod
from array import array
from typing import Any, NamedTuple

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface

from banister.backends.transformers.kernels import without_cudnn
from banister.backends.transformers.tree_cache import Reach, Segment, TensorArena

_NAME = "banister_tree"
# Any other tensor that a layer hands to its attention, such as a bias, may change the result.
_KNOWN_TENSORS = {"position_ids", "logits_to_keep", "cache_position"}


class UnsupportedAttention(Exception):
    """The network mixes tokens in a way that `_attend` does not cover."""


class Scoring(NamedTuple):
    """How a layer turns products of queries and keys into weights."""

    scaling: float | None
    cap: float | None
    sinks: torch.Tensor | None
    """For each head, the score of a key that has no value."""

    @property
    def is_fused(self) -> bool:
        return self.cap is None and self.sinks is None

    def attend(
        self,
        queries: torch.Tensor,
        keys: torch.Tensor,
        values: torch.Tensor,
        mask: torch.Tensor | None,
    ) -> torch.Tensor:
        """Tensors are [calls, heads, tokens, width].

        Query heads that share a key head go in as extra rows, so no key is copied. The additive
        `mask` has its rows repeated to match.
        """
        calls, heads, count, width = queries.shape
        queries = queries.reshape(calls, keys.shape[1], -1, width)
        if self.is_fused:
            output = scaled_dot_product_attention(queries, keys, values, mask, scale=self.scaling)
        else:
            scores = queries @ keys.mT * (self.scaling or width**-0.5)
            output = self._weights(scores, mask).to(values.dtype) @ values
        return output.reshape(calls, heads, count, -1)

    def _weights(self, scores: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        if self.cap is not None:
            scores = scores.div_(self.cap).tanh_().mul_(self.cap)
        if mask is not None:
            scores += mask
        if self.sinks is None:
            return scores.softmax(-1, dtype=torch.float32)
        by_head = scores.view(len(scores), self.sinks.numel(), -1, scores.shape[3])
        column = self.sinks.view(-1, 1, 1).expand(*by_head.shape[:3], 1)
        weights = torch.cat([by_head, column], -1).softmax(-1, dtype=torch.float32)
        return weights[..., :-1].reshape(scores.shape)


class Packing(ABC):
    """The tokens of one pass as one sequence, and how many layers have attended so far."""

    def __init__(
        self, tokens: torch.Tensor, positions: torch.Tensor, wanted: torch.Tensor, span: int
    ) -> None:
        """`wanted` are the indices of the tokens that need logits. No position reaches `span`."""
        self.tokens, self.positions, self.wanted, self.span = tokens, positions, wanted, span
        self.layer = 0

    @abstractmethod
    def attend(
        self,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        reach: Reach,
        scoring: Scoring,
    ) -> torch.Tensor:
        """Also stores the keys and values. [1, heads, tokens, width] gives [1, tokens, ...]."""

    def logits(self, network: Any) -> torch.Tensor:
        """The forward pass."""
        # With no mask, transformers would guess from the positions where texts begin. Its length
        # also sets that of a rule's tables, such as where Gemma's images lie, which `Reach` reads
        # by position. It never matches the pass, so that the first pass shows if that is allowed.
        present = self.tokens.new_ones(1, len(self.tokens) + self.span, dtype=torch.bool)
        with without_cudnn(self.tokens.device):
            logits: torch.Tensor = network(
                input_ids=self.tokens[None],
                position_ids=self.positions[None],
                attention_mask=present,
                logits_to_keep=self.wanted,
                use_cache=False,
                packing=self,
            ).logits[0]
        return logits


class PackingByCall(Packing):
    """Each call attends on its own, so nothing is padded or copied."""

    def __init__(self, segments: list[Segment[TensorArena]], device: torch.device) -> None:
        self._segments = segments
        tokens, positions, wanted = in_sequence(segments)
        numbers = torch.frombuffer(array("q", tokens + positions + wanted), dtype=torch.int64)
        parts = numbers.to(device).split_with_sizes([len(tokens), len(tokens), len(wanted)])
        super().__init__(parts[0], parts[1], parts[2], max(positions) + 1)

    def attend(
        self,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        reach: Reach,
        scoring: Scoring,
    ) -> torch.Tensor:
        groups = query.shape[1] // key.shape[1]
        parts: Any = [(query, key, value)]
        if len(self._segments) > 1:
            counts = [len(segment.fed) for segment in self._segments]
            parts = zip(
                *(each.split_with_sizes(counts, 2) for each in (query, key, value)), strict=True
            )
        outputs = []
        for segment, (queries, keys, values) in zip(self._segments, parts, strict=True):
            keys, values = segment.arena.store(self.layer, keys, values)
            if scoring.is_fused and segment.is_plain_prompt(reach):
                output = scaled_dot_product_attention(
                    queries,
                    keys,
                    values,
                    is_causal=True,
                    scale=scoring.scaling,
                    enable_gqa=groups > 1,
                )
            else:
                output = scoring.attend(queries, keys, values, segment.mask(reach, groups, queries))
            outputs.append(output)
        output = outputs[0] if len(outputs) == 1 else torch.cat(outputs, 2)
        return output.transpose(1, 2).contiguous()


def in_sequence(segments: list[Segment[Any]]) -> tuple[list[int], list[int], list[int]]:
    """The segments' tokens, their positions, and the indices of the wanted ones."""
    tokens: list[int] = []
    positions: list[int] = []
    wanted: list[int] = []
    for segment in segments:
        wanted += [len(tokens) + index for index in segment.wanted]
        tokens += segment.tokens
        positions += segment.positions
    return tokens, positions, wanted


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
    tensors = {name for name, each in others.items() if isinstance(each, torch.Tensor)}
    if not isinstance(attention_mask, Reach) or not tensors <= _KNOWN_TENSORS:
        raise UnsupportedAttention
    if "scales_by_position" in vars(module):
        steps = ((packing.positions.to(query.device) + 1.0) / module.floor_scale).floor()
        query = (query * (steps.log1p() * module.attn_scale + 1)[:, None]).to(query.dtype)
    output = packing.attend(query, key, value, attention_mask, Scoring(scaling, softcap, s_aux))
    packing.layer += 1
    return output, None


AttentionInterface.register(_NAME, _attend)
AttentionMaskInterface.register(_NAME, _reach)
