"""Rows and their cells. A value is never parsed into Python's own, so no digit of it can change."""

import json
import re
from typing import Any, NamedTuple

from banister.decoding.options import BadArgument


class Json(str):
    """A number, a boolean, an array or an object, as JSON text on one line."""

    __slots__ = ()


Cell = str | Json | None
Cells = dict[str, Cell]


class Row(NamedTuple):
    number: int
    """From 1, not counting empty rows."""
    cells: Cells
    line: str = ""
    """As it stands in a JSON Lines file."""


_read_value = json.JSONDecoder(parse_int=str).raw_decode
_write_value = json.JSONEncoder(ensure_ascii=False).encode
_GAP = re.compile(r"\s*[{:,]\s*")
_LINE_BREAK = re.compile(r"\s*[\r\n]\s*")
# Python writes and reads these three constants, but JSON does not have them.
_STRING_OR_CONSTANT = re.compile(r'("(?:[^"\\]|\\.)*")|NaN|-?Infinity')


def parse_object(line: str) -> dict[str, Any]:
    try:
        fields = json.loads(line)
    except json.JSONDecodeError as error:
        raise BadArgument(f"the row is not JSON: {error.msg} at column {error.colno}") from None
    except (ValueError, RecursionError) as error:
        raise BadArgument(f"the row is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise BadArgument('a row must be a JSON object, such as {"prompt": "..."}')
    return fields


def members(text: str) -> Cells:
    """The members of the object that valid JSON `text` holds."""
    cells: Cells = {}
    end = 0
    while (gap := _GAP.match(text, end)) and text[gap.end()] == '"':
        name, end = _read_value(text, gap.end())
        colon = _GAP.match(text, end)
        assert colon
        value, end = _read_value(text, colon.end())
        cells[name] = value if text[colon.end()] == '"' else cell_of(text[colon.end() : end])
    return cells


def cell_of(text: str) -> Cell:
    """The value that valid JSON `text` holds."""
    text = text.strip()
    if text[0] == '"':
        return str(json.loads(text))
    if "NaN" in text or "Infinity" in text:
        text = _STRING_OR_CONSTANT.sub(lambda found: found[1] or "null", text)
    if "\n" in text or "\r" in text:
        text = "".join(part + " " * part.endswith(",") for part in _LINE_BREAK.split(text))
    return None if text == "null" else Json(text)


def object_text(values: dict[str, Any]) -> str:
    """A JSON object of cells and of Python's values."""
    pairs = (
        f"{_write_value(name)}: {value if isinstance(value, Json) else _write_value(value)}"
        for name, value in values.items()
    )
    return "{" + ", ".join(pairs) + "}"


def encoded(text: str) -> bytes:
    """Only a lone surrogate has no UTF-8 form, and its backslash form is its JSON escape."""
    return text.encode(errors="backslashreplace")
