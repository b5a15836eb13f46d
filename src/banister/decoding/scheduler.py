"""Lets all the work on one model share its forward passes.

Each decoder runs on its caller's thread, so a slow grammar or checker holds up no one else. The
threads meet only at a pass: one of them gathers the waiting queries and runs them together.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from banister.deadlines import Deadline
from banister.decoding.result import Event
from banister.decoding.task import Steps

Job = tuple[Steps, Deadline]

# A pass waits for decoders that are still working for at most this share of the last one's time.
_PATIENCE = 0.25
_LONGEST_WAIT = 0.25


@dataclass(eq=False)
class _Ticket:
    queries: Sequence[Any]
    answers: Sequence[Any] | None = None
    withdrawn: bool = False
    thread: int = field(default_factory=threading.get_ident)


class Scheduler:
    def __init__(self, forward: Callable[[Sequence[Any]], Sequence[Any]]) -> None:
        self._forward = forward
        self._changed = threading.Condition()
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
                for index, answer in answers.items():
                    step = _resume(live[index], answer)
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
            with self._changed:
                self._expected.discard(threading.get_ident())
                self._changed.notify_all()

    def _ask(self, queries: Sequence[Any]) -> Sequence[Any]:
        if not queries:
            return []
        ticket = _Ticket(queries)
        try:
            with self._changed:
                self._waiting.append(ticket)
                self._expected.discard(threading.get_ident())
                if self._leader is not None:
                    if not self._expected:
                        self._changed.notify_all()
                    self._changed.wait_for(lambda: ticket.answers is not None or not self._leader)
                if ticket.answers is None:
                    self._leader = ticket
            if self._leader is ticket:
                self._lead()
        finally:
            # An interrupted call is released, so no later pass may serve it or wait for it.
            ticket.withdrawn = True
            if self._leader is ticket:
                with self._changed:
                    self._leader = None
                    self._changed.notify_all()
        assert ticket.answers is not None
        return ticket.answers

    def _lead(self) -> None:
        tickets: list[_Ticket] = []
        patience = min(_PATIENCE * self._last_pass, _LONGEST_WAIT)
        try:
            with self._changed:
                if self._expected:
                    self._changed.wait_for(lambda: not self._expected, patience)
                tickets = [ticket for ticket in self._waiting if not ticket.withdrawn]
                self._waiting = []
            started = time.perf_counter()
            answers = iter(self._pass([query for each in tickets for query in each.queries]))
            self._last_pass = time.perf_counter() - started
            for ticket in tickets:
                ticket.answers = list(islice(answers, len(ticket.queries)))
        finally:
            with self._changed:
                # After an interrupt, the next leader serves those who got no answer.
                self._waiting += [ticket for ticket in tickets if ticket.answers is None]
                self._expected = {ticket.thread for ticket in tickets}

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
    except Exception as error:
        steps.close()
        return error
