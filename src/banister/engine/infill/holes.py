"""Texts with holes of any length: whether they can be completed, and how."""

import random
from collections.abc import Iterator, Sequence
from functools import partial

from banister.engine.infill.abridging import search_abridged
from banister.engine.infill.bytewise import wander
from banister.engine.infill.comments import hiding_gaps, uncommented
from banister.engine.infill.hints import hinted_fills, joined
from banister.engine.infill.twins import without_twins
from banister.engine.parser import Parser
from banister.engine.search.effort import Effort, Verdict, out_of_work, work_limit
from banister.engine.search.layout import Comments
from banister.engine.search.templates import HOLE, Filling, Template, refutes, search
from banister.errors import LimitExceeded

_RANDOM_ATTEMPTS, _FEW_ATTEMPTS = 200, 20
_REFILLED = 3
_VARYING_WORK = 60_000
_NONSENSE = b" * , / ; = , "
_NARROW_BEAM, _WIDER_BEAMS = 2, (16, 256)


def tidily(work: int) -> Effort:
    """Lets a terminal written in a hole take only a little given punctuation, as in `"a□":`."""
    return Effort(work, swallow_limit=2, beam=_NARROW_BEAM)


def hastily(work: int) -> Effort:
    """Takes any filling that is easy to find."""
    return Effort(work, swallow_price=0, beam=_NARROW_BEAM)


def quick_work(template: Template) -> int:
    """Enough work to find most fillings that exist."""
    size = sum(60 * len(piece) if isinstance(piece, bytes) else 10_000 for piece in template)
    return min(size + 10_000, work_limit() // 16)


def fill_holes(
    parser: Parser, state: int, fragments: Sequence[bytes], tidy: bool = False
) -> list[bytes] | None:
    """A short text for the hole before each fragment, going on from `state`; None if none exists.

    With `tidy`, fillings that leave the given text out of new comments and strings come first.
    """
    if not fragments:
        return [] if parser.is_accepting(state) else None
    template = with_holes(fragments)
    work = quick_work(template)
    found: Filling | Verdict = Verdict.UNDECIDED
    if tidy:
        found = search_abridged(parser, state, template, tidily(4 * work))
    if found is Verdict.UNDECIDED:
        found = search_abridged(parser, state, template, hastily(work))
    for beam in _WIDER_BEAMS if parser.has_bags else ():
        if found is Verdict.UNDECIDED:
            found = search_abridged(parser, state, template, Effort(2 * work, beam=beam))
    if found is Verdict.UNDECIDED:
        if any(refutes(parser, state, part, work_limit() // 8) for part in _looser(template)):
            return None
        found = search_abridged(parser, state, template, Effort(work_limit()))
    if found is Verdict.UNDECIDED:
        raise out_of_work("whether the text can be completed")
    if isinstance(found, Verdict):
        return None
    if tidy:
        found = uncommented(parser, state, template, found, partial(search_abridged, parser, state))
    return [bytes(fill) for fill in found]


def fill_tidily(parser: Parser, state: int, fragments: Sequence[bytes]) -> list[bytes] | None:
    """A filling that hides no given text in a comment, string or macro, if the shortest is one."""
    template = with_holes(fragments)
    for effort in Effort(quick_work(template), swallow_limit=0), tidily(4 * quick_work(template)):
        found = search_abridged(parser, state, template, effort._replace(comments=Comments.BARRED))
        if not isinstance(found, Verdict):
            fills = [bytes(fill) for fill in found]
            return None if _opens_free_text(parser, state, fills, fragments) else fills
    return None


def _opens_free_text(
    parser: Parser, state: int, fills: Sequence[bytes], fragments: Sequence[bytes]
) -> bool:
    """Whether a fill opens what takes any text, also on the next line, as a macro's call does."""
    for fill, fragment in zip(fills, fragments, strict=True):
        line = first_line(fragment)
        before, *after = (parser.read(state, text + _NONSENSE) for text in (b"", fill, fill + line))
        if line and all(after) and not before:
            return True
        state = parser.read(state, fill + fragment)
    return False


def first_line(text: bytes) -> bytes:
    return b"".join(text.partition(b"\n")[:2])


def with_holes(fragments: Sequence[bytes]) -> Template:
    return [piece for fragment in fragments for piece in (HOLE, fragment)]


def _looser(template: Template) -> Iterator[Template]:
    """Templates that have a filling if this one has: each fragment alone, then all of them."""
    if len(template) > 2:
        yield [HOLE, template[-1]]
        yield from ([HOLE, fragment, HOLE] for fragment in template[1:-1:2])
    yield template


def _varied(
    parser: Parser,
    state: int,
    fragments: Sequence[bytes],
    fills: list[bytes],
    rng: random.Random,
    length: int,
    may_hide: bool,
) -> list[bytes]:
    """Another filling, with about `length` random bytes first in each hole where that is easy."""
    fills = list(fills)
    for hole, fragment in enumerate(fragments):
        # Only the next few holes are filled again, which keeps each search small.
        stop = min(hole + _REFILLED, len(fragments))
        tail = joined(fills[stop:], fragments[stop:])
        given = [*fragments[hole : stop - 1], fragments[stop - 1] + tail]
        template = with_holes(given)
        effort = tidily(min(quick_work(template), _VARYING_WORK + 4 * len(tail)))
        opening = wander(parser, state, rng, rng.randint(0, 2 * length))
        hidden = hiding_gaps(parser, state, template, fills[hole:stop])
        while opening:
            found = search_abridged(parser, parser.read(state, opening), template, effort)
            if not isinstance(found, Verdict):
                new = [opening + bytes(found[0]), *map(bytes, found[1:])]
                if may_hide or hiding_gaps(parser, state, template, new) <= hidden:
                    fills[hole:stop] = new
                    break
            opening = opening[: len(opening) // 2]
        state = parser.read(state, fills[hole] + fragment)
    return fills


def checked_fillings(
    parser: Parser, head: bytes, state: int, fragments: Sequence[bytes], seed: int | None = None
) -> Iterator[list[bytes]]:
    """Fillings after `head` that also pass the late check: a short one, then random ones.

    It yields nothing only if no filling exists, and raises LimitExceeded when it gives up.
    """
    short = fill_holes(parser, state, fragments, tidy=True)
    if short is None or (parser.dooms and parser.dooms(head)):
        return
    rng, objection = random.Random(seed or 0), None
    attempts = max(_RANDOM_ATTEMPTS // max(len(fragments), 1), _FEW_ATTEMPTS)
    if parser.twins:
        short = _without_repeats(parser, head, state, fragments, short)
        # Chance seldom mends a repeat that is still left.
        attempts = _FEW_ATTEMPTS if parser.twins(head + joined(short, fragments)) else attempts
    for attempt in range(attempts):
        fills = short
        # A random filling that fails the check is not worth an error while the short one may pass.
        if attempt != (0 if seed is None else attempts - 1):
            # The late check may pass only if given text is commented out, so the last few try that.
            may_hide = attempt > attempts * 3 // 4
            fills = _varied(parser, state, fragments, short, rng, 4 + attempt // 4, may_hide)
        mend = without_twins if parser.twins else hinted_fills
        fills = mend(parser, head, state, fragments, fills)
        objection = parser.objection(head + joined(fills, fragments))
        if objection is None:
            yield fills
        if not fragments or (len(fragments) == 1 and _is_sealed(parser, state, fills[0])):
            return
    raise LimitExceeded(
        f"none of {attempts} completions met a rule that no grammar can express"
        f" ({objection}); give more of the text, or another seed"
    )


def _without_repeats(
    parser: Parser, head: bytes, state: int, fragments: Sequence[bytes], fills: list[bytes]
) -> list[bytes]:
    """`fills` varied; or, if given keys repeat, a filling by a search that sees all of those."""
    assert parser.twins
    template = [head, *with_holes(fragments)]
    work = quick_work(template)
    efforts = [tidily(2 * work), *(Effort(2 * work, beam=beam) for beam in _WIDER_BEAMS)]
    fills = without_twins(parser, head, state, fragments, fills)
    while efforts and any(fragments) and parser.twins(head + joined(fills, fragments)):
        found = search(parser, parser.start, template, efforts.pop(0))
        if not isinstance(found, Verdict):
            fills = without_twins(parser, head, state, fragments, list(map(bytes, found)))
    return fills


def _is_sealed(parser: Parser, state: int, fill: bytes) -> bool:
    """Whether the rules allow no text but `fill` after `state`."""
    return parser.forced(state) == fill and not parser.next_states(parser.read(state, fill))
