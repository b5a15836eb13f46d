"""A key-value cache that forks with the sampler's tree, and attention over it.

Every context that the model has read owns one slot in its task's arena, and a new token attends to
the slots of its ancestors. So a backtrack recomputes nothing, one pass can extend many branches,
and the tasks of a pass are packed into one sequence with no padding.
"""

import operator
from array import array
from collections import deque
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import scaled_dot_product_attention

from banister.decoding.causal.backend import EMPTY, Contexts, Query

# Abandoned branches are forgotten once they hold this many slots more than the text itself.
SPARE_SLOTS = 1024
_PROMPTS_KEPT = 8

Layers = list[tuple[torch.Tensor, torch.Tensor]]


class UnsupportedAttention(Exception):
    """The network's attention has a feature that `tree_attention` lacks."""


class Arena:
    """One task's keys and values. `trunk[p]` is the slot at position p of the latest branch."""

    def __init__(self) -> None:
        self.slots: dict[int, int] = {}
        self.positions, self.trunk = array("q"), array("q")
        self.layers: Layers = []

    def store(
        self, layer: int, keys: torch.Tensor, values: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Writes after the slots in use; returns all keys and values, [1, heads, slots, width]."""
        used = len(self.slots)
        end = used + keys.shape[2]
        if layer == len(self.layers):
            self.layers.append((keys[:, :, :0], values[:, :, :0]))
        all_keys, all_values = self.layers[layer]
        if end > all_keys.shape[2]:
            all_keys, all_values = _grown(all_keys, used, end), _grown(all_values, used, end)
            self.layers[layer] = all_keys, all_values
        all_keys[:, :, used:end] = keys
        all_values[:, :, used:end] = values
        return all_keys[:, :, :end], all_values[:, :, :end]

    def make_room(self, count: int, contexts: Contexts, settled: int) -> None:
        """Before the arena would grow, forgets the branches that part from `settled`.

        If too many others are left, only the trunk stays. What is wanted again is read again.
        """
        if not self.layers or len(self.slots) + count <= self.layers[0][0].shape[2]:
            return
        parents, lengths = contexts.parents, contexts.lengths
        depth, live = lengths[settled], {settled}
        while settled != EMPTY:
            live.add(settled := parents[settled])
        for context in self.slots:
            if context > 0 and lengths[context] > depth and parents[context] in live:
                live.add(context)
        kept = [slot for context, slot in self.slots.items() if context in live]
        if len(kept) > 2 * len(self.trunk) + SPARE_SLOTS:
            kept = []
        kept = sorted({*kept, *self.trunk})
        if len(kept) < len(self.slots):
            index, owners = torch.tensor(kept), list(self.slots)
            self.layers = [(keys[:, :, index], values[:, :, index]) for keys, values in self.layers]
            self.slots = {owners[old]: new for new, old in enumerate(kept)}
            self.positions = array("q", [self.positions[old] for old in kept])
            self.trunk = array("q", [self.slots[owners[old]] for old in self.trunk])

    def hold(self, branch: list[int]) -> None:
        """Says that the slots hold just this branch, in order."""
        self.slots = {context: slot for slot, context in enumerate(branch)}
        self.positions, self.trunk = array("q", range(len(branch))), array("q", range(len(branch)))


class RecentPrompts:
    """The keys and values of the latest prompts, for a new task that starts as one of them did."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._entries: deque[tuple[list[int], Layers, int]] = deque(maxlen=_PROMPTS_KEPT)

    def arena_for(self, contexts: Contexts, context: int) -> Arena:
        """An arena that already holds as much before `context` as is known."""
        arena = Arena()
        tokens = contexts.tokens(context)[:-1]
        matches = ((_common(tokens, known), layers) for known, layers, _ in self._entries)
        length, layers = max(matches, key=lambda match: match[0], default=(0, []))
        if length:
            # These views end with their slots, so the first write copies them.
            arena.layers = [(keys[:, :, :length], values[:, :, :length]) for keys, values in layers]
            arena.hold(list(accumulate(tokens[:length], contexts.child, initial=EMPTY))[1:])
        return arena

    def remember(self, tokens: list[int], arena: Arena) -> None:
        """`tokens` must lie in the first slots of `arena`."""
        size = sum(keys.nbytes + values.nbytes for keys, values in arena.layers)
        if size <= self._most_bytes and all(tokens != known for known, _, _ in self._entries):
            self._entries.append((tokens, arena.layers.copy(), size))
            while sum(size for _, _, size in self._entries) > self._most_bytes:
                self._entries.popleft()


def _common(first: list[int], second: list[int]) -> int:
    return [*map(operator.eq, first, second), False].index(False)


def _grown(stored: torch.Tensor, used: int, needed: int) -> torch.Tensor:
    larger = stored.new_empty(1, stored.shape[1], needed + needed // 2 + 64, stored.shape[3])
    larger[:, :, :used] = stored[:, :, :used]
    return larger


class Segment:
    """One task's share of a pass: the contexts to read, parents first, and what each may see."""

    def __init__(self, query: Query, recent: RecentPrompts) -> None:
        contexts = query.contexts
        self._recent = recent
        self._is_first = contexts.cache is None
        self.arena: Arena = contexts.cache or recent.arena_for(contexts, query.wanted[0])
        self.arena.make_room(len(_unread(contexts, query, self.arena)), contexts, query.settled)
        self._contexts = contexts
        self._first = query.wanted[0]
        self.fed = _unread(contexts, query, self.arena)
        self.tokens = [contexts.last_tokens[context] for context in self.fed]
        self.positions = [contexts.lengths[context] - 1 for context in self.fed]
        self.wanted = [self.fed[context] for context in query.wanted]
        self._masks: dict[Any, torch.Tensor | None] = {}

    def is_plain_prompt(self, window: int | None) -> bool:
        """Whether ordinary causal attention over the new tokens alone is right."""
        count = len(self.fed)
        return not self.arena.slots and max(self.positions) == count - 1 < (window or count)

    def mask(self, window: int | None, groups: int, like: torch.Tensor) -> torch.Tensor | None:
        """The additive mask, repeated for each query head that shares a key head."""
        key = window, groups, like.device, like.dtype
        if key not in self._masks:
            visible = self._visible()
            if window is not None:
                positions = np.concatenate([self.arena.positions, self.positions])
                visible &= positions > np.array(self.positions)[:, None] - window
            self._masks[key] = None if visible.all() else _additive(visible, groups, like)
        return self._masks[key]

    def commit(self) -> None:
        """Claims the slots. Until now a failed pass has left the arena as it was."""
        arena = self.arena
        used = len(arena.slots)
        # A context that was read again keeps its first slot, which its descendants were read with.
        arena.slots.update(
            (context if context not in arena.slots else -used - index, used + index)
            for context, index in self.fed.items()
        )
        arena.positions.extend(self.positions)
        arena.trunk = self._ancestry(self._first)
        self._contexts.cache = arena
        if self._is_first:
            self._recent.remember(self._contexts.tokens(self._first), arena)

    def _visible(self) -> NDArray[np.bool_]:
        used = len(self.arena.slots)
        visible = np.zeros((len(self.fed), used + len(self.fed)), np.bool_)
        for context, index in self.fed.items():
            parent = self._contexts.parents[context]
            if self.fed.get(parent, index) < index:
                visible[index] = visible[self.fed[parent]]
            else:
                visible[index, np.asarray(self._ancestry(parent))] = True
            visible[index, used + index] = True
        return visible

    def _ancestry(self, context: int) -> "array[int]":
        """The slots of a context that has been read, by position."""
        slots, trunk = self.arena.slots, self.arena.trunk
        length = self._contexts.lengths[context]
        branch = []
        while length and (length > len(trunk) or trunk[length - 1] != slots[context]):
            branch.append(slots[context])
            context = self._contexts.parents[context]
            length -= 1
        return trunk[:length] + array("q", reversed(branch))


def _unread(contexts: Contexts, query: Query, arena: Arena) -> dict[int, int]:
    """The wanted contexts and their unread ancestors, each with its place in the pass."""
    fed: dict[int, int] = {}
    for context in query.wanted:
        branch = [] if context in fed else [context]
        parent = contexts.parents[context]
        while parent != EMPTY and parent not in fed and parent not in arena.slots:
            branch.append(parent)
            parent = contexts.parents[parent]
        for each in reversed(branch):
            fed[each] = len(fed)
    return fed


def _additive(visible: NDArray[np.bool_], groups: int, like: torch.Tensor) -> torch.Tensor:
    rows, columns = visible.shape
    # CUDA's fused kernels copy a mask whose rows are not aligned, in every layer.
    mask = like.new_zeros(groups, rows, -(-columns // 16) * 16)
    mask[..., :columns].masked_fill_(torch.from_numpy(~visible).to(like.device), -torch.inf)
    return mask.view(1, 1, groups * rows, -1)[..., :columns]


@dataclass
class Packing:
    """The segments of one pass, and how many layers have attended so far."""

    segments: list[Segment]
    windows: list[int | None] = field(default_factory=list)
    layer: int = 0


def tree_attention(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    *,
    packing: Packing,
    scaling: float | None = None,
    **kwargs: Any,
) -> tuple[torch.Tensor, None]:
    """An attention function for transformers. Tensors are [1, heads, tokens, width]."""
    extras = attention_mask, *map(kwargs.get, ("softcap", "s_aux", "position_bias", "alibi"))
    if any(extra is not None for extra in extras) or packing.layer >= len(packing.windows):
        raise UnsupportedAttention
    window = kwargs.get("sliding_window", packing.windows[packing.layer])
    heads, key_heads = query.shape[1], key.shape[1]
    groups = heads // key_heads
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
        if segment.is_plain_prompt(window):
            output = scaled_dot_product_attention(
                queries, keys, values, is_causal=True, scale=scaling, enable_gqa=groups > 1
            )
        else:
            # Query heads that share a key head go in as extra rows, so no key is copied.
            queries = queries.reshape(1, key_heads, groups * count, -1)
            mask = segment.mask(window, groups, queries)
            output = scaled_dot_product_attention(queries, keys, values, mask, scale=scaling)
        outputs.append(output.reshape(1, heads, count, -1))
    packing.layer += 1
    output = outputs[0] if len(outputs) == 1 else torch.cat(outputs, 2)
    return output.transpose(1, 2).contiguous(), None
