"""Runs a command, then ends every process that it started. Usage: supervise.py SECONDS COMMAND...

It prints one JSON object: the exit `status` (null past the time limit), or why the command is
`missing`, and the start of the command's `output`. It stops early when its input closes, so
nothing outlives the caller, even a caller that is killed.
"""

import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36
_OUTPUT_BYTES = 1 << 16


def supervise(seconds: float, arguments: list[str]) -> dict[str, object]:
    if sys.platform == "linux":
        # Orphans now become our children, even those that left the process group.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        process = subprocess.Popen(
            arguments,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        return {"missing": error.strerror}
    try:
        status, output = _watch(process, time.monotonic() + seconds)
    finally:
        _end_all(process.pid)
    return {"status": status, "output": output.decode(errors="replace")}


def _watch(process: subprocess.Popen[bytes], deadline: float) -> tuple[int | None, bytes]:
    """Output past the limit is read and dropped, so a talkative command costs no memory."""
    assert process.stdout
    caller, pipe = sys.stdin.fileno(), process.stdout.fileno()
    watched, output = [caller, pipe], b""
    while time.monotonic() < deadline:
        status = process.poll()
        ready, _, _ = select.select(watched, [], [], 0.005 if status is None else 0)
        if caller in ready:
            break
        if ready:
            chunk = os.read(pipe, _OUTPUT_BYTES)
            output += chunk[: _OUTPUT_BYTES - len(output)]
            if not chunk:
                watched.remove(pipe)
        if status is not None:
            return status, output
    return None, output


def _end_all(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
    listing = Path(f"/proc/self/task/{os.getpid()}/children")
    while listing.exists() and (children := list(map(int, listing.read_text().split()))):
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


if __name__ == "__main__":
    print(json.dumps(supervise(float(sys.argv[1]), sys.argv[2:])))
