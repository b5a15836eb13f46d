"""Runs the chart on a template, a text with holes and slots, and reads off the filling."""

from array import array
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

from banister.deadlines import check_deadline
from banister.engine.earley.dotted_rules import BagRule, Dotted
from banister.engine.earley.states import NO_STATE
from banister.engine.lexer.nodes import SHORTEST, Flag, Node
from banister.engine.masks import reading
from banister.engine.parser import Parser
from banister.engine.runtime.heap import FAR, Full
from banister.engine.runtime.memory import scratch_heap
from banister.engine.search import chart
from banister.engine.search.closures import Path
from banister.engine.search.effort import Effort, Verdict, out_of_work, work_limit
from banister.engine.search.layout import Label, Relax, Search, Step
from banister.errors import LimitExceeded

HOLE = None
_LONGEST_FILLING = 2_000_000
_MOST_WORK = 1 << 30  # Work is counted in one word.


class SlotRun(NamedTuple):
    """A run of `size` tokens, or of at most that many."""

    size: int
    optional: bool = False


Template = Sequence[bytes | SlotRun | None]
# For each hole, its bytes; for each run of slots, its tokens.
Filling = list[list[int]]


def search(
    parser: Parser, state: int, template: Template, effort: Effort, trie: int = 0
) -> Filling | Verdict:
    """A filling that takes the text from `state` to a valid end."""
    steps, gap_at = _steps(template)
    focus = next((step for step, gap in gap_at.items() if gap >= effort.focus), -1)
    trace = _run(parser, state, steps, effort._replace(focus=focus), trie)
    if isinstance(trace, Verdict):
        return trace
    filling: Filling = [[] for piece in template if not isinstance(piece, bytes)]
    owed: list[list[bytes]] = []
    blanks = []
    for row in range(len(trace) - 3, -1, -3):
        check_deadline()
        step, label, value = trace[row : row + 3]
        if label == Label.WROTE:
            filling[gap_at[step]].append(value)
        elif label == Label.WALKED:
            filling[gap_at[step]] += _bytes_of_path(parser, value)
            _require_short(len(filling[gap_at[step]]))
        elif label == Label.BAG_OPENS:
            owed.append(_placeholder_texts(parser, value, _count_placeholders(trace, row)))
        elif label == Label.PLACED:
            filling[gap_at[step]] += owed[-1].pop()
            _require_short(len(filling[gap_at[step]]))
        elif label == Label.BAG_ENDS:
            owed.pop()
        elif label >= Label.SPACED:
            blanks.append((step, len(filling[gap_at[step]]), label - Label.SPACED, value))
    for step, offset, blank, guard in reversed(blanks):
        text = filling[gap_at[step]]
        following = text[offset : offset + 1] or steps[step + 1 : step + 2]
        if not following:
            needless = parser.workspace.words[guard + Node.FLAGS] & Flag.ENDS != 0
        else:
            byte = following[0]
            needless = byte < Step.HOLE and parser.workspace.call(reading.passes, guard, byte)
        if not needless:
            text.insert(offset, blank)
    return filling


def refutes(
    parser: Parser, state: int, template: Template, work: int, trie: int = 0, suspects: int = -1
) -> bool:
    """Whether even a relaxed search fails: a forgetful one, or with `suspects` a coarse one."""
    relax = Relax.FORGETFUL if suspects < 0 else Relax.COARSE
    effort = Effort(work, focus=-1, relax=relax, suspects=max(suspects, 0))
    return _run(parser, state, _steps(template)[0], effort, trie) is Verdict.IMPOSSIBLE


def shortest_ending(parser: Parser, state: int) -> bytes | None:
    """A short text that the rules let end the text so far, or None if there is none."""
    key = (shortest_ending, state)
    if key not in parser.cache:
        found = search(parser, state, [HOLE], Effort(work_limit()))
        if found is Verdict.UNDECIDED:
            raise out_of_work("how the text can end")
        parser.cache[key] = None if isinstance(found, Verdict) else bytes(found[0])
    return cast(bytes | None, parser.cache[key])


def _steps(template: Template) -> tuple["array[int]", dict[int, int]]:
    """The chart's input, and the number of the gap to which each step that is no byte belongs."""
    steps, gap_at, gap = array("i"), {}, 0
    for piece in template:
        if isinstance(piece, bytes):
            steps.extend(piece)
            continue
        start = len(steps)
        if piece is HOLE and steps and steps[-1] == Step.HOLE:
            pass  # Holes with nothing between them are one hole.
        elif piece is HOLE:
            steps.append(Step.HOLE)
        else:
            kind = Step.OPTIONAL + start + piece.size if piece.optional else Step.SLOT
            steps.extend([kind] * piece.size)
        gap_at.update(dict.fromkeys(range(start, len(steps)), gap))
        gap += 1
    return steps, gap_at


def _run(
    parser: Parser, state: int, steps: "array[int]", effort: Effort, trie: int
) -> list[int] | Verdict:
    if state == NO_STATE:
        return Verdict.IMPOSSIBLE
    return run_chart(parser, effort, trie, chart.search, (state, steps, len(steps)))


def run_chart(
    parser: Parser, effort: Effort, trie: int, entry: Callable[..., int], given: tuple[Any, ...]
) -> list[int] | Verdict:
    """The list that a searching entry returns. The scratch heap grows until it has room."""
    with scratch_heap() as scratch:
        while True:
            s = scratch.heap.words
            s[Search.TRIE], s[Search.GRAMMAR] = trie, parser.grammar
            s[Search.COMMENTS], s[Search.BEAM] = effort.comments, effort.beam
            s[Search.KEYS_DIFFER] = parser.twins is not None
            s[Search.RELAXED], s[Search.SUSPECTS] = effort.relax, effort.suspects
            work, s[Search.SWALLOW_PRICE], s[Search.SWALLOW_LIMIT], s[Search.FOCUS] = effort[:4]
            try:
                found = parser.workspace.call(entry, s, *given, min(work, _MOST_WORK))
                parser.work_done += s[Search.WORK]
                if found < 0:
                    return Verdict(found)
                _require_short(s[found] // 3)
                return scratch.heap.read(found)
            except Full:
                if not scratch.grow():
                    return Verdict.UNDECIDED


def _require_short(length: int) -> None:
    """A few rules that double can ask for a text that no memory holds."""
    if length > _LONGEST_FILLING:
        raise LimitExceeded(
            f"the constraint needs a text of over {_LONGEST_FILLING:,} bytes, which is the most "
            "that a search writes; lower its least counts"
        )


def _bytes_of_path(parser: Parser, path: int) -> list[int]:
    m, text = parser.workspace.words, []
    while m[path + Path.BACK]:
        text.append(m[path + Path.LAST_BYTE])
        path -= m[path + Path.BACK]
    return text[::-1]


def _count_placeholders(trace: list[int], opening: int) -> int:
    """The placeholders of the bag that opens at this row. The dotted bag may count only to one."""
    count, depth, row = 0, 1, opening
    while depth:
        row -= 3
        depth += (trace[row + 1] == Label.BAG_OPENS) - (trace[row + 1] == Label.BAG_ENDS)
        count += depth == 1 and trace[row + 1] == Label.PLACED
    return count


def _placeholder_texts(parser: Parser, dotted: int, placeholders: int) -> list[bytes]:
    """A text for each placeholder of the bag that ends at `dotted`: those missing, or cheapest."""
    m = parser.workspace.words
    _require_short(m[dotted + SHORTEST])
    bag = m[dotted + Dotted.BAG]
    symbols = parser.workspace.read(bag)[BagRule.MEMBERS - 1 :]
    unseen = [
        member
        for member, symbol in enumerate(symbols)
        if not m[dotted + Dotted.SEEN + member // 32] >> member % 32 & 1
        and m[symbol + SHORTEST] < FAR
    ]
    chosen = [member for member in unseen if 0 < member <= m[bag + BagRule.REQUIRED]]
    wanted = max(placeholders, m[bag + BagRule.LEAST] - m[dotted + Dotted.COUNT])
    # Members with names of their own come before the repeatable one, whose copies may clash.
    spare = sorted(set(unseen) - set(chosen), key=lambda i: (i == 0, m[symbols[i] + SHORTEST]))
    chosen += spare[: max(wanted - len(chosen), 0)]
    chosen += [0] * (wanted - len(chosen))
    texts = [_shortest_text(parser, symbols[member]) for member in chosen]
    together = len(texts) - placeholders + 1
    separator = _shortest_text(parser, m[bag + BagRule.SEPARATOR]) if together > 1 else b""
    return [*texts[together:], separator.join(texts[:together])]


def _shortest_text(parser: Parser, symbol: int) -> bytes:
    check_deadline()
    key = (_shortest_text, symbol)
    if key not in parser.cache:
        parser.cache[key] = shortest_ending(parser, parser.workspace.call(reading.begin, symbol))
    return cast(bytes, parser.cache[key])
