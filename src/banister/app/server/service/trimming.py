"""Gives freed memory back to the system.

glibc keeps what each thread has freed for that thread's next use. A long answer frees tens of
megabytes, so the server would grow until every one of its threads had written such an answer.
"""

import ctypes
import platform
import time

_INTERVAL = 2.0


class Trimmer:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
        self._due = 0.0

    def trim_if_due(self) -> None:
        if self._libc and time.monotonic() > self._due:
            self._due = time.monotonic() + _INTERVAL
            self._libc.malloc_trim(0)
