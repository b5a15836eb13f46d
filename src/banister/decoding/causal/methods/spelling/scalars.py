"""Finds the scalar in what a model wrote freely, and the valid texts that say the same."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from banister.decoding.causal.cursors import Cursor
from banister.decoding.causal.methods.spelling.moments import moment_starts, moments, whole_mention
from banister.decoding.causal.methods.spelling.readings import (
    NOTHING,
    may_be_read,
    readings,
    refolded,
)
from banister.decoding.fields.places import Place

# Stands for an end token.
END_MARK = "\0"

_KEY = re.compile(r'\s*,?\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_NO_KEY = re.compile(r"\s*,?\s*()")
_QUOTED = re.compile(r"""(["'])(?P<text>(?:(?!\1)[^\\\n]|\\.)*)(?:(?P<end>\1)|\\?\Z)""")
_BARE_ITEM = re.compile(r"""(?![{\["'])(?P<text>[^,}\]\n\0]*)(?P<end>(?s:.))?""")
# Outside arrays, a comma between digits cannot end the value.
_BARE = re.compile(r"""(?![{\["'])(?P<text>(?:[^,}\]\n\0]|(?<=\d),(?=\d|\Z))*)(?P<end>(?s:.))?""")
_ANSWER = re.compile(
    r"""[\s"'`*]*(?P<text>.*?)["'`*.,!]*(?:(?P<end>[\n\0]|(?<=[^\d\s][.,!]) )|\Z)"""
)


class Scalar(NamedTuple):
    head: str
    """The punctuation and the key before it."""
    key: str
    text: str
    quoted: bool
    ended: bool

    @property
    def is_nothing(self) -> bool:
        return self.text.lower() in NOTHING


def find_scalar(member: str, place: Place | None) -> Scalar | None:
    """The scalar in one JSON member, or with no `place` in a whole answer, if there is one."""
    if place is None:
        found = _ANSWER.match(member)
        return found and Scalar("", "", found["text"].strip(), False, bool(found["end"]))
    if (head := (_KEY if place.in_object else _NO_KEY).match(member)) is None:
        return None
    rest = member[head.end() :]
    if quoted := _QUOTED.match(rest):
        escapes = {"\\'": "'", '"': '\\"'}
        inner = re.sub(r'\\.|"', lambda each: escapes.get(each[0], each[0]), quoted["text"])
        try:
            text = json.loads(f'"{inner}"', strict=False).encode().decode()
        except ValueError:  # The escape may be unfinished.
            return None if quoted["end"] else Scalar(head[0], head[1], "", True, False)
        return Scalar(head[0], head[1], text.strip(), True, bool(quoted["end"]))
    is_item = place.container and not place.in_object and rest[:1] not in "$€£"
    bare = (_BARE_ITEM if is_item else _BARE).match(rest)
    if bare is None or (bare["end"] and not bare["text"]):
        return None
    return Scalar(head[0], head[1], bare["text"].strip(), False, bool(bare["end"]))


@dataclass(frozen=True)
class Opening:
    """Where a scalar goes: after `head`, whose first bytes, `given`, lie before `cursor`."""

    cursor: Cursor
    given: bytes
    head: bytes
    is_json: bool

    def takes(self, data: bytes = b"", to_end: bool = False) -> bool:
        data = self.head + data
        if not data.startswith(self.given):
            return self.given.startswith(data) and not to_end
        return self.cursor.reads(data[len(self.given) :], to_end)

    def may_take(self, start: str) -> bool:
        """Whether a text that starts so is worth the passes to finish it."""
        stem = start.rstrip(".,s")
        folds = (refolded(stem, partial(self._fits, quoted)) for quoted in {False, self.is_json})
        return may_be_read(start) or any(next(each, None) is not None for each in folds)

    def spelling(self, scalar: Scalar, prompt: str) -> bytes | None:
        """The valid spelling that is nearest to the model's own."""
        enders = (b",", b"}", b"]") if self.is_json else ()
        for data in self._spellings(scalar, prompt):
            if self.takes(data, to_end=True) or any(self.takes(data + each) for each in enders):
                return data
        return None

    def start(self, scalar: Scalar, prompt: str) -> bytes | None:
        """The start of a date, a time or a listed string that the model has not given in full."""
        if not self.is_json or self._takes_any_string():
            return None
        starts = moment_starts(whole_mention(scalar.text, prompt) or scalar.text)
        if not scalar.quoted and self.takes(_encoded(f"{scalar.text} ", True)):
            starts = iter([scalar.text])
        return next(filter(self.takes, (_encoded(each, True) for each in starts)), None)

    def _spellings(self, scalar: Scalar, prompt: str) -> Iterator[bytes]:
        is_free, text = self._takes_any_string(), scalar.text.rstrip(".,")
        null = [b"null"] * (scalar.is_nothing and self.is_json)
        if null and not scalar.quoted:
            yield from null
            if is_free:
                return
        yield from self._forms(dict.fromkeys([scalar.text, text]), scalar.quoted)
        # Any string says what it says, so a shorter one is no other spelling of it.
        if not is_free:
            whole = whole_mention(text, prompt)
            yield from self._forms(moments(whole) if whole else readings(text), scalar.quoted)
        yield from null

    def _forms(self, texts: Iterable[str], was_quoted: bool) -> Iterator[bytes]:
        for text in texts:
            for quoted in (was_quoted, not was_quoted) if self.is_json else (False,):
                for each in refolded(text, partial(self._fits, quoted)):
                    if each or quoted:
                        yield _encoded(each, quoted) + b'"' * quoted

    def _fits(self, quoted: bool, text: str) -> bool:
        # Without quotes, JSON's punctuation would make more of the text than one value.
        return self.takes(_encoded(text, quoted)) and (quoted or not set(text) & set(',"[]{}'))

    def _takes_any_string(self) -> bool:
        return self.is_json and all(map(self.takes, (b'"x', b'"~', b'"7')))


def _encoded(text: str, quoted: bool) -> bytes:
    return (json.dumps(text, ensure_ascii=False)[:-1] if quoted else text).encode()
