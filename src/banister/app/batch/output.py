"""The output file, which is also the record of what is done.

Answers are appended in the order of their rows, so after a kill the file holds the first answers
and at most one torn line. Nothing else is ever cut or rewritten.
"""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

from filelock import lock_descriptor

from banister.app.batch.rows import Job, Row
from banister.app.files import STANDARD_STREAM
from banister.decoding.options import BadArgument


@dataclass
class Output:
    file: BinaryIO
    written: int = 0
    failed: int = 0
    cut: int = 0

    def append(self, line: str) -> None:
        self.file.write(line.encode() + b"\n")
        self.file.flush()
        self.count(line)

    def count(self, line: str | bytes) -> None:
        answer = json.loads(line)
        self.failed += "error" in answer
        self.cut += answer.get("shortened") is True
        self.written += 1


@contextmanager
def open_output(path: str, input_path: str, job: Job, rows: Sequence[Row]) -> Iterator[Output]:
    """The output of `job`, locked, and ready for the first row that it does not answer."""
    if path == STANDARD_STREAM:
        yield Output(sys.stdout.buffer)
        return
    source = sys.stdin.fileno() if input_path == STANDARD_STREAM else input_path
    if os.path.exists(path) and os.path.samestat(os.stat(path), os.stat(source)):
        raise BadArgument(f"{path} is the input; name another file for the output")
    if os.path.exists(path) and not os.path.isfile(path):
        raise BadArgument(f"{path} is not a regular file; use - for standard output")
    with open(path, "a+b") as file:
        if not lock_descriptor(file.fileno(), blocking=False):
            raise BadArgument(f"another job is writing to {path}")
        output = Output(file)
        if not _resume(output, job, rows):
            raise BadArgument(
                f"{path} holds something else: its line {output.written + 1} does not answer that "
                "row of this input with this model and these options. Name another output file"
            )
        yield output
        os.fsync(file.fileno())


def _resume(output: Output, job: Job, rows: Sequence[Row]) -> bool:
    """Counts the answers so far and drops a torn last one. False, changing nothing, if foreign."""
    output.file.seek(0)
    whole = 0
    for line in output.file:
        if output.written == len(rows):
            return False
        starts = tuple(json.dumps(each).encode()[:-1] for each in job.stamps(rows[output.written]))
        if not line.endswith(b"\n") and any(each.startswith(line[: len(each)]) for each in starts):
            output.file.truncate(whole)
            break
        if not line.startswith(starts):
            return False
        try:
            output.count(line)
        except ValueError:
            return False
        whole += len(line)
    output.file.seek(0, os.SEEK_END)
    return True
