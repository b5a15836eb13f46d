"""Builds an outline from Python objects. A `str` is that text, and a `Grammar` its texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from banister.deadlines import check_deadline
from banister.engine import regex as rx
from banister.engine.regex import Regex
from banister.engine.rules import Body, Call, Chain, Choice, Loop, Rules
from banister.grammar import limits
from banister.grammar.composition.assembly import Inner
from banister.grammar.composition.tokens import Markup, Reference, Tokens, listed
from banister.grammar.pattern import classes

__all__ = ["Markup", "OneOf", "Part", "Repeated", "Series", "Text", "Token", "outline_of"]


class Series:
    """The parts in order."""

    def __init__(self, *parts: "Part") -> None:
        self.parts = parts


class OneOf:
    def __init__(self, *parts: "Part") -> None:
        self.parts = parts


@dataclass(frozen=True, eq=False)
class Repeated:
    part: "Part"
    least: int = 0
    most: int | None = None


class Token:
    """The one token that has this name or id."""

    def __init__(self, token: str | int) -> None:
        self.tokens: Tokens = listed([token])


@dataclass(frozen=True)
class Text:
    """Free text that holds none of `without`, and at most `most` characters.

    With `before`, none of those may start in the text and end in `before`, were that to follow.
    """

    without: Sequence[str] = ()
    before: str = ""
    most: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "without", tuple(self.without))


Part = str | Series | OneOf | Repeated | Token | Text | Reference | Inner


def outline_of(part: Part) -> Rules:
    free_text = cache(_free_text)

    @cache
    def body(part: Part) -> Body:
        check_deadline()
        match part:
            case str():
                return rx.Literal(part.encode())
            case Series():
                return Chain([body(each) for each in part.parts if each not in ("", Markup(""))])
            case OneOf():
                return Choice(list(map(body, part.parts)))
            case Repeated(inner, least, most):
                return Loop(body(inner), least, most)
            case Token():
                return Call(part.tokens)
            case Text(without, before, most):
                barred = frozenset(filter(None, without))
                return free_text(barred, _overlaps(barred, before), most)
        return Call(part)

    with limits.bounded_depth("the grammar"):
        # Not separable: an inner terminal that looks ahead now sees the outer text.
        return Rules(body(part), {}, separable=False)


def _overlaps(barred: frozenset[str], following: str) -> frozenset[str]:
    """The starts of barred texts that `following` would complete."""
    cuts = ((text[:at], text[at:]) for text in barred for at in range(1, len(text)))
    return frozenset(start for start, rest in cuts if following.startswith(rest))


def _free_text(barred: frozenset[str], endings: frozenset[str], most: int | None) -> Regex:
    text = rx.Repeat(rx.characters(classes.EVERY), 0, most)
    if not barred:
        return text
    within = rx.Concat((rx.one_of(each.encode() for each in barred), rx.ANYTHING))
    last = rx.one_of(each.encode() for each in endings)
    return rx.without(text, rx.Concat((rx.ANYTHING, rx.Union((within, last)))))
