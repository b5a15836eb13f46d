"""Rows answered in this process."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event

from banister.app.batch.answers import Answer, Answerer
from banister.app.batch.cells import Row

# While a long row holds up the output, this many rows per thread may finish behind it.
_LOOKAHEAD = 4


def answer_rows(answerer: Answerer, rows: Iterable[Row], batch_size: int) -> Iterator[Answer]:
    """The answers in order. `batch_size` rows are under way at once and share passes."""
    pool = ThreadPoolExecutor(batch_size, "banister-row")
    pending: deque[Future[Answer]] = deque()
    abandoned = Event()
    try:
        for row in rows:
            pending.append(pool.submit(answerer, row, abandoned))
            if len(pending) >= _LOOKAHEAD * batch_size:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        abandoned.set()  # Otherwise Ctrl-C would wait for every row under way.
        pool.shutdown(wait=False, cancel_futures=True)
