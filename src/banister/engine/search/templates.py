"""Runs the chart on a template, a text with holes and slots, and reads off the filling."""

import enum
import os
from array import array
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

from banister.engine.earley.dotted_rules import (
    BAG,
    COUNT,
    LEAST,
    MEMBERS,
    REQUIRED_COUNT,
    SEEN,
    SEPARATOR,
)
from banister.engine.earley.states import NO_STATE
from banister.engine.lexer.nodes import ENDS, FLAGS, SHORTEST
from banister.engine.masks import reading
from banister.engine.parser import Parser
from banister.engine.runtime.heap import FAR, Full
from banister.engine.search import agenda, chart
from banister.engine.search.agenda import (
    BAG_ENDS,
    BAG_OPENS,
    EXACT,
    FORGETFUL,
    PLACED,
    SPACED,
    WALKED,
    WROTE,
)
from banister.engine.search.closures import BACK, LAST_BYTE
from banister.errors import LimitExceeded

HOLE = None
_MOST_WORK = 1 << 30  # Work is counted in one word.


class Slots(NamedTuple):
    """A run of `size` tokens, or of at most that many."""

    size: int
    optional: bool = False


Template = Sequence[bytes | Slots | None]
# For each hole, its bytes; for each run of slots, its tokens.
Filling = list[list[int]]


class Effort(NamedTuple):
    """How hard to search, and for what.

    A terminal that a filling has written in swallows the given punctuation that it goes on over.
    Making that dear, or limiting it, keeps given code out of new comments and strings.
    """

    work: int
    swallow_price: int = 2
    swallow_limit: int = FAR
    focus: int = FAR  # The number of the gap near which the difficulty is known to lie.


class Relaxation(NamedTuple):
    """A looser form of the rules, as `agenda` describes them."""

    kind: int
    suspects: int = 0


_EXACTLY, FORGETFULLY = Relaxation(EXACT), Relaxation(FORGETFUL)


class Verdict(enum.Enum):
    IMPOSSIBLE = chart.IMPOSSIBLE
    UNDECIDED = chart.UNDECIDED


def work_limit() -> int:
    """The most chart entries that one question may try."""
    return int(os.environ.get("BANISTER_WORK_LIMIT", 5_000_000))


def out_of_work(question: str) -> LimitExceeded:
    return LimitExceeded(
        f"could not decide {question} within the work limit of {work_limit():,}; "
        "raise it with BANISTER_WORK_LIMIT, and if need be BANISTER_MEMORY_MB too"
    )


def search(
    parser: Parser, state: int, template: Template, effort: Effort, trie: int = 0
) -> Filling | Verdict:
    """A filling that takes the text from `state` to a valid end."""
    steps, gap_at = _steps(template)
    focus = next((step for step, gap in gap_at.items() if gap >= effort.focus), -1)
    trace = _run(parser, state, steps, effort._replace(focus=focus), trie, _EXACTLY)
    if isinstance(trace, Verdict):
        return trace
    filling: Filling = [[] for piece in template if not isinstance(piece, bytes)]
    owed: list[list[bytes]] = []
    blanks = []
    for row in range(len(trace) - 3, -1, -3):
        step, label, value = trace[row : row + 3]
        if label == WROTE:
            filling[gap_at[step]].append(value)
        elif label == WALKED:
            filling[gap_at[step]] += _bytes_of_way(parser, value)
        elif label == BAG_OPENS:
            owed.append(_placeholder_texts(parser, value, _count_placeholders(trace, row)))
        elif label == PLACED:
            filling[gap_at[step]] += owed[-1].pop()
        elif label == BAG_ENDS:
            owed.pop()
        elif label >= SPACED:
            blanks.append((step, len(filling[gap_at[step]]), label - SPACED, value))
    for step, offset, blank, guard in reversed(blanks):
        text = filling[gap_at[step]]
        following = text[offset : offset + 1] or steps[step + 1 : step + 2]
        if not following:
            needless = parser.workspace.words[guard + FLAGS] & ENDS != 0
        else:
            byte = following[0]
            needless = byte < agenda.HOLE and parser.workspace.call(reading.passes, guard, byte)
        if not needless:
            text.insert(offset, blank)
    return filling


def refutes(
    parser: Parser,
    state: int,
    template: Template,
    work: int,
    trie: int = 0,
    how: Relaxation = FORGETFULLY,
) -> bool:
    """Whether the template has no filling even under a relaxed form of the rules."""
    trace = _run(parser, state, _steps(template)[0], Effort(work, focus=-1), trie, how)
    return trace is Verdict.IMPOSSIBLE


def shortest_ending(parser: Parser, state: int) -> bytes | None:
    """A short text that the rules let end the text so far, or None if there is none."""
    key = (shortest_ending, state)
    if key not in parser.memory:
        found = search(parser, state, [HOLE], Effort(work_limit()))
        if found is Verdict.UNDECIDED:
            raise out_of_work("how the text can end")
        parser.memory[key] = None if isinstance(found, Verdict) else bytes(found[0])
    return cast(bytes | None, parser.memory[key])


def _steps(template: Template) -> tuple["array[int]", dict[int, int]]:
    """The chart's input, and the number of the gap to which each step that is no byte belongs."""
    steps, gap_at, gap = array("i"), {}, 0
    for piece in template:
        if isinstance(piece, bytes):
            steps.extend(piece)
            continue
        start = len(steps)
        if piece is HOLE and steps and steps[-1] == agenda.HOLE:
            pass  # Holes with nothing between them are one hole.
        elif piece is HOLE:
            steps.append(agenda.HOLE)
        else:
            kind = agenda.OPTIONAL + start + piece.size if piece.optional else agenda.SLOT
            steps.extend([kind] * piece.size)
        gap_at.update(dict.fromkeys(range(start, len(steps)), gap))
        gap += 1
    return steps, gap_at


def _run(
    parser: Parser, state: int, steps: "array[int]", effort: Effort, trie: int, how: Relaxation
) -> list[int] | Verdict:
    if state == NO_STATE:
        return Verdict.IMPOSSIBLE
    return run_chart(parser, effort, trie, chart.search, (state, steps, len(steps)), how)


def run_chart(
    parser: Parser,
    effort: Effort,
    trie: int,
    entry: Callable[..., int],
    given: tuple[Any, ...],
    how: Relaxation = _EXACTLY,
) -> list[int] | Verdict:
    """The list that a searching entry returns. The scratch heap grows until it has room."""
    workspace = parser.workspace
    with workspace.lock:
        try:
            while True:
                s = workspace.scratch.words
                s[agenda.TRIE], s[agenda.GRAMMAR] = trie, parser.grammar
                s[agenda.RELAXED], s[agenda.SUSPECTS] = how
                work, s[agenda.SWALLOW_PRICE], s[agenda.SWALLOW_LIMIT], s[agenda.FOCUS] = effort
                try:
                    found = workspace.call(entry, s, *given, min(work, _MOST_WORK))
                    return Verdict(found) if found < 0 else workspace.scratch.read(found)
                except Full:
                    if not workspace.grow_scratch():
                        return Verdict.UNDECIDED
        finally:
            workspace.trim_scratch()


def _bytes_of_way(parser: Parser, way: int) -> list[int]:
    m, text = parser.workspace.words, []
    while m[way + BACK]:
        text.append(m[way + LAST_BYTE])
        way -= m[way + BACK]
    return text[::-1]


def _count_placeholders(trace: list[int], opening: int) -> int:
    """The placeholders of the bag that opens at this row. Its last point may count only to one."""
    count, depth, row = 0, 1, opening
    while depth:
        row -= 3
        depth += (trace[row + 1] == BAG_OPENS) - (trace[row + 1] == BAG_ENDS)
        count += depth == 1 and trace[row + 1] == PLACED
    return count


def _placeholder_texts(parser: Parser, point: int, placeholders: int) -> list[bytes]:
    """A text for each placeholder of the bag that ends at `point`: what is missing, or cheapest."""
    m = parser.workspace.words
    bag = m[point + BAG]
    symbols = parser.workspace.read(bag)[MEMBERS - 1 :]
    unseen = [
        member
        for member, symbol in enumerate(symbols)
        if not m[point + SEEN + member // 32] >> member % 32 & 1 and m[symbol + SHORTEST] < FAR
    ]
    chosen = [member for member in unseen if 0 < member <= m[bag + REQUIRED_COUNT]]
    wanted = max(placeholders, m[bag + LEAST] - m[point + COUNT])
    # Members with names of their own come before the repeatable one, whose copies may clash.
    spare = sorted(set(unseen) - set(chosen), key=lambda i: (i == 0, m[symbols[i] + SHORTEST]))
    chosen += spare[: max(wanted - len(chosen), 0)]
    chosen += [0] * (wanted - len(chosen))
    texts = [_shortest_text(parser, symbols[member]) for member in chosen]
    together = len(texts) - placeholders + 1
    separator = _shortest_text(parser, m[bag + SEPARATOR]) if together > 1 else b""
    return [*texts[together:], separator.join(texts[:together])]


def _shortest_text(parser: Parser, symbol: int) -> bytes:
    key = (_shortest_text, symbol)
    if key not in parser.memory:
        parser.memory[key] = shortest_ending(parser, parser.workspace.call(reading.begin, symbol))
    return cast(bytes, parser.memory[key])
