"""The workspace: one heap that all grammars share, so that each builds on the others' work."""

import mmap
import os
import sys
import threading
from array import array
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary, WeakSet

from banister.engine.lexer.builders import make_constants
from banister.engine.regex import Regex
from banister.engine.runtime import jit
from banister.engine.runtime.heap import HEADER_WORDS, STACK, Full, Header
from banister.engine.runtime.jit import Words, entry
from banister.engine.runtime.tables import LASTING, PASSING, start_table
from banister.errors import LimitExceeded

Result = TypeVar("Result")

_WORDS_PER_MB = 1 << 18
# Past this size new work moves to a new workspace; the old one goes with its last user.
_RETIRING_WORDS = 192 * _WORDS_PER_MB
_TABLE_SLOTS = 1 << 20
_FIRST_MB = 256
_SCRATCH_MB = 64
_DEFAULT_LIMIT_MB = 512
_ADDRESSABLE_MB = 4096


def _limit_mb() -> int:
    return min(
        max(int(os.environ.get("BANISTER_MEMORY_MB", _DEFAULT_LIMIT_MB)), 64), _ADDRESSABLE_MB
    )


class Heap:
    """A growing array of words. Its pages take memory only once they are written."""

    def __init__(self, megabytes: int) -> None:
        self.words: Any = memoryview(array("i", [0] * HEADER_WORDS))
        self.words[Header.TOP] = HEADER_WORDS
        self._resize(megabytes * _WORDS_PER_MB)

    def _resize(self, size: int) -> None:
        # Not NumPy, which asks for huge pages: the first touch of one can stall a mask for 4 ms.
        try:
            words = memoryview(mmap.mmap(-1, 4 * size, access=mmap.ACCESS_COPY)).cast("i")
        except OSError as error:
            wanted = f"the engine needs {size // _WORDS_PER_MB} MB more memory"
            raise LimitExceeded(f"{wanted}, which the system refuses: {error.strerror}") from None
        words[: self.words[Header.TOP]] = self.words[: self.words[Header.TOP]]
        words[Header.SIZE] = size
        words[STACK] = words[Header.STACK_BASE] = size - size // 8
        self.words = words  # Last, so that an interrupt leaves the old array whole.

    @property
    def megabytes_used(self) -> float:
        return cast(int, self.words[Header.TOP]) / _WORDS_PER_MB

    def grow(self) -> None:
        limit = _limit_mb()
        if len(self.words) >= limit * _WORDS_PER_MB:
            raise LimitExceeded(
                f"the automata and charts for this input need more than {limit} MB; "
                "simplify the constraint, or raise the limit with BANISTER_MEMORY_MB"
            )
        self._resize(min(2 * len(self.words), limit * _WORDS_PER_MB))

    def read(self, record: int) -> list[int]:
        """The words of a list."""
        return list(self.words[record + 1 :][: self.words[record]])


class Workspace(Heap):
    """Everything loaded and derived so far. All of it is a cache, and one lock guards it."""

    def __init__(self) -> None:
        jit.prepare()
        super().__init__(min(_FIRST_MB, _limit_mb()))
        self.lock = threading.RLock()
        self.scratch = Heap(_SCRATCH_MB)
        self.nodes: dict[Regex, int] = {}
        self.loaded: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
        self.call(_start)
        with _switching:
            _workspaces.add(self)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run an entry on this heap, growing it until the entry has room."""
        with self.lock:
            try:
                return function(self.words, *arguments)
            except Full:
                return self.retry(function, *arguments)

    def retry(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run an entry again that has just raised `Full`, while the lock is still held."""
        while True:
            self.words[STACK] = self.words[Header.STACK_BASE]
            if not self.words[Header.EXHAUSTED]:
                raise Full  # It was the scratch heap.
            self.words[Header.EXHAUSTED] = 0
            self.grow()
            with suppress(Full):
                return function(self.words, *arguments)

    def grow_scratch(self) -> bool:
        """Start the scratch heap again with more room, if the limit allows that."""
        self.scratch.words[Header.TOP] = HEADER_WORDS  # Nothing in it is worth copying.
        try:
            self.scratch.grow()
        except LimitExceeded:
            return False
        return True

    def trim_scratch(self) -> None:
        """Give back the memory of a search that was unusually large."""
        if len(self.scratch.words) > _SCRATCH_MB * _WORDS_PER_MB:
            self.scratch = Heap(_SCRATCH_MB)


_current: Workspace | None = None
_workspaces: WeakSet[Workspace] = WeakSet()
_switching = threading.RLock()
_held_for_fork = ExitStack()


def current_workspace() -> Workspace:
    global _current
    with _switching:
        # A regex held in `nodes` takes about as much memory as 64 words.
        used = 0 if _current is None else _current.words[Header.TOP] + 64 * len(_current.nodes)
        if _current is None or used > min(_RETIRING_WORDS, _current.words[Header.SIZE] * 3 // 4):
            _current = Workspace()
        return _current


def _hold_locks() -> None:
    """Wait until no thread is in a kernel. A child would get its half-done work, and its lock."""
    _switching.acquire()
    _held_for_fork.callback(_switching.release)
    _held_for_fork.enter_context(jit.preparing)
    for workspace in _workspaces:
        _held_for_fork.enter_context(workspace.lock)


if sys.platform != "win32":
    _release = _held_for_fork.close
    os.register_at_fork(before=_hold_locks, after_in_parent=_release, after_in_child=_release)


@entry
def _start(m: Words) -> None:
    # The constants need fixed addresses and a table to be interned in, so the table comes second.
    m[Header.TOP] = HEADER_WORDS + 256
    # Growing it would stall one mask for tens of milliseconds, so it starts large.
    start_table(m, LASTING, _TABLE_SLOTS)
    start_table(m, PASSING, 1 << 14)
    after_table, m[Header.TOP] = m[Header.TOP], HEADER_WORDS
    make_constants(m)
    m[Header.TOP] = after_table
