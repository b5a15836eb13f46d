"""The terminal for the text between the constrained parts."""

from collections.abc import Iterable
from functools import lru_cache

from banister.deadlines import check_deadline
from banister.engine import regex as rx
from banister.engine.regex import Regex
from banister.grammar.pattern import classes


def free_text(without: Iterable[str] = (), before: str = "", most: int | None = None) -> Regex:
    """Any text that holds none of `without`, and at most `most` characters.

    None of those may start in the text and end in `before` either, were that to follow.
    """
    check_deadline()
    barred = frozenset(filter(None, without))
    cuts = ((text[:at], text[at:]) for text in barred for at in range(1, len(text)))
    endings = frozenset(start for start, rest in cuts if before.startswith(rest))
    return _terminal(barred, endings, most)


# Equal texts are one terminal, which the lexer then reads once.
@lru_cache(maxsize=64)
def _terminal(barred: frozenset[str], endings: frozenset[str], most: int | None) -> Regex:
    text = rx.Repeat(rx.characters(classes.EVERY), 0, most)
    if not barred:
        return text
    within = rx.Concat((rx.one_of(each.encode() for each in barred), rx.ANYTHING))
    last = rx.one_of(each.encode() for each in endings)
    return rx.without(text, rx.Concat((rx.ANYTHING, rx.Union((within, last)))))
