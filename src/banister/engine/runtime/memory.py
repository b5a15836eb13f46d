"""The memory behind heaps: its limit, its growth, and scratch heaps for searches."""

import mmap
import os
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

import numpy as np

from banister.deadlines import check_deadline
from banister.engine.runtime.heap import HEADER_WORDS, STACK, Header
from banister.errors import LimitExceeded

MB = 1 << 18  # In words.
ADDRESSABLE = 4096 * MB
_PAGE, _STRETCH = 1024, 16 * MB
_DEFAULT_LIMIT_MB = 512
_SCRATCH = 64 * MB


def memory_limit() -> int:
    """The words that one call may build, and again those that one search may use."""
    megabytes = int(os.environ.get("BANISTER_MEMORY_MB", _DEFAULT_LIMIT_MB))
    return min(max(megabytes, 64) * MB, ADDRESSABLE)


class Heap:
    """An empty heap of `size` words. Its pages take memory only once they are written."""

    def __init__(self, size: int) -> None:
        try:
            pages = mmap.mmap(-1, 4 * size, access=mmap.ACCESS_COPY)
        except OSError as error:
            wanted = f"the engine needs {size // MB} MB more memory"
            raise LimitExceeded(f"{wanted}, which the system refuses: {error.strerror}") from None
        # Huge pages spare the tables' random reads most of their misses in the TLB.
        if sys.platform == "linux":
            with suppress(OSError):
                pages.madvise(mmap.MADV_HUGEPAGE)
        self.words: Any = memoryview(pages).cast("i")
        self.words[Header.TOP], self.words[Header.SIZE] = HEADER_WORDS, size
        self.words[STACK] = self.words[Header.STACK_BASE] = size - size // 8
        self.touched = 0

    @property
    def used(self) -> int:
        return cast(int, self.words[Header.TOP])

    def touch(self, end: int) -> None:
        """Take the page faults of the unused words before `end` now."""
        for start in range(max(self.used, self.touched), end, _STRETCH):
            check_deadline()
            np.asarray(self.words)[start : min(start + _STRETCH, end) : _PAGE] = 0
        self.touched = end

    def copy_from(self, words: Any) -> None:
        """Take the records of a heap that is no larger. NumPy lets other threads run meanwhile."""
        used = words[Header.TOP]
        np.asarray(self.words)[Header.TOP : used] = np.asarray(words)[Header.TOP : used]

    def read(self, record: int) -> list[int]:
        """The words of a list."""
        return list(self.words[record + 1 :][: self.words[record]])


_spare: deque[Heap] = deque(maxlen=2)


class Scratch:
    """The heap of one search, which nothing outlives."""

    def __init__(self) -> None:
        try:
            self.heap = _spare.pop()
        except IndexError:
            self.heap = Heap(_SCRATCH)

    def grow(self) -> bool:
        """Start again with more room, if the limit and the system allow that."""
        size = min(2 * len(self.heap.words), memory_limit())
        if size <= len(self.heap.words):
            return False
        try:
            self.heap = Heap(size)
        except LimitExceeded:
            return False
        return True


@contextmanager
def scratch_heap() -> Iterator[Scratch]:
    scratch = Scratch()
    try:
        yield scratch
    finally:
        if len(scratch.heap.words) == _SCRATCH:
            _spare.append(scratch.heap)
