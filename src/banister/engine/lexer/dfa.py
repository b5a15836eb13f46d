"""The lazy DFA: its states are the nodes that can still match, and its steps their derivatives."""

from banister.engine.lexer.builders import concat, rest
from banister.engine.lexer.derivatives import (
    class_end,
    evaluate,
    pleasant_byte,
    starts_with_one_byte,
)
from banister.engine.lexer.liveness import if_live
from banister.engine.lexer.nodes import ALL, DEAD, Kind, Node, can_start
from banister.engine.runtime.bytesets import ALL_BYTES, has_byte
from banister.engine.runtime.heap import STACK, allocate, new_stamp, push_pair
from banister.engine.runtime.jit import Words, kernel
from banister.engine.runtime.lists import keep
from banister.engine.runtime.tables import MISSING, recall, remember

_VISITED = -1  # In place of a node's table.
_NONSENSE = tuple(b" q ?\" ) ' ] ` > @ $ (")


@kernel
def _first_step(m: Words, node: int, byte: int) -> int:
    if m[node + Node.EXCEPTIONS] != ALL_BYTES:
        evaluate(m, node, Node.LOOSE)
    after = if_live(m, evaluate(m, node, byte))
    # The states of literals and exclusions are many and have few transitions of their own. And a
    # long string under a count passes each state once, so only a second visit earns a table.
    if m[node + Node.TABLE] == 0:
        m[node + Node.TABLE] = _VISITED
    elif not starts_with_one_byte(m, node) and m[node + Node.EXCEPTIONS] == ALL_BYTES:
        if m[node + Node.TABLE] == _VISITED:
            m[node + Node.TABLE] = allocate(m, 256)
        table = m[node + Node.TABLE]
        for same in range(byte, class_end(m, node, byte)):
            m[table + same] = after
    return after


@kernel
def step(m: Words, node: int, byte: int) -> int:
    """The state after `byte`; DEAD unless it can still reach a match."""
    table, loose = m[node + Node.TABLE], m[node + Node.LOOSE]
    if table <= 0 and loose != 0 and not has_byte(m, m[node + Node.EXCEPTIONS], byte):
        node, table = loose, m[loose + Node.TABLE]
    if table > 0 and m[table + byte] != 0:
        return m[table + byte]
    return _first_step(m, node, byte) if can_start(m, node, byte) else DEAD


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
        byte = pleasant_byte(rank)
        after = step(m, node, byte)
        if after != DEAD and m[after + Node.MARK] != stamp:
            m[after + Node.MARK] = stamp
            push_pair(m, after, byte)
    return remember(m, node, 0, 0, keep(m, base, 0))


@kernel
def is_comment(m: Words, state: int) -> bool:
    """Whether the state takes nonsense, quotes included. So no syntax of comments is listed."""
    for byte in _NONSENSE:
        state = step(m, state, byte)
        if state == DEAD:
            return False
    return True


@kernel
def spare_rounds(m: Words, state: int) -> int:
    """n if the state is "up to n more of this, then that", where n alone sets it apart; else 0."""
    while m[state + Node.KIND] == Kind.CONCAT:
        state = m[state + Node.BODY]
    is_optional = m[state + Node.KIND] == Kind.REPEAT and m[state + Node.LEAST] == 0
    return m[state + Node.MOST] if is_optional else 0
