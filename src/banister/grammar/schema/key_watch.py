"""Stops a repeated key at its closing quote.

The grammar lets each declared key stand once, but no grammar can do that for the others. Found at
the end token only, a repeat would doom all that is written after it. A key repeated in an unusual
spelling is still left to the late check.
"""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

from banister.engine.vocabulary import Vocabulary
from banister.grammar.schema.scalars.strings import written_forms

_MARK = re.compile(rb'[][{},"\\]')
_TWO_KEY_ENDS = re.compile(rb'".*:.*,\s*".*"', re.DOTALL)
_QUOTE, _BACKSLASH, _COMMA, _OPEN_OBJECT, _OPEN_ARRAY = b'"\\,{['
_ELSEWHERE, _BEFORE_KEY, _IN_KEY, _IN_STRING = range(4)


class _Container(NamedTuple):
    """`keys` is None for an array. `open_keys` adds those of all the objects around."""

    keys: frozenset[bytes] | None
    open_keys: frozenset[bytes]
    outer: "_Container | None"


# The innermost container, the part of it being read, the key so far, and whether an escape is open.
Position = tuple[_Container, int, bytes, bool]


class _QuoteIndex(NamedTuple):
    """Tokens by the text up to a quote, and by the text between two. A few can end two keys."""

    ending: dict[bytes, list[int]]
    enclosing: dict[bytes, list[int]]
    long: list[int]


_INDEXES: "WeakKeyDictionary[Vocabulary, _QuoteIndex]" = WeakKeyDictionary()


@dataclass(frozen=True)
class KeyWatch:
    """Follows a text that the grammar allows. Positions are immutable, so forks share them.

    Keys in `declared` are passed over, which keeps the usual answer cheap to follow.
    """

    declared: frozenset[str]
    start: Position = (_Container(None, frozenset(), None), _ELSEWHERE, b"", False)

    def after(self, position: Position, data: bytes) -> Position | None:
        """The position after `data`; None if that ends a key which its object has already."""
        container, part, key, escaped = position
        if not (escaped or _MARK.search(data)):
            return (container, part, key + data, False) if part == _IN_KEY else position
        key_start = 0
        for index, byte in enumerate(data):
            if escaped or byte == _BACKSLASH:
                escaped = not escaped
            elif part == _IN_STRING:
                part = _ELSEWHERE if byte == _QUOTE else part
            elif part == _IN_KEY:
                if byte == _QUOTE:
                    name, part, key = key + data[key_start:index], _ELSEWHERE, b""
                    if name in (container.keys or ()):
                        return None
                    if name.decode(errors="replace") not in self.declared:
                        container = _with_key(container, name)
            elif byte == _QUOTE:
                part, key_start = _IN_KEY if part == _BEFORE_KEY else _IN_STRING, index + 1
            elif byte == _OPEN_OBJECT:
                container = _Container(frozenset(), container.open_keys, container)
                part = _BEFORE_KEY
            elif byte == _OPEN_ARRAY:
                container = _Container(None, container.open_keys, container)
            elif byte == _COMMA:
                part = _ELSEWHERE if container.keys is None else _BEFORE_KEY
            elif byte in b"]}":
                container, part = container.outer or container, _ELSEWHERE
        return container, part, key + data[key_start:] if part == _IN_KEY else b"", escaped

    def barrier(self, vocabulary: Vocabulary) -> Callable[[Position], Iterable[int]]:
        """A function from a position to the tokens for which `after` gives None."""
        index, tokens = _INDEXES.get(vocabulary) or _index(vocabulary), vocabulary.tokens

        def barred(position: Position) -> Iterable[int]:
            container, part, key, _ = position
            if not (container.open_keys or index.long):
                return ()
            doubtful = [*index.long]
            for name in index.enclosing.keys() & container.open_keys:
                doubtful += index.enclosing[name]
            found = [token for token in doubtful if not self.after(position, tokens[token] or b"")]
            for name in (container.keys or ()) if part == _IN_KEY else ():
                if name.startswith(key):
                    found += index.ending.get(name[len(key) :], ())
            return found

        return barred


def _with_key(container: _Container, name: bytes) -> _Container:
    forms = frozenset([name])
    # `barrier` also tries tokens that the grammar refuses, so the name may be malformed.
    with suppress(ValueError):
        forms |= written_forms(json.loads(f'"{name.decode()}"'))
    keys, open_keys, outer = container
    return _Container(forms.union(keys or ()), open_keys | forms, outer)


def _index(vocabulary: Vocabulary) -> _QuoteIndex:
    index = _QuoteIndex({}, {}, [])
    for token, data in enumerate(vocabulary.tokens):
        if data and _QUOTE in data:
            quotes = [place for place, byte in enumerate(data) if byte == _QUOTE]
            for count, end in enumerate(quotes):
                index.ending.setdefault(data[:end], []).append(token)
                for start in quotes[:count]:
                    index.enclosing.setdefault(data[start + 1 : end], []).append(token)
            if _TWO_KEY_ENDS.search(data):
                index.long.append(token)
    _INDEXES[vocabulary] = index
    return index
