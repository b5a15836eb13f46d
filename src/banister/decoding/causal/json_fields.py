"""Where the values lie in JSON that is known to be valid so far."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_QUOTE, _BACKSLASH, _COLON, _COMMA = b'"\\:,'
NUMERALS = b"-.0123456789"
_LEXEME = re.compile(rb'"(?:[^"\\]|\\.)*"|[{}\[\],:]|[^\s{}\[\],:"]+')


class Place(NamedTuple):
    """A position in a JSON text."""

    containers: Any = None
    """None, or a pair: whether the innermost container is an object, and the ones around it."""
    at_key: bool = False
    letters: int = -1
    """How many bytes of the open string have been written; -1 outside a string."""
    escaped: bool = False
    in_number: bool = False

    @property
    def inside_value(self) -> bool:
        """Whether a string that is no key has begun to say something."""
        return self.letters > 0 and not self.at_key

    def after(self, data: bytes) -> "Place":
        containers, at_key, letters, escaped, in_number = self
        for byte in data:
            in_number = letters < 0 and (byte in NUMERALS or (in_number and byte in b"eE+"))
            if letters >= 0:
                letters = -1 if byte == _QUOTE and not escaped else letters + 1
                escaped = byte == _BACKSLASH and not escaped
            elif byte == _QUOTE:
                letters = 0
            elif byte in b"{[":
                at_key = byte == ord("{")
                containers = at_key, containers
            elif byte in b"}]":
                containers = containers and containers[1]
            elif byte in (_COLON, _COMMA):
                at_key = byte == _COMMA and bool(containers and containers[0])
        return Place(containers, at_key, letters, escaped, in_number)


def scalars(data: bytes) -> Iterator[tuple[str, int, int]]:
    """The JSON pointer and the byte range of each string, number, boolean and null."""
    steps: list[str | int | None] = []
    for lexeme in _LEXEME.finditer(data):
        text = lexeme[0]
        if text in (b"{", b"["):
            steps.append(None if text == b"{" else 0)
        elif text in (b"}", b"]"):
            steps.pop()
        elif text == b",":
            steps[-1] = steps[-1] + 1 if isinstance(steps[-1], int) else None
        elif steps and steps[-1] is None:
            steps[-1] = json.loads(text).replace("~", "~0").replace("/", "~1")
        elif text != b":":
            yield "".join(f"/{step}" for step in steps), *lexeme.span()
