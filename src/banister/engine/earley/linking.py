"""Loads a grammar: lays out its dotted rules, finds FIRST and FOLLOW sets, and cuts dead edges."""

from banister.engine.earley.dotted_rules import (
    BagRule,
    Dotted,
    Edge,
    Phase,
    Rule,
    cost,
    describe_dotted_bag,
    edges_of,
    members_of,
    unseen_dotted_bag,
)
from banister.engine.lexer.dfa import moves
from banister.engine.lexer.liveness import if_live
from banister.engine.lexer.nodes import (
    DEAD,
    FIRST,
    SHORTEST,
    Flag,
    Kind,
    Node,
    first_of,
    has,
    shortest_of,
)
from banister.engine.runtime.bytesets import NO_BYTES, join_sets
from banister.engine.runtime.heap import FAR, STACK, allocate, copy, push, push_pair, push_triple
from banister.engine.runtime.jit import Words, entry, kernel
from banister.engine.runtime.lists import keep, rows_of
from banister.engine.runtime.progress import pause
from banister.engine.runtime.tables import MISSING, recall, remember

ROOT_RULE = 0  # The one field of a loaded grammar.


@kernel
def _symbol(m: Words, grammar: int, reference: int) -> int:
    """The symbol for a node, or for minus a rule's number less one."""
    if reference < 0:
        return m[grammar + ROOT_RULE] + Rule.SIZE * (-1 - reference)
    node = if_live(m, reference)
    return DEAD if has(m, node, Flag.NULLABLE) and m[moves(m, node)] == 0 else node


@kernel
def _measure_dotted(m: Words, dotted: int) -> bool:
    """Bring its FIRST and SHORTEST up to date with its edges; True if they changed."""
    pause(m, 2 + len(edges_of(m, dotted)))
    first, shortest = m[dotted + FIRST], m[dotted + SHORTEST]
    for edge in edges_of(m, dotted):
        length, after = cost(m, m[edge + Edge.SYMBOL]), m[edge + Edge.NEXT]
        if length < FAR and m[after + SHORTEST] < FAR:
            shortest = min(shortest, length + m[after + SHORTEST], FAR - 1)
            first = join_sets(m, first, first_of(m, m[edge + Edge.SYMBOL]))
            if length == 0:
                first = join_sets(m, first, m[after + FIRST])
    changed = first != m[dotted + FIRST] or shortest != m[dotted + SHORTEST]
    m[dotted + FIRST], m[dotted + SHORTEST] = first, shortest
    return changed


@kernel
def _measure(m: Words, rules: int, rule_count: int, first: int, end: int) -> None:
    # Calls and edges mostly lead to later rules and dotted rules, so going backwards is quickest.
    changed = True
    while changed:
        changed = False
        dotted = end - Dotted.FIELDS
        for rule in range(rules + Rule.SIZE * (rule_count - 1), rules - 1, -Rule.SIZE):
            while dotted >= first and m[dotted + Dotted.RULE] == rule:
                changed |= _measure_dotted(m, dotted)
                dotted -= Dotted.FIELDS
            start = m[rule + Rule.START]
            if m[start + Dotted.IN_BAG]:
                describe_dotted_bag(m, start)
            changed |= m[rule + FIRST] != m[start + FIRST]
            changed |= m[rule + SHORTEST] != m[start + SHORTEST]
            m[rule + FIRST], m[rule + SHORTEST] = m[start + FIRST], m[start + SHORTEST]


@kernel
def _cut_dead_edges(m: Words, edges: int) -> None:
    kept = edges + 1
    for edge in rows_of(m, edges, Edge.SIZE):
        if cost(m, m[edge + Edge.SYMBOL]) < FAR and shortest_of(m, m[edge + Edge.NEXT]) < FAR:
            copy(m, edge, kept, Edge.SIZE)
            kept += Edge.SIZE
    m[edges] = kept - edges - 1


@kernel
def follow_of(m: Words, grammar: int, symbol: int) -> int:
    """The bytes that can come right after the symbol, anywhere in the grammar."""
    follow = recall(m, grammar, symbol, 0)
    return NO_BYTES if follow == MISSING else follow


@kernel
def _add_follow(m: Words, grammar: int, symbol: int, first: int, ended_rule: int) -> bool:
    """Let `first` follow the symbol, and all that follows `ended_rule`; True if that is news."""
    pause(m, 6)
    known = follow_of(m, grammar, symbol)
    follow = join_sets(m, join_sets(m, known, first), follow_of(m, grammar, ended_rule))
    return follow != known and remember(m, grammar, symbol, 0, follow) != 0


@kernel
def _find_follows(m: Words, grammar: int, rule_count: int, first: int, end: int) -> None:
    rules, changed = m[grammar + ROOT_RULE], True
    while changed:
        changed, dotted = False, first
        for rule in range(rules, rules + Rule.SIZE * rule_count, Rule.SIZE):
            while dotted < end and m[dotted + Dotted.RULE] == rule:
                for edge in edges_of(m, dotted):
                    symbol, after = m[edge + Edge.SYMBOL], m[edge + Edge.NEXT]
                    ended = rule if m[after + SHORTEST] == 0 else DEAD
                    changed |= _add_follow(m, grammar, symbol, m[after + FIRST], ended)
                dotted += Dotted.FIELDS
            start = m[rule + Rule.START]
            if m[start + Dotted.IN_BAG]:
                bag = m[start + Dotted.BAG]
                separator = m[bag + BagRule.SEPARATOR]
                changed |= _add_follow(m, grammar, separator, m[rule + FIRST], DEAD)
                for member in members_of(m, bag):
                    if m[member] != DEAD:
                        changed |= _add_follow(m, grammar, m[member], m[separator + FIRST], rule)


@entry
def link(m: Words, image: Words) -> int:
    """Load a grammar from an image: three counts, each rule's start, dotted rules, then bags."""
    rule_count, dotted_count, bag_count = image[0], image[1], image[2]
    grammar = allocate(m, 1)
    rules = allocate(m, Rule.SIZE * rule_count) + Rule.FIELDS
    dotted_rules = allocate(m, Dotted.FIELDS * dotted_count) + Dotted.FIELDS
    m[grammar + ROOT_RULE], dotted_end = rules, dotted_rules + Dotted.FIELDS * dotted_count
    for number in range(rule_count):
        rule = rules + Rule.SIZE * number
        m[rule + Node.KIND], m[rule + FIRST], m[rule + SHORTEST] = Kind.RULE, NO_BYTES, FAR
        m[rule + Rule.START] = dotted_rules + Dotted.FIELDS * image[3 + number]
    at = 3 + rule_count
    for dotted in range(dotted_rules, dotted_end, Dotted.FIELDS):
        pause(m, 2)
        m[dotted + Dotted.RULE] = rules + Rule.SIZE * image[at]
        m[dotted + Dotted.FINAL] = image[at + 1]
        m[dotted + FIRST], m[dotted + SHORTEST] = NO_BYTES, 0 if image[at + 1] else FAR
        base, end = m[STACK], at + 3 + Edge.SIZE * image[at + 2]
        for edge in range(at + 3, end, Edge.SIZE):
            push(m, _symbol(m, grammar, image[edge]))
            push_pair(m, dotted_rules + Dotted.FIELDS * image[edge + 1], image[edge + 2])
        m[dotted + Dotted.EDGES], at = keep(m, base, 0), end
    for _ in range(bag_count):
        base, rule, end = m[STACK], rules + Rule.SIZE * image[at], at + 6 + image[at + 5]
        push_pair(m, rule, _symbol(m, grammar, image[at + 1]))
        push_triple(m, image[at + 2], image[at + 3], image[at + 4])
        for word in range(at + 6, end):
            push(m, _symbol(m, grammar, image[word]))
        m[rule + Rule.START], at = unseen_dotted_bag(m, keep(m, base, 0), Phase.OPENED, 0), end
    _measure(m, rules, rule_count, dotted_rules, dotted_end)
    for dotted in range(dotted_rules, dotted_end, Dotted.FIELDS):
        _cut_dead_edges(m, m[dotted + Dotted.EDGES])
    _find_follows(m, grammar, rule_count, dotted_rules, dotted_end)
    return grammar
