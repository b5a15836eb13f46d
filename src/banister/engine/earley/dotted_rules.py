"""Dotted rules: the positions within rules. Each rule is an automaton whose edges read symbols.

A symbol is a rule or a terminal's node; both have a kind, a FIRST and a SHORTEST. Most dotted rules
are laid out when the grammar is loaded. Those of a bag say which members have been seen and how
many, so they are made when they are reached.
"""

from banister.engine.lexer.nodes import FIRST, SHORTEST, Kind, Node, first_of, shortest_of
from banister.engine.runtime.bytesets import NO_BYTES, join_sets
from banister.engine.runtime.heap import FAR, STACK, bit, push, push_pair, push_triple
from banister.engine.runtime.jit import Constants, Words, kernel
from banister.engine.runtime.lists import end_of, keep, push_words, rows_of
from banister.engine.runtime.progress import spend
from banister.engine.runtime.tables import Family, intern

UNCOUNTED = -1  # The count of a dotted bag in a relaxed search, which forgets the members seen.


class Rule(Constants):
    STAMP, START = 0, 2  # The rest it shares with nodes.
    FIELDS, SIZE = 2, 5


class Dotted(Constants):
    """Its FIRST and SHORTEST are for the rest of its rule."""

    RULE, FINAL, EDGES, IN_BAG = -3, -4, -5, -6
    FIELDS = 6
    # Only in a bag. A placeholder stands in a hole for one or more members that are chosen when the
    # bag ends, so that holes do not multiply the sets of members seen.
    BAG, PHASE, COUNT, PLACEHOLDERS, SEEN = range(1, 6)


class Phase(Constants):
    OPENED, AFTER_MEMBER, AFTER_SEPARATOR = range(3)


class Edge(Constants):
    SYMBOL, NEXT, ROLE, SIZE = range(4)


class Role(Constants):
    """The role of an edge is the index of a bag's member, or one of these."""

    ORDINARY, RECURSIVE_TAIL, PLACEHOLDER = -1, -2, -3


class BagRule(Constants):
    """A list. The members are the one that may repeat or DEAD, the required, and the optional."""

    RULE, SEPARATOR, LEAST, MOST, REQUIRED, MEMBERS = range(1, 7)


@kernel
def is_rule(m: Words, symbol: int) -> bool:
    return m[symbol + Node.KIND] == Kind.RULE


@kernel
def cost(m: Words, symbol: int) -> int:
    """A lower bound on the symbol's bytes; FAR if it derives nothing. No terminal is empty."""
    return m[symbol + SHORTEST] if is_rule(m, symbol) else max(m[symbol + SHORTEST], 1)


@kernel
def members_of(m: Words, bag: int) -> range:
    return range(bag + BagRule.MEMBERS, end_of(m, bag))


@kernel
def _is_seen(m: Words, dotted: int, member: int) -> bool:
    return m[dotted + Dotted.SEEN + (member >> 5)] & bit(member) != 0


@kernel
def _is_open(m: Words, dotted: int, member: int) -> bool:
    bag = m[dotted + Dotted.BAG]
    return not _is_seen(m, dotted, member) and cost(m, m[bag + BagRule.MEMBERS + member]) < FAR


@kernel
def describe_dotted_bag(m: Words, dotted: int) -> None:
    """Work out the dotted rule's fields from the present costs of the bag's members."""
    bag, phase, count = m[dotted + Dotted.BAG], m[dotted + Dotted.PHASE], m[dotted + Dotted.COUNT]
    placeholders, separator = m[dotted + Dotted.PLACEHOLDERS], m[bag + BagRule.SEPARATOR]
    spend(m, len(members_of(m, bag)))
    missing = missing_cost = available = 0
    cheapest, first = FAR, NO_BYTES
    for member in range(len(members_of(m, bag))):
        symbol = m[bag + BagRule.MEMBERS + member]
        required = 0 < member <= m[bag + BagRule.REQUIRED] and count != UNCOUNTED
        if required and not _is_seen(m, dotted, member):
            missing += 1
            missing_cost += cost(m, symbol)
        if _is_open(m, dotted, member):
            available += FAR if member == 0 else 1
            first = join_sets(m, first, m[symbol + FIRST])
            if not required:
                cheapest = min(cheapest, cost(m, symbol))
    needed = placeholders + (phase == Phase.AFTER_SEPARATOR)
    if count != UNCOUNTED:
        needed = max(needed, missing, m[bag + BagRule.LEAST] - count)
        available = min(available, m[bag + BagRule.MOST] - count)
    separators = max(needed - placeholders - (phase != Phase.AFTER_MEMBER), 0)
    separator_cost = cost(m, separator)
    shortest = missing_cost + (needed - missing) * cheapest + separators * separator_cost
    possible = needed <= available and missing_cost < FAR
    possible &= separators == 0 or separator_cost < FAR
    m[dotted + SHORTEST] = min(shortest, FAR - 1) if possible else FAR
    is_satisfied = possible and (needed == 0 or placeholders > 0)
    m[dotted + Dotted.FINAL] = is_satisfied and phase != Phase.AFTER_SEPARATOR
    m[dotted + FIRST] = m[separator + FIRST] if phase == Phase.AFTER_MEMBER else first
    m[dotted + Dotted.IN_BAG], m[dotted + Dotted.RULE] = 1, m[bag + BagRule.RULE]


@kernel
def _dotted_bag(m: Words, draft: int) -> int:
    dotted = intern(m, draft, Family.DOTTED_BAG, Dotted.FIELDS)
    if m[dotted + Dotted.RULE] == 0:
        describe_dotted_bag(m, dotted)
    return dotted


@kernel
def unseen_dotted_bag(m: Words, bag: int, phase: int, count: int) -> int:
    draft = m[STACK]
    push_pair(m, bag, phase)
    push_pair(m, count, 0)
    for _ in range(bag + BagRule.MEMBERS, end_of(m, bag), 32):
        push(m, 0)
    return _dotted_bag(m, draft)


@kernel
def advance_bag(m: Words, dotted: int, role: int) -> int:
    """The dotted rule after a member, a placeholder or, for an ordinary role, the separator."""
    bag, count = m[dotted + Dotted.BAG], m[dotted + Dotted.COUNT]
    draft = push_words(m, dotted) - 1
    m[draft + Dotted.PHASE] = Phase.AFTER_SEPARATOR if role == Role.ORDINARY else Phase.AFTER_MEMBER
    unbounded = m[bag + BagRule.MOST] == FAR
    if role == Role.PLACEHOLDER:
        endless = unbounded and _is_open(m, dotted, 0)
        m[draft + Dotted.PLACEHOLDERS] = 1 if endless else m[dotted + Dotted.PLACEHOLDERS] + 1
    elif role >= 0 and count != UNCOUNTED:
        m[draft + Dotted.COUNT] = min(count + 1, m[bag + BagRule.LEAST]) if unbounded else count + 1
        if role > 0:
            m[draft + Dotted.SEEN + (role >> 5)] |= bit(role)
    return _dotted_bag(m, draft + 1)


@kernel
def requiring_only(m: Words, dotted: int, wanted: int) -> int:
    """The dotted bag without the required members that are not listed, if it takes any member."""
    if not _is_open(m, dotted, 0):
        return dotted
    bag, draft = m[dotted + Dotted.BAG], push_words(m, dotted) - 1
    first = first_of(m, m[bag + BagRule.MEMBERS])
    for member in range(1, m[bag + BagRule.REQUIRED] + 1):
        symbol = m[bag + BagRule.MEMBERS + member]
        # The repeatable member stands in for the others, but only for those that start as it can.
        stays = join_sets(m, first, m[symbol + FIRST]) != first
        for index in rows_of(m, wanted, 1):
            stays |= m[index] == symbol
        if not stays:
            m[draft + Dotted.SEEN + (member >> 5)] |= bit(member)
    return _dotted_bag(m, draft + 1)


@kernel
def _bag_edges(m: Words, dotted: int) -> int:
    bag, base = m[dotted + Dotted.BAG], m[STACK]
    if m[dotted + Dotted.PHASE] == Phase.AFTER_MEMBER:
        after = advance_bag(m, dotted, Role.ORDINARY)
        if m[after + SHORTEST] < FAR and cost(m, m[bag + BagRule.SEPARATOR]) < FAR:
            push_triple(m, m[bag + BagRule.SEPARATOR], after, Role.ORDINARY)
        return keep(m, base, 0)
    # Whether there is room for a member depends only on whether it is required, so the dotted rule
    # after one is made only for the first of each sort.
    fits, sort = False, -1
    for member in range(len(members_of(m, bag))):
        if _is_open(m, dotted, member):
            own_sort = 0 if member == 0 else 1 if member <= m[bag + BagRule.REQUIRED] else 2
            if own_sort != sort:
                fits, sort = shortest_of(m, advance_bag(m, dotted, member)) < FAR, own_sort
            if fits:
                push_triple(m, m[bag + BagRule.MEMBERS + member], 0, member)
    return keep(m, base, 0)


@kernel
def edges_of(m: Words, dotted: int) -> range:
    """Each of them leads on to the end of the rule."""
    if m[dotted + Dotted.EDGES] == 0:
        m[dotted + Dotted.EDGES] = _bag_edges(m, dotted)
    return rows_of(m, m[dotted + Dotted.EDGES], Edge.SIZE)


@kernel
def is_complete(m: Words, dotted: int) -> bool:
    return len(edges_of(m, dotted)) == 0


@kernel
def advance(m: Words, dotted: int, edge: int) -> int:
    if m[edge + Edge.NEXT] == 0:
        m[edge + Edge.NEXT] = advance_bag(m, dotted, m[edge + Edge.ROLE])
    return m[edge + Edge.NEXT]
