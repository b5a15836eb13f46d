"""Tokens that may come next, each with the clues that speak for it.

The sources are the grammar, the prompt, earlier answers under the same constraint, and what the
model said at the same place on a branch that was guessed wrong.
"""

import operator
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from banister.decoding.causal.cursors import Cursor
from banister.decoding.causal.node import WIDE
from banister.decoding.causal.plan import Plan
from banister.engine.masks.token_sets import TokenSet

Clues = list[tuple[Hashable, float]]
"""Each clue's name and strength."""

_PROMPT_TOKENS = 4096
# How many words at the end of a prompt count as the input, rather than as standing instructions.
_INPUT_WORDS = 64
# The text's last so many bytes are looked up, the longest first, at up to so many places.
_MATCHES = 24, 12, 8, 5, 3
_COPIES = 3
# Bytes of what lies ahead that are enough to tell its first token.
_GLIMPSE = 24
_KEYS_TRIED = 32
# The most tokens remembered for one place, and the most places.
_FOLLOWERS = 6
_PLACES = 8192

_WORD = re.compile(rb"[^\s\"'.,:;!?()\[\]{}]+")
_KEY = re.compile(rb'"([^"]*)"\s*:[^:]*\Z')
_AFTER_SEPARATOR = re.compile(rb"(?<=[:,])(?=.)")
_CLOSER = re.compile(rb"[}\]].*")


class Place(NamedTuple):
    """A point in a text, in terms that hold from one answer to the next."""

    state: int
    """A hash of what the grammar allows, and of the JSON key that is being answered."""
    tokens: tuple[int, ...]
    tail: bytes
    key: bytes
    forced: bytes
    is_free: bool

    @property
    def value(self) -> bytes:
        """The text since the last quote."""
        return self.tail.rpartition(b'"')[2]


class Experience:
    """What earlier answers under one constraint have shown. Calls on any thread share it.

    A race can only lose a count, and a table that grows too large starts again.
    """

    def __init__(self) -> None:
        self.followers: dict[Hashable, dict[int, int]] = {}
        self.by_grammar: dict[Hashable, list[tuple[int, str]]] = {}
        self.phrases: dict[tuple[int, int], bytes] = {}
        self.weights: dict[Hashable, float] = {}
        self.prompt = b""

    def forget_excess(self) -> None:
        for table in self.followers, self.by_grammar, self.phrases, self.weights:
            if len(table) > _PLACES:
                table.clear()


class ClueFinder:
    def __init__(self, plan: Plan, experience: Experience) -> None:
        self._plan = plan
        self._experience = experience
        self._spell, self._first_token = plan.vocabulary.spell, plan.prompter.first_token
        self._asides: dict[Hashable, int] = {}
        prompt = self._spell(plan.contexts.tokens(plan.root.context, last=_PROMPT_TOKENS))
        self._text = bytearray(prompt + b"\0")
        self._answer_start = len(self._text)
        words = [b"", *_WORD.findall(_changed_part(prompt, experience.prompt))[-_INPUT_WORDS:]]
        experience.prompt = prompt
        self._input = b" ".join([*words, b""]).lower()
        self._starts = [
            (token, before.lower(), word)
            for before, word in pairwise(words if plan.constraint.grammars else ())
            if (token := self._first_token(word)) is not None
        ]

    def place(self, cursor: Cursor, allowed: TokenSet, before: Place | None, token: int) -> Place:
        """The place of `cursor`, which `token` leads to from the place before."""
        tokens: tuple[int, ...] = ()
        tail = key = b""
        if before is not None:
            tokens, key = (*before.tokens[-2:], token), before.key
            tail = (before.tail + (data := self._spell([token])))[-2 * _MATCHES[0] :]
            if self._plan.is_json and b":" in data and (found := _KEY.search(tail)):
                key = found[1]
        forced = cursor.forced()[:_GLIMPSE]
        state = hash((allowed.digest(), forced, key))
        return Place(state, tokens, tail, key, forced, len(allowed) >= WIDE)

    def note(self, place: Place, token: int) -> None:
        """The walk took `token` here."""
        self._text += self._spell([token])
        for _, context in _contexts(place):
            counts = dict(self._experience.followers.get(context, ()))
            counts[token] = counts.get(token, 0) + 1
            if len(counts) > _FOLLOWERS:
                # Under -1 stand all the tokens that are no longer listed.
                rarest = min(counts.keys() - {token, -1}, key=counts.__getitem__)
                counts[-1] = counts.get(-1, 0) + counts.pop(rarest)
            self._experience.followers[context] = counts

    def note_aside(self, place: Place, token: int) -> None:
        """The model liked `token` best here, on a branch that the walk did not take."""
        self._asides[place.state, place.tokens[-1:]] = token

    def clues(self, cursor: Cursor, allowed: TokenSet, place: Place) -> dict[int, Clues]:
        found: defaultdict[int, Clues] = defaultdict(list)
        for order, context in _contexts(place):
            counts = self._experience.followers.get(context, {})
            counts = {each: n for each, n in counts.items() if each < 0 or each in allowed}
            total = sum(counts.values()) + 0.5
            for token, count in counts.items():
                found[token].append((("earlier", order, place.is_free), count / total))
        if (aside := self._asides.get((place.state, place.tokens[-1:]))) is not None:
            found[aside].append((("aside", place.is_free), 1.0))
        for token, kind in self._by_grammar(cursor, place):
            found[token].append((kind, 1.0))
        sequel = self._add_copies(place, found)
        opens_value = not place.forced and place.tail[-1:] in b'" :\n'
        for token, before, word in self._starts if opens_value else ():
            if token in allowed and self._text.find(word, self._answer_start) < 0:
                shape, after = ("start", place.state, _shape(word)), ("after", place.key, before)
                found[token] += [(shape, 1.0), (after, 1.0)]
        valid = {token: clues for token, clues in found.items() if token >= 0 and token in allowed}
        for token, clues in valid.items() if len(valid) > 1 and not place.forced else ():
            if not place.is_free:
                clues += self._as_option(cursor, place, token)
            elif self._plan.is_json:
                clues += self._in_string(place, token, sequel)
        return valid

    def _add_copies(self, place: Place, found: defaultdict[int, Clues]) -> Hashable:
        """Adds what followed the longest end of this text elsewhere; gives the first's shape."""
        ends = {place.tail[-length:] for length in _MATCHES} | {place.value[-_MATCHES[0] :]}
        sequels: dict[int, Hashable] = {}
        for end in sorted(filter(None, ends), key=len, reverse=True):
            length, limit = sum(len(end) >= each for each in _MATCHES), len(self._text) - 1
            for _ in range(_COPIES):
                if (start := self._text.rfind(end, 0, limit)) < 0:
                    break
                limit = start + len(end) - 1
                following = bytes(self._text[limit + 1 : limit + _GLIMPSE]).partition(b"\0")[0]
                if (token := self._first_token(following)) is not None and token not in sequels:
                    sequels[token] = shape = _shape(following), start >= self._answer_start
                    found[token] += [(("copy", length), 1.0), (("copy", place.is_free, shape), 1.0)]
                    if following[:1].isalnum() and end[-1:].isalnum():
                        found[token].append(("mid-word", 1.0))
            if sequels:
                break
        return next(iter(sequels.values()), None)

    def _in_string(self, place: Place, token: int, sequel: Hashable) -> Clues:
        """A string is often a quote of the input, and ends where the input's kind of word does."""
        if b'"' in (data := self._spell([token])):
            return [(("closes", sequel), 1.0)]
        words = b" ".join(_WORD.findall((place.value + data).lower())[-2:])
        return [("quoted" if b" " + words in self._input else "absent", 1.0)]

    def _as_option(self, cursor: Cursor, place: Place, token: int) -> Clues:
        """Whether the input has the words that this token starts, and beside which others."""
        if (phrase := self._experience.phrases.get((place.state, token))) is None:
            after = cursor.glance(token)
            data = self._spell([token]) + (after.forced() if after else b"")
            phrase = b" ".join(_WORD.findall(data.partition(b'"')[0].lower()))
            self._experience.phrases[place.state, token] = phrase
        if not phrase:
            return []
        before, named, rest = self._input.partition(b" " + phrase + b" ")
        if not named:
            return [("hinted", 1.0)] if b" " + phrase.split()[0] in self._input else []
        beside = before.split()[-2:] + rest.split()[:2]
        return [("named", 1.0), *((("beside", place.key, word), 1.0) for word in beside)]

    def _by_grammar(self, cursor: Cursor, place: Place) -> list[tuple[int, str]]:
        last = place.tail[-1:] if place.tail[-1:] in b'":,' else b"x"
        if (found := self._experience.by_grammar.get((place.state, last))) is None:
            found = []
            for kind, text in self._grammar_texts(cursor, place.forced, last):
                if (token := self._first_token(text)) is not None:
                    is_forced = place.forced.startswith(self._spell([token]) or b"\0")
                    found.append((token, "forced" if is_forced else kind))
            found = self._experience.by_grammar[place.state, last] = list(dict.fromkeys(found))
        return found

    def _grammar_texts(
        self, cursor: Cursor, forced: bytes, last: bytes
    ) -> Iterator[tuple[str, bytes]]:
        """The shortest ending, and in JSON also the ways in which people would go on."""
        if not (forced or self._plan.is_json):
            return
        text = self._spell(cursor.closing()[:_GLIMPSE])[:_GLIMPSE]
        if not self._plan.is_json:
            yield "ending", text
            return
        if last == b'"' and not forced:
            for name in islice(_key_names(self._plan.constraint.schema), _KEYS_TRIED):
                if cursor.reads(b'%s"' % name) and not cursor.reads(b'%s?"' % name):
                    yield "next key", name + b'":'
                    return
        if last + text[:1] == b'""' or (text[:1].isdigit() and last != b":"):
            return
        text = text.replace(b'""', b'"x"')
        for kind, each in ("ending", text), ("more", _CLOSER.sub(b',"x"', text)):
            yield kind, each
            yield f"spaced {kind}", _AFTER_SEPARATOR.sub(b" ", last + each)[len(last) :]


def _contexts(place: Place) -> Iterator[tuple[str, Hashable]]:
    """The n-gram orders, each with its key. A None keeps two orders' keys apart."""
    yield "state", place.state
    yield "state and token", (place.state, place.tokens[-1:])
    yield "state and tokens", (place.state, place.tokens[-3:], None)
    yield "token", place.tokens[-1:]
    yield "tokens", (*place.tokens[-2:], None)


def _changed_part(prompt: bytes, earlier: bytes) -> bytes:
    """The words in which a prompt differs from the one before: the input, as a rule."""
    start, end = _shared(prompt, earlier), len(prompt) - _shared(prompt[::-1], earlier[::-1])
    if start >= end:
        return prompt
    start = max(prompt.rfind(b" ", 0, start), prompt.rfind(b"\n", 0, start)) + 1
    return prompt[start:end] + re.split(rb"[\s.]", prompt[end:], maxsplit=1)[0]


def _shared(first: bytes, second: bytes) -> int:
    return [*map(operator.eq, first, second), False].index(False)


def _shape(data: bytes) -> bytes:
    """Such as " A" for a blank and a capital, "a", "0", or "." for any other byte."""
    first = data.lstrip()[:1]
    kind = (
        b"A" if first.isupper() else b"a" if first.islower() else b"0" if first.isdigit() else b"."
    )
    return b" " * data[:1].isspace() + kind


def _key_names(schema: object) -> Iterator[bytes]:
    if isinstance(schema, dict):
        if isinstance(properties := schema.get("properties"), dict):
            yield from (str(name).encode(errors="ignore") for name in properties)
        schema = list(schema.values())
    if isinstance(schema, list) and len(schema) <= _KEYS_TRIED:
        for part in schema:
            yield from _key_names(part)
