"""What the parsers of GBNF and of Lark's notation share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lark import Token
from lark.exceptions import UnexpectedInput, UnexpectedToken
from lark.lark import PostLex

from banister.deadlines import check_deadline
from banister.engine.rules import Body, Call, Loop
from banister.errors import GrammarError
from banister.grammar import limits
from banister.grammar.composition.tokens import AnyTokens, read_reference

SPECIAL_TOKEN = "expected a token's name or id in angle brackets, such as <|end|> or <[7]>"
_SIGNS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


class Punctual(PostLex):
    """Checks the call's deadline at each token that Lark reads."""

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        for token in stream:
            check_deadline()
            yield token


def clean_source(text: str) -> str:
    """`text` without a byte-order mark and with plain line feeds."""
    if not isinstance(text, str):
        raise GrammarError(f"expected the grammar's text, not {type(text).__name__}")
    limits.enforce("MAX_GRAMMAR_LENGTH", len(text), "the grammar has too many characters")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def count_bounds(text: str, tokens: Sequence[Token]) -> tuple[int, int | None]:
    """The least and most rounds that a sign, a count in braces, or one or two numbers ask for."""
    written, place = ",".join(tokens), tokens[0].start_pos or 0
    if written in _SIGNS:
        return _SIGNS[written]
    counts = [count.strip() for count in written.strip("{}").split(",")]
    if max(map(len, counts)) > 10:
        raise GrammarError.at(text, place, "the repetition number is too large")
    least, most = int(counts[0] or 0), int(counts[-1]) if counts[-1] else None
    if least < 0 or (most is not None and most < least):
        raise GrammarError.at(text, place, "expected counts from 0 up, the smaller count first")
    return least, most


def token_reference(text: str, written: Token, rounds: tuple[int, int | None] = (1, 1)) -> Body:
    """A token in angle brackets, perhaps after a `!`, that is repeated for so many `rounds`.

    A run of negated ones is a single reference, since rules cannot count tokens.
    """
    try:
        tokens, negated = read_reference(written.removeprefix("!"))
    except GrammarError as error:
        raise GrammarError.at(text, written.start_pos or 0, str(error)) from None
    if negated == written.startswith("!"):
        return Call(tokens) if rounds == (1, 1) else Loop(Call(tokens), *rounds)
    if rounds not in ((0, None), (1, None)):
        problem = "a negated or wildcard token is supported only right before * or +"
        raise GrammarError.at(text, written.start_pos or 0, problem)
    return Call(AnyTokens(tokens, rounds[0]))


def lone_token(node: Any) -> Token | None:
    """The token in angle brackets that is all of a tree, parentheses aside."""
    while (
        not isinstance(node, Token) and node.data in ("choice", "chain") and len(node.children) == 1
    ):
        [node] = node.children
    return node if isinstance(node, Token) and node.type == "SPECIAL" else None


def syntax_error(
    text: str, error: UnexpectedInput, names: Mapping[str, str], openers: Mapping[str, str]
) -> GrammarError:
    """Lark's complaint about `text` in plain words.

    `names` describes the kinds of token worth expecting, and `openers` says what is wrong when no
    token can be read at a character, or a closing parenthesis is out of place.
    """
    place = error.pos_in_stream or 0
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        place = len(text)
    if place >= len(text.rstrip()):
        place = len(text.rstrip())
    elif text[place] in openers and (not isinstance(error, UnexpectedToken) or error.token == ")"):
        return GrammarError.at(text, place, openers[text[place]])
    kinds = error.interactive_parser.accepts()  # type: ignore[union-attr, no-untyped-call, unused-ignore]
    *others, last = list(dict.fromkeys(names[kind] for kind in names if kind in kinds)) or [
        "no more"
    ]
    return GrammarError.at(
        text, place, f"expected {', '.join(others)}{' or ' * bool(others)}{last}"
    )
