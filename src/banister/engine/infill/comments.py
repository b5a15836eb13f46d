"""Keeps given code out of the comments that a filling opens, wherever another filling exists.

A comment is often the shortest way to make a text valid, and never the one that was meant.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, count

from banister.engine.infill.abridging import read_given
from banister.engine.parser import Parser
from banister.engine.search.effort import Effort, Verdict, work_limit
from banister.engine.search.layout import Comments
from banister.engine.search.templates import Filling, Template

_WORD = b"qqqq"
_LONGEST_ESCAPE = 8  # After `\U`.
# Searches a template from the state at hand.
Filler = Callable[[Template, Effort], Filling | Verdict]


def hidden_pieces(
    parser: Parser, state: int, pieces: Iterable[tuple[bool, bytes]], in_new: bool = False
) -> Iterator[int]:
    """Of pieces that are given or else written, the given ones that start in a written comment.

    With `in_new`, a comment that is open in `state` counts as written.
    """
    follows_fill = False
    for index, (is_given, text) in enumerate(pieces):
        before, state = state, read_given(parser, state, text)
        code = text.lstrip()
        if not is_given:
            in_new = parser.in_comment(state) if in_new else opens_comment(parser, before, state)
        else:
            blanks = text[: len(text) - len(code)]
            in_new = in_new and parser.in_comment(parser.read(before, blanks))
            if code and (in_new or (follows_fill and _completes_opening(parser, before, text))):
                in_new = False
                yield index
        follows_fill = not is_given if text else follows_fill


def hiding_gaps(
    parser: Parser, state: int, template: Template, fills: Iterable[bytes], in_new: bool = False
) -> set[int]:
    """The gaps after which given text starts in a comment that the fills have opened."""
    fill = iter(fills)
    pieces = [(True, each) if isinstance(each, bytes) else (False, next(fill)) for each in template]
    gaps = list(accumulate(not is_given for is_given, _ in pieces))
    return {gaps[index] - 1 for index in hidden_pieces(parser, state, pieces, in_new)}


def opens_comment(parser: Parser, before: int, after: int) -> bool:
    """Whether `after` is in a comment that `before` is not in."""
    if not parser.in_comment(after):
        return False
    # Within one comment, a word leads all states to the same.
    return not parser.in_comment(before) or parser.read(before, _WORD) != parser.read(after, _WORD)


def _completes_opening(parser: Parser, state: int, text: bytes) -> bool:
    """Whether the text starts in a comment only if it joins what is before, as `/` after `/`."""
    start = text[:_LONGEST_ESCAPE].partition(b"\n")[0]
    joins = parser.in_comment(parser.read(state, start)) and not parser.in_comment(state)
    return joins and not parser.in_comment(parser.read(state, b" " + start))


def uncommented(
    parser: Parser,
    state: int,
    template: Template,
    filling: Filling,
    filler: Filler,
    spell: Callable[[list[int]], bytes] = bytes,
    in_new: bool = False,
) -> Filling:
    """The filling, or one in which fewer gaps hide given text: none if that can be found."""

    def attempt(kept: set[int], effort: Effort) -> Filling | None:
        """Another filling, with the `kept` gaps filled as they are."""
        gaps = count()
        trial = [
            spell(filling[gap])
            if not isinstance(piece, bytes) and (gap := next(gaps)) in kept
            else piece
            for piece in template
        ]
        found = filler(trial, effort)
        if isinstance(found, Verdict):
            return None
        fills = iter(found)
        return [fill if gap in kept else next(fills) for gap, fill in enumerate(filling)]

    def hiding() -> set[int]:
        return hiding_gaps(parser, state, template, map(spell, filling), in_new)

    if not hiding():
        return filling
    work, bar = work_limit() // 16, Comments.BARRED_FROM_START if in_new else Comments.BARRED
    if clean := attempt(set(), Effort(work, comments=bar)):
        return clean
    # Some text can only be a comment. Hide as little else as may be, then free each gap on its own.
    filling = attempt(set(), Effort(work, swallow_price=8, comments=Comments.PRICED)) or filling
    gaps = hiding()
    for gap in sorted(gaps) if len(gaps) > 1 else ():
        kept = hiding() - {gap}
        effort = Effort(work // len(gaps), comments=Comments.BARRED if 0 in kept else bar)
        filling = attempt(kept, effort) or filling
    return filling
