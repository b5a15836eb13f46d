"""Where the values lie in JSON that is known to be valid so far."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_QUOTE, _BACKSLASH, _COLON, _COMMA = b'"\\:,'
BLANKS = b" \t\r\n"
_LEXEME = re.compile(rb'"(?:[^"\\]|\\.)*"|[{}\[\],:]|[^\s{}\[\],:"]+')


class Container(NamedTuple):
    """An open object or array. A later one is the greater."""

    start: int
    is_object: bool
    outer: "Container | None"

    def __hash__(self) -> int:
        return self.start


class Place(NamedTuple):
    """A position in a JSON text."""

    container: Container | None = None
    at_key: bool = False
    letters: int = -1
    """How many bytes of the open string have been written; -1 outside a string."""
    escaped: bool = False
    scalar: int = 0
    """How many bytes of the open scalar value have been written; -1 after a bare one's comma."""
    member: int = 0
    """How many bytes have been written since a value ended or a container began."""
    size: int = 0

    @property
    def in_object(self) -> bool:
        return bool(self.container and self.container.is_object)

    def after(self, data: bytes) -> "Place":
        container, at_key, letters, escaped, scalar, member, size = self
        for offset, byte in enumerate(data, size):
            # Only the next byte shows that a comma was not a separator within a number.
            scalar, member = (0, 2) if scalar < 0 else (scalar, member + 1)
            if letters >= 0:
                letters = -1 if byte == _QUOTE and not escaped else letters + 1
                escaped = byte == _BACKSLASH and not escaped
                if not at_key:
                    scalar, member = (scalar + 1, member) if letters >= 0 else (0, 0)
            elif byte == _QUOTE:
                letters, scalar = 0, int(not at_key)
            elif byte in b"{[":
                at_key, member = byte == ord("{"), 0
                container = Container(offset, at_key, container)
            elif byte in b"}]":
                container, at_key, scalar, member = container and container.outer, False, 0, 0
            elif byte in (_COLON, _COMMA):
                at_key = byte == _COMMA and bool(container and container.is_object)
                if scalar:
                    scalar, member = (-1, member) if at_key else (0, 1)
            elif byte not in BLANKS:
                scalar += 1
            elif scalar:
                scalar, member = 0, 1
        return Place(container, at_key, letters, escaped, scalar, member, size + len(data))

    def without_blanks(self, data: bytes) -> bytes:
        """`data`, which follows this place, without the blanks that lie outside strings."""
        kept, place = bytearray(), self
        for byte in data:
            if place.letters >= 0 or byte not in BLANKS:
                kept.append(byte)
            place = place.after(bytes([byte]))
        return bytes(kept)


class Span(NamedTuple):
    pointer: str
    start: int
    end: int
    is_scalar: bool


def spans(data: bytes) -> Iterator[Span]:
    """The JSON pointer and the byte range of each value, a container after its members."""
    steps: list[str | int | None] = []
    starts: list[int] = []
    for lexeme in _LEXEME.finditer(data):
        text = lexeme[0]
        if text in (b"{", b"["):
            steps.append(None if text == b"{" else 0)
            starts.append(lexeme.start())
        elif text in (b"}", b"]"):
            steps.pop()
            yield Span(_pointer(steps), starts.pop(), lexeme.end(), False)
        elif text == b",":
            steps[-1] = steps[-1] + 1 if isinstance(steps[-1], int) else None
        elif steps and steps[-1] is None:
            steps[-1] = json.loads(text).replace("~", "~0").replace("/", "~1")
        elif text != b":":
            yield Span(_pointer(steps), *lexeme.span(), True)


def cut_fields(data: bytes, offset: int) -> list[str]:
    """The pointers of the values in doubt if the text from byte `offset` on was forced.

    Those are the scalars that could still go on there or come later, the arrays that may have lost
    items, and an object that may have lost members right there.
    """
    found, is_innermost = [], True
    for pointer, start, end, is_scalar in spans(data):
        holds = start < offset < end
        if is_scalar:
            found += [pointer] * (offset < end + data[end - 1 : end].isdigit())
        elif start >= offset or (holds and (is_innermost or data[start] == ord("["))):
            found.append(pointer)
        is_innermost &= not holds
    return found or [""]


def _pointer(steps: Sequence[object]) -> str:
    return "".join(f"/{step}" for step in steps)
