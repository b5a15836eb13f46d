"""One key-value cache for all calls: paged attention, with pages of one token."""

from weakref import WeakSet

import numpy as np
import torch
from numpy.typing import NDArray

from banister.backends.transformers.tree_cache import Arena

Pages = NDArray[np.int64]

SCRATCH = 0
"""The page that padding writes to."""
FIRST_SIZE = 4096


class Pool:
    """A page is written once, so calls can share it. It is free when no living arena lists it."""

    def __init__(self) -> None:
        self.size = FIRST_SIZE
        self.moves = 0
        """Changes whenever the tensors may have moved in memory."""
        self.arenas: WeakSet[PagedArena] = WeakSet()
        self._free: Pages = np.zeros(0, np.int64)
        self._tensors: dict[tuple[int, str], torch.Tensor] = {}

    @property
    def page_bytes(self) -> int:
        return sum(tensor.nbytes // len(tensor) for tensor in self._tensors.values())

    def take(self, count: int) -> Pages:
        """Free pages. An arena must list them before the next call."""
        if count > len(self._free):
            used = np.zeros(self.size, np.bool_)
            used[SCRATCH] = True
            for arena in self.arenas:
                used[arena.pages] = True
            # With a fifth to spare, this search is rare.
            if 5 * (needed := int(used.sum()) + count) > 4 * self.size:
                self._grow(2 * needed)
            self._free = np.flatnonzero(~np.pad(used, (0, self.size - len(used))))
        taken, self._free = self._free[:count], self._free[count:]
        return taken

    def store(self, layer: int, kind: str, pages: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
        """Writes a layer's keys or its values, and returns all of them: [pages, heads, width]."""
        known = self._tensors.get((layer, kind))
        # The network's owner may have moved it, or changed its precision.
        tensor = new.new_empty(self.size, *new.shape[1:]) if known is None else known.to(new)
        self._tensors[layer, kind] = tensor
        return tensor.index_copy_(0, pages, new)

    def _grow(self, size: int) -> None:
        """One tensor at a time. If memory runs out on the way, the old size still holds."""
        self.moves += 1
        for name, tensor in self._tensors.items():
            larger = tensor.new_empty(size, *tensor.shape[1:])
            larger[: self.size] = tensor[: self.size]
            self._tensors[name] = larger
        self.size = size


class PagedArena(Arena):
    """`pages[slot]` is where a slot lies in the pool."""

    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self.pages: Pages = np.zeros(0, np.int64)
        self._pool, self._capacity = pool, 0
        pool.arenas.add(self)

    @property
    def capacity(self) -> int:
        return self._capacity

    def extend(self, pages: Pages) -> None:
        """The pages for a pass's new slots, in place of any that a failed pass has left."""
        self.pages = np.concatenate([self.pages[: len(self.slots)], pages])
        if len(self.pages) > self._capacity:
            self._capacity = len(self.pages) * 3 // 2 + 64

    def saved(self, length: int) -> tuple["PagedArena", int]:
        start = PagedArena(self._pool)
        start.resume(self, length)
        return start, length * self._pool.page_bytes

    def resume(self, saved: "PagedArena", length: int) -> None:
        self.pages = saved.pages[:length]

    def _keep(self, slots: list[int]) -> None:
        self.pages, self._capacity = self.pages[slots], 0
