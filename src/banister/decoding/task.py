"""One call's work, as a decoder sees it."""

import threading
import time
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from banister.decoding.constraint import AllOf
from banister.decoding.options import Options
from banister.errors import BanisterError

OptionsT = TypeVar("OptionsT", bound=Options)

# A decoder yields an `Event` to report it, or anything else to ask for a forward pass. The answer
# is sent back in; if the pass fails, its error is thrown in.
Steps = Generator[Any, Any, None]


class Cancelled(BanisterError):
    """The caller cancelled the stream."""


@dataclass(frozen=True)
class Task(Generic[OptionsT]):
    prompt: list[int]
    """Token ids, through the chat template. For infilling, the instruction alone, or empty."""
    constraint: AllOf
    """With the `check` option as its last rule."""
    options: OptionsT
    fragments: tuple[str, ...] | None = None
    """For infilling, the given texts around the holes."""
    draws: int = 1
    """How many `Done` events the decoder owes."""
    open_ended: bool = False
    """The prompt is plain text that the answer continues, and so may end mid-word."""
    streams: bool = True
    """False if nobody reads the events but `Done`, so that a decoder may leave them out."""
    started: float = field(default_factory=time.monotonic)
    cancelled: threading.Event = field(default_factory=threading.Event)

    def out_of_time(self) -> bool:
        """Whether `timeout` has passed. Raises if the caller has cancelled."""
        if self.cancelled.is_set():
            raise Cancelled("the stream was cancelled")
        timeout = self.options.timeout
        return timeout is not None and time.monotonic() - self.started >= timeout
