"""Keeps short the pauses that one request's Python work brings on all the others."""

import gc
import math
import sys
import time
from collections.abc import Mapping

# A thread that wants the interpreter's lock may wait this long for each of the others.
_SWITCH_INTERVAL = 0.001
_LONG_COLLECTION = 0.005
_THAW_AFTER = 600
_FULL = 2


class Freezer:
    """A callback for the garbage collector, which sets aside all that a long collection kept.

    A full collection stops every thread while it scans all objects, and a large grammar has
    hundreds of thousands. Frozen objects are not scanned again, but are freed as usual unless they
    are in a cycle. For those, one collection some minutes later scans everything.
    """

    def __init__(self) -> None:
        self._started = 0.0
        self._thaws_at = math.inf
        self._has_thawed = False

    def __call__(self, phase: str, info: Mapping[str, int]) -> None:
        if info["generation"] != _FULL:
            return
        if phase == "start":
            self._started, self._has_thawed = time.thread_time(), time.monotonic() > self._thaws_at
            if self._has_thawed:
                gc.unfreeze()
        elif self._has_thawed or time.thread_time() - self._started > _LONG_COLLECTION:
            gc.freeze()
            later = time.monotonic() + _THAW_AFTER
            self._thaws_at = math.inf if self._has_thawed else min(self._thaws_at, later)


def shorten_pauses() -> None:
    """For a process that does nothing but serve."""
    sys.setswitchinterval(_SWITCH_INTERVAL)
    gc.collect()
    gc.freeze()
    gc.callbacks.append(Freezer())
