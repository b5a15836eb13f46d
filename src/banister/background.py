"""Runs blocking work for asyncio, and stops it when the task that waits for it is cancelled."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar

from banister.deadlines import Deadline

T = TypeVar("T")


@contextmanager
def _own_thread() -> Iterator[tuple[ThreadPoolExecutor, Deadline]]:
    """A shared pool would bound how many calls can share a forward pass."""
    thread, deadline = ThreadPoolExecutor(1, "banister"), Deadline()
    try:
        yield thread, deadline
    finally:
        deadline.cancel()
        thread.shutdown(wait=False)


async def _run(thread: ThreadPoolExecutor, deadline: Deadline, work: Callable[[], T]) -> T:
    return await asyncio.wrap_future(thread.submit(copy_context().run, deadline.run, work))


async def in_background(work: Callable[[], T]) -> T:
    with _own_thread() as (thread, deadline):
        return await _run(thread, deadline, work)


async def items_in_background(start: Callable[[], Iterator[T]]) -> AsyncGenerator[T, None]:
    """The items of `start()`, none of which is None. Each is made when it is asked for."""
    with _own_thread() as (thread, deadline):
        held = [await _run(thread, deadline, start)]
        try:
            while (item := await _run(thread, deadline, lambda: next(held[0], None))) is not None:
                yield item
        finally:
            # On its own thread, after any step that is still running.
            thread.submit(held.clear)
