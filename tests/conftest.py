"""Settings shared by every test."""

import os

from hypothesis import HealthCheck, settings

# Tests run on several workers at once; a thread pool in each would only make them fight for cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")

# Property tests draw the same cases on every run, and none is timed: a first call may compile.
settings.register_profile(
    "banister",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("banister")
