"""Reads off what a chart search wrote on its way to a task."""

from banister.engine.earley.dotted_rules import IN_BAG, PLACEHOLDERS
from banister.engine.runtime.heap import STACK, STACK_BASE, allocate, pop, push
from banister.engine.runtime.jit import Words, kernel
from banister.engine.search.agenda import (
    BAG_ENDS,
    BAG_OPENS,
    BEFORE,
    CORE,
    ITEM,
    LABEL,
    NO_LABEL,
    ORIGIN,
    PARENT,
    SITE,
    SORT,
    STEP,
    SUBTASK,
    VALUE,
    WROTE,
)


@kernel
def _add_row(s: Words, trace: int, step: int, label: int, value: int) -> None:
    row = allocate(s, 3)
    s[row], s[row + 1], s[row + 2] = step, label, value
    s[trace] += 3


@kernel
def _visit(m: Words, s: Words, trace: int, task: int) -> None:
    """Add the task's own rows, and put what lies before them on the stack."""
    label, value, before = s[task + LABEL], s[task + VALUE], s[task + BEFORE]
    at = s[s[(task if before == 0 else before) + SITE] + STEP]
    if before != 0:
        push(s, before)
    if label == SUBTASK:
        last = s[value + CORE]
        if s[value + SORT] == ITEM and m[last + IN_BAG] and m[last + PLACEHOLDERS]:
            _add_row(s, trace, 0, BAG_ENDS, 0)
            push(s, -last)
        push(s, value)
    elif label == WROTE:
        for step in range(s[s[task + SITE] + STEP] - 1, at - 1, -1):
            _add_row(s, trace, step, WROTE, value)
    elif label != NO_LABEL:
        _add_row(s, trace, at, label, value)


@kernel
def trace_of(m: Words, s: Words, task: int) -> int:
    """The labels as a list of (step, label, value), last first. It ends with an ENTERED."""
    trace = allocate(s, 1)
    while task != 0:
        push(s, task)
        # The stack holds tasks, and minus the last point of each bag that has yet to open.
        while s[STACK] > s[STACK_BASE]:
            top = pop(s)
            if top < 0:
                _add_row(s, trace, 0, BAG_OPENS, -top)
            else:
                _visit(m, s, trace, top)
        task = s[s[task + ORIGIN] + PARENT]
    return trace
