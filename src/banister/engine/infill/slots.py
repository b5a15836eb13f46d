"""Fills templates whose gaps are counted in tokens."""

from banister.engine.infill.abridging import search_abridged
from banister.engine.parser import Parser
from banister.engine.search.templates import HOLE, Effort, Filling, Slots, Template, Verdict

# From this many slots on, an optional run is first tried as a hole, which is far cheaper.
_ROOMY = 6


def fill_slots(
    parser: Parser, trie: int, state: int, template: Template, effort: Effort
) -> Filling | Verdict:
    """Tokens for every gap of the template, holes included."""
    opened = [
        HOLE if isinstance(piece, Slots) and piece.optional and piece.size >= _ROOMY else piece
        for piece in template
    ]
    # Each round turns the holes whose text needs too many tokens back into slots.
    while True:
        found = search_abridged(parser, state, opened, effort, trie)
        if isinstance(found, Verdict):
            return found
        gaps = [index for index, piece in enumerate(template) if not isinstance(piece, bytes)]
        fits = True
        for gap, index in enumerate(gaps):
            if opened[index] is HOLE:
                tokens, piece = parser.tokenise(trie, bytes(found[gap])), template[index]
                if tokens is not None and (
                    not isinstance(piece, Slots) or len(tokens) <= piece.size
                ):
                    found[gap] = tokens
                elif piece is HOLE:
                    return Verdict.UNDECIDED
                else:
                    opened[index], fits = piece, False
        if fits:
            return found
