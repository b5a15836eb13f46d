"""Arenas: heaps of lexer and parser states. Calls share one, so each builds on the others' work.

All of an arena is a cache. One that is retired takes no new calls, and goes with its last one.
"""

import itertools
import os
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, cast
from weakref import WeakKeyDictionary, WeakSet

from banister.engine.lexer.builders import make_constants
from banister.engine.regex import Regex
from banister.engine.runtime import jit
from banister.engine.runtime.heap import HEADER_WORDS, Header
from banister.engine.runtime.jit import Words, long_entry
from banister.engine.runtime.memory import MB, Heap, memory_limit
from banister.engine.runtime.progress import CREDIT, Listener, listeners
from banister.engine.runtime.tables import LASTING, PASSING, start_table, words_spent

_FIRST_SIZE = 256 * MB
_ROOM = 168 * MB  # A shared arena is retired once it has grown by this much.
_TABLE_SLOTS = 1 << 20
_REGEX_WORDS = 64  # About what Python needs for a regex in `nodes`.


class Arena(Heap):
    """A heap, the lock by which kernels take turns in it, and what has been loaded into it."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.lock = threading.RLock()
        self.callers = 0  # The threads that hold the lock or wait for it.
        self.is_wanted = False  # One of them has waited through a long kernel.
        self.awaits_fork = False
        # Whose kernel is running, and the thread's processor time when that first reported.
        self.holder: Callable[[], Listener | None] = lambda: None
        self.held_since: float | None = None
        self.nodes: dict[Regex, int] = {}
        self.loaded: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
        self.annexed_for: WeakSet[Any] = WeakSet()  # The grammar. `loaded` has vocabularies too.
        self.is_shared = False
        self._retires_at = self._billed = 0
        with _changing:
            self.words[Header.NUMBER] = number = next(_numbers)
            listeners[number] = self

    def hear(self, may_pause: bool) -> None:
        cast(Listener, self.holder()).hear(may_pause)

    def bill(self) -> int:
        """The words built since the last bill. Whoever works most gets most of the bills."""
        before, self._billed = self._billed, words_spent(self.words)
        return self._billed - before

    @property
    def is_open(self) -> bool:
        return self.used + _REGEX_WORDS * len(self.nodes) < self._retires_at

    def share(self) -> None:
        self.bill()
        self.is_shared = True
        self._retires_at = self.used + min(_ROOM, memory_limit() // 3)

    def retire(self) -> None:
        self._retires_at = 0
        with _changing:
            _keep([arena for arena in _open if arena is not self])


_numbers = itertools.count(1)
_changing = threading.RLock()
# The arena that new grammars go to, and the open ones, newest first.
_common: Arena | None = None
_open: list[Arena] = []


def arena_for(grammar: object) -> Arena:
    """The open arena into which the grammar has been loaded, or else the common one."""
    global _common
    for arena in _open:
        if grammar in arena.loaded and arena.is_open:
            return arena
    jit.prepare()
    with _changing:
        if _common is None or not _common.is_open:
            fresh = Arena(min(_FIRST_SIZE, memory_limit()))
            _start(fresh.words)
            fresh.share()
            _common = fresh
        _keep(_open)
        return _common


def annex(arena: Arena) -> None:
    """Open to later calls the arena that a very large grammar moved to while it was loaded."""
    with _changing:
        arena.annexed_for.update(arena.loaded)
        arena.share()
        _keep([arena, *_open])


def _keep(arenas: list[Arena]) -> None:
    """Keep the common arena, and the newest others that have a grammar, up to the memory limit."""
    global _common, _open
    _common = _common if _common and _common.is_open else None
    others = [each for each in arenas if each.is_open and each.annexed_for]
    before = itertools.accumulate((each.used for each in others), initial=0)
    kept = [each for each, total in zip(others, before, strict=False) if total < memory_limit()]
    _open = [_common, *kept] if _common else kept


@long_entry
def _start(m: Words) -> None:
    # The constants need fixed addresses and a table to be interned in, so the table comes second.
    m[Header.TOP], m[Header.CREDIT] = HEADER_WORDS + 256, CREDIT
    start_table(m, LASTING, _TABLE_SLOTS)
    start_table(m, PASSING, 1 << 14)
    after_table, m[Header.TOP] = m[Header.TOP], HEADER_WORDS
    make_constants(m)
    m[Header.TOP] = after_table


_held_for_fork = ExitStack()


def _arenas() -> list[Arena]:
    return cast(list[Arena], list(listeners.values()))


def _before_fork() -> None:
    """Wait until no thread is in a kernel. A child would get its half-done work, and its lock."""
    _changing.acquire()
    _held_for_fork.callback(_changing.release)
    _held_for_fork.enter_context(jit.preparing)
    for arena in _arenas():
        arena.callers += 1
        arena.awaits_fork = True
        try:
            _held_for_fork.enter_context(arena.lock)
        finally:
            arena.callers -= 1
            arena.awaits_fork = False


def _after_fork() -> None:
    # Once `_changing` is released, another thread's fork may fill the stack again.
    _held_for_fork.pop_all().close()


def _in_child() -> None:
    _after_fork()
    for arena in _arenas():
        arena.callers = 0


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
