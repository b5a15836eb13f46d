"""Texts that stand verbatim in a document."""

from collections.abc import Callable, Iterable

import numpy as np

from banister.deadlines import check_deadline
from banister.engine.regex import Automaton, Regex
from banister.engine.rules import Rules
from banister.errors import GrammarError
from banister.grammar import limits


def passage_rules(document: str) -> Rules:
    """Every non-empty run of characters from `document`."""
    if not isinstance(document, str):
        raise GrammarError(f"expected the document's text, not {type(document).__name__}")
    try:
        return Rules(passages(document, lambda char: [char.encode()]), {}, separable=True)
    except UnicodeEncodeError as error:
        offset = document.index(error.object)
        raise GrammarError.at(document, offset, "a lone surrogate is not text") from None


def passages(document: str, encode: Callable[[str], Iterable[bytes]]) -> Regex:
    """The non-empty passages of `document`. No encoding of a character may start another."""
    limits.enforce("MAX_PASSAGE_LENGTH", len(document), "the document has too many characters")
    if not document:
        raise GrammarError("the document to quote from is empty")
    encodings = {char: sorted(encode(char)) for char in set(document)}
    moves = _suffix_automaton(document)
    edges: list[int] = []
    count = len(moves)
    # All edges into a state carry the same character, so the states inside it can be shared.
    inner: dict[tuple[int, bytes], int] = {}

    def link(source: int, options: list[tuple[bytes, int]]) -> None:
        nonlocal count
        by_byte: dict[int, list[tuple[bytes, int]]] = {}
        for data, target in options:
            by_byte.setdefault(data[0], []).append((data[1:], target))
        for byte, rests in by_byte.items():
            rest, state = rests[0]
            if rest:
                key = (state, rest) if len(rests) == 1 else (-count, rest)
                if key not in inner:
                    inner[key], count = count, count + 1
                    link(inner[key], rests)
                state = inner[key]
            edges.extend((source, byte, byte, state))

    for source, row in enumerate(moves):
        check_deadline()
        link(source, [(data, to) for char, to in row.items() for data in encodings[char]])
    table = np.array(edges, np.int32).reshape(-1, 4)
    final = np.zeros(count, np.bool_)
    final[1 : len(moves)] = True
    return Automaton(table[np.lexsort((table[:, 1], table[:, 0]))], final)


def _suffix_automaton(document: str) -> list[dict[str, int]]:
    """The moves of the smallest automaton for all suffixes (Blumer et al., 1985).

    A state stands for passages that end at the same places; `longest` is the length of the
    longest of them, and `shorter` the state of its longest suffix that ends elsewhere too.
    """
    moves: list[dict[str, int]] = [{}]
    longest, shorter, last = [0], [-1], 0
    for char in document:
        check_deadline()
        state, last = last, len(moves)
        moves.append({})
        longest.append(longest[state] + 1)
        shorter.append(0)
        while state >= 0 and char not in moves[state]:
            moves[state][char] = last
            state = shorter[state]
        if state < 0:
            continue
        shorter[last] = seen = moves[state][char]
        if longest[seen] > longest[state] + 1:
            split = len(moves)
            moves.append(moves[seen].copy())
            longest.append(longest[state] + 1)
            shorter.append(shorter[seen])
            shorter[seen] = shorter[last] = split
            while state >= 0 and moves[state][char] == seen:
                moves[state][char] = split
                state = shorter[state]
    return moves
