"""Compiles clients' constraints in other processes, and remembers the recent ones.

On a thread, a costly schema would compete with every forward pass for the interpreter's lock, and
could not be stopped. A process can be killed when its time is up or its client has left.
"""

import os
import pickle
import subprocess
import sys
from collections import OrderedDict, deque
from contextlib import ExitStack, suppress
from weakref import WeakValueDictionary

import anyio
import anyio.to_thread

from banister.compiling.sources import Compiled, Source
from banister.errors import LimitExceeded
from banister.grammar.schema.options import Layout

# An agent sends the same tools, up to 128, with every turn.
_REMEMBERED = 256
_REMEMBERED_TEXT = 1 << 22
# A longer constraint takes many megabytes once loaded. Of those sent only once, one is kept.
_LONG_TEXT = 1 << 16
_PROCESSES = 4

Order = tuple[Source, Layout]


class _Process:
    """Runs `worker`. The usual pools would run the user's main script in it too."""

    def __init__(self) -> None:
        self._popen = subprocess.Popen(
            [sys.executable, "-P", "-m", "banister.compiling.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the server.
        )

    def ask(self, order: Order) -> Compiled | Exception:
        assert self._popen.stdin and self._popen.stdout
        try:
            pickle.dump(order, self._popen.stdin)
            self._popen.stdin.flush()
            answer: Compiled | Exception = pickle.load(self._popen.stdout)
        except (EOFError, OSError, pickle.UnpicklingError, RecursionError):
            raise LimitExceeded("the constraint is too large or deep to compile") from None
        return answer

    @property
    def is_alive(self) -> bool:
        return self._popen.poll() is None

    def kill(self) -> None:
        with suppress(BrokenPipeError), self._popen:
            self._popen.kill()


class Compiler:
    def __init__(self, timeout: float, setting: str = "--compile-timeout") -> None:
        self._timeout = timeout
        self._setting = setting
        self._recent: OrderedDict[Order, Compiled] = OrderedDict()
        self._sent_once: Order | None = None
        self._forgotten: deque[int] = deque(maxlen=_REMEMBERED)  # The hashes of such orders.
        # Requests for one costly constraint must not take every process.
        self._under_way: WeakValueDictionary[Order, anyio.Lock] = WeakValueDictionary()
        # Waiting for a turn does not count towards the timeout.
        self._turns = anyio.Semaphore(_PROCESSES)
        self._idle: list[_Process] = []

    async def compile(self, source: Source, layout: Layout) -> Compiled:
        order = source, layout
        async with self._under_way.setdefault(order, anyio.Lock()):
            if order == self._sent_once:
                self._sent_once = None
            if order not in self._recent:
                async with self._turns:
                    self._recent[order] = await self._compile_apart(order)
                if len(source.text) > _LONG_TEXT and hash(order) not in self._forgotten:
                    self._replace_sent_once(order)
                while len(self._recent) > 1 and self._remembers_too_much():
                    self._recent.popitem(last=False)
            self._recent.move_to_end(order)
            return self._recent[order]

    def close(self) -> None:
        while self._idle:
            self._idle.pop().kill()

    def _replace_sent_once(self, order: Order) -> None:
        if self._sent_once is not None:
            self._recent.pop(self._sent_once, None)
            self._forgotten.append(hash(self._sent_once))
        self._sent_once = order

    def _remembers_too_much(self) -> bool:
        text = sum(len(source.text) for source, _ in self._recent)
        return len(self._recent) > _REMEMBERED or text > _REMEMBERED_TEXT

    async def _compile_apart(self, order: Order) -> Compiled:
        # One that died while idle would have its death blamed on this constraint.
        while self._idle and not self._idle[-1].is_alive:
            self._idle.pop().kill()
        process = self._idle.pop() if self._idle else _Process()
        with ExitStack() as unless_answered:
            unless_answered.callback(process.kill)
            try:
                with anyio.fail_after(self._timeout):
                    answer = await anyio.to_thread.run_sync(
                        process.ask, order, abandon_on_cancel=True
                    )
            except TimeoutError:
                raise LimitExceeded(
                    f"the constraint took over {self._timeout:g} seconds to compile; "
                    f"raise that with {self._setting}"
                ) from None
            unless_answered.pop_all()
        self._idle.append(process)
        if isinstance(answer, Exception):
            raise answer
        return answer
