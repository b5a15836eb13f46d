"""Reads many rounds of a counted repeat at once.

Each round leads to a new state, one count lower. Reading a long string under `maxLength` byte by
byte would build them all, so its rounds are counted instead and only the last state is built. And
while the count is out of a token's reach, all those states share one mask.
"""

from banister.engine.lexer.builders import combine, concat, repeat
from banister.engine.lexer.dfa import step
from banister.engine.lexer.liveness import if_live
from banister.engine.lexer.nodes import (
    ALL,
    DEAD,
    EPSILON,
    FIRST,
    SHORTEST,
    Flag,
    Kind,
    Node,
    has,
    operands_of,
)
from banister.engine.runtime.bytesets import NO_BYTES, has_byte, join_sets
from banister.engine.runtime.heap import FAR, STACK, pop, push
from banister.engine.runtime.jit import Words, kernel


@kernel
def _after_rounds(
    m: Words, head: int, stops: int, text: bytes, at: int, end: int
) -> tuple[int, int]:
    """The head after whole rounds that start with no byte in `stops`, and where they end."""
    counted, others = head, ALL
    if m[head + Node.KIND] == Kind.INTERSECTION:
        for operand in operands_of(m, head):
            part = m[operand]
            if (
                counted == head
                and m[part + Node.KIND] == Kind.REPEAT
                and m[part + Node.HORIZON] < FAR
            ):
                counted = part
            else:
                others = combine(m, Kind.INTERSECTION, others, part)
    body, most, rounds = m[counted + Node.BODY], m[counted + Node.MOST], 0
    if m[counted + Node.KIND] != Kind.REPEAT or has(m, head, Flag.LOOKS):
        return head, at
    while at < end and rounds < most and not has_byte(m, stops, text[at]):
        within, beside, after = body, others, at
        # A round counts only if it can end in just one place.
        while after < end and within != DEAD and m[within + SHORTEST] > 0:
            within, beside = step(m, within, text[after]), step(m, beside, text[after])
            after += 1
        if within != EPSILON or beside == DEAD:
            break
        others, at, rounds = beside, after, rounds + 1
    least = max(m[counted + Node.LEAST] - rounds, 0)
    counted = repeat(m, body, least, most if most == FAR else most - rounds)
    return combine(m, Kind.INTERSECTION, counted, others), at


@kernel
def _with_tails(m: Words, head: int, base: int) -> int:
    while m[STACK] > base:
        head = concat(m, head, pop(m))
    return head


@kernel
def skip_rounds(
    m: Words, state: int, follow: int, text: bytes, at: int, end: int
) -> tuple[int, int]:
    """A live state further along the text, and its offset. `follow` can come after the terminal."""
    base, head, stops = m[STACK], state, follow
    while m[head + Node.KIND] == Kind.CONCAT:
        head, tail = m[head + Node.BODY], m[head + Node.TAIL]
        stops = join_sets(m, m[tail + FIRST], stops if m[tail + SHORTEST] == 0 else NO_BYTES)
        push(m, tail)
    head, after = _after_rounds(m, head, stops, text, at, end)
    head = _with_tails(m, head, base)
    return (head, after) if after > at and if_live(m, head) != DEAD else (state, at)


@kernel
def next_count(m: Words, state: int) -> int:
    """The rounds until a count matters to a state that starts with a counted repeat; else 0."""
    while m[state + Node.KIND] == Kind.CONCAT:
        state = m[state + Node.BODY]
    if m[state + Node.KIND] != Kind.REPEAT or has(m, state, Flag.LOOKS):
        return 0
    return m[state + Node.LEAST] if m[state + Node.LEAST] > 0 else m[state + Node.MOST] % FAR


@kernel
def within_reach(m: Words, state: int, reach: int) -> int:
    """A state that `reach` bytes cannot tell from this one, and that has no count beyond them."""
    if next_count(m, state) <= reach or has(m, state, Flag.LOOKS):
        return state
    base, head = m[STACK], state
    while m[head + Node.KIND] == Kind.CONCAT:
        push(m, m[head + Node.TAIL])
        head = m[head + Node.BODY]
    head = repeat(m, m[head + Node.BODY], min(m[head + Node.LEAST], reach + 1), FAR)
    return _with_tails(m, head, base)
