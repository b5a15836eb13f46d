"""Reads a finished path: where it was cut, and how sure the model was."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

from banister.decoding.causal.node import Node
from banister.decoding.causal.plan import Plan
from banister.decoding.json_fields import Place, spans


def offsets(plan: Plan, path: Sequence[Node]) -> list[int]:
    """For each node, how many bytes of the text lie before its next token."""
    spell, given = plan.vocabulary.spell, [len(text.encode()) for text in plan.given]
    sizes = (
        len(spell(node.cursor.written)) + sum(given[parent.cursor.hole + 1 : node.cursor.hole + 1])
        for parent, node in pairwise(path)
    )
    return list(accumulate(sizes, initial=given[0]))


def cut_at(plan: Plan, path: Sequence[Node]) -> int | None:
    """The byte from which the text is not what the model would have written with more room."""
    data = plan.data(path)
    for node, offset in zip(path, offsets(plan, path), strict=True):
        if node.is_forced and node is not path[0]:
            start = offset - len(plan.vocabulary.spell(node.cursor.written))
            # JSON that was already whole has lost nothing, unless it is a number.
            is_whole = plan.is_json and start == len(data) and not data[-1:].isdigit()
            return None if is_whole else start
        if node.crowded_out is not None:
            wanted = plan.vocabulary.spell([node.crowded_out] if node.crowded_out >= 0 else [])
            if not (plan.is_json and _same_but_for_blanks(data, offset, wanted)):
                return offset
    return None


def _same_but_for_blanks(data: bytes, offset: int, wanted: bytes) -> bool:
    """Whether the JSON text goes on at `offset` with `wanted`, blanks between its tokens aside."""
    place = Place().after(data[:offset])
    return place.without_blanks(data[offset:]).startswith(place.without_blanks(wanted))


def confidence(plan: Plan, path: Sequence[Node]) -> dict[str, float]:
    """For each JSON scalar, the product of the shares of the tokens that spell it."""
    starts = offsets(plan, path)
    shares = [node.share_of_edge(parent) for parent, node in pairwise(path)]
    found = {}
    for pointer, start, end, is_scalar in spans(plan.data(path)):
        first, last = max(0, bisect_right(starts, start) - 1), bisect_left(starts, end)
        if is_scalar and last > first:
            found[pointer] = math.exp(sum(shares[first:last]))
    return found
