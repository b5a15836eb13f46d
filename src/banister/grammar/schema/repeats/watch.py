"""Stops a repeated key at its closing quote, and a repeated item as soon as it is settled.

Values are compared by digests, so neither spelling nor the order of keys hides a repeat, and a step
costs no more in a long text than in a short one.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from fractions import Fraction
from hashlib import blake2b
from string import ascii_lowercase
from typing import Any, NamedTuple

from rpds import HashTrieMap, HashTrieSet

from banister.deadlines import check_deadline
from banister.engine.vocabulary import Vocabulary
from banister.grammar.schema.repeats.places import Outline, Place, Places
from banister.grammar.schema.repeats.suspects import Groups, Suspects, content_of, suspects_in

_LEXEME = re.compile(rb'[][{},"]|[^][{},":\s]+|[:\s]+')
_MARK = re.compile(rb'[][{},"\\]')
_CONTENT = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
_NUMBER = re.compile(rb"-?\d+(?:\.\d+)?(?:[eE][-+]?\d{1,3})?")
_QUOTE, _BACKSLASH = b'"\\'
_ELSEWHERE, _BEFORE_KEY, _IN_KEY, _IN_STRING = range(4)
# Of a longer scalar, a digest stands for the start. Such scalars are compared as they are spelled.
_LONGEST_KEPT = 500
_NONE_SEEN: "HashTrieMap[bytes, range]" = HashTrieMap()

Twins = list[tuple[range, range]]


class _Container(NamedTuple):
    place: Place
    is_object: bool
    # Where it stands: in which container, under which key and, for `twins`, at which offset.
    outer: "_Container | None" = None
    key: bytes | None = None
    start: int = 0
    # Whether it is, or lies in, an item that must be unique; if so, what it holds so far.
    is_in_item: bool = False
    size: int = 0
    digest: int = 0
    # The undeclared keys, or the items if they must be unique.
    seen: "HashTrieMap[bytes, range]" = _NONE_SEEN

    @property
    def compares_values(self) -> bool:
        return self.is_in_item or self.place.unique

    def holding(self, key: bytes | None, value: bytes) -> "_Container":
        label = b"%d" % self.size if key is None else key
        member = _digest(b"%d:%b%b" % (len(label), label, value))
        return self._replace(size=self.size + 1, digest=self.digest ^ int.from_bytes(member))

    @property
    def identity(self) -> bytes:
        return b"%c%x" % (b"[{"[self.is_object], self.digest)


# The innermost container, the part of it being read, the scalar under way, whether that ends in an
# open escape, the last key, and all the strings that have been compared.
Position = tuple[_Container, int, bytes, bool, bytes | None, "HashTrieSet[bytes]"]


class RepeatWatch:
    """Follows a text that the grammar allows. Positions are immutable, so forks share them."""

    def __init__(self, outlines: Mapping[Hashable, Outline]) -> None:
        self._places = Places(outlines)
        whole_text = _Container(self._places[frozenset([None])], is_object=False)
        self.start: Position = (whole_text, _ELSEWHERE, b"", False, None, HashTrieSet())

    def __reduce__(self) -> tuple[Any, ...]:
        return RepeatWatch, (self._places.outlines,)

    def after(self, position: Position, data: bytes) -> Position | None:
        """The position after `data`; None if that repeats a key or an item."""
        container, part, text, escaped, key, strings = position
        if not (escaped or _MARK.search(data)):
            if part == _IN_KEY or (container.compares_values and part == _IN_STRING):
                return container, part, _joined(text, data), False, key, strings
            if not container.compares_values:
                return position
        twins: Twins = []
        position = _read(position, data, twins)
        return None if twins else position

    def verdict(self, position: Position) -> None:
        return None

    def twins(self, text: bytes) -> Twins:
        twins: Twins = []
        _read(self.start, text, twins)
        # An item that is settled before its end is found again there.
        return list({later.start: (later, earlier) for later, earlier in twins}.values())

    def hints(self, text: str) -> list[str]:
        """For each repeat: a letter and a digit that may tell it from its twin."""
        if not (repeats := len(self.twins(text.encode()))):
            return []
        letter = min(ascii_lowercase, key=lambda each: text.count(f'{each}"'))
        return [letter, min("123456789", key=text.count)] * repeats

    def barrier(self, vocabulary: Vocabulary) -> Callable[[Position], Iterable[int]]:
        """A function from a position to the tokens for which `after` gives None."""
        suspects = suspects_in(vocabulary)

        # Without unique items, only a token with two keys' quotes can hold both twins.
        has_items = any(outline.unique for outline in self._places.outlines.values())
        twins = {
            data: tokens
            for data, tokens in suspects.both_twins.items()
            if has_items or data.count(_QUOTE) > 2
        }
        # The strings change seldom, so the tokens that enclose one are kept for the last of them.
        last: tuple[object, list[Groups]] = None, []

        def barred(position: Position) -> Iterable[int]:
            nonlocal last
            container, part, _, _, _, strings = position
            seen, doubtful = last
            if seen is not strings:
                doubtful = [*filter(None, [twins]), *_enclosing(strings, suspects)]
                last = strings, doubtful
            if container.compares_values or (part == _IN_KEY and container.seen):
                doubtful = [*doubtful, *_doubtful(position, suspects)]
            if not doubtful:
                return ()
            return [
                token
                for groups in doubtful
                for data, tokens in groups.items()
                if (part < _IN_KEY or _QUOTE in data) and self.after(position, data) is None
                for token in tokens
            ]

        return barred


def _enclosing(strings: "HashTrieSet[bytes]", suspects: Suspects) -> list[Groups]:
    enclosing = suspects.enclosing
    fewer, more = sorted((strings, enclosing), key=len)
    return [enclosing[name] for name in fewer if name in more]


def _doubtful(position: Position, suspects: Suspects) -> Iterator[Groups]:
    """No key or item with a new string in it is a repeat, which clears nearly every token."""
    container, part, text, _, _, strings = position
    if container.compares_values:
        yield suspects.next_item
    if part < _IN_KEY:
        yield suspects.bare if container.compares_values else {}
    elif strings and (part == _IN_KEY or container.compares_values):
        heads: Iterable[bytes] = suspects.ending
        if _BACKSLASH not in text and len(text) + suspects.longest_ending < _LONGEST_KEPT:
            # Whichever are fewer are gone through: the strings, or the ways to end one.
            if len(strings) < len(suspects.ending):
                known = [each[len(text) :] for each in strings if each.startswith(text)]
                if not known:
                    return
            else:
                known = [head for head in heads if text + head in strings]
            heads = [*filter(suspects.ending.__contains__, known), *suspects.escaped_endings]
        yield from (suspects.ending[h] for h in heads if content_of(_joined(text, h)) in strings)


def _read(position: Position, data: bytes, twins: Twins) -> Position:
    """The position after `data`. Each repeat is added to `twins`, with offsets into `data`."""
    container, part, text, escaped, key, strings = position
    at = start = 0
    while at < len(data):
        if part < _IN_KEY:
            lexeme = _LEXEME.match(data, at)[0]  # type: ignore[index]
            at += len(lexeme)
            if lexeme[0] not in b'[]{},": \t\n\r':
                text, start = _joined(text, lexeme), at - len(lexeme)
                continue
            if text and container.compares_values:
                span = range(start, at - len(lexeme))
                container = _with_value(container, key, _bare_identity(text), span, twins)
            text = b""
            if lexeme == b'"':
                part, start = _IN_KEY if part == _BEFORE_KEY else _IN_STRING, at - 1
            elif lexeme == b",":
                part = _BEFORE_KEY if container.is_object else _ELSEWHERE
            elif lexeme in b"[{":
                is_object = lexeme == b"{"
                place, is_in_item = container.place.child(key, is_object), container.compares_values
                container = _Container(place, is_object, container, key, at - 1, is_in_item)
                part, key = _BEFORE_KEY if is_object else _ELSEWHERE, None
            elif lexeme in b"]}" and container.outer:
                closed, container, part, key = container, container.outer, _ELSEWHERE, container.key
                if closed.is_in_item:
                    span = range(closed.start, at)
                    container = _with_value(container, key, closed.identity, span, twins)
            continue
        end = _CONTENT.match(data, at + escaped).end()  # type: ignore[union-attr]
        escaped = data.startswith(b"\\", end)
        if part == _IN_KEY or container.compares_values:
            text = _joined(text, data[at : end + escaped])
        if escaped or end == len(data):
            break
        at, content, text = end + 1, content_of(text), b""
        is_free_key = part == _IN_KEY and content not in container.place.declared
        if is_free_key or container.compares_values:
            strings = strings if content in strings else strings.insert(content)
        if is_free_key:
            container = _noting(container, content, range(start, at), twins)
        if part == _IN_KEY:
            key = content
        elif container.compares_values:
            container = _with_value(container, key, b'"' + content, range(start, at), twins)
        part = _ELSEWHERE
    return container, part, text, escaped, key, strings


def _noting(container: _Container, identity: bytes, span: range, twins: Twins) -> _Container:
    check_deadline()
    if identity in container.seen:
        twins.append((span, container.seen[identity]))
        return container
    return container._replace(seen=container.seen.insert(identity, span))


def _with_value(
    container: _Container, key: bytes | None, identity: bytes, span: range, twins: Twins
) -> _Container:
    if container.place.unique:
        container = _noting(container, identity, span, twins)
    if not container.is_in_item:
        return container
    # Where only closing marks can follow, they would come too late to be refused.
    settled = container = container.holding(key, identity)
    while settled.is_in_item and settled.outer and settled.place.is_full(settled.size, key):
        outer, key, identity = settled.outer, settled.key, settled.identity
        if outer.place.unique and identity in outer.seen:
            twins.append((range(settled.start, span.stop), outer.seen[identity]))
        settled = outer.holding(key, identity)
    return container


def _digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=16).digest()


def _joined(text: bytes, more: bytes) -> bytes:
    """The same however the scalar was cut into tokens. No UTF-8 has the byte FF."""
    at = 0
    while len(text) + len(more) - at > _LONGEST_KEPT:
        end = at + _LONGEST_KEPT - len(text)
        text, at = b"\xff" + _digest(text + more[at:end]), end
    return text + more[at:]


def _bare_identity(text: bytes) -> bytes:
    if text.isdigit() or not _NUMBER.fullmatch(text):
        return text
    return str(Fraction(text.decode())).encode()
