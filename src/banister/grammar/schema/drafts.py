"""The keywords of each draft of JSON Schema, and what they take."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from banister.errors import GrammarError

PASSAGE_KEYWORD = "x-passage-of"
# The schema of a Python type uses these. The first says how patterns and formats are read: as
# "pydantic" does, or with the patterns of "python". The others give the number that a string
# spells, the other keys under which a property may stand, and keys whose values are passed over.
DIALECT_KEYWORD = "x-dialect"
NUMBER_KEYWORD, ALIASES_KEYWORD, IGNORED_KEYWORD = "x-number", "x-key-aliases", "x-ignored-keys"

TYPES = ("null", "boolean", "integer", "number", "string", "array", "object")
_DRAFTS = {
    "json-schema.org/draft-03/schema": 3,
    "json-schema.org/draft-04/schema": 4,
    "json-schema.org/draft-06/schema": 6,
    "json-schema.org/draft-07/schema": 7,
    "json-schema.org/draft/2019-09/schema": 2019,
}
LATEST = 2020


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _is_schema(value: Any) -> bool:
    return isinstance(value, dict | bool)


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def is_names(value: Any) -> bool:
    return is_list(value) and all(isinstance(name, str) for name in value)


def _is_table(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(name, str) for name in value)


def _is_type(value: Any) -> bool:
    return value in TYPES or (is_list(value) and all(name in TYPES for name in value))


_Expected = tuple[str, Callable[[Any], bool]]
_SCHEMA: _Expected = ("a schema", _is_schema)
_SCHEMAS: _Expected = ("a non-empty list of schemas", lambda value: is_list(value) and bool(value))
_TABLE: _Expected = ("an object", _is_table)
_TEXT: _Expected = ("a string", lambda value: isinstance(value, str))
_NUMBER: _Expected = ("a number", _is_number)
_EXCLUSIVE: _Expected = ("a number", lambda value: isinstance(value, int | float | Decimal))
_COUNT: _Expected = (
    "a whole number, 0 or more",
    lambda value: _is_number(value) and 0 <= value < float("inf") and value == int(value),
)

# What each keyword takes, by the draft that brought it in.
_KEYWORDS_SINCE: dict[int, dict[str, _Expected]] = {
    4: {
        "type": (f"one of {', '.join(TYPES)}, or a list of them", _is_type),
        "enum": ("a list", is_list),
        "multipleOf": ("a number above 0", lambda value: _is_number(value) and value > 0),
        "required": ("a list of property names", is_names),
        "uniqueItems": ("true or false", lambda value: isinstance(value, bool)),
        "items": ("a schema", lambda value: _is_schema(value) or is_list(value)),
        **dict.fromkeys(("$ref", "pattern", "format", PASSAGE_KEYWORD), _TEXT),
        **dict.fromkeys(("minimum", "maximum"), _NUMBER),
        **dict.fromkeys(("exclusiveMinimum", "exclusiveMaximum"), _EXCLUSIVE),
        **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), _COUNT),
        **dict.fromkeys(("minProperties", "maxProperties"), _COUNT),
        **dict.fromkeys(("allOf", "anyOf", "oneOf"), _SCHEMAS),
        **dict.fromkeys(("not", "additionalItems", "additionalProperties"), _SCHEMA),
        **dict.fromkeys(("properties", "patternProperties", "dependencies"), _TABLE),
    },
    6: {"const": ("a value", lambda _: True), "contains": _SCHEMA, "propertyNames": _SCHEMA},
    7: dict.fromkeys(("if", "then", "else"), _SCHEMA),
    2019: {
        "$recursiveRef": _TEXT,
        "dependentSchemas": _TABLE,
        "dependentRequired": (
            "an object of lists of property names",
            lambda value: _is_table(value) and all(map(is_names, value.values())),
        ),
        **dict.fromkeys(("minContains", "maxContains"), _COUNT),
        **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties"), _SCHEMA),
    },
    2020: {"$dynamicRef": _TEXT, "prefixItems": ("a list of schemas", is_list)},
}
KEYWORDS = {
    draft: {
        k: v for since, new in _KEYWORDS_SINCE.items() if since <= draft for k, v in new.items()
    }
    for draft in _KEYWORDS_SINCE
}
REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
TYPED_KEYWORDS = KEYWORDS[LATEST] | {
    **dict.fromkeys((NUMBER_KEYWORD, "contentSchema"), _SCHEMA),
    ALIASES_KEYWORD: _KEYWORDS_SINCE[2019]["dependentRequired"],
    IGNORED_KEYWORD: _KEYWORDS_SINCE[4]["required"],
}
# The keys of the specification and of OpenAPI that constrain nothing by themselves.
ANNOTATIONS = {
    *("$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary"),
    *("$defs", "definitions", "$comment", "title", "description", "default", "examples"),
    *("deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType"),
    *("contentSchema", "example", "discriminator", "externalDocs", "xml", "nullable"),
}


def draft_of(schema: Mapping[str, Any]) -> int:
    name = str(schema.get("$schema")).partition("://")[2].rstrip("#")
    if (draft := _DRAFTS.get(name, LATEST)) < 4:
        raise GrammarError("schema at #/$schema: expected draft 4 or later", path="#/$schema")
    return draft
