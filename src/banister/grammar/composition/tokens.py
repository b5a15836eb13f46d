"""The ways in which a grammar refers to a model's tokens. Each is the name of a rule."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from banister.deadlines import check_deadline
from banister.engine import regex as rx
from banister.engine.regex import Ranges, Regex
from banister.engine.vocabulary import Vocabulary
from banister.errors import GrammarError
from banister.grammar.pattern import classes

# What a token stands for in a terminal.
Spell = Callable[[int], bytes]

_NUMBERS = re.compile(r"<\[(?:(\*)|(\^?)(\d{1,10}(?:-\d{1,10})?(?:,\d{1,10}(?:-\d{1,10})?)*))\]>")
_MOST_NUMBERED = 10_000


@dataclass(frozen=True)
class Tokens:
    """One of the tokens with these names, or with ids in these inclusive ranges."""

    names: tuple[str, ...] = ()
    numbers: Ranges = ()

    def __post_init__(self) -> None:
        if sum(high - low + 1 for low, high in self.numbers) > _MOST_NUMBERED:
            raise GrammarError(f"a range may hold at most {_MOST_NUMBERED:,} tokens")

    def unbound(self) -> Regex:
        written = [*self.names, *(f"<[{token}]>" for token in self._numbered())]
        return rx.one_of(name.encode() for name in written)

    def named(self, vocabulary: Vocabulary) -> list[int]:
        tokens = [*(_look_up(name, vocabulary) for name in self.names), *self._numbered()]
        for token in tokens:
            _require_whole(token, vocabulary)
        return tokens

    def inner(self, vocabulary: Vocabulary) -> list[int]:
        return []

    def bound(self, vocabulary: Vocabulary, spell: Spell) -> Regex:
        return rx.one_of(map(spell, self.named(vocabulary)))

    def _numbered(self) -> list[int]:
        check_deadline()
        return [token for low, high in self.numbers for token in range(low, high + 1)]


@dataclass(frozen=True)
class AnyTokens:
    """A run of any tokens but the `excluded` ones, which is empty only if `least` is 0."""

    excluded: Tokens
    least: int = 0

    def unbound(self) -> Regex:
        return rx.Repeat(rx.characters(classes.EVERY), self.least)

    def named(self, vocabulary: Vocabulary) -> list[int]:
        special = [*vocabulary.names, *self.excluded.named(vocabulary)]
        return [token for token in special if token not in vocabulary.end_tokens]

    inner = named

    def bound(self, vocabulary: Vocabulary, spell: Spell) -> Regex:
        others = vocabulary.reserved.difference(self.excluded.named(vocabulary))
        either = rx.Union([rx.characters(classes.EVERY), rx.one_of(map(spell, others))])
        return rx.Repeat(either, self.least)


@dataclass(frozen=True)
class Markup:
    """Text in which the name of a special token stands for that token, as in a chat template."""

    text: str

    def unbound(self) -> Regex:
        return rx.Literal(self.text.encode())

    def named(self, vocabulary: Vocabulary) -> list[int]:
        return _tokens_among(self._pieces(vocabulary))

    def inner(self, vocabulary: Vocabulary) -> list[int]:
        return _tokens_among(self._pieces(vocabulary)[:-1])

    def bound(self, vocabulary: Vocabulary, spell: Spell) -> Regex:
        pieces = self._pieces(vocabulary)
        return rx.Literal(b"".join(spell(p) if isinstance(p, int) else p for p in pieces))

    def _pieces(self, vocabulary: Vocabulary) -> list[bytes | int]:
        ids, names = _special_names(vocabulary)
        return [ids.get(piece, piece) for piece in names.split(self.text.encode()) if piece]


# Each has a terminal for use without a vocabulary (`unbound`) and one for use with it (`bound`).
# `named` lists the tokens that it tells apart from text, and `inner` those that it goes on after.
Reference = Tokens | AnyTokens | Markup


def read_reference(written: str) -> tuple[Tokens, bool]:
    """The tokens of `<name>` or `<[1-5,9]>`, and whether all others are meant, as in `<[^9]>`."""
    if not written.startswith("<["):
        return Tokens((written,)), False
    if not (found := _NUMBERS.fullmatch(written.replace(" ", ""))):
        raise GrammarError("expected token ids such as <[7]>, <[7-9,12]>, <[^7]> or <[*]>")
    if found[1]:
        return Tokens(), True
    ends = [each.split("-") for each in found[3].split(",")]
    spans = tuple((int(each[0]), int(each[-1])) for each in ends)
    if any(low > high for low, high in spans):
        raise GrammarError("expected the lower token id of a range first")
    return Tokens(numbers=spans), bool(found[2])


def listed(tokens: Iterable[int | str]) -> Tokens:
    """From names and ids."""
    given = list(tokens)
    names = tuple(token for token in given if isinstance(token, str))
    return Tokens(names, tuple((token, token) for token in given if isinstance(token, int)))


@lru_cache(maxsize=16)
def _special_names(vocabulary: Vocabulary) -> tuple[dict[bytes, int], re.Pattern[bytes]]:
    """The token of each name, and a pattern that captures the longest."""
    ids = {vocabulary.name(token): token for token in (*vocabulary.names, *vocabulary.reserved)}
    names = b"|".join(map(re.escape, sorted(ids, key=len, reverse=True)))
    return ids, re.compile(b"(%b)" % (names or b"(?!)"))


def _tokens_among(pieces: Sequence[bytes | int]) -> list[int]:
    return [piece for piece in pieces if isinstance(piece, int)]


def _look_up(name: str, vocabulary: Vocabulary) -> int:
    check_deadline()
    data, (ids, _) = name.encode(), _special_names(vocabulary)
    if data in ids:
        return ids[data]
    # Some tokenizers hold their markers, such as <think>, as ordinary tokens.
    if data in vocabulary.tokens:
        return vocabulary.tokens.index(data)
    raise GrammarError(f"the grammar names the token {name}, which the model does not have")


def _require_whole(token: int, vocabulary: Vocabulary) -> None:
    """A named token is kept out of all text, which must remain spellable without it."""
    if not 0 <= token < len(vocabulary):
        raise GrammarError(f"the grammar names token {token}, but the model has {len(vocabulary)}")
    data = vocabulary.name(token)
    if len(data) == 1 or data.decode(errors="ignore").encode() != data:
        raise GrammarError(
            f"the grammar names token {token}, which is the plain text {data!r}; "
            "write that as text, and name only special tokens"
        )
