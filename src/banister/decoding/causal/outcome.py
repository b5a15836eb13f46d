"""Reads a finished path: where it was cut, and how sure the model was."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

from banister.decoding.causal.cursors import END
from banister.decoding.causal.node import WIDE, Node
from banister.decoding.causal.plan import Plan
from banister.decoding.causal.reader import Reader
from banister.decoding.fields.places import BLANKS, Place, spans
from banister.decoding.result import TokenLogprob
from banister.decoding.sampling import NEVER, log_sum
from banister.decoding.task import Work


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


def note_logprobs(plan: Plan, reader: Reader, path: Sequence[Node]) -> Work[None]:
    """Sets `reported` for the path's new nodes, while the rows that led to them are at hand."""
    first, vocabulary = len(path), plan.vocabulary
    while first > 1 and path[first - 1].reported is None:
        first -= 1
    contexts = [node.context for node in path[first - 1 : -1]]
    for parent, node in pairwise(path[first - 1 :]):
        data = vocabulary.spell(node.cursor.written)
        # A token that also holds the start of the next fragment has a number below `END`.
        token = node.token if node.token >= 0 else END - 1 - node.token
        if not data:
            node.reported = ()
        elif node.is_forced:
            node.reported = (TokenLogprob(token, data, NEVER),)
        else:
            (_, logprob), *others = yield from reader.report(parent.context, token, contexts)
            top = tuple(TokenLogprob(each, vocabulary.name(each), log) for each, log in others)
            node.reported = (TokenLogprob(token, data, logprob, top),)


def confidence(plan: Plan, path: Sequence[Node]) -> dict[str, float]:
    """How sure the model was of each JSON scalar, or else of the whole answer."""
    starts, data = offsets(plan, path), plan.data(path)
    if plan.is_json:
        return value_confidence(plan, path, starts, data)
    return {
        "": _combined([(parent, node.share_of_edge(parent)) for parent, node in pairwise(path)])
    }


def value_confidence(
    plan: Plan, path: Sequence[Node], starts: Sequence[int], data: bytes
) -> dict[str, float]:
    """For the scalars in `data`, where `starts[i]` bytes lie before the token after `path[i]`."""
    found = {}
    for pointer, start, end, is_scalar in spans(data):
        # Only the next byte shows that a number has ended.
        end += data[end - 1 : end].isdigit()
        depths = range(max(0, bisect_right(starts, start) - 1), bisect_left(starts, end))
        shares = [
            (path[at], _pooled(plan, path[at], path[at + 1], start - starts[at], end - starts[at]))
            for at in depths
            if is_scalar and at + 1 < len(path)
        ]
        if shares:
            found[pointer] = _combined(shares)
    return found


def _pooled(plan: Plan, parent: Node, node: Node, start: int, end: int) -> float:
    """The share of the tokens that write the same as `node`'s of the value from `start` to `end`.

    They differ only in blanks before the value, or in what comes after it.
    """
    if node.index < 0:
        return node.credit

    def meaning(token: int) -> bytes:
        data = plan.vocabulary.spell([token] if token >= 0 else [])
        if start >= 0:
            return data.lstrip(BLANKS)
        return re.sub(rb"[\s,}\]]\Z", b"", data[:end]) if len(data) >= end else data

    own, weights = meaning(node.token), parent.weights()
    same = [w for token, w in zip(parent.tokens, weights, strict=False) if meaning(token) == own]
    return min(0.0, log_sum(same) - log_sum(weights)) if max(same) > NEVER else NEVER


def _combined(shares: Sequence[tuple[Node, float]]) -> float:
    """Choices among listed words multiply. Free text counts by its least sure token alone."""
    free = [share for parent, share in shares if parent.width >= WIDE]
    return math.exp(sum(share for parent, share in shares if parent.width < WIDE) + min([0, *free]))


def valid_mass(path: Sequence[Node]) -> float:
    """The model's probability of the path over the method's, which estimates P(valid)."""
    steps = ((parent, node.index) for parent, node in pairwise(path) if node.index >= 0)
    ratios = (parent.logprobs[index] - max(parent.share(index), -1e4) for parent, index in steps)
    return math.exp(min(0.0, sum(ratios)))
