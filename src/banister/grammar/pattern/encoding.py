"""Turns an automaton over characters into one over the bytes that encode them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from banister.deadlines import check_deadline
from banister.engine import regex as rx
from banister.engine.regex import Ranges, Regex
from banister.grammar import limits

# Writes one character from the ranges, without repeats or automata. No encoding may start another.
Encode = Callable[[Ranges], Regex]

# What is left of a encoding, and the index of the class that it encodes.
_Parts = tuple[Regex, ...]
_Reading = tuple[_Parts, int]


def encode_automaton(
    rows: Sequence[Sequence[tuple[Ranges, int]]], final: Sequence[bool], encode: Encode
) -> rx.Automaton:
    """States keep their numbers, and those within a character come after them."""
    tables, count, size = [], len(rows), 0
    for state, row in enumerate(rows):
        table, inner = _decoder(tuple(ranges for ranges, _ in row), encode)
        check_deadline()
        size += len(table)
        limits.enforce("MAX_AUTOMATON_EDGES", size, "the pattern's automaton has too many edges")
        targets = [target for _, target in row]
        numbers = np.array([*targets, *range(count, count + inner), state], np.int32)
        edges = table.copy()
        edges[:, ::3] = numbers[table[:, ::3]]
        tables.append(edges)
        count += inner
    edges = np.concatenate(tables)
    flags = np.zeros(count, np.bool_)
    flags[: len(final)] = final
    return rx.Automaton(edges[np.argsort(edges[:, 0], kind="stable")], flags)


@lru_cache(maxsize=1024)
def _decoder(sets: tuple[Ranges, ...], encode: Encode) -> tuple[NDArray[np.int32], int]:
    """Edges that read one character from state -1 and end in the index of its set, and the
    number of states in between, which are numbered after the sets."""
    states: dict[tuple[tuple[int, int, int], ...], int] = {}

    def edges_of(readings: frozenset[_Reading]) -> tuple[tuple[int, int, int], ...]:
        moves = [(*move, index) for parts, index in readings for move in _moves(parts)]
        targets: list[list[_Reading]] = [[] for _ in range(256)]
        for bits, parts, index in moves:
            while bits > 0:
                targets[(bits & -bits).bit_length() - 1].append((parts, index))
                bits &= bits - 1
        edges, low = [], 0
        for target, run in groupby(state_of(frozenset(each)) if each else -1 for each in targets):
            length = len(list(run))
            if target >= 0:
                edges.append((low, low + length - 1, target))
            low += length
        return tuple(edges)

    @cache
    def state_of(readings: frozenset[_Reading]) -> int:
        for parts, index in readings:
            if any(bits < 0 for bits, _ in _moves(parts)):
                return index
        edges = edges_of(readings)
        return states.setdefault(edges, len(sets) + len(states)) if edges else -1

    start = edges_of(frozenset(((encode(ranges),), index) for index, ranges in enumerate(sets)))
    table = [(state, *edge) for edges, state in [*states.items(), (start, -1)] for edge in edges]
    return np.array(table, np.int32).reshape(-1, 4), len(states)


def _moves(parts: _Parts) -> Iterator[tuple[int, _Parts]]:
    """The sets of bytes that may come next, with what is left after each; -1 if nothing need."""
    if not parts:
        yield -1, ()
        return
    rest = parts[1:]
    match parts[0]:
        case rx.ByteSet(bits):
            yield bits, rest
        case rx.Literal(data):
            yield from _moves((*(rx.ByteSet(1 << byte) for byte in data), *rest))
        case rx.Concat(inner):
            yield from _moves((*inner, *rest))
        case rx.Union(options):
            for option in options:
                yield from _moves((option, *rest))
        case other:
            raise TypeError(f"a character cannot be encoded with {type(other).__name__}")
