"""A long-lived child process that answers each line of JSON with another."""

import json
import os
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

from banister.errors import BanisterError, LimitExceeded

CHILDREN = Path(__file__).with_name("children")
EXCERPT = 4000
"""How much of a tool's output an error quotes."""


class ToolError(BanisterError):
    """An outside program or package is missing, or it crashed."""


class Worker:
    """Starts on the first question, and again after a failure. It ends with its owner.

    The child answers {"value": ...} or {"error": message}, and exits when its input closes.
    """

    def __init__(self, name: str, arguments: Sequence[str], timeout: float) -> None:
        self._name = name
        self._arguments = arguments
        self._timeout = timeout
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], IO[bytes]] | None = None
        self._resources = ExitStack()
        self._owner = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Worker, (self._name, self._arguments, self._timeout)

    def ask(self, **question: Any) -> Any:
        with self._lock:
            try:
                answer = self._exchange(question)
            except BaseException:
                # An answer may still be on its way, and would be taken for the next one.
                self._running = None
                with suppress(BrokenPipeError):
                    self._resources.close()
                raise
        if "error" in answer:
            raise ToolError(answer["error"])
        return answer["value"]

    def _exchange(self, question: dict[str, Any]) -> Any:
        # After a fork, the running child is still the parent's.
        if self._running is None or self._owner != os.getpid():
            self._running = self._start()
        process, log = self._running
        assert process.stdin and process.stdout
        late = threading.Event()

        def give_up() -> None:
            late.set()
            process.kill()

        timer = threading.Timer(self._timeout, give_up)
        timer.start()
        try:
            with suppress(BrokenPipeError):
                process.stdin.write(json.dumps(question).encode() + b"\n")
                process.stdin.flush()
            line = process.stdout.readline()
        finally:
            timer.cancel()
        if late.is_set():
            raise LimitExceeded(
                f"{self._name} gave no answer within {self._timeout:g} s; raise timeout="
            )
        if not line.endswith(b"\n"):
            status = process.wait()
            log.seek(0)
            output = log.read(EXCERPT).decode(errors="replace")
            raise ToolError(f"{self._name} stopped with status {status}\n{output}".strip())
        return json.loads(line)

    def _start(self) -> tuple[subprocess.Popen[bytes], IO[bytes]]:
        self._owner, self._resources = os.getpid(), ExitStack()
        weakref.finalize(self, self._resources.close)
        log = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        try:
            process = subprocess.Popen(
                self._arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )
        except OSError as error:
            raise ToolError(f"cannot start {self._name}: {error}") from None
        self._resources.enter_context(process)
        self._resources.callback(process.kill)
        return process, log
