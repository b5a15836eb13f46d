"""The lexer: derivatives of regexes, computed when first needed.

The derivative by a byte matches what may follow that byte. The guard of a regex is what the rest of
the text must match for the regex to end here: ALL, DEAD, or what is left of its lookaheads and of
its rival's longer matches (Miyazaki and Minamide, 2019). The loose form matches at least as much,
without the counts and exclusions of the part being read, so that many states share one.
"""

from banister.engine.lexer.nodes import (
    ALL,
    AUTOMATON,
    BODY,
    BOTH,
    CONCAT,
    CUTS,
    DEAD,
    EDGE_WORDS,
    EDGES_AT,
    EPSILON,
    EXCEPTIONS,
    FIRST,
    GUARD,
    HIGH,
    KIND,
    LEAST,
    LIFELESS,
    LIVE,
    LIVENESS,
    LONGEST,
    LOOKS,
    LOOSE,
    LOW,
    MARK,
    MOST,
    NOT,
    ONE_BYTE,
    POSITION,
    REPEAT,
    REST,
    RIVAL,
    ROW,
    SHORTEST,
    STATE_WORDS,
    TAIL,
    TARGET,
    UNION,
    add_part,
    automaton_state,
    close_group,
    combine,
    complement,
    concat,
    has,
    longest,
    open_group,
    repeat,
    rest,
)
from banister.engine.runtime.bytesets import ALL_BYTES, has_byte
from banister.engine.runtime.heap import (
    FAR,
    MISSING,
    PASSING,
    STACK,
    allocate,
    empty_if_crowded,
    end_of,
    keep,
    look_up,
    new_stamp,
    push_pair,
    recall,
    remember,
    sort_rows,
    store,
)
from banister.engine.runtime.jit import Words, kernel

# An operation is a byte, for the derivative by it, or the field that keeps the result.


@kernel
def _known(m: Words, node: int, operation: int) -> int:
    """The result if it is at hand. Otherwise MISSING, with the task put on the stack."""
    kind = m[node + KIND]
    if operation < 0:
        result = m[node + operation] if m[node + operation] != 0 else MISSING
    elif not has_byte(m, m[node + FIRST], operation):
        result = DEAD
    elif kind == ONE_BYTE:
        result = EPSILON
    elif kind == CONCAT and m[m[node + BODY] + KIND] == ONE_BYTE:
        result = m[node + TAIL]
    elif kind == NOT and not has_byte(m, m[m[node + BODY] + FIRST], operation):
        result = ALL
    else:
        result = look_up(m, PASSING, node, operation, 0)
    if result == MISSING:
        push_pair(m, node, operation)
    return result


@kernel
def _of_group(m: Words, node: int, operation: int) -> int:
    waiting = False
    for operand in range(node + BODY, end_of(m, node)):
        waiting |= _known(m, m[operand], operation) == MISSING
    if waiting:
        return MISSING
    group = open_group(m, m[node + KIND])
    for operand in range(node + BODY, end_of(m, node)):
        excludes = m[node + KIND] == BOTH and m[m[operand] + KIND] == NOT
        if not (operation == LOOSE and excludes):
            add_part(m, group, _known(m, m[operand], operation))
    return close_group(m, group)


@kernel
def _of_concat(m: Words, node: int, operation: int, of_head: int) -> int:
    tail = m[node + TAIL]
    if operation == LOOSE:
        return concat(m, of_head, tail)
    if operation == GUARD:
        of_tail = _known(m, tail, operation)
        return MISSING if of_tail == MISSING else combine(m, BOTH, of_head, of_tail)
    between = _known(m, m[node + BODY], GUARD)
    if between != MISSING:
        between = _known(m, between, operation)
    of_tail = between if between == MISSING or between == DEAD else _known(m, tail, operation)
    if of_tail == MISSING:
        return MISSING
    if of_tail == DEAD:
        return concat(m, of_head, tail)
    return combine(m, UNION, concat(m, of_head, tail), concat(m, rest(m, between), of_tail))


@kernel
def _of_longest(m: Words, node: int, operation: int, of_body: int) -> int:
    rival = m[node + RIVAL]
    if operation == GUARD:
        longer = concat(m, combine(m, BOTH, rival, complement(m, EPSILON)), ALL)
        return combine(m, BOTH, of_body, complement(m, longer))
    if operation != LOOSE:
        rival = _known(m, rival, operation)
    return MISSING if rival == MISSING else longest(m, of_body, rival)


@kernel
def _attempt(m: Words, node: int, operation: int) -> int:
    """The result from those of the operands; or MISSING, having asked for theirs."""
    kind, body = m[node + KIND], m[node + BODY]
    if operation == LOOSE and not (CONCAT <= kind <= BOTH or kind == LONGEST):
        return repeat(m, body, 0, FAR) if kind == REPEAT else node
    if kind == UNION or kind == BOTH:
        return _of_group(m, node, operation)
    if kind == REST:
        return body
    if kind == AUTOMATON:
        edge = m[body + STATE_WORDS * m[node + POSITION] + EDGES_AT]
        while not m[edge + LOW] <= operation <= m[edge + HIGH]:
            edge += EDGE_WORDS
        return automaton_state(m, body, m[edge + TARGET])
    of_body = _known(m, body, operation)
    if of_body == MISSING:
        return MISSING
    if kind == CONCAT:
        return _of_concat(m, node, operation, of_body)
    if kind == LONGEST:
        return _of_longest(m, node, operation, of_body)
    if kind == NOT:
        return complement(m, of_body)
    if operation == GUARD:
        return of_body
    least, most = m[node + LEAST], m[node + MOST]
    if least > 0 or most < FAR:
        node = repeat(m, body, max(least - 1, 0), most if most == FAR else most - 1)
    return concat(m, of_body, node)


@kernel
def evaluate(m: Words, node: int, operation: int) -> int:
    empty_if_crowded(m, PASSING)
    base = m[STACK]
    result = _known(m, node, operation)
    # Each task on the stack waits only for tasks above it; the first one is finished last.
    while m[STACK] > base:
        task, task_operation = m[m[STACK] - 2], m[m[STACK] - 1]
        result = _attempt(m, task, task_operation)
        if result != MISSING:
            m[STACK] -= 2
            if task_operation < 0:
                m[task + task_operation] = result
            else:
                store(m, PASSING, task, task_operation, 0, result)
    return result


@kernel
def guard_of(m: Words, node: int) -> int:
    guard = m[node + GUARD]
    return guard if guard != 0 else evaluate(m, node, GUARD)


@kernel
def class_end(m: Words, node: int, byte: int) -> int:
    """The first byte above `byte` that may have another derivative, or 256."""
    cuts = m[node + CUTS]
    byte += 1
    while byte < 256 and not has_byte(m, cuts, byte):
        rest_of_word = m[cuts + 1 + (byte >> 5)] >> (byte & 31)
        byte = byte + 1 if rest_of_word != 0 else (byte | 31) + 1
    return byte


@kernel
def _leads_to_a_match(m: Words, start: int) -> bool:
    """Search the derivatives depth first, nearest to a match first, and record what it proves."""
    stamp, base = new_stamp(m), m[STACK]
    # A row is (minus its shortest match, node). The rows on the path hold 1 instead.
    push_pair(m, 0, start)
    while m[STACK] > base:
        top = m[STACK]
        node = m[top - 1]
        if m[top - 2] == 1 or m[node + LIVENESS] == stamp:
            m[STACK] -= 2
            continue
        m[top - 2], m[node + LIVENESS] = 1, stamp
        byte = 0
        while byte < 256:
            after = evaluate(m, node, byte)
            if m[after + LIVENESS] == LIVE:
                for row in range(base, top, 2):
                    if m[row] == 1:
                        m[m[row + 1] + LIVENESS] = LIVE
                m[STACK] = base
                return True
            if m[after + LIVENESS] != LIFELESS:
                push_pair(m, -m[after + SHORTEST], after)
            byte = class_end(m, node, byte)
        sort_rows(m, top, 2)
    return False


@kernel
def if_live(m: Words, node: int) -> int:
    """The node if it matches anything at all, else DEAD."""
    if m[node + LIVENESS] != LIVE and m[node + LIVENESS] != LIFELESS:
        whole = concat(m, node, ALL) if has(m, node, LOOKS) else node
        live = m[whole + LIVENESS] == LIVE or _leads_to_a_match(m, whole)
        m[node + LIVENESS] = LIVE if live else LIFELESS
    return node if m[node + LIVENESS] == LIVE else DEAD


@kernel
def _first_step(m: Words, node: int, byte: int) -> int:
    if m[node + EXCEPTIONS] != ALL_BYTES:
        evaluate(m, node, LOOSE)
    after = if_live(m, evaluate(m, node, byte))
    # The states of literals and exclusions are many and have few ways of their own: no rows.
    literal = m[node + KIND] == CONCAT and m[m[node + BODY] + KIND] == ONE_BYTE
    if not literal and m[node + EXCEPTIONS] == ALL_BYTES:
        if m[node + ROW] == 0:
            m[node + ROW] = allocate(m, 256)
        row = m[node + ROW]
        for same in range(row + byte, row + class_end(m, node, byte)):
            m[same] = after
    return after


@kernel
def step(m: Words, node: int, byte: int) -> int:
    """The state after `byte`; DEAD unless it can still reach a match."""
    row = m[node + ROW]
    if row == 0 and m[node + LOOSE] != 0 and not has_byte(m, m[node + EXCEPTIONS], byte):
        node = m[node + LOOSE]
        row = m[node + ROW]
    if row != 0 and m[row + byte] != 0:
        return m[row + byte]
    return _first_step(m, node, byte) if has_byte(m, m[node + FIRST], byte) else DEAD


@kernel
def under_guard(m: Words, guard: int, node: int) -> int:
    """The state that starts `node` where the rest of the text must match `guard`."""
    return node if guard == ALL else concat(m, rest(m, guard), node)


@kernel
def guard_before(m: Words, guard: int, byte: int) -> int:
    """The guard, given that `byte` comes next: ALL or DEAD if that byte settles it."""
    if guard == ALL or guard == DEAD:
        return guard
    after = step(m, guard, byte)
    return after if after == ALL or after == DEAD else guard


@kernel
def moves(m: Words, node: int) -> int:
    """A list of (state, byte): every state one byte on, by a byte that is pleasant to read."""
    found = recall(m, node, 0, 0)
    if found != MISSING:
        return found
    for byte in range(256):
        step(m, node, byte)
    stamp, base = new_stamp(m), m[STACK]
    for rank in range(256):
        # Lower-case letters come first, then the rest of ASCII from the blank up, then all else.
        byte = 97 + rank if rank < 26 else rank + 6 if rank < 91 else (rank + 32) & 255
        after = step(m, node, byte)
        if after != DEAD and m[after + MARK] != stamp:
            m[after + MARK] = stamp
            push_pair(m, after, byte)
    return remember(m, node, 0, 0, keep(m, base, 0))


@kernel
def spare_rounds(m: Words, state: int) -> int:
    """n if the state is "up to n more of this, then that", where n alone sets it apart; else 0."""
    while m[state + KIND] == CONCAT:
        state = m[state + BODY]
    return m[state + MOST] if m[state + KIND] == REPEAT and m[state + LEAST] == 0 else 0
