"""A thread that works out masks while the model runs, so that first visits cost callers little."""

import threading
from contextlib import suppress
from queue import SimpleQueue

from banister.deadlines import Deadline
from banister.engine.lexer.workspace import Workspace
from banister.engine.masks.union import splits_of
from banister.engine.runtime.jit import Words, long_entry
from banister.errors import BanisterError

# A mask that takes longer is left to the call that wants it, which has a deadline and an account.
_MOST_SECONDS = 0.008
_MOST_QUEUED = 256

_queue: SimpleQueue[tuple[Workspace, int, int]] = SimpleQueue()
_thread: threading.Thread | None = None


def prepare_mask(workspace: Workspace, trie: int, state: int) -> None:
    global _queue, _thread
    if _thread is None or not _thread.is_alive():  # A forked child has lost it.
        _queue = SimpleQueue()
        _thread = threading.Thread(target=_serve, args=[_queue], name="banister-masks", daemon=True)
        _thread.start()
    if _queue.qsize() < _MOST_QUEUED:
        _queue.put((workspace, trie, state))


def _serve(queue: SimpleQueue[tuple[Workspace, int, int]]) -> None:
    while True:
        _prepare(*queue.get())


def _prepare(workspace: Workspace, trie: int, state: int) -> None:
    with suppress(BanisterError):
        Deadline(0, grace=_MOST_SECONDS).run(workspace.call, _find_splits, trie, state)


@long_entry
def _find_splits(m: Words, trie: int, state: int) -> None:
    splits_of(m, trie, state)
