"""Regexes as interned records. Each one is also a state of the lexer.

A regex matches a pair: some bytes, and the text after them, which only lookahead and longest match
care about. The constructors normalise unions and intersections, which keeps the number of
derivatives finite (Brzozowski, 1964).
"""

from banister.engine.runtime.bytesets import (
    ALL_BYTES,
    BYTE_SETS_END,
    NO_BYTES,
    add_bytes,
    close_set,
    edges_of_set,
    join_sets,
    meet_sets,
    open_set,
)
from banister.engine.runtime.heap import (
    FAR,
    NODE,
    STACK,
    end_of,
    intern,
    push,
    push_pair,
    sort_rows,
)
from banister.engine.runtime.jit import Words, kernel

# What a node is: its kind, then its operands.
KIND = 1
BODY = 2
TAIL = RIVAL = LEAST = POSITION = 3
MOST = 4
ONE_BYTE, EMPTY, CONCAT, UNION, BOTH, NOT, REPEAT, REST, LONGEST, AUTOMATON, RULE = range(11)

# What follows from it.
FIRST = -1  # Holds every byte that a match can start with.
SHORTEST = -2  # No match is shorter.
CUTS = -3  # The derivative changes only at these bytes.
FLAGS = -4
HORIZON = -5  # For this many bytes, the node and its loose form let the same bytes pass.
GUARD = -6
LOOSE = -7
ROW = -8
LIVENESS = -9
MARK = -10  # This and VISIT hold the stamps of traversals that may run one inside the other.
EXCEPTIONS = -11  # On every other byte, the node and its loose form have the same derivative.
VISIT = -12
LOWER_RUN = -13  # One more than what `walks` finds, so that zero can mean unknown.
_FIELDS = 13

NULLABLE = 1  # Matches no bytes, whatever follows.
ENDS = 2  # Matches no bytes at the end of the text.
LOOKS = 4  # May depend on what follows.
PLAIN = 8  # Certainly matches something, and does not look ahead.

# The first three nodes of every workspace.
DEAD = BYTE_SETS_END + _FIELDS
EPSILON = DEAD + 3 + _FIELDS
ALL = EPSILON + 2 + _FIELDS

# An automaton is a row for each state and one more, which says where the last one's edges end.
EDGES_AT, DISTANCE, STATE_WORDS = range(3)
LOW, HIGH, TARGET, EDGE_WORDS = range(4)


@kernel
def has(m: Words, node: int, flag: int) -> bool:
    return m[node + FLAGS] & flag != 0


@kernel
def _inherit(m: Words, node: int, part: int) -> None:
    m[node + FIRST], m[node + CUTS] = m[part + FIRST], m[part + CUTS]
    m[node + SHORTEST], m[node + HORIZON] = m[part + SHORTEST], m[part + HORIZON]


@kernel
def _describe_pair(m: Words, node: int) -> int:
    head, tail = m[node + BODY], m[node + TAIL]
    _inherit(m, node, head)
    m[node + EXCEPTIONS] = m[head + EXCEPTIONS]
    if m[node + KIND] == LONGEST:
        m[node + CUTS] = join_sets(m, m[head + CUTS], m[tail + CUTS])
        return (m[head + FLAGS] & ENDS) | LOOKS
    if m[head + SHORTEST] == 0:
        m[node + FIRST] = join_sets(m, m[head + FIRST], m[tail + FIRST])
        m[node + CUTS] = join_sets(m, m[head + CUTS], m[tail + CUTS])
    m[node + SHORTEST] = min(m[head + SHORTEST] + m[tail + SHORTEST], FAR - 1)
    return (m[head + FLAGS] & m[tail + FLAGS]) | ((m[head + FLAGS] | m[tail + FLAGS]) & LOOKS)


@kernel
def _describe_exclusion(m: Words, node: int, kept: int, other: int) -> None:
    """Note where "any word but these" differs from "any word"."""
    any_number = m[kept + KIND] == REPEAT and m[kept + LEAST] == 0 and m[kept + MOST] == FAR
    if any_number and m[other + KIND] == NOT and has(m, other, NULLABLE):
        m[node + EXCEPTIONS] = m[m[other + BODY] + FIRST]


@kernel
def _describe_set(m: Words, node: int) -> int:
    union = m[node + KIND] == UNION
    _inherit(m, node, m[node + BODY])
    in_some, in_all = 0, -1
    for operand in range(node + BODY, end_of(m, node)):
        part = m[operand]
        in_some |= m[part + FLAGS]
        in_all &= m[part + FLAGS]
        m[node + CUTS] = join_sets(m, m[node + CUTS], m[part + CUTS])
        if union:
            m[node + FIRST] = join_sets(m, m[node + FIRST], m[part + FIRST])
            m[node + SHORTEST] = min(m[node + SHORTEST], m[part + SHORTEST])
            m[node + HORIZON] = min(m[node + HORIZON], m[part + HORIZON])
        else:
            m[node + FIRST] = meet_sets(m, m[node + FIRST], m[part + FIRST])
            m[node + SHORTEST] = max(m[node + SHORTEST], m[part + SHORTEST])
            m[node + HORIZON] = 0
    if not union and m[node] == 3:
        _describe_exclusion(m, node, m[node + BODY], m[node + BODY + 1])
        _describe_exclusion(m, node, m[node + BODY + 1], m[node + BODY])
    if union:
        return in_some & ~PLAIN if in_some & LOOKS else in_some
    return (in_all & (NULLABLE | ENDS)) | (in_some & LOOKS)


@kernel
def _describe_automaton(m: Words, node: int) -> int:
    state = m[node + BODY] + STATE_WORDS * m[node + POSITION]
    first, cuts = open_set(m), open_set(m)
    for edge in range(m[state + EDGES_AT], m[state + STATE_WORDS + EDGES_AT], EDGE_WORDS):
        add_bytes(m, first, m[edge + LOW], m[edge + HIGH])
        add_bytes(m, cuts, m[edge + LOW], m[edge + LOW])
        add_bytes(m, cuts, m[edge + HIGH] + 1, min(m[edge + HIGH] + 1, 255))
    m[node + CUTS] = close_set(m, cuts)
    m[node + FIRST] = close_set(m, first)
    m[node + SHORTEST] = m[state + DISTANCE]
    return PLAIN | NULLABLE | ENDS if m[state + DISTANCE] == 0 else PLAIN


@kernel
def _describe(m: Words, node: int) -> int:
    """Fill in what follows from the node's operands, and return its flags."""
    kind = m[node + KIND]
    m[node + FIRST] = m[node + CUTS] = NO_BYTES
    m[node + HORIZON], m[node + EXCEPTIONS] = FAR, ALL_BYTES
    if kind == EMPTY:
        return NULLABLE | ENDS | PLAIN
    if kind == CONCAT or kind == LONGEST:
        return _describe_pair(m, node)
    if kind == UNION or kind == BOTH:
        return _describe_set(m, node)
    if kind == AUTOMATON:
        return _describe_automaton(m, node)
    body = m[node + BODY]
    if kind == ONE_BYTE:
        m[node + FIRST], m[node + CUTS] = body, edges_of_set(m, body)
        m[node + SHORTEST] = FAR if body == NO_BYTES else 1
        return 0 if body == NO_BYTES else PLAIN
    flags = m[body + FLAGS]
    m[node + CUTS] = m[body + CUTS]
    if kind == REST:
        return (flags & ENDS) | LOOKS
    if kind == NOT:
        m[node + FIRST], m[node + SHORTEST] = ALL_BYTES, flags & NULLABLE
        if flags & LOOKS:
            return (~flags & ENDS) | LOOKS
        return (~flags & (NULLABLE | ENDS)) | (PLAIN if body == DEAD else 0)
    least = m[node + LEAST]
    m[node + FIRST] = m[body + FIRST]
    m[node + SHORTEST] = min(least * m[body + SHORTEST], FAR - 1)
    m[node + HORIZON] = 0 if least > 0 else m[node + MOST]
    if least > 0:
        return flags
    return NULLABLE | ENDS | (LOOKS if flags & LOOKS else PLAIN)


@kernel
def make_node(m: Words, base: int) -> int:
    """The node whose kind and operands lie on the stack above `base`."""
    node = intern(m, base, NODE, _FIELDS)
    if m[node + LIVENESS] == 0:
        flags = _describe(m, node)
        m[node + FLAGS] = flags
        if flags & NULLABLE:
            m[node + GUARD] = ALL
        elif not flags & LOOKS or m[node + SHORTEST] > 0:
            m[node + GUARD] = DEAD
        m[node + LIVENESS] = LIVE if flags & (PLAIN | ENDS) else UNKNOWN
    return node


LIVE, LIFELESS, UNKNOWN = -1, -2, -3  # Any other liveness is the stamp of a search.


@kernel
def _unary(m: Words, kind: int, operand: int) -> int:
    push_pair(m, kind, operand)
    return make_node(m, m[STACK] - 2)


@kernel
def _binary(m: Words, kind: int, first: int, second: int) -> int:
    push(m, kind)
    push_pair(m, first, second)
    return make_node(m, m[STACK] - 3)


@kernel
def make_constants(m: Words) -> None:
    """Create the records whose addresses are constants, in a heap that holds nothing yet."""
    close_set(m, open_set(m))
    draft = open_set(m)
    add_bytes(m, draft, 0, 255)
    close_set(m, draft)
    one_byte(m, NO_BYTES)
    push(m, EMPTY)
    make_node(m, m[STACK] - 1)
    _unary(m, NOT, DEAD)
    m[DEAD + LIVENESS] = LIFELESS


@kernel
def one_byte(m: Words, byte_set: int) -> int:
    return _unary(m, ONE_BYTE, byte_set)


@kernel
def automaton_state(m: Words, automaton: int, position: int) -> int:
    state = automaton + STATE_WORDS * position
    if m[state + EDGES_AT] == m[state + STATE_WORDS + EDGES_AT] or m[state + DISTANCE] == FAR:
        return EPSILON if m[state + DISTANCE] == 0 else DEAD
    return _binary(m, AUTOMATON, automaton, position)


@kernel
def concat(m: Words, head: int, tail: int) -> int:
    if head == DEAD or tail == DEAD:
        return DEAD
    if head == EPSILON or (tail == ALL and has(m, head, NULLABLE)):
        return tail
    return head if tail == EPSILON else _binary(m, CONCAT, head, tail)


@kernel
def complement(m: Words, body: int) -> int:
    return m[body + BODY] if m[body + KIND] == NOT else _unary(m, NOT, body)


@kernel
def rest(m: Words, body: int) -> int:
    if body == ALL or body == DEAD:
        return EPSILON if body == ALL else DEAD
    return _unary(m, REST, body)


@kernel
def longest(m: Words, body: int, rival: int) -> int:
    if body == DEAD or m[rival + FIRST] == NO_BYTES:
        return body
    return _binary(m, LONGEST, body, rival)


@kernel
def repeat(m: Words, body: int, least: int, most: int) -> int:
    if least > most or (body == DEAD and least > 0):
        return DEAD
    if most == 0 or body == DEAD or body == EPSILON:
        return EPSILON
    if least == 1 and most == 1:
        return body
    if has(m, body, NULLABLE):
        least = 0
    # A derivative skips no round of a repeat, so rounds that may be empty are written out.
    written = least if m[body + SHORTEST] == 0 and has(m, body, LOOKS) else 0
    push_pair(m, REPEAT, body)
    push_pair(m, least - written, most if most == FAR else most - written)
    node = make_node(m, m[STACK] - 4)
    if written == most:
        node = EPSILON
    for _ in range(written):
        node = concat(m, body, node)
    return node


@kernel
def open_group(m: Words, kind: int) -> int:
    """Start a UNION or BOTH on the stack, for `add_part` and then `close_group`."""
    push(m, kind)
    return m[STACK] - 1


@kernel
def add_part(m: Words, group: int, part: int) -> None:
    if m[part + KIND] == m[group]:
        for operand in range(part + BODY, end_of(m, part)):
            push(m, m[operand])
    elif part != (DEAD if m[group] == UNION else ALL):
        push(m, part)


@kernel
def close_group(m: Words, group: int) -> int:
    neutral, absorbing = (DEAD, ALL) if m[group] == UNION else (ALL, DEAD)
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
