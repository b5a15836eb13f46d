"""Points: the positions within rules. Each rule is a small automaton whose edges read symbols.

A symbol is a rule or a terminal's node; both have a KIND, a FIRST and a SHORTEST. The points of
most rules are laid out when the grammar is loaded. Those of a bag say which members have been seen
and how many, so they are made when they are reached.
"""

from banister.engine.lexer.nodes import FIRST, KIND, RULE, SHORTEST
from banister.engine.runtime.bytesets import NO_BYTES, join_sets
from banister.engine.runtime.heap import (
    BAG_POINT,
    FAR,
    STACK,
    bit,
    end_of,
    intern,
    keep,
    push,
    push_pair,
)
from banister.engine.runtime.jit import Words, kernel

# A rule, beside the fields it shares with nodes.
START = 2
RULE_STAMP = 0
RULE_FIELDS, RULE_WORDS = 2, 5

# A point has a FIRST and a SHORTEST too, for the rest of its rule, and these.
OWNER = -3  # Its rule.
FINAL = -4
EDGES = -5
IN_BAG = -6
POINT_FIELDS = 6

# An edge. Its role is a member's index, or one of the three below.
SYMBOL, NEXT, ROLE, EDGE_SIZE = range(4)
ORDINARY, RECURSIVE_TAIL, PLACEHOLDER = -1, -2, -3

# A bag is a list: these, then its required and its optional members. The first member is the one
# that may repeat, or DEAD.
BAG_RULE, SEPARATOR, LEAST, MOST, REQUIRED_COUNT, MEMBERS = range(1, 7)

# A bag's point. A placeholder stands in a hole for one or more members that are chosen when the
# bag ends, so that holes do not multiply the sets of members seen.
BAG, PHASE, COUNT, PLACEHOLDERS, SEEN = range(1, 6)
OPENED, AFTER_MEMBER, AFTER_SEPARATOR = range(3)
UNCOUNTED = -1  # As a COUNT: the point of a relaxed search, which forgets the members seen.


@kernel
def is_rule(m: Words, symbol: int) -> bool:
    return m[symbol + KIND] == RULE


@kernel
def cost(m: Words, symbol: int) -> int:
    """A lower bound on the symbol's bytes; FAR if it derives nothing. No terminal is empty."""
    return m[symbol + SHORTEST] if is_rule(m, symbol) else max(m[symbol + SHORTEST], 1)


@kernel
def _is_open(m: Words, point: int, member: int) -> bool:
    seen = m[point + SEEN + (member >> 5)] & bit(member)
    return seen == 0 and cost(m, m[m[point + BAG] + MEMBERS + member]) < FAR


@kernel
def describe_bag_point(m: Words, point: int) -> None:
    """Work out the point's fields from the present costs of the bag's members."""
    bag, phase, count = m[point + BAG], m[point + PHASE], m[point + COUNT]
    placeholders = m[point + PLACEHOLDERS]
    missing = missing_cost = available = 0
    cheapest, first = FAR, NO_BYTES
    for member in range(end_of(m, bag) - bag - MEMBERS):
        symbol = m[bag + MEMBERS + member]
        required = 0 < member <= m[bag + REQUIRED_COUNT] and count != UNCOUNTED
        if required and m[point + SEEN + (member >> 5)] & bit(member) == 0:
            missing += 1
            missing_cost += cost(m, symbol)
        if _is_open(m, point, member):
            available += FAR if member == 0 else 1
            first = join_sets(m, first, m[symbol + FIRST])
            if not required:
                cheapest = min(cheapest, cost(m, symbol))
    needed = placeholders + (phase == AFTER_SEPARATOR)
    if count != UNCOUNTED:
        needed = max(needed, missing, m[bag + LEAST] - count)
        available = min(available, m[bag + MOST] - count)
    separators = max(needed - placeholders - (phase != AFTER_MEMBER), 0)
    separator_cost = cost(m, m[bag + SEPARATOR])
    shortest = missing_cost + (needed - missing) * cheapest + separators * separator_cost
    possible = needed <= available and missing_cost < FAR
    possible &= separators == 0 or separator_cost < FAR
    m[point + SHORTEST] = min(shortest, FAR - 1) if possible else FAR
    m[point + FINAL] = possible and phase != AFTER_SEPARATOR and (needed == 0 or placeholders > 0)
    m[point + FIRST] = m[m[bag + SEPARATOR] + FIRST] if phase == AFTER_MEMBER else first
    m[point + IN_BAG] = 1
    m[point + OWNER] = m[bag + BAG_RULE]


@kernel
def _bag_point(m: Words, draft: int) -> int:
    point = intern(m, draft, BAG_POINT, POINT_FIELDS)
    if m[point + OWNER] == 0:
        describe_bag_point(m, point)
    return point


@kernel
def unseen_bag_point(m: Words, bag: int, phase: int, count: int) -> int:
    draft = m[STACK]
    push_pair(m, bag, phase)
    push_pair(m, count, 0)
    for _ in range(bag + MEMBERS, end_of(m, bag), 32):
        push(m, 0)
    return _bag_point(m, draft)


@kernel
def bag_point_after(m: Words, point: int, role: int) -> int:
    """The point after a member, a placeholder or, for ORDINARY, the separator."""
    bag, count = m[point + BAG], m[point + COUNT]
    draft = m[STACK] - 1
    for word in range(point + 1, end_of(m, point)):
        push(m, m[word])
    m[draft + PHASE] = AFTER_SEPARATOR if role == ORDINARY else AFTER_MEMBER
    unbounded = m[bag + MOST] == FAR
    if role == PLACEHOLDER:
        endless = unbounded and _is_open(m, point, 0)
        m[draft + PLACEHOLDERS] = 1 if endless else m[point + PLACEHOLDERS] + 1
    elif role >= 0 and count != UNCOUNTED:
        m[draft + COUNT] = min(count + 1, m[bag + LEAST]) if unbounded else count + 1
        if role > 0:
            m[draft + SEEN + (role >> 5)] |= bit(role)
    return _bag_point(m, draft + 1)


@kernel
def requiring_only(m: Words, point: int, wanted: int) -> int:
    """The point without the required members that are not listed, if the bag takes any member."""
    if not _is_open(m, point, 0):
        return point
    bag, draft = m[point + BAG], m[STACK] - 1
    for word in range(point + 1, end_of(m, point)):
        push(m, m[word])
    first = m[m[bag + MEMBERS] + FIRST]
    for member in range(1, m[bag + REQUIRED_COUNT] + 1):
        symbol = m[bag + MEMBERS + member]
        # The repeatable member stands in for the others, but only for those that start as it can.
        stays = join_sets(m, first, m[symbol + FIRST]) != first
        for index in range(wanted + 1, end_of(m, wanted)):
            stays |= m[index] == symbol
        if not stays:
            m[draft + SEEN + (member >> 5)] |= bit(member)
    return _bag_point(m, draft + 1)


@kernel
def _bag_edges(m: Words, point: int) -> int:
    bag, base = m[point + BAG], m[STACK]
    if m[point + PHASE] == AFTER_MEMBER:
        after = bag_point_after(m, point, ORDINARY)
        if m[after + SHORTEST] < FAR and cost(m, m[bag + SEPARATOR]) < FAR:
            push_pair(m, m[bag + SEPARATOR], after)
            push(m, ORDINARY)
        return keep(m, base, 0)
    # Whether there is room for a member depends only on whether it is required, so the point
    # after one is made only for the first of each sort.
    fits, sort = False, -1
    for member in range(end_of(m, bag) - bag - MEMBERS):
        if _is_open(m, point, member):
            own_sort = 0 if member == 0 else 1 if member <= m[bag + REQUIRED_COUNT] else 2
            if own_sort != sort:
                fits, sort = m[bag_point_after(m, point, member) + SHORTEST] < FAR, own_sort
            if fits:
                push_pair(m, m[bag + MEMBERS + member], 0)
                push(m, member)
    return keep(m, base, 0)


@kernel
def edges_of(m: Words, point: int) -> int:
    """The list of the point's edges. Each leads on to the end of the rule."""
    if m[point + EDGES] == 0:
        m[point + EDGES] = _bag_edges(m, point)
    return m[point + EDGES]


@kernel
def point_after(m: Words, point: int, edge: int) -> int:
    if m[edge + NEXT] == 0:
        m[edge + NEXT] = bag_point_after(m, point, m[edge + ROLE])
    return m[edge + NEXT]
