"""Fills templates whose gaps are counted in tokens."""

from banister.engine.infill.abridging import search_abridged
from banister.engine.parser import Parser
from banister.engine.runtime.heap import FAR
from banister.engine.search.effort import Effort, Verdict
from banister.engine.search.templates import HOLE, Filling, SlotRun, Template


def fill_slots(
    parser: Parser, trie: int, state: int, template: Template, effort: Effort
) -> Filling | Verdict:
    """Tokens for every gap of the template, holes included."""
    # An optional run is first tried as a hole, which is far cheaper.
    opened = [
        HOLE if isinstance(piece, SlotRun) and piece.optional else piece for piece in template
    ]
    # Each round turns the holes whose text needs too many tokens back into slots.
    while True:
        found = search_abridged(parser, state, opened, effort, trie)
        if isinstance(found, Verdict):
            return found
        before = list(opened)
        gaps = [index for index, piece in enumerate(template) if not isinstance(piece, bytes)]
        for gap, index in enumerate(gaps):
            if opened[index] is HOLE:
                tokens, piece = parser.tokenise(trie, bytes(found[gap])), template[index]
                room = piece.size if isinstance(piece, SlotRun) else FAR
                if tokens is not None and len(tokens) <= room:
                    found[gap] = tokens
                elif piece is HOLE:
                    return Verdict.UNDECIDED
                else:
                    opened[index] = piece
        if opened == before:
            return found
