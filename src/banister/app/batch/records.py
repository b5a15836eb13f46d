"""A row and its answer as bytes that can be appended to a file, and read back from it."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from banister.app.batch.answers import Answer
from banister.app.batch.cells import Cell, Json, Row, encoded, object_text
from banister.app.batch.columns import Columns
from banister.app.batch.job import Job

_ANSWER_FIELDS = {
    *("row", "key", "error", "text", "value", "fills", "reasoning", "confidence", "cut"),
    *("warnings", "shortened", "probabilities", "refused"),
}
# A spreadsheet computes a cell that starts so, unless it is a number.
_FORMULA = re.compile(r"(?![+-]?[\d.,]*([eE][+-]?\d+|%)?\Z)\s*[=+@＝＋＠－-]")
# Such as a telephone number. It can call nothing, so among the user's cells it stays as it came.
_ARITHMETIC = re.compile(r"[+-][\d .,()/-]*")


class Outcome(NamedTuple):
    key: object
    error: str | None
    is_cut: bool


class Records(Protocol):
    header: bytes = b""

    def encode(self, row: Row, answer: Answer) -> bytes: ...

    def openings(self, row: Row) -> list[bytes]:
        """How the record of `row` may start, whatever its answer."""

    def split(self, lines: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
        """Each record, and whether it is whole."""
        return ((line, line.endswith(b"\n")) for line in lines)

    def outcome(self, record: bytes) -> Outcome:
        """Raises ValueError or LookupError for what this class did not write."""


class AnswerLines(Records):
    """JSON Lines that answer requests. The request's own fields follow the answer's."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def encode(self, row: Row, answer: Answer) -> bytes:
        fields: dict[str, object] = {"row": row.number, "key": self._job.keys(row)[0]}
        if "id" in row.cells:
            fields["id"] = row.cells["id"]
        fields |= answer
        for name, cell in row.cells.items():
            if name in _ANSWER_FIELDS:
                while name in _ANSWER_FIELDS or name in row.cells:
                    name = f"input_{name}"
            fields[name] = cell
        return encoded(object_text(fields) + "\n")

    def openings(self, row: Row) -> list[bytes]:
        stamps = ({"row": row.number, "key": key} for key in self._job.keys(row))
        return [json.dumps(stamp).encode()[:-1] for stamp in stamps]

    def outcome(self, record: bytes) -> Outcome:
        line = _read_object(record)
        return Outcome(line["key"], line.get("error"), line.get("shortened") is True)


class TableLines(Records):
    """A table as JSON Lines."""

    def __init__(self, job: Job, columns: Columns) -> None:
        self._job = job
        self._columns = columns

    def encode(self, row: Row, answer: Answer) -> bytes:
        added = self._columns.cells(answer, self._job.keys(row)[0])
        return encoded(object_text(row.cells | added) + "\n")

    def openings(self, row: Row) -> list[bytes]:
        return [encoded(object_text(row.cells))[:-1]]

    def outcome(self, record: bytes) -> Outcome:
        line, columns = _read_object(record), self._columns
        return Outcome(line[columns.key], line[columns.error], bool(line[columns.cut]))


class DelimitedLines(Records):
    """CSV or TSV. Unless `exact`, it is written for a spreadsheet, which needs a byte-order mark to
    read UTF-8, and an apostrophe before text that looks like a formula."""

    def __init__(self, job: Job, columns: Columns, separator: str, exact: bool) -> None:
        self._job = job
        self._columns = columns
        self._separator = separator
        self._exact = exact
        csv.field_size_limit(2**31 - 1)  # Whatever is written must be read back.
        names = self._line(map(self._as_text, [*columns.own, *columns.added]))
        self.header = names if exact else encoded("\ufeff") + names

    def encode(self, row: Row, answer: Answer) -> bytes:
        added = self._columns.cells(answer, self._job.keys(row)[0])
        return self._line([*self._own(row), *map(self._as_text, added.values())])

    def openings(self, row: Row) -> list[bytes]:
        return [self._line([*self._own(row), None]).removesuffix(b"\r\n")]

    def split(self, lines: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
        """A line break is inside a cell if an odd number of quotes precede it."""
        record, quotes = bytearray(), 0
        for line in lines:
            record += line
            quotes += line.count(b'"')
            if quotes % 2 == 0 and line.endswith(b"\n"):
                yield bytes(record), True
                record.clear()
        if record:
            yield bytes(record), False

    def outcome(self, record: bytes) -> Outcome:
        try:
            *_, cut, error, key = next(csv.reader([record.decode()], delimiter=self._separator))
        except csv.Error as fault:
            raise ValueError from fault
        return Outcome(key, error or None, bool(cut))

    def _own(self, row: Row) -> list[Cell]:
        cells = map(row.cells.get, self._columns.own)
        return [
            each if _ARITHMETIC.fullmatch(each or "") else self._as_text(each) for each in cells
        ]

    def _as_text(self, cell: Cell) -> Cell:
        if self._exact or not cell or isinstance(cell, Json) or not _FORMULA.match(cell):
            return cell
        return f"'{cell}"

    def _line(self, cells: Iterable[Cell]) -> bytes:
        text = io.StringIO()
        csv.writer(text, delimiter=self._separator).writerow(cells)
        return encoded(text.getvalue())


def _read_object(record: bytes) -> dict[str, Any]:
    line = json.loads(record, parse_int=str)
    if not isinstance(line, dict):
        raise ValueError("not an object")
    return line
