"""Writing within a token budget: a token is taken only if a closing is known that still fits.

A closing is a list of tokens after which the text is valid. Those who cannot go back ask for one
that passes the grammar's late rules as well (`late`).
"""

from array import array
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto

from banister.engine.infill.routes import Route
from banister.engine.matcher import Matcher
from banister.errors import LimitExceeded, Unsatisfiable

# A closing of more tokens is kept as a route. It is then not always the shortest there is.
_LONG = 256


class Refusal(Enum):
    INVALID = auto()
    TOO_LONG = auto()
    UNDECIDED = auto()


def first_closing(matcher: Matcher, budget: int, option: str, late: bool = False) -> list[int]:
    """A closing within `budget`, or an error that says whether raising `option` would help."""
    if (closing := closing_of(matcher, budget, late)) is not None:
        return closing
    if (closing := roomier_closing(matcher)) is None:
        raise Unsatisfiable("the model's tokens cannot spell any valid text")
    raise Unsatisfiable(
        f"no valid text fits in {budget} tokens; {option}={len(closing)} would be enough"
    )


def first_route(matcher: Matcher, budget: int, option: str) -> Sequence[int]:
    """`first_closing`, for a walk: where items must differ, it leaves them the room to do so."""
    closing = first_closing(matcher, budget, option)
    route = matcher.route_without_twins(closing)
    return route if route and len(route) <= budget else _kept(matcher, closing)


def closing_after(
    matcher: Matcher, token: int, known: Sequence[int], left: int, late: bool = False
) -> Sequence[int] | Refusal:
    """A closing of at most `left` tokens after `token`, before which `known` was one."""
    if left < 0:
        return Refusal.TOO_LONG
    if known and known[0] == token:
        if isinstance(known, Route):
            return known.rest
        # A view, since a copy for each step along a long closing would take quadratic memory.
        return (known if isinstance(known, memoryview) else memoryview(array("i", known)))[1:]
    if (route := route_like(matcher, known)) is not None:
        return route if len(route) <= left else Refusal.UNDECIDED
    closing = None if late else matcher.closing_like(known)
    try:
        if closing is None or len(closing) > left:
            closing = closing_of(matcher, left, late)
    except LimitExceeded:
        return Refusal.UNDECIDED
    if closing is None:
        return Refusal.INVALID if roomier_closing(matcher) is None else Refusal.TOO_LONG
    return closing if late else _kept(matcher, closing)


def route_like(matcher: Matcher, known: Sequence[int]) -> Route | None:
    """A closing that shares its end with `known`, where a search for a new one would be worse."""
    if isinstance(known, Route) and (len(known) > _LONG or known.routes.are_late):
        return known.routes.starting_at(matcher.state)
    return None


def _kept(matcher: Matcher, closing: list[int]) -> Sequence[int]:
    return matcher.route(closing) if len(closing) > _LONG else closing


def closing_of(matcher: Matcher, budget: int | None = None, late: bool = False) -> list[int] | None:
    return (matcher if late else matcher.moved_to(matcher.state)).closing(budget)


def roomier_closing(matcher: Matcher) -> list[int] | None:
    """After a budget proved too small: a longer closing, or None if the tokens spell none known."""
    with suppress(LimitExceeded):
        return closing_of(matcher)
    return None
