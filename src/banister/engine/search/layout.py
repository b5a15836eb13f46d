"""The records of a chart search. They live in a scratch heap, `s`, that each search starts anew."""

from banister.engine.runtime.heap import FREE_HEADER
from banister.engine.runtime.jit import Constants


class Search(Constants):
    """The scratch heap's header goes on with the search's settings, and from WORK its progress."""

    TRIE, GRAMMAR, COMMENTS, RELAXED, SUSPECTS = range(FREE_HEADER, FREE_HEADER + 5)
    SWALLOW_PRICE, SWALLOW_LIMIT, FOCUS, STEPS, STEP_COUNT = range(SUSPECTS + 1, SUSPECTS + 6)
    BEAM, KEYS_DIFFER = STEP_COUNT + 1, STEP_COUNT + 2
    TAIL = KEYS_DIFFER + 1  # The first step from which the input may be skipped to its end.
    WORK, REACHED, FOUND, GAVE_UP = range(TAIL + 1, TAIL + 5)
    SWEEP_AT, FRONT, QUOTA, WAITING, NEXT_MEETING = range(GAVE_UP + 1, GAVE_UP + 6)


class Relax(Constants):
    """How a search may be relaxed, to refute sooner.

    FORGETFUL drops counts and the members seen. COARSE, which is for slots without holes, keeps the
    members but takes any text for one that may repeat, and so for optional ones too; given a list
    of suspects, it requires only those.
    """

    NONE, FORGETFUL, COARSE = range(3)


class Comments(Constants):
    """Whether a comment that a gap opens may go on over given text other than blanks."""

    ALLOWED = 0
    PRICED = 1  # It may, and punctuation is dear in all comments and strings, whoever opens them.
    BARRED = 2
    BARRED_FROM_START = 3  # A comment that is open where the search starts counts as a gap's.


class Step(Constants):
    """A step of the input is a byte or one of these."""

    HOLE, END, CUT, SLOT = range(256, 260)  # CUT is where the input was cut short.
    OPTIONAL = 260  # Plus i: a slot that may instead be skipped, with all steps up to step i.


class Site(Constants):
    """Where a terminal can start: before a step or in its hole, or in a frontier of its slot."""

    STEP, FRONTIER, GUARD = range(3)  # The text from there must match the guard.
    LEVEL, SHORT_SIZE = 3, 4  # How many terminals have ended in the slot on the way there.
    # The rest is only in the one site of each step that has neither frontier nor guard.
    KIND, QUEUE, TEXT_QUEUE, GAPS_LEFT, NEXT_GAP = range(4, 9)
    LEAP = 9  # In a long run of slots, a step near its end.
    # A search that repairs a witness knows which of a canvas's slots begins here, and the witness's
    # state there. Before the focus it may start from such a state, and after it meet one.
    SLOT, WITNESS, SIZE = range(10, 13)


class Origin(Constants):
    """A symbol predicted at a site, or a continuation from before the input."""

    OUTER = 0  # The least cost of all that stands around the symbol.
    OWED = 1  # The part of that which is still to be written.
    PARENT, SIGNATURE = 2, 3  # The item that reached it most cheaply, and a hash of that stack.
    FOLLOW, WAITERS, RETURNS, CONT, SIZE = range(4, 9)


class Task(Constants):
    """An Earley item, whose core is a dotted rule, or a thread, whose core is a lexer state."""

    CORE, ORIGIN, SITE, SORT, SWALLOWED = range(5)
    SPENT = 5  # Counted from its origin.
    BEFORE, LABEL, VALUE = range(6, 9)  # The task that it grew from, and how.
    IN_NEW_COMMENT = 9  # Kept only where comments are barred.
    KEYS, BURDEN = SWALLOWED, IN_NEW_COMMENT  # In place of those, for an item in a beam.
    PRIORITY, DONE, RANKED, CHILD, SIBLING, SIZE = range(10, 16)


class Sort(Constants):
    ITEM, THREAD, BOUND_THREAD = range(3)  # A bound thread may not end before it has read more.


class Label(Constants):
    """What a task's value is."""

    NONE = 0
    SUBTASK = 1  # The task that ended the symbol.
    WROTE = 2  # A token written in each slot since the task before.
    PLACED = 3  # Nothing: the label is a bag's placeholder.
    BAG_OPENS, BAG_ENDS = 4, 5  # Only in a trace: the last dotted rule of a bag with placeholders.
    WALKED = 6  # The path, in a closure, whose bytes were written in a hole.
    ENTERED = 7  # Nothing: the task is a thread of a state from which the search started.
    SPACED = 8  # Plus b: the blank b, needed unless what follows matches this guard.


class Link(Constants):
    """In a list of waiting items, each with its edge, or of ended tasks, each with its site."""

    TASK, DETAIL, NEXT, SIZE = range(4)
