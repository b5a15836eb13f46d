"""The trace of a derivation: what a chart search wrote on its way to a task."""

from banister.engine.earley.dotted_rules import Dotted
from banister.engine.runtime.heap import STACK, Header, allocate, pop, push
from banister.engine.runtime.jit import Words, kernel
from banister.engine.runtime.progress import pause
from banister.engine.search.agenda import step_of
from banister.engine.search.layout import Label, Origin, Sort, Task


@kernel
def _add_row(s: Words, trace: int, step: int, label: int, value: int) -> None:
    row = allocate(s, 3)
    s[row], s[row + 1], s[row + 2] = step, label, value
    s[trace] += 3


@kernel
def _stands_still(s: Words, before: int, task: int) -> bool:
    is_free = s[before + Task.SPENT] == s[task + Task.SPENT]
    return is_free and s[before + Task.SITE] == s[task + Task.SITE]


@kernel
def _visit(m: Words, s: Words, trace: int, task: int) -> None:
    """Add the task's own rows, and put what lies before them on the stack."""
    label, value, before = s[task + Task.LABEL], s[task + Task.VALUE], s[task + Task.BEFORE]
    at = step_of(s, task if before == 0 else before)
    if before != 0:
        push(s, before)
    # An empty symbol has no rows, but its derivation can be exponentially large.
    if label == Label.SUBTASK and before != 0 and _stands_still(s, before, task):
        return
    if label == Label.SUBTASK:
        last, is_item = s[value + Task.CORE], s[value + Task.SORT] == Sort.ITEM
        if is_item and m[last + Dotted.IN_BAG] and m[last + Dotted.PLACEHOLDERS]:
            _add_row(s, trace, 0, Label.BAG_ENDS, 0)
            push(s, -last)
        push(s, value)
    elif label == Label.WROTE:
        for step in range(step_of(s, task) - 1, at - 1, -1):
            _add_row(s, trace, step, Label.WROTE, value)
    elif label != Label.NONE:
        _add_row(s, trace, at, label, value)


@kernel
def trace_of(m: Words, s: Words, task: int) -> int:
    """The labels as a list of (step, label, value), last first. It ends with an ENTERED."""
    trace = allocate(s, 1)
    while task != 0:
        push(s, task)
        # The stack holds tasks, and minus the last dotted rule of each bag that has yet to open.
        while s[STACK] > s[Header.STACK_BASE]:
            top = pop(s)
            pause(m, 2)
            if top < 0:
                _add_row(s, trace, 0, Label.BAG_OPENS, -top)
            else:
                _visit(m, s, trace, top)
        origin = s[task + Task.ORIGIN]
        task = s[origin + Origin.PARENT]
    return trace
