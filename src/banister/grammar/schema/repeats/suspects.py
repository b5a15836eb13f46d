"""The few tokens that can end a key or an item, grouped by the part of them that decides."""

import json
import re
from weakref import WeakKeyDictionary

from banister.engine.vocabulary import Vocabulary
from banister.grammar.schema.repeats.places import encoded

# Tokens that `RepeatWatch` refuses if it refuses this text.
Groups = dict[bytes, list[int]]

_BLANKS = re.compile(rb"[ \t\n\r]+")
_NO_JSON = re.compile(rb"[^][{},: 0-9.Etruefalsn+-]|[,:[{] ?[,:]|[,:] ?[]}]|[.+-][][{},: ]")
# Outside strings, up to the last byte that can end a value. A number may be under way before.
_TO_LAST_END = re.compile(rb".*(?:[]}]|(?:^|\w)[ ,])")
_VALUE = rb'(?:\[.*\]|\{.*\}|".*"|\w[]},\s])'
_NEXT_ITEM = re.compile(rb",.*" + _VALUE, re.DOTALL)
_BOTH_TWINS = re.compile(rb'".*:.*,\s*".*"|\[.*,.*' + _VALUE, re.DOTALL)


class Suspects:
    def __init__(self, vocabulary: Vocabulary) -> None:
        # Read outside a string, these end a value before their first quote.
        self.bare: Groups = {}
        # By their text up to a quote, and by their text between two.
        self.ending: dict[bytes, Groups] = {}
        self.enclosing: dict[bytes, Groups] = {}
        # These hold all of a further item; and these both a key or item and its repeat.
        self.next_item: Groups = {}
        self.both_twins: Groups = {}
        for token, data in enumerate(vocabulary.tokens):
            if data and not data.isalpha():
                self._add(token, data)
        self.longest_ending = max(map(len, self.ending), default=0)
        self.escaped_endings = [head for head in self.ending if b"\\" in head]

    def _add(self, token: int, data: bytes) -> None:
        parts = data.split(b'"')
        if deciding := _deciding(parts[0]):
            self.bare.setdefault(deciding, []).append(token)
        for end in range(1, len(parts)):
            head = b'"'.join(parts[:end])
            groups = self.ending.setdefault(head, {})
            groups.setdefault(head + b'"' + _deciding(parts[end]), []).append(token)
            for start in range(1, end):
                groups = self.enclosing.setdefault(content_of(b'"'.join(parts[start:end])), {})
                groups.setdefault(data, []).append(token)
        for groups, pattern in (self.next_item, _NEXT_ITEM), (self.both_twins, _BOTH_TWINS):
            if b"," in data and pattern.search(data):
                groups.setdefault(data, []).append(token)


def content_of(text: bytes) -> bytes:
    """What stands between a string's quotes, without its escapes."""
    try:
        return encoded(json.loads(f'"{text.decode()}"')) if b"\\" in text else text
    except ValueError:  # Tokens that the grammar refuses are tried too.
        return text


def _deciding(bare: bytes) -> bytes:
    bare = _BLANKS.sub(b" ", bare)
    found = None if _NO_JSON.search(bare) else _TO_LAST_END.match(bare)
    return found[0] if found else b""


_KNOWN: "WeakKeyDictionary[Vocabulary, Suspects]" = WeakKeyDictionary()


def suspects_in(vocabulary: Vocabulary) -> Suspects:
    return _KNOWN.get(vocabulary) or _KNOWN.setdefault(vocabulary, Suspects(vocabulary))
