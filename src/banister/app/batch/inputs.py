"""A job's input: which format it is in, and its rows, which can be read any number of times."""

import codecs
import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Protocol, TextIO

from banister.app.batch.cells import Row, members, parse_object
from banister.app.batch.delimited import Delimited
from banister.app.batch.template import PromptTemplate
from banister.app.files import STANDARD_STREAM
from banister.decoding.options import BadArgument

JSON_LINES, CSV, PARQUET = "JSON Lines", "CSV or TSV", "Parquet"
FORMATS = {
    **dict.fromkeys([".jsonl", ".ndjson"], JSON_LINES),
    **dict.fromkeys([".csv", ".tsv", ".tab"], CSV),
    **dict.fromkeys([".parquet", ".pq"], PARQUET),
}
PROMPT_COLUMN = PromptTemplate("{prompt}")

_UNREAD_FORMATS = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a workbook or a zip file; save the sheet as CSV",
    rb"\x1f\x8b|\x28\xb5\x2f\xfd|\xfd7zXZ": "compressed; unpack it",
    rb"ARROW1|SQLite format|%PDF": "not CSV, TSV, Parquet or JSON Lines",
    rb"(\xef\xbb\xbf)?\s*\[\s*\{": "one JSON array; write an object a line, as jq -c '.[]' does",
}
_HEAD = 1 << 16


class Table(Protocol):
    columns: list[str]
    warnings: list[str]

    def rows(self) -> Iterator[Row]: ...


class JsonLines:
    def __init__(self, open_text: Callable[[], TextIO], strict: bool) -> None:
        """Unless `strict`, a line that is not an object is a row with no cells."""
        self._open = open_text
        self.warnings: list[str] = []
        names: dict[str, object] = {}
        fault = None
        for place, line in self._lines():
            try:
                names |= parse_object(line)
            except BadArgument as error:
                fault = fault or BadArgument(f"it is not JSON Lines: line {place}: {error}")
        if fault and (strict or not names):
            raise fault
        self.columns = list(names)

    def rows(self) -> Iterator[Row]:
        for number, (_, line) in enumerate(self._lines(), 1):
            try:
                parse_object(line)
            except BadArgument:
                yield Row(number, {}, line)
            else:
                yield Row(number, members(line), line)

    def _lines(self) -> Iterator[tuple[int, str]]:
        with self._open() as file:
            yield from ((n, line) for n, line in enumerate(map(str.strip, file), 1) if line)


@contextmanager
def rereadable(path: str) -> Iterator[str]:
    """`path`, or for a pipe a copy of what comes through it."""
    if path != STANDARD_STREAM and os.path.isfile(path):
        yield path
        return
    piped = path == STANDARD_STREAM
    with (
        open(sys.stdin.fileno() if piped else path, "rb", closefd=not piped) as source,
        tempfile.TemporaryDirectory(prefix="banister-") as folder,
    ):
        with open(Path(folder, "input"), "wb") as copy:
            shutil.copyfileobj(source, copy)
        yield copy.name


def read_table(path: str, template: PromptTemplate | None, encoding: str | None = None) -> Table:
    """Raises, with a message that goes after the file's name, unless the whole file can be read."""
    open_text = partial(_open_text, path, encoding or "utf-8")
    table: Table
    try:
        kind = _format_of(path, open_text)
        if kind == JSON_LINES:
            return JsonLines(open_text, strict=template is not None)
        if kind == CSV:
            table = Delimited(open_text, template or PROMPT_COLUMN)
        else:
            from banister.app.batch.parquet import ParquetTable

            table = ParquetTable(path)
    except UnicodeError:
        raise BadArgument(
            f"it is not {encoding or 'UTF-8'} text; save it as UTF-8, or name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16"
        ) from None
    for name, count in Counter(table.columns).items():
        if count > 1:
            raise BadArgument(f'{count} columns are named "{name}"; give each a name of its own')
    return table


def _open_text(path: str, encoding: str) -> TextIO:
    try:
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        return open(path, encoding="utf-8-sig" if is_utf8 else encoding, newline="")
    except LookupError:
        raise BadArgument(f"there is no text encoding {encoding!r}") from None


def _format_of(path: str, open_text: Callable[[], TextIO]) -> str:
    """By its name, where that says so and the content agrees."""
    named = FORMATS.get(Path(path).suffix.lower())
    with open(path, "rb") as file:
        head = file.read(_HEAD)
    for start, problem in _UNREAD_FORMATS.items():
        if re.match(start, head):
            raise BadArgument(f"it is {problem}")
    if re.match(rb"PAR1[^ -~]", head):
        found = PARQUET
    elif named == PARQUET:
        raise BadArgument("it is not a Parquet file, though its name says so")
    else:
        with open_text() as file:
            text = file.read(_HEAD)
        if named is None:
            return JSON_LINES if re.search(r"^\s*\{|\A\s*\Z", text, re.MULTILINE) else CSV
        found = JSON_LINES if re.match(r'\s*\{\s*"', text) else named
    if named not in (None, found):
        raise BadArgument(f"it holds {found}, but its name says {named}; rename it")
    return found
