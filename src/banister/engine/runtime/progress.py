"""Long kernels report to Python every few milliseconds, and it may stop them there.

Each loop that its input can make long pays for its work out of a credit in the heap's header. A
unit is about ten nanoseconds. A kernel can be stopped wherever it pays, as it can by `Full`.

Whoever holds a heap's lock marks it TAKEN. While it is not, a short kernel may run without the
lock, under the interpreter's alone. It must never give that up, so it raises `Full` rather than
report, and its caller tries again with the lock.
"""

from typing import Protocol
from weakref import WeakValueDictionary

from banister.engine.runtime.heap import STACK, Full, Header
from banister.engine.runtime.jit import ENTRIES_ARE_ATOMIC, Words, callback, kernel

CREDIT = 100_000


class Listener(Protocol):
    def hear(self, may_pause: bool) -> None:
        """Raise to stop the kernel. With `may_pause`, other kernels may use the heap meanwhile."""


# By the number in each heap's header.
listeners: WeakValueDictionary[int, Listener] = WeakValueDictionary()


@callback
def _tell(number: int, may_pause: int) -> None:
    listeners[number].hear(bool(may_pause))


@kernel
def _report(m: Words, may_pause: int) -> None:
    if not m[Header.TAKEN]:
        m[STACK] = m[Header.STACK_BASE]
        raise Full
    m[Header.CREDIT] = CREDIT * may_pause
    _tell(m[Header.NUMBER], may_pause)


@kernel
def spend(m: Words, work: int) -> None:
    m[Header.CREDIT] -= work
    # The overdraft gives a kernel that can pause the time to get to such a place.
    if m[Header.CREDIT] < -CREDIT:
        _report(m, 0)


@kernel
def is_due(m: Words) -> bool:
    return m[Header.CREDIT] < 0


@kernel
def pause(m: Words, work: int) -> None:
    """Like `spend`, at a place where the kernel has nothing on the stack and no stamp in use."""
    m[Header.CREDIT] -= work
    if is_due(m):
        _report(m, 1)


@kernel
def check_in(m: Words, has_lock: bool) -> None:
    """The first step of an entry that may be called without the lock."""
    if not has_lock and (m[Header.TAKEN] != 0 or not ENTRIES_ARE_ATOMIC):
        raise Full
    pause(m, 0)
