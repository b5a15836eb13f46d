"""Parquet files, a few rows at a time."""

import base64
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from banister.app.batch.cells import Cell, Cells, Json, Row, cell_of, encoded
from banister.app.batch.columns import Columns
from banister.decoding.options import BadArgument

_BATCH_ROWS = 256
_READ_BUFFER = 1 << 20
_GROUP_BYTES = 16 << 20

# The first of these that holds every kind of value in a column is its type. Any other is text.
_TYPES: list[tuple[set[str], pa.DataType, Callable[[str], Any]]] = [
    ({"boolean"}, pa.bool_(), lambda cell: cell == "true"),
    ({"integer", "long"}, pa.int64(), int),
    ({"integer", "number"}, pa.float64(), float),
    ({"strings"}, pa.list_(pa.string()), lambda cell: [*map(encoded, json.loads(cell))]),
]
_NUMBER = re.compile(r"-?([\d.]+)([eE][+-]?\d+)?")
_DOUBLE_DIGITS = 17


class ParquetTable:
    def __init__(self, path: str) -> None:
        """Reads the whole file once, and raises if it is damaged."""
        self._path = path
        self.warnings: list[str] = []
        try:
            self.schema = pq.read_schema(path)
            self.columns: list[str] = self.schema.names
            for _ in self.rows():
                pass
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            raise BadArgument(f"it cannot be read as Parquet: {error}") from None

    def batches(self) -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(self._path, buffer_size=_READ_BUFFER, pre_buffer=False) as file:
            yield from file.iter_batches(_BATCH_ROWS, use_threads=False)

    def rows(self) -> Iterator[Row]:
        values = (zip(*map(_cells, batch.columns), strict=True) for batch in self.batches())
        for number, cells in enumerate(chain.from_iterable(values), 1):
            yield Row(number, dict(zip(self.columns, cells, strict=True)))


def _cells(array: pa.Array) -> list[Cell]:
    """Arrow spells these types itself: Python would lose nanoseconds, or add digits to a float."""
    kind = array.type
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        texts = array.cast(pa.string()).to_pylist()
        return [None if each == "nan" else each and _number(each) for each in texts]
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        return list(array.cast(pa.string()).to_pylist())
    return [
        each if isinstance(each, str | None) else cell_of(_write_value(each))
        for each in array.to_pylist()
    ]


def _number(text: str) -> str:
    return Json(text) if _NUMBER.fullmatch(text) else text


def _spelt(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


_write_value = json.JSONEncoder(ensure_ascii=False, default=_spelt).encode


def write_parquet(
    path: str, columns: Columns, rows: Callable[[], Iterator[Cells]], source: object
) -> None:
    """Replaces `path` in one step. The columns of a Parquet `source` are copied as they are."""
    copied = source if isinstance(source, ParquetTable) else None
    kinds: dict[str, set[str]] = {} if copied else {name: set() for name in columns.own}
    kinds |= {name: set(declared) for name, declared in columns.added.items()}
    for cells in rows():
        for name, found in kinds.items():
            if (cell := cells.get(name)) is not None:
                found.add(_kind(cell))
    types = {name: _type(found) for name, found in kinds.items()}
    schema = copied.schema if copied else pa.schema([])
    for name, (kind, _) in types.items():
        schema = schema.append(pa.field(name, kind))

    def batch(given: list[pa.Array], chunk: list[Cells]) -> pa.RecordBatch:
        made = [
            pa.array([None if (c := cells.get(name)) is None else read(c) for cells in chunk], kind)
            for name, (kind, read) in types.items()
        ]
        return pa.RecordBatch.from_arrays([*given, *made], schema=schema)

    remaining = rows()
    if copied:
        batches = (batch(b.columns, [*islice(remaining, len(b))]) for b in copied.batches())
    else:
        batches = (batch([], each) for each in iter(lambda: [*islice(remaining, _BATCH_ROWS)], []))
    with open(f"{path}.partial", "wb") as file:
        with pq.ParquetWriter(file, schema) as writer:
            for group in _row_groups(batches):
                writer.write_table(pa.Table.from_batches(group))
        file.flush()
        os.fsync(file.fileno())
    os.replace(file.name, path)


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    group, size = [], 0
    for batch in batches:
        group.append(batch)
        size += batch.get_total_buffer_size()
        if size >= _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _kind(cell: str) -> str:
    """A number that no column type holds exactly counts as text."""
    if not isinstance(cell, Json):
        return "string"
    if cell in ("true", "false"):
        return "boolean"
    if cell[0] == "[" and all(isinstance(each, str) for each in json.loads(cell, parse_int=float)):
        return "strings"
    if not (number := _NUMBER.fullmatch(cell)):
        return "string"
    if number[1].isdigit() and not number[2]:
        size = int(number[1][:20])
        return "integer" if size <= 2**53 else "long" if size < 2**63 else "string"
    digits = number[1].replace(".", "").strip("0")
    return "number" if len(digits) <= _DOUBLE_DIGITS and math.isfinite(float(cell)) else "string"


def _type(kinds: set[str]) -> tuple[pa.DataType, Callable[[str], Any]]:
    fitting = ((kind, read) for holds, kind, read in _TYPES if kinds and kinds <= holds)
    return next(fitting, (pa.string(), encoded))
