"""Smart constructors for nodes. They work out all that follows from a node's operands.

Unions and intersections are normalised, which keeps the number of derivatives finite (Brzozowski,
1964).
"""

from banister.engine.lexer.nodes import (
    ALL,
    DEAD,
    EPSILON,
    FIRST,
    LIFELESS,
    LIVE,
    SHORTEST,
    UNKNOWN,
    DfaEdge,
    DfaState,
    Flag,
    Kind,
    Node,
    can_start,
    dfa_edges,
    first_of,
    has,
    operands_of,
)
from banister.engine.runtime import bytesets
from banister.engine.runtime.bytesets import ALL_BYTES, NO_BYTES
from banister.engine.runtime.heap import FAR, STACK, push, push_pair, push_triple
from banister.engine.runtime.jit import Words, kernel
from banister.engine.runtime.lists import sort_rows
from banister.engine.runtime.tables import Family, intern

_ACCENT = 0xC3  # The first byte of most accented letters.
_MANY_ERRANDS = 4


@kernel
def _inherit(m: Words, node: int, part: int) -> None:
    m[node + FIRST], m[node + Node.CUTS] = m[part + FIRST], m[part + Node.CUTS]
    m[node + SHORTEST], m[node + Node.HORIZON] = m[part + SHORTEST], m[part + Node.HORIZON]


@kernel
def _describe_pair(m: Words, node: int) -> int:
    head, tail = m[node + Node.BODY], m[node + Node.TAIL]
    _inherit(m, node, head)
    m[node + Node.EXCEPTIONS] = m[head + Node.EXCEPTIONS]
    if m[node + Node.KIND] == Kind.LONGEST:
        m[node + Node.CUTS] = bytesets.join_sets(m, m[head + Node.CUTS], m[tail + Node.CUTS])
        return (m[head + Node.FLAGS] & Flag.ENDS) | Flag.LOOKS
    if m[head + SHORTEST] == 0:
        m[node + FIRST] = bytesets.join_sets(m, m[head + FIRST], m[tail + FIRST])
        m[node + Node.CUTS] = bytesets.join_sets(m, m[head + Node.CUTS], m[tail + Node.CUTS])
    m[node + SHORTEST] = min(m[head + SHORTEST] + m[tail + SHORTEST], FAR - 1)
    head_flags, tail_flags = m[head + Node.FLAGS], m[tail + Node.FLAGS]
    return (head_flags & tail_flags) | ((head_flags | tail_flags) & Flag.LOOKS)


@kernel
def _describe_exclusion(m: Words, node: int, kept: int, other: int) -> None:
    """Note where "any word but these" differs from "any word"."""
    excludes = m[other + Node.KIND] == Kind.COMPLEMENT and has(m, other, Flag.NULLABLE)
    is_repeat = m[kept + Node.KIND] == Kind.REPEAT
    if excludes and is_repeat and m[kept + Node.LEAST] == 0 and m[kept + Node.MOST] == FAR:
        m[node + Node.EXCEPTIONS] = first_of(m, m[other + Node.BODY])


@kernel
def _describe_set(m: Words, node: int) -> int:
    union = m[node + Node.KIND] == Kind.UNION
    _inherit(m, node, m[node + Node.BODY])
    in_some, in_all = 0, -1
    for operand in operands_of(m, node):
        part = m[operand]
        in_some |= m[part + Node.FLAGS]
        in_all &= m[part + Node.FLAGS]
        m[node + Node.CUTS] = bytesets.join_sets(m, m[node + Node.CUTS], m[part + Node.CUTS])
        if union:
            m[node + FIRST] = bytesets.join_sets(m, m[node + FIRST], m[part + FIRST])
            m[node + SHORTEST] = min(m[node + SHORTEST], m[part + SHORTEST])
            m[node + Node.HORIZON] = min(m[node + Node.HORIZON], m[part + Node.HORIZON])
        else:
            m[node + FIRST] = bytesets.meet_sets(m, m[node + FIRST], m[part + FIRST])
            m[node + SHORTEST] = max(m[node + SHORTEST], m[part + SHORTEST])
            m[node + Node.HORIZON] = 0
    if not union and m[node] == 3:
        _describe_exclusion(m, node, m[node + Node.BODY], m[node + Node.BODY + 1])
        _describe_exclusion(m, node, m[node + Node.BODY + 1], m[node + Node.BODY])
    if union:
        return in_some & ~Flag.PLAIN if in_some & Flag.LOOKS else in_some
    return (in_all & (Flag.NULLABLE | Flag.ENDS)) | (in_some & Flag.LOOKS)


@kernel
def _describe_automaton(m: Words, node: int) -> int:
    state = m[node + Node.BODY] + DfaState.SIZE * m[node + Node.POSITION]
    first, cuts = bytesets.open_set(m), bytesets.open_set(m)
    for edge in dfa_edges(m, state):
        bytesets.add_bytes(m, first, m[edge + DfaEdge.LOW], m[edge + DfaEdge.HIGH])
        bytesets.add_bytes(m, cuts, m[edge + DfaEdge.LOW], m[edge + DfaEdge.LOW])
        bytesets.add_bytes(
            m, cuts, m[edge + DfaEdge.HIGH] + 1, min(m[edge + DfaEdge.HIGH] + 1, 255)
        )
    m[node + Node.CUTS] = bytesets.close_set(m, cuts)
    m[node + FIRST] = bytesets.close_set(m, first)
    m[node + SHORTEST] = m[state + DfaState.DISTANCE]
    return Flag.PLAIN | Flag.NULLABLE | Flag.ENDS if m[node + SHORTEST] == 0 else Flag.PLAIN


@kernel
def _describe(m: Words, node: int) -> int:
    """Fill in what follows from the node's operands, and return its flags."""
    kind = m[node + Node.KIND]
    m[node + FIRST] = m[node + Node.CUTS] = NO_BYTES
    m[node + Node.HORIZON], m[node + Node.EXCEPTIONS] = FAR, ALL_BYTES
    if kind == Kind.EMPTY:
        return Flag.NULLABLE | Flag.ENDS | Flag.PLAIN
    if kind == Kind.CONCAT or kind == Kind.LONGEST:
        return _describe_pair(m, node)
    if kind == Kind.UNION or kind == Kind.INTERSECTION:
        return _describe_set(m, node)
    if kind == Kind.AUTOMATON:
        return _describe_automaton(m, node)
    body = m[node + Node.BODY]
    if kind == Kind.ONE_BYTE:
        m[node + FIRST], m[node + Node.CUTS] = body, bytesets.edges_of_set(m, body)
        m[node + SHORTEST] = FAR if body == NO_BYTES else 1
        return 0 if body == NO_BYTES else Flag.PLAIN
    flags = m[body + Node.FLAGS]
    m[node + Node.CUTS] = m[body + Node.CUTS]
    if kind == Kind.REST:
        return (flags & Flag.ENDS) | Flag.LOOKS
    if kind == Kind.COMPLEMENT:
        m[node + FIRST], m[node + SHORTEST] = ALL_BYTES, flags & Flag.NULLABLE
        if flags & Flag.LOOKS:
            return (~flags & Flag.ENDS) | Flag.LOOKS
        return (~flags & (Flag.NULLABLE | Flag.ENDS)) | (Flag.PLAIN if body == DEAD else 0)
    least = m[node + Node.LEAST]
    m[node + FIRST] = m[body + FIRST]
    m[node + SHORTEST] = min(least * m[body + SHORTEST], FAR - 1)
    m[node + Node.HORIZON] = 0 if least > 0 else m[node + Node.MOST]
    if least > 0:
        return flags
    return Flag.NULLABLE | Flag.ENDS | (Flag.LOOKS if flags & Flag.LOOKS else Flag.PLAIN)


@kernel
def _guess(m: Words, node: int) -> tuple[int, int]:
    """The node's GUESS, and its flag ROAMS."""
    kind, body = m[node + Node.KIND], m[node + Node.BODY]
    if kind == Kind.REPEAT:
        roams = m[node + Node.MOST] == FAR and can_start(m, body, _ACCENT)
        return m[node + SHORTEST], Flag.ROAMS * roams
    if kind != Kind.CONCAT and kind != Kind.UNION and kind != Kind.INTERSECTION:
        return m[node + SHORTEST], 0
    flags = total = most = errands = errand_bytes = 0
    least, many = FAR, _MANY_ERRANDS
    for operand in operands_of(m, node):
        part = m[operand]
        guess, flags = m[part + Node.GUESS], flags | m[part + Node.FLAGS]
        total, least, most = total + guess, min(least, guess), max(most, guess)
        if m[part + Node.KIND] == Kind.REPEAT:
            many = 2 if m[part + Node.MOST] < FAR else many  # A count multiplies the states too.
        elif has(m, part, Flag.ROAMS) and guess > 0:
            errands, errand_bytes = errands + 1, errand_bytes + guess
    if kind == Kind.INTERSECTION:
        # Overrating what is left makes a best-first search head straight for a match.
        total = most + 2 * errand_bytes * (errands >= many)
    return min(least if kind == Kind.UNION else total, FAR - 1), flags & Flag.ROAMS


@kernel
def make_node(m: Words, base: int) -> int:
    """The node whose kind and operands lie on the stack above `base`."""
    node = intern(m, base, Family.NODE, Node.FIELDS)
    if m[node + Node.LIVENESS] == 0:
        flags = _describe(m, node)
        m[node + Node.GUESS], roams = _guess(m, node)
        m[node + Node.FLAGS] = flags | roams
        if flags & Flag.NULLABLE:
            m[node + Node.GUARD] = ALL
        elif not flags & Flag.LOOKS or m[node + SHORTEST] > 0:
            m[node + Node.GUARD] = DEAD
        m[node + Node.LIVENESS] = LIVE if flags & (Flag.PLAIN | Flag.ENDS) else UNKNOWN
    return node


@kernel
def _unary(m: Words, kind: int, operand: int) -> int:
    push_pair(m, kind, operand)
    return make_node(m, m[STACK] - 2)


@kernel
def _binary(m: Words, kind: int, first: int, second: int) -> int:
    push_triple(m, kind, first, second)
    return make_node(m, m[STACK] - 3)


@kernel
def make_constants(m: Words) -> None:
    """Create the records whose addresses are constants, in a heap that holds nothing yet."""
    bytesets.close_set(m, bytesets.open_set(m))
    draft = bytesets.open_set(m)
    bytesets.add_bytes(m, draft, 0, 255)
    bytesets.close_set(m, draft)
    one_byte(m, NO_BYTES)
    push(m, Kind.EMPTY)
    make_node(m, m[STACK] - 1)
    _unary(m, Kind.COMPLEMENT, DEAD)
    m[DEAD + Node.LIVENESS] = LIFELESS


@kernel
def one_byte(m: Words, byte_set: int) -> int:
    return _unary(m, Kind.ONE_BYTE, byte_set)


@kernel
def automaton_state(m: Words, automaton: int, position: int) -> int:
    state = automaton + DfaState.SIZE * position
    if len(dfa_edges(m, state)) == 0 or m[state + DfaState.DISTANCE] == FAR:
        return EPSILON if m[state + DfaState.DISTANCE] == 0 else DEAD
    return _binary(m, Kind.AUTOMATON, automaton, position)


@kernel
def concat(m: Words, head: int, tail: int) -> int:
    if head == DEAD or tail == DEAD:
        return DEAD
    if head == EPSILON or (tail == ALL and has(m, head, Flag.NULLABLE)):
        return tail
    return head if tail == EPSILON else _binary(m, Kind.CONCAT, head, tail)


@kernel
def complement(m: Words, body: int) -> int:
    kind = m[body + Node.KIND]
    return m[body + Node.BODY] if kind == Kind.COMPLEMENT else _unary(m, Kind.COMPLEMENT, body)


@kernel
def rest(m: Words, body: int) -> int:
    if body == ALL or body == DEAD:
        return EPSILON if body == ALL else DEAD
    return _unary(m, Kind.REST, body)


@kernel
def longest(m: Words, body: int, rival: int) -> int:
    if body == DEAD or m[rival + FIRST] == NO_BYTES:
        return body
    return _binary(m, Kind.LONGEST, body, rival)


@kernel
def repeat(m: Words, body: int, least: int, most: int) -> int:
    if least > most or (body == DEAD and least > 0):
        return DEAD
    if most == 0 or body == DEAD or body == EPSILON:
        return EPSILON
    if least == 1 and most == 1:
        return body
    if has(m, body, Flag.NULLABLE):
        least = 0
    # A derivative skips no round of a repeat, so rounds that may be empty are written out.
    written = least if m[body + SHORTEST] == 0 and has(m, body, Flag.LOOKS) else 0
    push_pair(m, Kind.REPEAT, body)
    push_pair(m, least - written, most if most == FAR else most - written)
    node = make_node(m, m[STACK] - 4)
    if written == most:
        node = EPSILON
    for _ in range(written):
        node = concat(m, body, node)
    return node


@kernel
def open_group(m: Words, kind: int) -> int:
    """Start a union or intersection on the stack, for `add_part` and then `close_group`."""
    push(m, kind)
    return m[STACK] - 1


@kernel
def add_part(m: Words, group: int, part: int) -> None:
    if m[part + Node.KIND] == m[group]:
        for operand in operands_of(m, part):
            push(m, m[operand])
    elif part != (DEAD if m[group] == Kind.UNION else ALL):
        push(m, part)


@kernel
def close_group(m: Words, group: int) -> int:
    neutral, absorbing = (DEAD, ALL) if m[group] == Kind.UNION else (ALL, DEAD)
    sort_rows(m, group + 1, 1)
    count = m[STACK] - group - 1
    result = neutral if count == 0 else m[group + 1]
    for operand in range(group + 1, m[STACK]):
        if m[operand] == absorbing:
            result, count = absorbing, 1
    if count > 1:
        return make_node(m, group)
    m[STACK] = group
    return result


@kernel
def combine(m: Words, kind: int, first: int, second: int) -> int:
    group = open_group(m, kind)
    add_part(m, group, first)
    add_part(m, group, second)
    return close_group(m, group)
