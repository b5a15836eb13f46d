"""One attention call a layer for all the calls of a pass, which are padded to one size for it.

What a pass does on the device follows from its `Shape` alone, and it reads nothing back. So it can
be captured once, and replayed with other numbers.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from banister.backends.transformers.paged.pool import SCRATCH, PagedArena, Pool
from banister.backends.transformers.tree_attention import Packing, Scoring, in_sequence
from banister.backends.transformers.tree_cache import Reach, Segment

Segments = list[Segment[PagedArena]]

# CUDA's fused kernels copy a mask whose rows are not aligned, in every layer.
_ALIGNMENT = 16


class Shape(NamedTuple):
    """A pass's tokens and wanted rows, its calls, and the queries and keys of each call."""

    tokens: int
    rows: int
    calls: int
    queries: int
    keys: int

    @classmethod
    def of(cls, segment: Segment[PagedArena]) -> "Shape":
        count = len(segment.fed)
        keys = -(-(len(segment.arena.slots) + count) // _ALIGNMENT) * _ALIGNMENT
        return cls(count, len(segment.wanted), 1, count, keys)

    def beside(self, other: "Shape") -> "Shape":
        return Shape(
            self.tokens + other.tokens,
            self.rows + other.rows,
            self.calls + other.calls,
            max(self.queries, other.queries),
            max(self.keys, other.keys),
        )


def lay_out(segments: Segments, shape: Shape) -> list[torch.Tensor]:
    """On the host, what `PagedPacking` reads: all its indices in one tensor, and the trees."""
    numbers = np.zeros(sum(_sizes(shape)), np.int64)
    tokens, positions, wanted, *tables = np.split(numbers, np.cumsum(_sizes(shape))[:-1])
    for table, values in zip((tokens, positions, wanted), in_sequence(segments), strict=True):
        table[: len(values)] = values
    written, places = tables[:2]
    sources, read, key_positions = (table.reshape(shape.calls, -1) for table in tables[2:])
    visible = np.zeros((shape.calls, shape.queries, shape.keys), np.bool_)
    written[:], start = SCRATCH, 0
    for call, segment in enumerate(segments):
        pages, count = segment.arena.pages, len(segment.fed)
        written[start : start + count] = pages[-count:]
        places[start : start + count] = call * shape.queries + np.arange(count)
        sources[call, :count] = start + np.arange(count)
        # No mask hides a NaN, so a call is padded with a page of its own.
        read[call] = pages[0]
        read[call, : len(pages)] = pages
        key_positions[call, : len(pages) - count] = segment.arena.positions
        key_positions[call, len(pages) - count : len(pages)] = segment.positions
        visible[call, :count, : len(pages)] = segment.visible()
        start += count
    return [torch.from_numpy(numbers), torch.from_numpy(visible)]


class PagedPacking(Packing):
    """Queries move from the sequence to a grid of calls by `_sources`, and back by `_places`."""

    def __init__(self, pool: Pool, shape: Shape, inputs: Sequence[torch.Tensor]) -> None:
        numbers, self._visible = inputs
        tokens, positions, wanted, *tables = numbers.split_with_sizes(_sizes(shape))
        super().__init__(tokens, positions, wanted, shape.keys)
        self._written, self._places = tables[:2]
        self._sources, self._read, self._key_positions = (
            table.view(shape.calls, -1) for table in tables[2:]
        )
        self._pool = pool
        self._masks: dict[Any, torch.Tensor] = {}

    def attend(
        self,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        reach: Reach,
        scoring: Scoring,
    ) -> torch.Tensor:
        keys, values = (
            self._pool.store(self.layer, kind, self._written, new[0].transpose(0, 1))[self._read]
            for kind, new in (("keys", key), ("values", value))
        )
        output = scoring.attend(
            query[0].transpose(0, 1)[self._sources].transpose(1, 2),
            keys.transpose(1, 2),
            values.transpose(1, 2),
            self._mask(reach, query.shape[1] // key.shape[1], query.dtype),
        )
        return output.transpose(1, 2).flatten(0, 1)[self._places][None]

    def _mask(self, reach: Reach, groups: int, dtype: torch.dtype) -> torch.Tensor:
        if (name := (reach, groups, dtype)) not in self._masks:
            # An index with no dimensions would be read back to the host.
            first, own = self.positions.new_zeros(1, 1, 1), self.positions[self._sources]
            near = reach.rule(first, first, own[:, :, None], self._key_positions[:, None])
            hidden = ~(self._visible & near).repeat(1, groups, 1)[:, None]
            self._masks[name] = torch.zeros_like(hidden, dtype=dtype).masked_fill_(
                hidden, -torch.inf
            )
        return self._masks[name]


def _sizes(shape: Shape) -> list[int]:
    tokens, rows, calls, queries, keys = shape
    return [tokens, tokens, rows, tokens, tokens, calls * queries, calls * keys, calls * keys]
