"""Searches long texts through short stand-ins, so that the chart's cost does not grow with them.

Lines that bring the parser back to the state it was in, such as a whole function, do the same in
almost any context. They are cut out, and a filling of what is left is checked on the real text.
"""

import re
from itertools import pairwise
from typing import cast

from banister.engine.earley.states import NO_STATE
from banister.engine.parser import Parser
from banister.engine.runtime.heap import FAR
from banister.engine.search.effort import Effort, Verdict
from banister.engine.search.templates import HOLE, Filling, Template, search

_LONG = 1000  # Bytes in a piece of given text.
_CONTEXT = 200  # The bytes from which a context for a piece is guessed, and that are never cut.
_BREAK = re.compile(rb"\n|[,;](?=[^\n]{200})")  # A very long line is cut at its separators.
_GUESS = Effort(200_000, swallow_limit=2)
_MOST_KEPT = 32
_MOST_GUESSES = 64
# A guessed context may be so lenient that what loops there does not in the real one. So for this
# many lines nothing is cut, in the hope of a line that needs no context at all.
_PATIENCE = 48


class Fragment(bytes):
    """Given text that one parser reads from many states. Readings that meet share the rest."""

    def __init__(self, _: bytes) -> None:
        self._ends: dict[tuple[int, int], int] = {}  # By offset and state.

    def read(self, parser: Parser, state: int) -> int:
        passed, offset, size = [], 0, 8
        while offset < len(self) and state != NO_STATE:
            if (end := self._ends.get((offset, state))) is not None:
                state = end
                break
            passed.append((offset, state))
            state = parser.read(state, self[offset : offset + size])
            offset, size = offset + size, 2 * size
        self._ends.update(dict.fromkeys(passed, state))
        return state


def read_given(parser: Parser, state: int, text: bytes) -> int:
    return text.read(parser, state) if isinstance(text, Fragment) else parser.read(state, text)


def search_abridged(
    parser: Parser, state: int, template: Template, effort: Effort, trie: int = 0
) -> Filling | Verdict:
    """Answers as `search` does."""
    short = [
        _abridged(parser, piece) if isinstance(piece, bytes) and len(piece) > _LONG else piece
        for piece in template
    ]
    if Verdict.IMPOSSIBLE in short:
        return Verdict.IMPOSSIBLE
    if short != list(template):
        found = search(parser, state, cast(Template, short), effort, trie)
        if not isinstance(found, Verdict) and _is_valid(parser, state, template, found, trie):
            return found
        # Tidiness is only a preference, and not worth a search of all the text.
        if found is Verdict.UNDECIDED and (effort.swallow_limit < FAR or effort.comments):
            return found
    return search(parser, state, template, effort, trie)


def _is_valid(parser: Parser, state: int, template: Template, found: Filling, trie: int) -> bool:
    fills = iter(found)
    for piece in template:
        if not isinstance(piece, bytes):
            piece = bytes(next(fills)) if piece is HOLE else parser.spell(trie, next(fills))
        state = read_given(parser, state, piece)
    return parser.is_accepting(state)


def _abridged(parser: Parser, text: bytes) -> bytes | Verdict:
    """The text without its loops; or IMPOSSIBLE if part of it occurs in no valid text."""
    if text not in parser.abridged:
        if len(parser.abridged) > _MOST_KEPT:
            parser.abridged.clear()
        parser.abridged[text] = _without_loops(parser, text)
    return parser.abridged[text] or Verdict.IMPOSSIBLE


def _without_loops(parser: Parser, text: bytes) -> bytes | None:
    end = len(text) - _CONTEXT
    cuts = [0, *(line.end() for line in _BREAK.finditer(text, _CONTEXT, end)), len(text)]
    kept: list[tuple[int, bytes]] = []  # Each line, with the state after it.
    place_of: dict[int, int] = {}
    state, guesses, patience = NO_STATE, 0, 0
    for start, stop in pairwise(cuts):
        line, window = text[start:stop], slice(start, start + 2 * _CONTEXT)
        state = parser.read(state, line)
        if patience and parser.read(parser.start, text[window]) != NO_STATE:
            state, patience = parser.read(parser.start, line), 0
        elif state == NO_STATE and guesses < _MOST_GUESSES:
            # The text goes on in a context that has not been guessed yet.
            context = _guess_context(parser, text[window])
            if context is Verdict.IMPOSSIBLE:
                return None
            if not isinstance(context, Verdict):
                state = parser.read(parser.start, context + line)
            guesses, patience = guesses + 1, _PATIENCE if context else 0
            place_of.clear()
        kept.append((state, line))
        if patience:
            patience -= 1
        elif state != NO_STATE and stop < len(text):
            place = place_of.setdefault(state, len(kept))
            for earlier, _ in kept[place:-1]:
                del place_of[earlier]
            del kept[place:]
    return b"".join(line for _, line in kept)


def _guess_context(parser: Parser, text: bytes) -> bytes | Verdict:
    """A short start of a valid text in which `text` can come next."""
    found = search(parser, parser.start, [HOLE, text, HOLE], _GUESS)
    if found is Verdict.UNDECIDED:
        found = search(parser, parser.start, [HOLE, text, HOLE], Effort(_GUESS.work))
    return found if isinstance(found, Verdict) else bytes(found[0])
