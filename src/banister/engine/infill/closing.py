"""The tokens that end a text within a budget."""

from itertools import islice

from banister.engine.infill.holes import checked_fillings
from banister.engine.parser import Parser
from banister.engine.search.effort import Effort, Verdict, out_of_work, work_limit
from banister.engine.search.templates import SlotRun, search, shortest_ending
from banister.errors import LimitExceeded

_CHECKED_ENDINGS = 20


def closing_by_rules(parser: Parser, trie: int, state: int, budget: int | None) -> list[int] | None:
    """A few tokens after which the rules let the text end; None if the budget allows none."""
    ending = shortest_ending(parser, state)
    if ending is None:
        return None
    # The fewest tokens known to do it, the largest budget too small, and the last one too hard.
    key = (closing_by_rules, trie, state)
    tokens, too_few, too_hard = parser.cache.get(key) or (parser.tokenise(trie, ending), -1, -1)
    # A search costs more with more room, so a large budget is tried only after a usual one.
    usual = 4 * len(ending) + 64
    for room in [usual] if budget is None else sorted({min(usual, budget), budget}):
        # A far smaller budget than one that was too hard may well be easy to rule out.
        is_open = room > too_few and not too_hard // 2 < room <= too_hard
        if is_open and (tokens is None or len(tokens) > (room if budget is None else budget)):
            # Decoders ask this of token after token, but of the empty text only once.
            work = work_limit() // (8 if state == parser.start else 100)
            found = search(parser, state, [SlotRun(room, optional=True)], Effort(work), trie)
            if found is Verdict.UNDECIDED:
                too_hard = room
            elif found is Verdict.IMPOSSIBLE:
                too_few = room
            else:
                tokens = found[0]
    parser.cache[key] = tokens, too_few, too_hard
    if tokens is not None and len(tokens) <= room:
        return list(tokens)
    if budget is None or room > too_few:
        raise out_of_work(f"whether the text can end within {room} tokens")
    return None


def checked_closing(
    parser: Parser, trie: int, text: bytes, state: int, budget: int | None
) -> list[int] | None:
    """Like `closing_by_rules`, for a text whose plainest ending fails the late check."""
    if budget == 0:
        return None
    found = None
    for [found] in islice(checked_fillings(parser, text, state, [b""]), _CHECKED_ENDINGS):
        tokens = parser.tokenise(trie, found)
        if tokens is not None and (budget is None or len(tokens) <= budget):
            return tokens
    if found is not None:
        raise LimitExceeded(f"no valid ending was found within {budget} tokens; allow more")
    return None
