"""What the readers of grammar files share."""

from collections.abc import Mapping

from lark.exceptions import UnexpectedInput, UnexpectedToken

from banister.errors import GrammarError
from banister.grammar import limits


def clean_source(text: str) -> str:
    """`text` without a byte-order mark and with plain line feeds."""
    if not isinstance(text, str):
        raise GrammarError(f"expected the grammar's text, not {type(text).__name__}")
    limits.enforce("MAX_GRAMMAR_LENGTH", len(text), "the grammar has too many characters")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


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
