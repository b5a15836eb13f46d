"""The heap that all grammars share, so that what one has worked out serves the next."""

import mmap
import os
import threading
from array import array
from collections.abc import Callable
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from banister.engine import heap, jit
from banister.engine.heap import EXHAUSTED, HEADER_WORDS, SIZE, STACK, STACK_BASE, TOP, Full
from banister.engine.jit import Words, entry
from banister.engine.nodes import make_constants
from banister.engine.regex import Regex
from banister.errors import LimitExceeded

Result = TypeVar("Result")

_WORDS_PER_MB = 1 << 18
# Past this size new work moves to a new workspace; the old one goes with its last user.
_RETIRING_WORDS = 96 * _WORDS_PER_MB
_DEFAULT_LIMIT_MB = 512
_ADDRESSABLE_MB = 4096


class Heap:
    """A growing array of words. Its pages take memory only once they are written."""

    def __init__(self, megabytes: int) -> None:
        self._memory = memoryview(array("i", [0] * HEADER_WORDS))
        self._memory[TOP] = HEADER_WORDS
        self._resize(megabytes * _WORDS_PER_MB)

    def _resize(self, size: int) -> None:
        used = self._memory[: self._memory[TOP]]
        # Not NumPy, which asks for huge pages: the first touch of one can stall a mask for 4 ms.
        self._memory = memoryview(mmap.mmap(-1, 4 * size, access=mmap.ACCESS_COPY)).cast("i")
        self._memory[: len(used)] = used
        self.words = cast(Words, self._memory)
        self.words[SIZE] = size
        self.words[STACK] = self.words[STACK_BASE] = size - size // 8

    @property
    def megabytes_used(self) -> float:
        return self.words[TOP] / _WORDS_PER_MB

    def grow(self) -> None:
        limit = min(int(os.environ.get("BANISTER_MEMORY_MB", _DEFAULT_LIMIT_MB)), _ADDRESSABLE_MB)
        if len(self._memory) >= limit * _WORDS_PER_MB:
            raise LimitExceeded(
                f"the automata and charts for this input need more than {limit} MB; "
                "simplify the constraint, or raise the limit with BANISTER_MEMORY_MB"
            )
        self._resize(min(2 * len(self._memory), limit * _WORDS_PER_MB))

    def read(self, record: int) -> list[int]:
        """The words of a list."""
        return self._memory[record + 1 : record + 1 + self.words[record]].tolist()


class Workspace(Heap):
    """Everything loaded and derived so far. All of it is a cache, and one lock guards it."""

    def __init__(self) -> None:
        jit.prepare()
        super().__init__(128)
        self.lock = threading.RLock()
        self.scratch = Heap(32)
        self.nodes: dict[Regex, int] = {}
        self.loaded: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
        self.call(_start)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run an entry on this heap, growing it until the entry has room."""
        with self.lock:
            while True:
                try:
                    return function(self.words, *arguments)
                except Full:
                    self.words[STACK] = self.words[STACK_BASE]
                    if not self.words[EXHAUSTED]:
                        raise  # It was the scratch heap.
                    self.words[EXHAUSTED] = 0
                    self.grow()


_current: Workspace | None = None
_switching = threading.Lock()


def current_workspace() -> Workspace:
    global _current
    with _switching:
        # A regex held in `nodes` takes about as much memory as 64 words.
        if _current is None or _current.words[TOP] + 64 * len(_current.nodes) > _RETIRING_WORDS:
            _current = Workspace()
        return _current


@entry
def _start(m: Words) -> None:
    # The constants need fixed addresses and a table to be interned in, so the table comes second.
    m[TOP] = HEADER_WORDS + 256
    heap.start_table(m, heap.LASTING, 1 << 18)
    heap.start_table(m, heap.PASSING, 1 << 14)
    after_table, m[TOP] = m[TOP], HEADER_WORDS
    make_constants(m)
    m[TOP] = after_table
