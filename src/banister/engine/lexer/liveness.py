"""Whether a node matches anything at all. Only intersections and complements leave that in doubt.

A depth-first search looks for a path of derivatives to a match. Sets of states can be exponentially
many, so wherever it can, it asks about the parts of a node instead.
"""

from banister.engine.lexer.builders import add_part, close_group, concat, open_group
from banister.engine.lexer.derivatives import class_end, evaluate, pleasant_byte
from banister.engine.lexer.nodes import (
    ALL,
    DEAD,
    LIFELESS,
    LIVE,
    SHORTEST,
    Flag,
    Kind,
    Node,
    has,
    has_errands,
    operands_of,
    shortest_of,
)
from banister.engine.runtime.heap import FAR, STACK, new_stamp, push, push_pair
from banister.engine.runtime.jit import Constants, Words, kernel
from banister.engine.runtime.lists import sort_rows
from banister.engine.runtime.progress import spend
from banister.engine.runtime.tables import MISSING, Family, intern, recall, remember

_BEST_BYTE, _FAILED = 5, 6  # These set the keys apart from the others of a node.
_LONGEST_ROUND = 4000  # Bytes.
_EASY_VISITS = 64  # Most searches end sooner, and would only lose by taking intersections apart.
_ON_PATH = 1


class _Counts(Constants):
    """For an intersection less its upper count: the highest count tried, by which search, and the
    highest known to be too low."""

    TRIED, STAMP, TOO_LOW = -1, -2, -3
    FIELDS = 3


@kernel
def _has_failed(m: Words, stamp: int) -> bool:
    return stamp > 0 and recall(m, DEAD, stamp, _FAILED) == 1


@kernel
def _is_outdone(m: Words, node: int, stamp: int) -> bool:
    """Whether the same intersection with more rounds to spare is dead, or is being searched."""
    base, spare = m[STACK], 0
    push_pair(m, -1, 0)
    for operand in operands_of(m, node):
        part = m[operand]
        is_counted = m[part + Node.KIND] == Kind.REPEAT and m[part + Node.LEAST] == 0
        if spare == 0 and is_counted and m[part + Node.MOST] < FAR:
            spare, m[base + 1] = m[part + Node.MOST], m[part + Node.BODY]
        else:
            push(m, part)
    if spare == 0:
        m[STACK] = base
        return False
    counts = intern(m, base, Family.LIST, _Counts.FIELDS)
    if m[counts + _Counts.STAMP] != stamp:
        if _has_failed(m, m[counts + _Counts.STAMP]):
            m[counts + _Counts.TOO_LOW] = m[counts + _Counts.TRIED]
        m[counts + _Counts.TRIED], m[counts + _Counts.STAMP] = m[counts + _Counts.TOO_LOW], stamp
    is_outdone = spare <= m[counts + _Counts.TRIED]
    m[counts + _Counts.TRIED] = max(m[counts + _Counts.TRIED], spare)
    return is_outdone


@kernel
def _best_byte(m: Words, node: int) -> int:
    """The byte that brings the node nearest to a match."""
    best = recall(m, node, 0, _BEST_BYTE)
    if best == MISSING:
        least = FAR + 1
        for rank in range(256):
            length = shortest_of(m, evaluate(m, node, pleasant_byte(rank)))
            if length < least:
                best, least = pleasant_byte(rank), length
        remember(m, node, 0, _BEST_BYTE, best)
    return best


@kernel
def _is_met_in_turn(m: Words, node: int) -> bool:
    """Whether serving an intersection's operands one by one meets them all. It builds no state."""
    base, nearest = m[STACK], ALL
    for operand in operands_of(m, node):
        push(m, m[operand])
    for _ in range(min(m[node + Node.GUESS], _LONGEST_ROUND)):
        nearest, least = ALL, 2 * FAR
        for at in range(base, m[STACK]):
            part = m[at]
            # A count is served last, since the others' bytes count too.
            rank = m[part + SHORTEST] + FAR * (m[part + Node.KIND] == Kind.REPEAT)
            if part == DEAD or (rank < least and not has(m, part, Flag.NULLABLE)):
                nearest, least = part, -1 if part == DEAD else rank
        if nearest == ALL or nearest == DEAD:
            break
        spend(m, m[node])
        byte = _best_byte(m, nearest)
        for at in range(base, m[STACK]):
            m[at] = evaluate(m, m[at], byte)
    m[STACK] = base
    return nearest == ALL


@kernel
def _offer(m: Words, node: int) -> bool:
    """Put the node up for a visit, unless it is known to be dead. True if it is known to live."""
    liveness = m[node + Node.LIVENESS]
    if liveness != LIFELESS and not _has_failed(m, liveness):
        push_pair(m, -m[node + Node.GUESS], node)
    return liveness == LIVE


@kernel
def _offer_split(m: Words, node: int, union: int) -> bool:
    """Offer the intersection once for each alternative of one of its operands."""
    for option in operands_of(m, union):
        group = open_group(m, Kind.INTERSECTION)
        for operand in operands_of(m, node):
            add_part(m, group, m[option] if m[operand] == union else m[operand])
        if _offer(m, close_group(m, group)):
            return True
    return False


@kernel
def _visit(m: Words, node: int, stamp: int, is_hard: bool) -> bool:
    """Offer nodes of which one lives exactly if this one does. True if one is known to."""
    kind, body = Kind.REST if has(m, node, Flag.LOOKS) else m[node + Node.KIND], m[node + Node.BODY]
    if kind == Kind.CONCAT and has(m, body, Flag.PLAIN):
        return _offer(m, m[node + Node.TAIL])
    if kind == Kind.CONCAT and has(m, m[node + Node.TAIL], Flag.PLAIN):
        return _offer(m, body)
    if kind == Kind.UNION:
        lives = False
        for operand in operands_of(m, node):
            lives |= _offer(m, m[operand])
        return lives
    if kind == Kind.INTERSECTION and (is_hard or has_errands(m, node)):
        if _is_outdone(m, node, stamp):
            return False
        if has_errands(m, node) and _is_met_in_turn(m, node):
            return True
        for operand in operands_of(m, node):
            part = m[operand]
            if m[part + Node.KIND] == Kind.UNION and not has_errands(m, node):
                return _offer_split(m, node, part)
    byte = 0
    while byte < 256:
        if _offer(m, evaluate(m, node, byte)):
            return True
        byte = class_end(m, node, byte)
    return False


@kernel
def _leads_to_a_match(m: Words, start: int) -> bool:
    """Search nearest to a match first. A node with the stamp of a failed search is dead."""
    stamp, base, visits = new_stamp(m), m[STACK], 0
    # A row is (minus its guess, node), until the node is visited.
    push_pair(m, 0, start)
    while m[STACK] > base:
        top = m[STACK]
        node = m[top - 1]
        if m[top - 2] == _ON_PATH or m[node + Node.LIVENESS] == stamp:
            m[STACK] -= 2
            continue
        m[top - 2], m[node + Node.LIVENESS], visits = _ON_PATH, stamp, visits + 1
        if _visit(m, node, stamp, visits > _EASY_VISITS):
            for row in range(base, top, 2):
                is_on_path, ancestor = m[row] == _ON_PATH, m[row + 1]
                if is_on_path:
                    m[ancestor + Node.LIVENESS] = LIVE
            m[STACK] = base
            return True
        sort_rows(m, top, 2)
    remember(m, DEAD, stamp, _FAILED, 1)
    return False


@kernel
def if_live(m: Words, node: int) -> int:
    """The node if it matches anything at all, else DEAD."""
    if m[node + Node.LIVENESS] != LIVE and m[node + Node.LIVENESS] != LIFELESS:
        whole = concat(m, node, ALL) if has(m, node, Flag.LOOKS) else node
        live = m[whole + Node.LIVENESS] == LIVE or _leads_to_a_match(m, whole)
        m[node + Node.LIVENESS] = LIVE if live else LIFELESS
    return node if m[node + Node.LIVENESS] == LIVE else DEAD
