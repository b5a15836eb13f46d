"""A call's timeout and cancellation, which any loop can ask about with `check_deadline`."""

import math
import time
import traceback
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from banister.errors import Cancelled, LimitExceeded

T = TypeVar("T")

# Past its timeout, a call may work this many seconds more to close its text. They are counted as
# processor time, so that a slow forward pass or a busy machine does not use them up.
GRACE = 0.6


class Stopped(BaseException):
    """Unwinds to `Deadline.run`. Not an `Exception`, so that no handler takes it for a verdict."""


class Deadline:
    """When a call must end. Cancelling one also cancels those made while it was in force."""

    def __init__(self, timeout: float | None = None, grace: float | None = None) -> None:
        self._timeout = timeout
        self._ends = math.inf if timeout is None else time.monotonic() + timeout
        self._outer = _in_force.get()
        self._cancelled = False
        self._grace = GRACE if grace is None else grace
        self._charged_until: float | None = None

    def cancel(self) -> None:
        """Any thread may call this."""
        self._cancelled = True

    @property
    def cancelled(self) -> bool:
        return self._cancelled or (self._outer is not None and self._outer.cancelled)

    def has_passed(self) -> bool:
        """Whether the call should close its text now. Raises if it must stop altogether."""
        if self.cancelled:
            raise Stopped
        if time.monotonic() < self._ends:
            return False
        now = time.thread_time()
        self._grace -= now - (self._charged_until or now)
        self._charged_until = now
        if self._grace < 0:
            raise Stopped
        return True

    def run(self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> T:
        """Call `function` with this deadline in force. Raises `Cancelled` or `LimitExceeded`."""
        # A context is left even when an interrupt lands in the middle of a `finally`.
        context = copy_context()
        context.run(_in_force.set, self)
        self._charged_until = None
        try:
            self.has_passed()
            return context.run(function, *arguments, **keywords)
        except LimitExceeded as error:
            # Whoever keeps the error must not keep all that the call has built.
            traceback.clear_frames(error.__traceback__)
            raise
        except MemoryError as error:
            traceback.clear_frames(error.__traceback__)
            raise LimitExceeded(
                "the call needs more memory than the system gives; lower max_tokens, or simplify "
                "the constraint"
            ) from error
        except Stopped as stop:
            traceback.clear_frames(stop.__traceback__)
            if self.cancelled:
                raise Cancelled("the call was cancelled") from None
            raise LimitExceeded(
                f"the call needs more than timeout={self._timeout} seconds; "
                "raise it, or simplify the constraint"
            ) from None


_in_force: ContextVar[Deadline | None] = ContextVar("deadline", default=None)


def check_deadline() -> None:
    """Stop the running call if it was cancelled, or has used up its timeout and its grace."""
    if (deadline := _in_force.get()) is not None:
        deadline.has_passed()
