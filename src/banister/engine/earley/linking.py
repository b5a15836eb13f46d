"""Lays out a grammar's rules and points, measures them, and cuts what derives nothing."""

from banister.engine.earley.dotted_rules import (
    BAG,
    EDGE_SIZE,
    EDGES,
    FINAL,
    IN_BAG,
    MEMBERS,
    NEXT,
    OPENED,
    OWNER,
    POINT_FIELDS,
    RULE_FIELDS,
    RULE_WORDS,
    SEPARATOR,
    START,
    SYMBOL,
    cost,
    describe_bag_point,
    unseen_bag_point,
)
from banister.engine.lexer.derivatives import if_live, moves
from banister.engine.lexer.nodes import DEAD, FIRST, KIND, NULLABLE, RULE, SHORTEST, has
from banister.engine.runtime.bytesets import NO_BYTES, join_sets
from banister.engine.runtime.heap import (
    FAR,
    MISSING,
    STACK,
    allocate,
    copy,
    end_of,
    keep,
    push,
    push_pair,
    recall,
    remember,
)
from banister.engine.runtime.jit import Words, entry, kernel

ROOT_RULE = 0  # The one field of a loaded grammar.


@kernel
def _symbol(m: Words, grammar: int, code: int) -> int:
    """The symbol for a node, or for minus a rule's number less one."""
    if code < 0:
        return m[grammar + ROOT_RULE] + RULE_WORDS * (-1 - code)
    if if_live(m, code) == DEAD or (has(m, code, NULLABLE) and m[moves(m, code)] == 0):
        return DEAD
    return code


@kernel
def _measure_point(m: Words, point: int) -> bool:
    """Bring the point's FIRST and SHORTEST up to date with its edges; True if they changed."""
    first, shortest = m[point + FIRST], m[point + SHORTEST]
    for edge in range(m[point + EDGES] + 1, end_of(m, m[point + EDGES]), EDGE_SIZE):
        length, after = cost(m, m[edge + SYMBOL]), m[edge + NEXT]
        if length < FAR and m[after + SHORTEST] < FAR:
            shortest = min(shortest, length + m[after + SHORTEST], FAR - 1)
            first = join_sets(m, first, m[m[edge + SYMBOL] + FIRST])
            if length == 0:
                first = join_sets(m, first, m[after + FIRST])
    changed = first != m[point + FIRST] or shortest != m[point + SHORTEST]
    m[point + FIRST], m[point + SHORTEST] = first, shortest
    return changed


@kernel
def _measure(m: Words, rules: int, rule_count: int, points: int, point_count: int) -> None:
    # Rules call later rules and points lead to later points, so going backwards needs few rounds.
    changed = True
    while changed:
        changed = False
        point = points + POINT_FIELDS * (point_count - 1)
        for rule in range(rules + RULE_WORDS * (rule_count - 1), rules - 1, -RULE_WORDS):
            while point >= points and m[point + OWNER] == rule:
                changed |= _measure_point(m, point)
                point -= POINT_FIELDS
            start = m[rule + START]
            if m[start + IN_BAG]:
                describe_bag_point(m, start)
            changed |= m[rule + FIRST] != m[start + FIRST]
            changed |= m[rule + SHORTEST] != m[start + SHORTEST]
            m[rule + FIRST], m[rule + SHORTEST] = m[start + FIRST], m[start + SHORTEST]


@kernel
def _cut_dead_edges(m: Words, edges: int) -> None:
    kept = edges + 1
    for edge in range(edges + 1, end_of(m, edges), EDGE_SIZE):
        if cost(m, m[edge + SYMBOL]) < FAR and m[m[edge + NEXT] + SHORTEST] < FAR:
            copy(m, edge, kept, EDGE_SIZE)
            kept += EDGE_SIZE
    m[edges] = kept - edges - 1


@kernel
def follow_of(m: Words, grammar: int, symbol: int) -> int:
    """The bytes that can come right after the symbol, anywhere in the grammar."""
    follow = recall(m, grammar, symbol, 0)
    return NO_BYTES if follow == MISSING else follow


@kernel
def _add_follow(m: Words, grammar: int, symbol: int, first: int, ended_rule: int) -> bool:
    """Let `first` follow the symbol, and all that follows `ended_rule`; True if that is news."""
    known = follow_of(m, grammar, symbol)
    follow = join_sets(m, join_sets(m, known, first), follow_of(m, grammar, ended_rule))
    return follow != known and remember(m, grammar, symbol, 0, follow) != 0


@kernel
def _find_follows(m: Words, grammar: int, rule_count: int, points: int, point_count: int) -> None:
    rules, changed = m[grammar + ROOT_RULE], True
    while changed:
        changed, point = False, points
        for rule in range(rules, rules + RULE_WORDS * rule_count, RULE_WORDS):
            while point < points + POINT_FIELDS * point_count and m[point + OWNER] == rule:
                for edge in range(m[point + EDGES] + 1, end_of(m, m[point + EDGES]), EDGE_SIZE):
                    after = m[edge + NEXT]
                    ended = rule if m[after + SHORTEST] == 0 else DEAD
                    changed |= _add_follow(m, grammar, m[edge + SYMBOL], m[after + FIRST], ended)
                point += POINT_FIELDS
            if m[m[rule + START] + IN_BAG]:
                bag = m[m[rule + START] + BAG]
                separator = m[bag + SEPARATOR]
                changed |= _add_follow(m, grammar, separator, m[rule + FIRST], DEAD)
                for member in range(bag + MEMBERS, end_of(m, bag)):
                    if m[member] != DEAD:
                        changed |= _add_follow(m, grammar, m[member], m[separator + FIRST], rule)


@entry
def link(m: Words, image: Words) -> int:
    """Load a grammar. The image holds the three counts, each rule's start, points, then bags."""
    rule_count, point_count, bag_count = image[0], image[1], image[2]
    grammar = allocate(m, 1)
    rules = allocate(m, RULE_WORDS * rule_count) + RULE_FIELDS
    points = allocate(m, POINT_FIELDS * point_count) + POINT_FIELDS
    m[grammar + ROOT_RULE] = rules
    for number in range(rule_count):
        rule = rules + RULE_WORDS * number
        m[rule + KIND], m[rule + FIRST], m[rule + SHORTEST] = RULE, NO_BYTES, FAR
        m[rule + START] = points + POINT_FIELDS * image[3 + number]
    at = 3 + rule_count
    for point in range(points, points + POINT_FIELDS * point_count, POINT_FIELDS):
        m[point + OWNER], m[point + FINAL] = rules + RULE_WORDS * image[at], image[at + 1]
        m[point + FIRST], m[point + SHORTEST] = NO_BYTES, 0 if image[at + 1] else FAR
        base, end = m[STACK], at + 3 + EDGE_SIZE * image[at + 2]
        for edge in range(at + 3, end, EDGE_SIZE):
            push(m, _symbol(m, grammar, image[edge]))
            push_pair(m, points + POINT_FIELDS * image[edge + 1], image[edge + 2])
        m[point + EDGES], at = keep(m, base, 0), end
    for _ in range(bag_count):
        base, rule, end = m[STACK], rules + RULE_WORDS * image[at], at + 6 + image[at + 5]
        push_pair(m, rule, _symbol(m, grammar, image[at + 1]))
        for word in range(at + 2, at + 5):
            push(m, image[word])
        for word in range(at + 6, end):
            push(m, _symbol(m, grammar, image[word]))
        m[rule + START], at = unseen_bag_point(m, keep(m, base, 0), OPENED, 0), end
    _measure(m, rules, rule_count, points, point_count)
    for point in range(points, points + POINT_FIELDS * point_count, POINT_FIELDS):
        _cut_dead_edges(m, m[point + EDGES])
    _find_follows(m, grammar, rule_count, points, point_count)
    return grammar
