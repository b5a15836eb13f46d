"""Reads many rounds of a counted repeat at once.

Each round leads to a new state, one count lower. Reading a long string under `maxLength` byte by
byte would build them all, so its rounds are counted instead and only the last state is built.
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
    while m[STACK] > base:
        head = concat(m, head, pop(m))
    return (head, after) if after > at and if_live(m, head) != DEAD else (state, at)
