"""The output file, which is also the record of what is done.

Answers are appended in the order of their rows, so after a kill the file holds the first answers
and at most one torn record. Nothing else is ever cut or rewritten. Parquet cannot be appended to,
so its new rows gather in a JSON Lines file beside it, and move over when all are done.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from filelock import lock_descriptor

from banister.app.batch.answers import Answer
from banister.app.batch.cells import Cells, Row, members
from banister.app.batch.columns import Columns
from banister.app.batch.inputs import CSV, FORMATS, PARQUET, Table
from banister.app.batch.job import Job
from banister.app.batch.records import AnswerLines, DelimitedLines, Outcome, Records, TableLines
from banister.app.files import STANDARD_STREAM
from banister.code.checker import count_refusals
from banister.decoding.options import BadArgument

_UNWRITTEN_FORMATS = (".xlsx", ".xls", ".ods", ".arrow", ".feather", ".gz", ".zip", ".zst")
_KEPT_ERRORS = 3


@dataclass
class Tally:
    total: int
    written: int = 0
    failed: int = 0
    cut: int = 0
    first_errors: dict[int, str] = field(default_factory=dict)
    refused: dict[str, int] = field(default_factory=dict)
    """How many candidates the check command has refused in this run, for each reason."""

    def count(self, error: str | None, is_cut: bool) -> None:
        self.written += 1
        self.failed += error is not None
        self.cut += is_cut
        if error is not None and len(self.first_errors) < _KEPT_ERRORS:
            self.first_errors[self.written] = error

    def __str__(self) -> str:
        done = f"{self.written} of {self.total} rows done"
        return f"{done}, {self.failed} failed, {self.cut} cut short"


class Output:
    def __init__(
        self, file: BinaryIO, records: Records, job: Job, rows: Iterator[Row], tally: Tally
    ):
        self.remaining = rows
        """The rows that have no answer yet."""
        self._file = file
        self._records = records
        self._job = job
        self._tally = tally
        # Written with the first record, so that a job that never starts leaves no claim to a file.
        self._header = records.header

    def append(self, row: Row, answer: Answer) -> None:
        self.write(self._records.encode(row, answer))
        self._tally.count(answer.get("error"), answer.get("shortened", False))
        for reason, count in answer.get("refused", {}).items():
            count_refusals(self._tally.refused, reason, count)

    def write(self, data: bytes = b"") -> None:
        self._file.write(self._header + data)
        self._file.flush()
        self._header = b""

    def resume(self) -> None:
        """Counts the records so far and drops a torn last one. Raises if they are foreign."""
        self._file.seek(0)
        header, length = self._header, 0
        start = self._file.read(len(header))
        if not header.startswith(start):
            raise _foreign(self._file.name, "its columns are not this job's")
        if start == header:
            self._header, length = b"", len(header)
        for record, is_whole in self._records.split(self._file):
            if not is_whole:
                self._require_opening(record)
                break
            try:
                outcome = self._records.outcome(record)
            except (ValueError, LookupError, RecursionError):
                raise self._mismatch(self._file.name) from None
            self.skip(outcome, self._file.name)
            length += len(record)
        if length < self._file.seek(0, os.SEEK_END):
            self._file.truncate(length)

    def skip(self, outcome: Outcome, path: str) -> None:
        """Passes over the next row, which `path` has already answered."""
        row = next(self.remaining, None)
        if row is None or outcome.key not in self._job.keys(row):
            raise self._mismatch(path)
        self._tally.count(outcome.error, outcome.is_cut)

    def _require_opening(self, torn: bytes) -> None:
        row = next(self.remaining, None)
        openings = self._records.openings(row) if row else []
        if row is None or not any(each.startswith(torn[: len(each)]) for each in openings):
            raise self._mismatch(self._file.name)
        self.remaining = chain([row], self.remaining)

    def _mismatch(self, path: str) -> BadArgument:
        return _foreign(
            path,
            f"its row {self._tally.written + 1} does not answer that row of this input with this "
            "model and these options",
        )


def require_writable(path: str, input_path: str) -> None:
    if Path(path).suffix.lower() in _UNWRITTEN_FORMATS:
        raise BadArgument(f"cannot write {path}: name a .csv, .tsv, .parquet or .jsonl file")
    if path == STANDARD_STREAM or not os.path.exists(path):
        return
    source = sys.stdin.fileno() if input_path == STANDARD_STREAM else input_path
    if os.path.samestat(os.stat(path), os.stat(source)):
        raise BadArgument(f"{path} is the input; name another file for the output")
    if not os.path.isfile(path):
        raise BadArgument(f"{path} is not a regular file; use - for standard output")


@contextmanager
def open_output(path: str, job: Job, table: Table, tally: Tally, exact: bool) -> Iterator[Output]:
    """The output of `job`, locked, and ready for the first row that it does not answer."""
    suffix, columns = Path(path).suffix.lower(), Columns(job, table.columns)
    if FORMATS.get(suffix) == PARQUET:
        with _open_parquet(path, job, table, columns, tally) as output:
            yield output
        return
    records: Records
    if FORMATS.get(suffix) == CSV:
        records = DelimitedLines(job, columns, "," if suffix == ".csv" else "\t", exact)
    else:
        records = TableLines(job, columns) if job.template else AnswerLines(job)
    if path == STANDARD_STREAM:
        yield Output(sys.stdout.buffer, records, job, table.rows(), tally)
        return
    with _locked(path) as file:
        output = Output(file, records, job, table.rows(), tally)
        output.resume()
        yield output
        output.write()
        os.fsync(file.fileno())


@contextmanager
def _open_parquet(
    path: str, job: Job, table: Table, columns: Columns, tally: Tally
) -> Iterator[Output]:
    from banister.app.batch.parquet import write_parquet

    with _locked(f"{path}.partial.jsonl") as file:
        try:
            output = Output(file, TableLines(job, columns), job, table.rows(), tally)
            earlier = _skip_parquet(path, columns, output)
            if earlier and tally.written == tally.total:
                file.truncate(0)  # A kill can fall between the move and the removal.
                yield output
                return
            output.resume()
            yield output

            def all_cells() -> Iterator[Cells]:
                yield from (row.cells for row in earlier.rows()) if earlier else ()
                file.seek(0)
                yield from (members(line.decode()) for line in file)

            write_parquet(path, columns, all_cells, table)
            file.truncate(0)
        finally:
            if not os.path.getsize(file.name):
                os.remove(file.name)


def _skip_parquet(path: str, columns: Columns, output: Output) -> Table | None:
    """Passes over the rows that an earlier run has moved to `path`, and returns them."""
    from banister.app.batch.parquet import ParquetTable

    if not (os.path.exists(path) and os.path.getsize(path)):
        return None
    try:
        earlier = ParquetTable(path)
    except BadArgument as error:
        raise _foreign(path, str(error)) from None
    if earlier.columns != [*columns.own, *columns.added]:
        raise _foreign(path, "its columns are not this job's")
    for _, cells, _ in earlier.rows():
        output.skip(
            Outcome(cells[columns.key], cells[columns.error], bool(cells[columns.cut])), path
        )
    return earlier


@contextmanager
def _locked(path: str) -> Iterator[BinaryIO]:
    with open(path, "a+b") as file:
        if not lock_descriptor(file.fileno(), blocking=False):
            raise BadArgument(f"another job is writing to {path}")
        yield file


def _foreign(path: str, reason: str) -> BadArgument:
    return BadArgument(f"{path} holds something else: {reason}. Remove it, or name another output")
