"""Copies rules for use within others, also within a JSON string, which escapes some bytes."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cache

import numpy as np

from banister.engine import regex as rx
from banister.engine.regex import Regex
from banister.engine.rules import Bag, Body, Call, Chain, Choice, Loop

# The bytes of JSON text that a string cannot hold raw, with the letter of each one's escape.
_LETTERS = dict(zip(b'"\\\n\r\t', b'"\\nrt', strict=True))
_BACKSLASH = ord("\\")


class Renamer:
    """Copies bodies for use among other rules. Copies made with different keys share no name."""

    def __init__(self, key: Hashable) -> None:
        self.key = key
        self.body = cache(self._body)
        self.regex = cache(self._regex)

    def name(self, rule: Hashable) -> Hashable:
        return self.key, rule

    def _body(self, body: Body) -> Body:
        match body:
            case Call(rule):
                return Call(self.name(rule))
            case Chain(parts) | Choice(parts):
                return replace(body, parts=list(map(self.body, parts)))
            case Loop(inner):
                return replace(body, body=self.body(inner))
            case Bag(separator, required, optional, other, least, most):
                needed, allowed = list(map(self.body, required)), list(map(self.body, optional))
                other = other and self.body(other)
                return Bag(self.regex(separator), needed, allowed, other, least, most)
        return self.regex(body)

    def _regex(self, regex: Regex) -> Regex:
        return regex


class Quoter(Renamer):
    """Also escapes the terminals."""

    def _regex(self, regex: Regex) -> Regex:
        match regex:
            case rx.Literal(data):
                return rx.Literal(b"".join(map(_escape, data)))
            case rx.ByteSet(bits):
                special = [byte for byte in _LETTERS if bits >> byte & 1]
                raw = rx.ByteSet(bits - sum(1 << byte for byte in special))
                return rx.Union([raw, *(rx.Literal(_escape(byte)) for byte in special)])
            case rx.Concat(parts) | rx.Union(parts) | rx.Intersection(parts):
                return replace(regex, parts=list(map(self.regex, parts)))
            case rx.Repeat(inner):
                return replace(regex, body=self.regex(inner))
            case rx.Complement(inner):
                any_text = rx.Repeat(self.regex(rx.byte_range(0, 255)))
                return rx.without(any_text, self.regex(inner))
            case rx.Automaton():
                return _escaped_automaton(regex)
        raise TypeError(f"{type(regex).__name__} does not occur in the rules of JSON")


def _escape(byte: int) -> bytes:
    return bytes([_BACKSLASH, _LETTERS[byte]] if byte in _LETTERS else [byte])


def _escaped_automaton(automaton: rx.Automaton) -> rx.Automaton:
    """Each state with an edge on such a byte gains a second state, after the backslash."""
    edges: list[tuple[int, int, int, int]] = []
    halfway: dict[int, int] = {}
    for source, low, high, target in automaton.edges.tolist():
        for byte in sorted(each for each in _LETTERS if low <= each <= high):
            state = halfway.setdefault(source, len(automaton.final) + len(halfway))
            edges += [(source, low, byte - 1, target), (state, *[_LETTERS[byte]] * 2, target)]  # type: ignore[list-item]
            low = byte + 1
        edges.append((source, low, high, target))
    edges += [(source, _BACKSLASH, _BACKSLASH, state) for source, state in halfway.items()]
    table = np.array(sorted(edge for edge in edges if edge[1] <= edge[2]), np.int32)
    return rx.Automaton(table.reshape(-1, 4), np.pad(automaton.final, (0, len(halfway))))
