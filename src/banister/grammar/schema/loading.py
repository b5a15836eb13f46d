"""What users hand over as a schema: a dict, a bool, JSON text, or a type that Pydantic knows."""

import json
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from banister.errors import GrammarError
from banister.grammar import limits

if TYPE_CHECKING:
    from banister.grammar.schema.typed.parser import TypedParser

Schema = dict[str, Any] | bool


def whole_number(digits: str) -> int:
    """`int` alone refuses more than a few thousand digits."""
    return int(digits if len(digits) < 600 else Decimal(digits))


def parse_json(text: str) -> Any:
    with limits.bounded_depth("the text"):
        return json.loads(text, parse_int=whole_number)


def load(source: Any, parse_float: type = float) -> "tuple[Schema, TypedParser | None]":
    """The plain schema of `source`, and the parser of its values if it is a type."""
    if isinstance(source, str | bytes):
        source = _from_text(source, parse_float)
        if not isinstance(source, dict | bool):
            raise GrammarError(f"expected a schema, found {source!r:.60}", path="#")
    if isinstance(source, dict | bool):
        return source, None
    # Pydantic is slow to import.
    from banister.grammar.schema.typed.parser import TypedParser

    parser = TypedParser(source)
    return parser.schema(), parser


def _from_text(source: str | bytes, parse_float: type) -> Any:
    try:
        text = (source if isinstance(source, bytes) else source.encode()).decode("utf-8-sig")
        with limits.bounded_depth("the schema"):
            return json.loads(text, parse_float=parse_float, parse_int=whole_number)
    except UnicodeError as error:
        raise GrammarError(f"the schema is not UTF-8 text: {error}") from None
    except json.JSONDecodeError as error:
        raise GrammarError.at(text, error.pos, f"the schema is not JSON: {error.msg}") from None
