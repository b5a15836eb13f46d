"""Finds the value that a model passes over when it writes null.

A model that is shown `string | null` leans to null, also where the input gives the value. Its
second choice is then that value, and a mention in the input outweighs the lean.
"""

import math
from collections.abc import Callable

from banister.decoding.budget import Refusal
from banister.decoding.causal.methods.trail import Trail
from banister.decoding.causal.node import Node
from banister.decoding.causal.tree import Tree
from banister.decoding.fields.guesses import MENTION, Source
from banister.decoding.fields.places import BLANKS, Place
from banister.decoding.sampling import NEVER
from banister.decoding.task import Work

_LONGEST_VALUE = 32


def value_for_null(
    tree: Tree, path: list[Node], trail: Trail, index: int, source: Callable[[], Source]
) -> Work[list[Node]]:
    """Nodes that write a better value, if the edge `index` of the path's end starts a null.

    They stop before the token that ends the value. The path is as it was afterwards.
    """
    depth, spell = len(path) - 1, tree.plan.vocabulary.spell
    place, token = trail[depth].place, path[-1].tokens[index]
    if not (place and place.container) or place.letters >= 0 or place.scalar or token < 0:
        return []
    if not spell([token]).lstrip(BLANKS).startswith(b"n"):
        return []
    try:
        value = yield from _second_choice(tree, path, place, path[-1].share(index))
        nodes = path[depth + 1 :]
    finally:
        del path[depth + 1 :]
    if not value:
        return []
    start = trail.depth_at(place.container.start, depth)
    record = spell(token for node in path[start + 1 :] for token in node.cursor.written)
    record = record[place.container.start - trail[start].size :]
    return nodes if source().has_spare(value.decode(errors="ignore"), record) else []


def _second_choice(tree: Tree, path: list[Node], place: Place, null: float) -> Work[bytes]:
    """Extends `path` by the likeliest string or number, as long as a mention would let it win."""
    written, needed, container = b"", null - math.log(MENTION), place.container
    for _ in range(_LONGEST_VALUE):
        node = path[-1]
        pieces = [tree.plan.vocabulary.spell([token] * (token >= 0)) for token in node.tokens]
        shares = [
            NEVER if (written + piece).lstrip(BLANKS)[:1].isalpha() else node.share(index)
            for index, piece in enumerate(pieces)
        ]
        best = shares.index(share := max(shares))
        has_ended = False
        for byte in pieces[best]:
            before, place = place, place.after(bytes([byte]))
            if has_ended := before.scalar > 0 >= place.scalar:
                break
            written += bytes([byte])
        if share == NEVER or (not has_ended and (share < needed or place.container != container)):
            break
        # The tree would note a lack of room on the null's own node, as if the text were cut there.
        if isinstance(tree.plan.step_along(path, node.tokens[best]), Refusal):
            break
        if isinstance(child := (yield from tree.child(path, best)), Refusal):
            break
        if has_ended:
            return written
        # As in a value's confidence: the choice of a kind of value, times the least sure token.
        needed -= share * (written == pieces[best])
        if child.cursor.done:
            break
        path.append(child)
        if not child.expanded:
            yield from tree.expand(path, dict)
        if not child.tokens:
            break
    return b""
