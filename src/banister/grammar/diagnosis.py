"""Says where a text goes wrong, and what could have stood there."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import groupby

from banister.engine.earley.states import NO_STATE
from banister.engine.infill.holes import fill_holes, fill_tidily, first_line
from banister.engine.parser import Parser
from banister.errors import point_at

_HOLE_MARK = "□".encode()
_MOST_SHOWN = 12


def state_after(parser: Parser, head: bytes) -> int:
    """The state after the start of a text; none if the rules' watch refuses it already."""
    state, watch = parser.read(parser.start, head), parser.watch
    if state != NO_STATE and watch and watch.after(watch.start, head) is None:
        return NO_STATE
    return state


def diagnose(parser: Parser, fragments: Sequence[bytes], is_code: bool = False) -> str | None:
    head, *rest = fragments
    state = parser.read(parser.start, head)
    if parser.start == NO_STATE:
        return "no text at all meets the constraint"
    if state == NO_STATE or not (rest or parser.is_accepting(state)):
        # Back to the start of the character, since the caret counts characters.
        good = head[: parser.readable(parser.start, head)].decode(errors="ignore")
        text = _HOLE_MARK.join(fragments).decode(errors="replace")
        found = repr(text[len(good)]) if state == NO_STATE else "the end of the text"
        expected = _expected(parser, parser.read(parser.start, good.encode()))
        return point_at(text, len(good), f"found {found}, expected {expected}")
    if not rest:
        return parser.objection(head)
    if state_after(parser, head) == NO_STATE:
        [ending] = fill_holes(parser, state, [b""]) or [b""]
        return parser.objection(head + ending)
    if fill_holes(parser, state, rest) is not None:
        return None
    # In code, a comment that a hole opens would put off any slip until the end of the text.
    return (is_code and hidden_slip(parser, fragments)) or _blame(parser, state, fragments)


def hidden_slip(parser: Parser, fragments: Sequence[bytes]) -> str | None:
    """The place in code with holes that is valid only if a filling hides it, if at all."""
    state = parser.read(parser.start, fragments[0])
    if fill_tidily(parser, state, fragments[1:]) is not None:
        return None
    # Hole by hole, since the more text is open, the more a filling saves by hiding it.
    index = 1
    while index < len(fragments) - 1 and (after := _past(parser, state, fragments[index])):
        state, index = after, index + 1
    if index == len(fragments) - 1 and fill_tidily(parser, state, fragments[-1:]) is not None:
        return None
    return _at_fault(fragments, index, lambda start: not _past(parser, state, start))


def _past(parser: Parser, state: int, text: bytes) -> int:
    """The state after a hole that hides nothing, and then `text`."""
    for seen in first_line(text), text:
        fills = fill_tidily(parser, state, [seen, b""])
        if fills and (after := parser.read(state, fills[0] + text)):
            return after
    return NO_STATE


def _blame(parser: Parser, state: int, fragments: Sequence[bytes]) -> str:
    """Find the first fragment, and the first character of it, that no filling leads up to."""

    def is_dead(given: Sequence[bytes]) -> bool:
        return fill_holes(parser, state, [*given, b""]) is None

    last = len(fragments) - 1
    index = bisect_left(range(last), True, lo=1, key=lambda end: is_dead(fragments[1 : end + 1]))
    return _at_fault(fragments, index, lambda start: is_dead([*fragments[1:index], start]))


def _at_fault(fragments: Sequence[bytes], index: int, is_dead: Callable[[bytes], bool]) -> str:
    """Points at the end of the shortest start of a fragment that `is_dead`."""
    text = fragments[index].decode(errors="replace")
    offset = bisect_left(range(len(text)), True, key=lambda at: is_dead(text[: at + 1].encode()))
    before = _HOLE_MARK.join([*fragments[:index], b""]).decode(errors="replace")
    what = repr(text[offset]) if offset < len(text) else "the end of the text"
    return point_at(
        _HOLE_MARK.join(fragments).decode(errors="replace"),
        len(before) + offset,
        f"fragment {index + 1} of {len(fragments)} is at fault: however the holes before it are "
        f"filled, {what} cannot stand here",
    )


def _expected(parser: Parser, state: int) -> str:
    options = parser.next_states(state)
    visible = [byte for byte in options if 32 < byte < 127]
    names = []
    for _, group in groupby(enumerate(visible), lambda pair: pair[1] - pair[0]):
        run = [chr(byte) for _, byte in group]
        if len(run) > 3:
            names.append(f"{run[0]!r} to {run[-1]!r}")
        else:
            for char in run:
                forced = parser.forced(options[ord(char)])[:30].decode(errors="ignore")
                names.append(repr(char + forced))
    if any(byte >= 128 for byte in options):
        names.append("a character beyond ASCII")
    if not names:
        names = [repr(chr(byte)) for byte in options]
    if len(names) > _MOST_SHOWN:
        names[_MOST_SHOWN:] = ["others"]
    if parser.is_accepting(state):
        names.append("the end of the text")
    return " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]])) or "nothing"
