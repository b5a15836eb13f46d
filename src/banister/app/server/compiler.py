"""Compiles clients' constraints in other processes, and remembers the recent ones.

On a thread, a costly schema would compete with every forward pass for the interpreter's lock, and
could not be stopped. A process can be killed when its time is up or its client has left.
"""

import os
from collections import OrderedDict
from functools import cache
from weakref import WeakValueDictionary

import anyio
import anyio.to_process

from banister.app.sources import Source
from banister.errors import LimitExceeded
from banister.grammar.grammar import Grammar

_REMEMBERED = 32
_PROCESSES = 4


def _compile_politely(source: Source) -> Grammar:
    _give_way_to_the_model()
    return source.compile()


@cache
def _give_way_to_the_model() -> None:
    if hasattr(os, "nice"):
        os.nice(5)


class Compiler:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._recent: OrderedDict[Source, Grammar] = OrderedDict()
        # Requests for one costly constraint must not take every process.
        self._under_way: WeakValueDictionary[Source, anyio.Lock] = WeakValueDictionary()
        # Waiting for a turn does not count towards the timeout.
        self._turns = anyio.Semaphore(_PROCESSES)
        self._processes = anyio.CapacityLimiter(_PROCESSES)

    async def compile(self, source: Source) -> Grammar:
        async with self._under_way.setdefault(source, anyio.Lock()):
            if source not in self._recent:
                async with self._turns:
                    self._recent[source] = await self._compile_apart(source)
                if len(self._recent) > _REMEMBERED:
                    self._recent.popitem(last=False)
            self._recent.move_to_end(source)
            return self._recent[source]

    async def _compile_apart(self, source: Source) -> Grammar:
        try:
            with anyio.fail_after(self._timeout):
                return await anyio.to_process.run_sync(
                    _compile_politely, source, cancellable=True, limiter=self._processes
                )
        except TimeoutError:
            raise LimitExceeded(
                f"the constraint took over {self._timeout:g} seconds to compile; "
                "raise that with --compile-timeout"
            ) from None
        except (anyio.BrokenWorkerProcess, MemoryError, RecursionError):
            raise LimitExceeded("the constraint is too large or deep to compile") from None
