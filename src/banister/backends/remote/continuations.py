"""Runs that a server is writing, and the reports that have come of them."""

import threading
from collections.abc import Sequence
from contextlib import closing
from itertools import chain

from banister.backends.remote.connection import Connection
from banister.backends.remote.protocol import Order, Report
from banister.errors import BanisterError, Unavailable


class Request:
    """One order, read by a thread of its own so that no call waits for another's."""

    def __init__(self, connection: Connection, order: Order) -> None:
        self.reports: list[list[Report]] = [[] for _ in order.runs]
        self.changed = threading.Condition()
        self.stopped = False
        self.ended = False
        self.error: Exception | None = None
        threading.Thread(target=self._read, args=(connection, order), daemon=True).start()

    def stop(self) -> None:
        """The reports that have come stay, without their logits, which are too large to keep."""
        with self.changed:
            self.stopped = True
            for report in chain(*self.reports):
                report.logits = None

    def _read(self, connection: Connection, order: Order) -> None:
        try:
            with closing(connection.reports(order)) as reports:
                for report in reports:
                    with self.changed:
                        self.reports[report.run].append(report)
                        self.changed.notify_all()
                    # A run that has ended is read to the end, which keeps the connection open.
                    if self.stopped and report.token is not None:
                        break
        except BanisterError as error:
            self.error = error
        except Exception as error:
            self.error = Unavailable(f"{connection.address} sent a malformed report: {error}")
        finally:
            with self.changed:
                self.ended = True
                self.changed.notify_all()


class Continuation:
    """One run of a request. Its step i is the row after i of the server's own tokens."""

    def __init__(self, request: Request, run: int) -> None:
        self.request = request
        self.reports = request.reports[run]

    def may_reach(self, step: int, tokens: Sequence[int]) -> bool:
        """Whether it has a report, or may yet get one, after writing `tokens` from `step` on."""
        ended, reports = self.request.ended, self.reports
        written = zip(reports[step : step + len(tokens)], tokens, strict=False)
        if any(report.token != token for report, token in written):
            return False
        return step + len(tokens) < len(reports) or not (ended or self.request.stopped)

    def wait(self, known: int, seconds: float) -> bool:
        """Waits until there are more than `known` reports, or none will come. False if too long."""
        request = self.request
        with request.changed:
            return request.changed.wait_for(
                lambda: len(self.reports) > known or request.ended, seconds
            )
