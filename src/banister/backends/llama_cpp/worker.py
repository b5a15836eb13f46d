"""One thread for all of a model's work in llama.cpp.

OpenMP keeps a team of threads for each thread that calls it, and with several teams its barriers
sleep rather than spin. Python raises Ctrl-C only on the main thread, so it cannot part the cache
from our record of it, or be swallowed by a callback.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, closing
from queue import SimpleQueue
from typing import Any, Protocol, TypeVar

from banister.errors import BanisterError

ValueT = TypeVar("ValueT")
SessionT = TypeVar("SessionT", bound="_Closable")


class _Closable(Protocol):
    def close(self) -> None: ...


class Worker:
    """Not an executor: those refuse work once the main thread ends, while others may go on."""

    def __init__(self) -> None:
        self._opened = ExitStack()
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="llama.cpp", daemon=True)
        self._thread.start()

    def submit(self, job: Callable[[], ValueT]) -> Future[ValueT]:
        """Safe in a finaliser."""
        future: Future[ValueT] = Future()
        self._jobs.put((job, future))
        return future

    def run(self, job: Callable[[], ValueT]) -> ValueT:
        if not self._thread.is_alive():
            raise BanisterError("a GGUF model cannot be used after a fork: load it in each process")
        return self.submit(job).result()

    def open(self, make: Callable[[], SessionT]) -> SessionT:
        """A session that is closed when the worker stops."""
        return self.run(lambda: self._opened.enter_context(closing(make())))

    def stop(self) -> None:
        """Waits for the jobs so far, so that a process never exits in mid-pass."""
        self.submit(self._opened.close)
        self._jobs.put(None)
        if self._thread is not threading.current_thread():
            self._thread.join()

    def _serve(self) -> None:
        while item := self._jobs.get():
            try:
                item[1].set_result(item[0]())
            except Exception as error:
                item[1].set_exception(error)
            del item  # A job refers to its model, which must be free to go.
