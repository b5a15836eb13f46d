"""How much of this machine a model may use."""

import os
from contextlib import suppress
from pathlib import Path

import joblib
import psutil


def usable_threads() -> int:
    """Physical cores within affinity and CPU quota: one thread too many stalls all the others."""
    with suppress(KeyError, ValueError):
        return max(1, int(os.environ["OMP_NUM_THREADS"]))
    return int(joblib.cpu_count(only_physical_cores=True))


def usable_memory() -> int:
    total = int(psutil.virtual_memory().total)
    with suppress(OSError, ValueError):  # A container's limit; "max" is none.
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total
