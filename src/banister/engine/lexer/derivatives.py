"""Derivatives of regexes, computed when first needed.

The derivative by a byte matches what may follow that byte. The guard of a regex is what the rest of
the text must match for the regex to end here: ALL, DEAD, or what is left of its lookaheads and of
its rival's longer matches (Miyazaki and Minamide, 2019). The loose form matches at least as much,
without the counts and exclusions of the part being read, so that many states share one.
"""

from banister.engine.lexer.builders import (
    add_part,
    automaton_state,
    close_group,
    combine,
    complement,
    concat,
    longest,
    open_group,
    repeat,
    rest,
)
from banister.engine.lexer.nodes import (
    ALL,
    DEAD,
    EPSILON,
    DfaEdge,
    DfaState,
    Kind,
    Node,
    can_start,
    operands_of,
)
from banister.engine.runtime.bytesets import has_byte
from banister.engine.runtime.heap import FAR, STACK, push_pair
from banister.engine.runtime.jit import Words, kernel
from banister.engine.runtime.progress import spend
from banister.engine.runtime.tables import (
    MISSING,
    PASSING,
    empty_if_crowded,
    look_up,
    store,
)

# An operation is a byte, for the derivative by it, or the field that keeps the result.


@kernel
def starts_with_one_byte(m: Words, node: int) -> bool:
    head = m[node + Node.BODY]
    return m[node + Node.KIND] == Kind.CONCAT and m[head + Node.KIND] == Kind.ONE_BYTE


@kernel
def _known(m: Words, node: int, operation: int) -> int:
    """The result if it is at hand. Otherwise MISSING, with the task put on the stack."""
    kind = m[node + Node.KIND]
    if operation < 0:
        result = m[node + operation] if m[node + operation] != 0 else MISSING
    elif not can_start(m, node, operation):
        result = DEAD
    elif kind == Kind.ONE_BYTE:
        result = EPSILON
    elif starts_with_one_byte(m, node):
        result = m[node + Node.TAIL]
    elif kind == Kind.COMPLEMENT and not can_start(m, m[node + Node.BODY], operation):
        result = ALL
    else:
        result = look_up(m, PASSING, node, operation, 0)
    if result == MISSING:
        push_pair(m, node, operation)
    return result


@kernel
def _of_group(m: Words, node: int, operation: int) -> int:
    waiting = False
    for operand in operands_of(m, node):
        waiting |= _known(m, m[operand], operation) == MISSING
    if waiting:
        return MISSING
    group = open_group(m, m[node + Node.KIND])
    drops_exclusions = operation == Node.LOOSE and m[node + Node.KIND] == Kind.INTERSECTION
    for operand in operands_of(m, node):
        part = m[operand]
        if not (drops_exclusions and m[part + Node.KIND] == Kind.COMPLEMENT):
            add_part(m, group, _known(m, part, operation))
    return close_group(m, group)


@kernel
def _of_concat(m: Words, node: int, operation: int, of_head: int) -> int:
    tail = m[node + Node.TAIL]
    if operation == Node.LOOSE:
        return concat(m, of_head, tail)
    if operation == Node.GUARD:
        of_tail = _known(m, tail, operation)
        return MISSING if of_tail == MISSING else combine(m, Kind.INTERSECTION, of_head, of_tail)
    between = _known(m, m[node + Node.BODY], Node.GUARD)
    if between != MISSING:
        between = _known(m, between, operation)
    of_tail = between if between == MISSING or between == DEAD else _known(m, tail, operation)
    if of_tail == MISSING:
        return MISSING
    if of_tail == DEAD:
        return concat(m, of_head, tail)
    return combine(m, Kind.UNION, concat(m, of_head, tail), concat(m, rest(m, between), of_tail))


@kernel
def _of_longest(m: Words, node: int, operation: int, of_body: int) -> int:
    rival = m[node + Node.RIVAL]
    if operation == Node.GUARD:
        longer = concat(m, combine(m, Kind.INTERSECTION, rival, complement(m, EPSILON)), ALL)
        return combine(m, Kind.INTERSECTION, of_body, complement(m, longer))
    if operation != Node.LOOSE:
        rival = _known(m, rival, operation)
    return MISSING if rival == MISSING else longest(m, of_body, rival)


@kernel
def _attempt(m: Words, node: int, operation: int) -> int:
    """The result from those of the operands; or MISSING, having asked for theirs."""
    kind, body = m[node + Node.KIND], m[node + Node.BODY]
    if kind == Kind.UNION or kind == Kind.INTERSECTION:
        return _of_group(m, node, operation)
    if operation == Node.LOOSE and kind != Kind.CONCAT and kind != Kind.LONGEST:
        return repeat(m, body, 0, FAR) if kind == Kind.REPEAT else node
    if kind == Kind.REST:
        return body
    if kind == Kind.AUTOMATON:
        state = body + DfaState.SIZE * m[node + Node.POSITION]
        edge = m[state + DfaState.EDGES]
        while not m[edge + DfaEdge.LOW] <= operation <= m[edge + DfaEdge.HIGH]:
            edge += DfaEdge.SIZE
        return automaton_state(m, body, m[edge + DfaEdge.TARGET])
    of_body = _known(m, body, operation)
    if of_body == MISSING:
        return MISSING
    if kind == Kind.CONCAT:
        return _of_concat(m, node, operation, of_body)
    if kind == Kind.LONGEST:
        return _of_longest(m, node, operation, of_body)
    if kind == Kind.COMPLEMENT:
        return complement(m, of_body)
    if operation == Node.GUARD:
        return of_body
    least, most = m[node + Node.LEAST], m[node + Node.MOST]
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
        top = m[STACK]
        task, task_operation = m[top - 2], m[top - 1]
        spend(m, 2 + m[task])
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
    guard = m[node + Node.GUARD]
    return guard if guard != 0 else evaluate(m, node, Node.GUARD)


@kernel
def class_end(m: Words, node: int, byte: int) -> int:
    """The first byte above `byte` that may have another derivative, or 256."""
    cuts = m[node + Node.CUTS]
    byte += 1
    while byte < 256 and not has_byte(m, cuts, byte):
        rest_of_word = m[cuts + 1 + (byte >> 5)] >> (byte & 31)
        byte = byte + 1 if rest_of_word != 0 else (byte | 31) + 1
    return byte


@kernel
def pleasant_byte(rank: int) -> int:
    """Lower-case letters come first, then the rest of ASCII from the blank up, then all else."""
    return 97 + rank if rank < 26 else rank + 6 if rank < 91 else (rank + 32) & 255
