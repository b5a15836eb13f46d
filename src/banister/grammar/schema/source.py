"""What users hand over as a schema: a dict, a bool, JSON text, or a type that Pydantic knows."""

import json
from collections.abc import Callable
from decimal import Decimal
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from banister.errors import GrammarError
from banister.grammar import limits
from banister.grammar.schema.formats import LOCAL_DATE_TIME

if TYPE_CHECKING:
    from pydantic import TypeAdapter
    from pydantic.json_schema import GenerateJsonSchema

Schema = dict[str, Any] | bool


def whole_number(digits: str) -> int:
    """`int` alone refuses more than a few thousand digits."""
    return int(digits if len(digits) < 600 else Decimal(digits))


def parse_json(text: str) -> Any:
    with limits.bounded_depth("the text"):
        return json.loads(text, parse_int=whole_number)


class TypedParser:
    """Reads JSON as a value of one type. It pickles if the type does."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind

    def __reduce__(self) -> tuple[Any, ...]:
        return TypedParser, (self.kind,)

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


def read_schema(source: Any) -> tuple[Schema, Callable[[str], Any]]:
    """The plain schema of `source`, and a picklable parser from a valid text to its value."""
    return load(source, float)


def load(source: Any, parse_float: Callable[[str], Any]) -> tuple[Schema, Callable[[str], Any]]:
    if isinstance(source, str | bytes):
        source = _from_text(source, parse_float)
        if not isinstance(source, dict | bool):
            raise GrammarError(f"expected a schema, found {source!r:.60}", path="#")
    if isinstance(source, dict | bool):
        return source, parse_json
    from pydantic import PydanticUndefinedAnnotation, PydanticUserError

    problem = f"expected a schema or a type that Pydantic understands, found {source!r:.60}"
    if source is None or isinstance(source, list | tuple | int | float):
        raise GrammarError(problem, path="#")
    parser = TypedParser(source)
    try:
        return parser.adapter.json_schema(schema_generator=_closing_generator()), parser
    except (PydanticUserError, PydanticUndefinedAnnotation) as error:
        raise GrammarError(f"{problem}: {error.message.splitlines()[0]}", path="#") from None


def _from_text(source: str | bytes, parse_float: Callable[[str], Any]) -> Any:
    try:
        text = (source if isinstance(source, bytes) else source.encode()).decode("utf-8-sig")
        with limits.bounded_depth("the schema"):
            return json.loads(text, parse_float=parse_float, parse_int=whole_number)
    except UnicodeError as error:
        raise GrammarError(f"the schema is not UTF-8 text: {error}") from None
    except json.JSONDecodeError as error:
        raise GrammarError.at(text, error.pos, f"the schema is not JSON: {error.msg}") from None


@cache
def _closing_generator() -> "type[GenerateJsonSchema]":
    from pydantic.json_schema import GenerateJsonSchema

    def closed(schema: dict[str, Any]) -> dict[str, Any]:
        return {"additionalProperties": False, **schema} if "properties" in schema else schema

    class Closing(GenerateJsonSchema):
        """A class has only its own fields, unless it allows extra ones in so many words."""

        def model_schema(self, schema: Any) -> dict[str, Any]:
            return closed(super().model_schema(schema))

        def dataclass_schema(self, schema: Any) -> dict[str, Any]:
            return closed(super().dataclass_schema(schema))

        def typed_dict_schema(self, schema: Any) -> dict[str, Any]:
            return closed(super().typed_dict_schema(schema))

        # The formats that Pydantic gives these two would leave a model no way to pass its checks.

        def datetime_schema(self, schema: Any) -> dict[str, Any]:
            if schema.get("tz_constraint") == "naive":
                return {"type": "string", "pattern": f"^{LOCAL_DATE_TIME}$"}
            return super().datetime_schema(schema)

        def uuid_schema(self, schema: Any) -> dict[str, Any]:
            plain = super().uuid_schema(schema)
            if (version := schema.get("version")) is None:
                return plain
            groups = "x{8}-x{4}-Vx{3}-[89ab]x{3}-x{12}".replace("V", str(version))
            return {**plain, "pattern": f"^{groups.replace('x', '[0-9a-f]')}$"}

    return Closing
