"""Loads regexes into a workspace, as a program that one kernel call turns into nodes."""

import struct
from array import array
from collections.abc import Collection, Sequence

import numpy as np

from banister.deadlines import check_deadline
from banister.engine import regex
from banister.engine.lexer import builders
from banister.engine.lexer.nodes import EPSILON, DfaEdge, DfaState, Kind, dfa_edges
from banister.engine.lexer.workspace import Workspace
from banister.engine.runtime.bytesets import add_bytes, close_set, open_set
from banister.engine.runtime.heap import FAR, STACK, allocate, push
from banister.engine.runtime.jit import Words, entry, kernel
from banister.engine.runtime.progress import pause, spend

# An instruction is its kind, its number of operands and the operands. An operand that names a
# regex is its node plus _NODE, or minus the place of the instruction that makes it, less one. In a
# concatenation, a byte stands for itself.
_NODE = 256
_KINDS = {
    regex.Union: Kind.UNION,
    regex.Intersection: Kind.INTERSECTION,
    regex.Complement: Kind.COMPLEMENT,
    regex.Rest: Kind.REST,
    regex.Longest: Kind.LONGEST,
}


def load_terminals(workspace: Workspace, terminals: Collection[regex.Regex]) -> list[int]:
    """The node of each of `terminals`."""
    loaded = workspace.arena.nodes
    program = array("i")
    written: dict[regex.Regex, int] = {}
    pending = list(terminals)
    while pending:
        check_deadline()
        current = pending[-1]
        if current in loaded or current in written:
            pending.pop()
            continue
        parts = _parts(current)
        named = [written.get(part) or loaded.get(part, 0) + _NODE for part in parts]
        if _NODE in named:
            pending += [part for part, name in zip(parts, named, strict=True) if name == _NODE]
            continue
        kind, operands = _instruction(current, named)
        written[current] = -1 - len(program)
        program.extend((kind, len(operands)))
        program.extend(operands)
    results = array("i", program)
    if program:
        workspace.call(_run, program, len(program), results)
    # The call may have moved, so the new nodes need not be in the arena of `loaded`.
    made = {part: results[-1 - place] for part, place in written.items()}
    workspace.arena.nodes.update(made)
    return [made.get(terminal) or loaded[terminal] for terminal in terminals]


def _parts(pattern: regex.Regex) -> Sequence[regex.Regex]:
    if isinstance(pattern, regex.Concat):
        return [part for part in pattern.parts if type(part) is not regex.Literal]
    if isinstance(pattern, (regex.Union, regex.Intersection)):
        return pattern.parts
    if isinstance(pattern, (regex.Repeat, regex.Complement, regex.Rest)):
        return (pattern.body,)
    return (pattern.body, pattern.rival) if isinstance(pattern, regex.Longest) else ()


def _instruction(pattern: regex.Regex, named: list[int]) -> tuple[int, Sequence[int]]:
    """The kind and operands, given those that name its `_parts`."""
    if isinstance(pattern, regex.Concat):
        operands: list[int] = []
        names = iter(named)
        for part in pattern.parts:
            operands += part.data if isinstance(part, regex.Literal) else (next(names),)
        return Kind.CONCAT, operands
    if isinstance(pattern, regex.Literal):
        return Kind.CONCAT, pattern.data
    if isinstance(pattern, regex.ByteSet):
        return Kind.ONE_BYTE, struct.unpack("<8i", pattern.bits.to_bytes(32, "little"))
    if isinstance(pattern, regex.Repeat):
        most = FAR if pattern.most is None else min(pattern.most, FAR)
        return Kind.REPEAT, (*named, min(pattern.least, FAR - 1), most)
    if isinstance(pattern, regex.Automaton):
        table = np.concatenate(([len(pattern.final)], pattern.final, pattern.edges.ravel()))
        return Kind.AUTOMATON, array("i", table.astype(np.int32).tobytes())
    return _KINDS[type(pattern)], named


@kernel
def _operand(m: Words, operand: int, results: Words) -> int:
    if not 0 <= operand < _NODE:
        return operand - _NODE if operand > 0 else results[-1 - operand]
    draft = open_set(m)
    add_bytes(m, draft, operand, operand)
    return builders.one_byte(m, close_set(m, draft))


@kernel
def _automaton(m: Words, program: Words, start: int, end: int) -> int:
    """Lay out the automaton given as its size, its final flags and its edges."""
    size = program[start]
    row = start + 1 + size
    automaton = allocate(m, DfaState.SIZE * (size + 1))
    edge = allocate(m, DfaEdge.SIZE * ((end - row) // 4))
    for position in range(size + 1):
        state = automaton + DfaState.SIZE * position
        m[state + DfaState.EDGES] = edge
        is_final = position < size and program[start + 1 + position] != 0
        m[state + DfaState.DISTANCE] = 0 if is_final else FAR
        while row < end and program[row] == position:
            m[edge + DfaEdge.LOW], m[edge + DfaEdge.HIGH] = program[row + 1], program[row + 2]
            m[edge + DfaEdge.TARGET] = program[row + 3]
            row, edge = row + 4, edge + DfaEdge.SIZE
    changed = True
    while changed:
        changed = False
        for state in range(automaton + DfaState.SIZE * (size - 1), automaton - 1, -DfaState.SIZE):
            spend(m, 1)
            for edge in dfa_edges(m, state):
                target = automaton + DfaState.SIZE * m[edge + DfaEdge.TARGET]
                if m[target + DfaState.DISTANCE] + 1 < m[state + DfaState.DISTANCE]:
                    m[state + DfaState.DISTANCE], changed = m[target + DfaState.DISTANCE] + 1, True
    return builders.automaton_state(m, automaton, 0)


@kernel
def _execute(m: Words, kind: int, program: Words, start: int, end: int, results: Words) -> int:
    if kind == Kind.CONCAT:
        node = EPSILON
        for at in range(end - 1, start - 1, -1):
            node = builders.concat(m, _operand(m, program[at], results), node)
        return node
    if kind == Kind.UNION or kind == Kind.INTERSECTION:
        group = builders.open_group(m, kind)
        for at in range(start, end):
            builders.add_part(m, group, _operand(m, program[at], results))
        return builders.close_group(m, group)
    if kind == Kind.ONE_BYTE:
        for at in range(start, end):
            push(m, program[at])
        return builders.one_byte(m, close_set(m, m[STACK] - 8))
    if kind == Kind.AUTOMATON:
        return _automaton(m, program, start, end)
    body = _operand(m, program[start], results)
    if kind == Kind.REPEAT:
        return builders.repeat(m, body, program[start + 1], program[start + 2])
    if kind == Kind.LONGEST:
        return builders.longest(m, body, _operand(m, program[start + 1], results))
    return builders.complement(m, body) if kind == Kind.COMPLEMENT else builders.rest(m, body)


@entry
def _run(m: Words, program: Words, length: int, results: Words) -> None:
    at = 0
    while at < length:
        end = at + 2 + program[at + 1]
        results[at] = _execute(m, program[at], program, at + 2, end, results)
        pause(m, 0)
        at = end
