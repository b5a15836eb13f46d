"""The tree back end over one pool of pages."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from banister.backends.transformers.paged.attention import PagedPacking, Segments, Shape, lay_out
from banister.backends.transformers.paged.graphs import MOST_TOKENS, Graphs, rounded
from banister.backends.transformers.paged.pool import PagedArena, Pool
from banister.backends.transformers.paged.rows import device_rows
from banister.backends.transformers.tree_backend import TreeBackend
from banister.decoding.causal.backend import EMPTY, Contexts, Query
from banister.decoding.causal.rows import Row
from banister.errors import BanisterError

# Calls are padded to the longest. These bound the keys that a layer gathers, and its mask.
MOST_KEYS = 1 << 17
_MOST_PAIRS = 1 << 23
# On a GPU, about this many tokens take as long to multiply as the weights take to read.
_TOKENS_A_READ = 200


class PagedBackend(TreeBackend):
    """If it `captures`, passes replay as CUDA graphs."""

    takes_masks = True
    _masks_every_pass = True

    def __init__(
        self, source: Any, start: Sequence[int], size: int, watched: bool, captures: bool
    ) -> None:
        self._pool, self._captures = Pool(), captures
        super().__init__(source, start, size, watched)
        if captures:
            self._try_capture()

    def cost(self, rows: int) -> float:
        return 1 + rows / _TOKENS_A_READ

    def _follow_source(self) -> None:
        super()._follow_source()
        self._graphs: Graphs | None = None
        self._moves = self._pool.moves
        if any(each.device != self._device for each in self.network.parameters()):
            raise BanisterError("paged needs the whole network on one device")

    def _try_capture(self) -> None:
        call = Contexts()
        try:
            self.rows([Query(call, [call.extend(EMPTY, self._probe_tokens)])])
        except RuntimeError as error:
            raise BanisterError(
                f"a pass of {type(self.network).__name__} cannot be captured as a CUDA graph, so "
                f"use paged='eager': {error}"
            ) from error

    def _new_arena(self) -> PagedArena:
        return PagedArena(self._pool)

    def _rows(self, logits: torch.Tensor, queries: Sequence[Query]) -> list[list[Row]]:
        return device_rows(logits, queries, self._size)

    def _forward(self, segments: Segments) -> torch.Tensor:
        for segment in segments:
            segment.arena.extend(self._pool.take(len(segment.fed)))
        parts = []
        for batch, shape in _batches(segments):
            padded = rounded(shape) if self._replays(shape) else shape
            parts.append(self._launch(padded, lay_out(batch, padded))[: shape.rows])
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def _replays(self, shape: Shape) -> bool:
        return self._captures and shape.tokens <= MOST_TOKENS

    def _launch(self, shape: Shape, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        if not self._replays(shape):
            return self._run(shape, [each.to(self._device) for each in inputs])
        if self._graphs is None or self._moves != self._pool.moves:
            self._graphs, self._moves = Graphs(self._device), self._pool.moves
        return self._graphs.run(self._run, shape, inputs)

    def _run(self, shape: Shape, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        return PagedPacking(self._pool, shape, inputs).logits(self.network)


def _batches(segments: Segments) -> Iterator[tuple[Segments, Shape]]:
    """All the segments at once, unless that would take too much padding."""
    batch, shape = segments[:1], Shape.of(segments[0])
    for segment in segments[1:]:
        joint = shape.beside(own := Shape.of(segment))
        keys = joint.calls * joint.keys
        if keys > MOST_KEYS or keys * joint.queries > _MOST_PAIRS:
            yield batch, shape
            batch, joint = [], own
        batch.append(segment)
        shape = joint
    yield batch, shape
