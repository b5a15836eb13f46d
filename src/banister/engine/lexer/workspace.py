"""A workspace: one call's place in an arena, and the account of what it costs the others there.

A call that builds too much, or keeps the others waiting, moves to a copy of the arena. All its
states keep their numbers there, no one else needs its lock, and it is freed with the call.
"""

import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from banister.deadlines import check_deadline
from banister.engine.lexer.arenas import Arena
from banister.engine.runtime.heap import STACK, Full, Header
from banister.engine.runtime.memory import ADDRESSABLE, MB, Heap, memory_limit
from banister.errors import LimitExceeded

Result = TypeVar("Result")

_SHARE = 8  # A call may build one part in this many of its limit in a shared arena.
# A kernel that cannot pause is stopped for a waiting thread after this many seconds. It keeps most
# of what it has built, so it is tried again a few times before the call moves.
_LONGEST_TURN = 0.012
_MOST_LOST = 5 * _LONGEST_TURN
_AHEAD = MB // 2
_HANDOVER = 1e-4  # Locks are not fair: a waiting thread needs this long to wake and take one.


class _Again(Exception):
    """The kernel was stopped, and is to be run again."""


class Workspace:
    __slots__ = ("__weakref__", "_inherited", "_lost", "_reference", "_spent", "arena", "cache")

    def __init__(self, arena: Arena, cache: dict[object, Any]) -> None:
        self.arena = arena
        self.cache = cache  # Python's answers about states, which hold only in this arena.
        self._reference = weakref.ref(self)
        self._spent, self._lost = 0, 0.0
        self._inherited = 0  # The words of its own arena that others had built.

    @property
    def words(self) -> Any:
        return self.arena.words

    def touch_ahead(self) -> None:
        """Take the page faults of the next allocations now, so that masks are spared them."""
        if self.arena.touched < self.arena.used + _AHEAD:
            self.call(lambda _: self.arena.touch(self.arena.used + 2 * _AHEAD))

    def read(self, record: int) -> list[int]:
        return self.arena.read(record)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run an entry on the arena's words, as often as it takes. It must be safe to repeat."""
        while True:
            arena = self.arena
            if arena.is_wanted:
                arena.is_wanted = False
                time.sleep(_HANDOVER)
            arena.callers += 1
            try:
                with arena.lock:
                    if arena is not self.arena:
                        continue  # A fork on another thread has moved.
                    arena.holder, arena.held_since = self._reference, None
                    m = arena.words
                    m[Header.TAKEN], m[Header.EXHAUSTED] = 1, 0
                    try:
                        return function(m, *arguments)
                    except BaseException as stop:
                        is_full, m[STACK] = m[Header.EXHAUSTED], m[Header.STACK_BASE]
                        # A `Full` without that flag is the scratch heap's.
                        if not isinstance(stop, (Full, _Again) if is_full else _Again):
                            raise
                    finally:
                        m[Header.TAKEN] = 0
            finally:
                arena.callers -= 1
            self._make_way(len(m) if is_full else 0)

    def hear(self, may_pause: bool) -> None:
        """The running kernel has worked for a few more milliseconds."""
        check_deadline()
        arena, now = self.arena, time.thread_time()
        self._spent += arena.bill()
        if self._has_outgrown():
            raise _Again
        since = arena.held_since or now
        arena.held_since = None if may_pause else since
        if arena.callers > 1 and may_pause:
            self._pause()
        elif arena.callers > 1:
            arena.is_wanted = True
            if arena.awaits_fork or (arena.is_shared and now - since > _LONGEST_TURN):
                self._lost += now - since
                raise _Again

    def _pause(self) -> None:
        arena, words = self.arena, self.arena.words
        words[Header.TAKEN] = 0
        threading.Condition(arena.lock).wait(_HANDOVER)
        words[Header.TAKEN], words[Header.EXHAUSTED] = 1, 0
        if self.arena.words is not words:
            raise _Again
        arena.holder, arena.held_since = self._reference, None

    def _has_outgrown(self) -> bool:
        return self.arena.is_shared and self._spent > memory_limit() // _SHARE

    def _make_way(self, full_size: int) -> None:
        """Grow or move after a kernel was stopped. `full_size` is 0 unless the heap was full."""
        check_deadline()
        arena = self.arena
        limit = min(self._inherited + memory_limit(), ADDRESSABLE)
        if self._has_outgrown() or (arena.is_shared and full_size >= limit):
            arena.retire()  # So that what this call has left there goes too.
            self._move()
        elif arena.is_shared and self._lost > _MOST_LOST:
            self._move()
        elif full_size >= limit:
            raise LimitExceeded(
                f"the automata and charts for this input need more than {memory_limit() // MB} MB; "
                "simplify the constraint, or raise the limit with BANISTER_MEMORY_MB"
            )
        elif full_size:
            larger = Heap(min(2 * full_size, limit))
            larger.touch(arena.used)
            self.call(self._grow_into, larger)

    def _grow_into(self, words: Any, larger: Heap) -> None:
        if len(words) < len(larger.words):
            larger.copy_from(words)
            larger.words[Header.NUMBER] = words[Header.NUMBER]
            self.arena.words = larger.words

    def _move(self) -> None:
        own = Arena(len(self.words))
        own.touch(self.arena.used)
        self.call(self._move_into, own)

    def _move_into(self, words: Any, own: Arena) -> None:
        if self.arena.is_shared and len(words) == len(own.words):
            own.copy_from(words)
            own.bill()
            self._inherited = max(own.used - self._spent, 0)
            self.arena, self.cache = own, self.cache.copy()
