"""What users hand over as a schema: a dict, a bool, JSON text, or a type that Pydantic knows."""

import json
import pickle
from collections.abc import Callable
from decimal import Decimal
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from banister.errors import GrammarError
from banister.grammar import limits

if TYPE_CHECKING:
    from pydantic import TypeAdapter

Schema = dict[str, Any] | bool


def whole_number(digits: str) -> int:
    """`int` alone refuses more than a few thousand digits."""
    return int(digits if len(digits) < 600 else Decimal(digits))


def parse_json(text: str) -> Any:
    with limits.bounded_depth("the text"):
        return json.loads(text, parse_int=whole_number)


class TypedParser:
    """Reads JSON as a value of one type."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return _unpickled_parser, (pickle.dumps(self.kind),)
        except (pickle.PicklingError, AttributeError):
            # A class made in a function has no name to go by, and nor do Pydantic's constraints.
            return _unpickled_parser, (import_module("cloudpickle").dumps(self.kind),)

    @cached_property
    def adapter(self) -> "TypeAdapter[Any]":
        from pydantic import TypeAdapter

        return TypeAdapter(self.kind)

    def __call__(self, text: str) -> Any:
        return self.adapter.validate_json(text)

    def objection(self, text: str) -> str | None:
        from pydantic import ValidationError

        try:
            self(text)
        except ValidationError as error:
            first = error.errors()[0]
            return f"at {'.'.join(['$', *map(str, first['loc'])])}: {first['msg']}"
        return None


def _unpickled_parser(kind: bytes) -> TypedParser:
    return TypedParser(pickle.loads(kind))


def load(source: Any, parse_float: type = float) -> tuple[Schema, Callable[[str], Any]]:
    """The plain schema of `source`, and a picklable parser from a valid text to its value."""
    if isinstance(source, str | bytes):
        source = _from_text(source, parse_float)
        if not isinstance(source, dict | bool):
            raise GrammarError(f"expected a schema, found {source!r:.60}", path="#")
    if isinstance(source, dict | bool):
        return source, parse_json
    from pydantic import PydanticUndefinedAnnotation, PydanticUserError

    from banister.grammar.schema.typed import StrictSchemas

    problem = f"expected a schema or a type that Pydantic understands, found {source!r:.60}"
    if source is None or isinstance(source, list | tuple | int | float):
        raise GrammarError(problem, path="#")
    parser = TypedParser(source)
    try:
        return parser.adapter.json_schema(schema_generator=StrictSchemas), parser
    except (PydanticUserError, PydanticUndefinedAnnotation) as error:
        raise GrammarError(f"{problem}: {error.message.splitlines()[0]}", path="#") from None


def _from_text(source: str | bytes, parse_float: type) -> Any:
    try:
        text = (source if isinstance(source, bytes) else source.encode()).decode("utf-8-sig")
        with limits.bounded_depth("the schema"):
            return json.loads(text, parse_float=parse_float, parse_int=whole_number)
    except UnicodeError as error:
        raise GrammarError(f"the schema is not UTF-8 text: {error}") from None
    except json.JSONDecodeError as error:
        raise GrammarError.at(text, error.pos, f"the schema is not JSON: {error.msg}") from None
