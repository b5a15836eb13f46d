"""Lets all the work on one model share its forward passes.

Each decoder runs on its caller's thread, so a slow grammar or checker holds up no one else. The
threads meet only at a pass: one of them gathers the waiting queries and runs them together.

Ctrl-C can land between any two calls, in a `finally` too. So the only lock is a plain one that is
taken by `with`, and no thread relies on another to wake it.
"""

import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

from banister.deadlines import Deadline
from banister.decoding.result import Event
from banister.decoding.task import Steps
from banister.errors import LimitExceeded

Job = tuple[Steps, Deadline]

# A pass waits for decoders that are still working for at most this share of the last one's time.
_PATIENCE = 0.25
_LONGEST_WAIT = 0.25
_NAP = 0.1  # A waiting thread looks again after this long, in case nobody has rung.


@dataclass(eq=False)
class _Ticket:
    queries: Sequence[Any]
    answers: Sequence[Any] | None = None
    has_led: bool = False
    withdrawn: bool = False
    thread: int = field(default_factory=threading.get_ident)
    bell: SimpleQueue[None] = field(default_factory=SimpleQueue)

    @property
    def is_open(self) -> bool:
        return self.answers is None and not self.withdrawn

    def wait(self, seconds: float) -> None:
        with suppress(Empty):
            self.bell.get(timeout=seconds)


class Scheduler:
    def __init__(self, forward: Callable[[Sequence[Any]], Sequence[Any]]) -> None:
        self._forward = forward
        self._lock = threading.Lock()
        self._waiting: list[_Ticket] = []
        self._expected: set[int] = set()
        self._leader: _Ticket | None = None
        self._last_pass = 0.0
        self.passes = 0
        self.queries = 0

    def run(self, jobs: Iterable[Job], width: int = 1) -> Iterator[tuple[int, Event | Exception]]:
        """Drives `width` jobs at a time; yields each event or error with its job's index."""
        queued = enumerate(jobs)
        live: dict[int, Job] = {}
        answers: dict[int, Any] = {}
        try:
            while True:
                for index, job in islice(queued, width - len(live)):
                    live[index], answers[index] = job, None
                if not live:
                    return
                queries = {}
                for index in list(answers):
                    # An error leads to this frame, so whoever keeps it must not find rows here.
                    step = _resume(live[index], answers.pop(index))
                    while isinstance(step, Event):
                        yield index, step
                        step = _resume(live[index], None)
                    if isinstance(step, Exception):
                        del live[index]
                        if not isinstance(step, StopIteration):
                            yield index, step
                    else:
                        queries[index] = step
                answers = dict(zip(queries, self._ask(list(queries.values())), strict=True))
        finally:
            for steps, _ in live.values():
                steps.close()
            self._arrive()

    def _arrive(self) -> None:
        """The next pass need wait no longer for this thread."""
        self._expected.discard(threading.get_ident())
        if (leader := self._leader) and not (self._expected or leader.withdrawn):
            leader.bell.put(None)

    def _ask(self, queries: Sequence[Any]) -> Sequence[Any]:
        if not queries:
            return []
        ticket = _Ticket(queries)
        try:
            with self._lock:
                self._waiting.append(ticket)
            self._arrive()
            while ticket.answers is None:
                with self._lock:
                    if ticket.answers is None and (not self._leader or self._leader.withdrawn):
                        self._leader, ticket.has_led = ticket, True
                if ticket.has_led:
                    self._lead(ticket)
                elif ticket.answers is None:
                    ticket.wait(_NAP)
            return ticket.answers
        finally:
            # An interrupted call is released, so no later pass may serve it or wait for it.
            ticket.withdrawn = True
            if ticket.has_led:
                self._hand_over(ticket)

    def _lead(self, leader: _Ticket) -> None:
        ends = time.perf_counter() + min(_PATIENCE * self._last_pass, _LONGEST_WAIT)
        while self._expected and (left := ends - time.perf_counter()) > 0:
            leader.wait(left)
        # Tickets stay in line until they are answered, so an interrupted pass loses none.
        with self._lock:
            tickets = [ticket for ticket in self._waiting if ticket.is_open]
        started = time.perf_counter()
        answers = iter(self._pass([query for each in tickets for query in each.queries]))
        self._last_pass = time.perf_counter() - started
        self._expected = {ticket.thread for ticket in tickets}
        for ticket in tickets:
            ticket.answers = list(islice(answers, len(ticket.queries)))

    def _hand_over(self, leader: _Ticket) -> None:
        """Wake all who wait: each has its answers, or may lead next."""
        with self._lock:
            tickets = self._waiting
            self._waiting = [ticket for ticket in tickets if ticket.is_open]
            if self._leader is leader:
                self._leader = None
        for ticket in tickets:
            ticket.bell.put(None)

    def _pass(self, queries: Sequence[Any]) -> Sequence[Any]:
        """One answer or error per query. A failed batch is retried singly, to find the culprit."""
        self.passes += 1
        self.queries += len(queries)
        try:
            return self._forward(queries)
        except Exception as error:
            if len(queries) == 1:
                return [error]
        return [self._pass([query])[0] for query in queries]


def _resume(job: Job, answer: Any) -> Any:
    """The job's next event or query, or the exception that ended it."""
    steps, deadline = job
    try:
        return deadline.run(steps.throw if isinstance(answer, Exception) else steps.send, answer)
    except StopIteration:
        # Its traceback would lead back to the caller's frame, and keep the call in a cycle.
        return StopIteration()
    except Exception as error:
        steps.close()
        if isinstance(error, LimitExceeded):
            traceback.clear_frames(error.__traceback__)
            del answer  # This frame is still running, so it was not cleared.
        return error
