"""Constraints that list their texts."""

from collections.abc import Iterable

from banister.engine.regex import one_of
from banister.engine.rules import Rules
from banister.errors import GrammarError
from banister.grammar import limits


def choice_rules(options: Iterable[str]) -> Rules:
    """Exactly one of `options`."""
    return _listed(texts_of(options, "option"))


def name_rules(names: Iterable[str]) -> Rules:
    """Exactly one of these dotted names."""
    texts = texts_of(names, "name")
    for name in texts:
        if name.split() != [name]:
            raise GrammarError(f"expected a dotted name without blanks, not {name!r}")
    return _listed(texts)


def texts_of(items: Iterable[str], noun: str) -> list[str]:
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise GrammarError(f"expected a list of {noun}s, not one {type(items).__name__}")
    texts = list(items)
    if not texts:
        raise GrammarError(f"expected at least one {noun}")
    for text in texts:
        if not isinstance(text, str):
            raise GrammarError(f"expected each {noun} to be a str, not {text!r}")
    limits.enforce("MAX_CHOICES_LENGTH", sum(map(len, texts)), f"the {noun}s are too long in all")
    return texts


def _listed(texts: list[str]) -> Rules:
    try:
        return Rules(one_of([text.encode() for text in texts]), {}, separable=True)
    except UnicodeEncodeError as error:
        raise GrammarError(f"{error.object!r} holds a lone surrogate, which is no text") from None
