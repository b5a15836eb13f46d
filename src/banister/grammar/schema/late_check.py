"""The rules that the grammar leaves open, checked on the finished text."""

import json
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Any

from banister.deadlines import check_deadline
from banister.errors import LimitExceeded
from banister.grammar.schema.document import Place
from banister.grammar.schema.drafts import ALIASES_KEYWORD, PASSAGE_KEYWORD, REFERENCES
from banister.grammar.schema.loading import whole_number
from banister.grammar.schema.scalars.traits import format_trait, pattern_trait

_ONE_SCHEMA = {
    *("not", "if", "then", "else", "contains", "propertyNames", "additionalProperties"),
    *("unevaluatedItems", "unevaluatedProperties"),
}
_AS_WRITTEN = {
    *("type", "required", "uniqueItems", PASSAGE_KEYWORD, "minLength", "maxLength"),
    *("minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties"),
}


@dataclass(frozen=True)
class LateCheck:
    """Refuses repeated keys, what `definitions["0"]` does not allow, and what `objection` finds."""

    definitions: dict[str, Any] | None = None
    draft: int = 2020
    objection: Callable[[str], str | None] | None = None

    def __call__(self, text: str) -> str | None:
        try:
            value, keys, repeated = _parsed(text)
            if repeated:
                return f"the key {repeated[0]!r} stands twice in one object"
            problem = self._validate(value, keys)
        except BaseException as error:
            # Where the stack overflows within `referencing`, its Rust half reports a panic.
            if not isinstance(error, RecursionError) and type(error).__name__ != "PanicException":
                raise
            raise LimitExceeded(
                "the text is nested too deeply to check; to raise the limit, call "
                "sys.setrecursionlimit"
            ) from None
        return problem or (self.objection(text) if self.objection else None)

    def _validate(self, value: Any, keys: set[str]) -> str | None:
        if self.definitions is None:
            return None
        from jsonschema.exceptions import best_match
        from referencing import Registry

        definitions = {name: _for_keys(each, keys) for name, each in self.definitions.items()}
        schema = {"$ref": "#/$defs/0", "$defs": definitions}
        validator = _validator_class(self.draft > 4)(schema, registry=Registry())
        error = best_match(validator.iter_errors(value))
        return None if error is None else f"at {error.json_path}: {error.message:.300}"


def _parsed(text: str) -> tuple[Any, set[str], list[str]]:
    """The value, all its keys, and each repeat of a key within one object."""
    keys: set[str] = set()
    repeated: list[str] = []

    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        keys.update(table := dict(pairs))
        if len(table) < len(pairs):
            repeated.extend((Counter(key for key, _ in pairs) - Counter(set(table))).elements())
        return table

    value = json.loads(text, object_pairs_hook=members, parse_float=Decimal, parse_int=whole_number)
    return value, keys, repeated


def _repeats(items: list[Any]) -> int:
    """`jsonschema` compares only neighbours after sorting, and so passes [[1], [true], [1]]."""
    return len(items) - len(set(map(_identity, items)))


def _identity(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _identity(member)) for name, member in value.items())
    if isinstance(value, list):
        return tuple(map(_identity, value))
    return str(value).encode() if isinstance(value, bool) else value


def _for_keys(schema: Any, keys: set[str]) -> Any:
    """`jsonschema` reads patternProperties as Python patterns, so list the keys that each takes."""
    if not isinstance(schema, dict) or "patternProperties" not in schema:
        return schema
    listed = {}
    for index, (pattern, value) in enumerate(schema["patternProperties"].items()):
        if taken := sorted(filter(pattern_trait(pattern).holds, keys)):
            listed[rf"(?#{index})\A(?:{'|'.join(map(re.escape, taken))})\Z"] = value
    return {**schema, "patternProperties": listed}


def modernise(root: Place, formats: bool) -> dict[str, Any]:
    """The document as numbered definitions in draft 2020-12, with its numbers as decimals."""
    numbers = {root: "0"}
    places = [root]

    def reference(place: Place) -> dict[str, Any]:
        if place not in numbers:
            numbers[place] = str(len(places))
            places.append(place)
        return {"$ref": f"#/$defs/{numbers[place]}"}

    def inner(place: Place) -> Any:
        return reference(place) if "patternProperties" in place.keywords else rewrite(place)

    def rewrite(place: Place) -> Any:
        if isinstance(place.schema, bool):
            return place.schema
        keywords, schema = place.keywords, _assertions(place, formats)
        first, rest = place.item_keywords()
        for keyword, value in keywords.items():
            if keyword in _ONE_SCHEMA or keyword == rest:
                schema["items" if keyword == rest else keyword] = inner(place.child(keyword))
            elif keyword in ("allOf", "anyOf", "oneOf", first):
                parts = [inner(place.child(keyword, index)) for index in range(len(value))]
                schema["prefixItems" if keyword == first else keyword] = parts
            elif keyword in ("properties", "patternProperties"):
                schema[keyword] = {name: inner(place.child(keyword, name)) for name in value}
        more = [reference(place.follow(keyword)) for keyword in REFERENCES if keyword in keywords]
        if len(more) == 1:
            schema.update(more.pop())
        more += [{"dependentSchemas": {name: inner(needs)}} for name, needs in place.dependencies()]
        for name, others in keywords.get(ALIASES_KEYWORD, {}).items():
            declared = schema.setdefault("properties", {})
            declared |= dict.fromkeys(others, declared.get(name, True))
            if name in schema.get("required", ()):
                schema["required"].remove(name)
                more.append({"anyOf": [{"required": [key]} for key in (name, *others)]})
        if more:
            schema["allOf"] = schema.get("allOf", []) + more
        if "nullable" in keywords:
            return _or_null(schema)
        return schema

    return {numbers[place]: rewrite(place) for place in places}


def _or_null(schema: dict[str, Any]) -> dict[str, Any]:
    """Only these keywords can refuse null. The others stay where `_for_keys` finds them."""
    general = (
        "type",
        "enum",
        "const",
        "allOf",
        "anyOf",
        "oneOf",
        "not",
        "if",
        "then",
        "else",
        "$ref",
    )
    moved = {keyword: schema.pop(keyword) for keyword in general if keyword in schema}
    return {**schema, "anyOf": [moved, {"type": "null"}]}


def _assertions(place: Place, formats: bool) -> dict[str, Any]:
    """The keywords that hold no subschema."""

    def exact(value: Any, keyword: str) -> Any:
        if isinstance(value, list | tuple):
            return [exact(item, keyword) for item in value]
        if isinstance(value, dict):
            return {name: exact(member, keyword) for name, member in value.items()}
        return place.number(value, keyword) if isinstance(value, float) else value

    schema = {
        keyword: exact(value, keyword)
        for keyword, value in place.keywords.items()
        if keyword in _AS_WRITTEN or keyword in ("enum", "const", "multipleOf")
    }
    if "pattern" in place.keywords:
        schema["pattern"] = place.keywords["pattern"], place.dialect
    if formats and (form := place.format):
        schema["format"] = place.keywords["format"], form
        if form.longest is not None:
            schema["maxLength"] = min(form.longest, schema.get("maxLength", form.longest))
    for keyword, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        for value, inclusive in place.bound(keyword, exclusive):
            schema[keyword if inclusive else exclusive] = value
    return schema


@cache
def _validator_class(integer_may_have_point: bool) -> Any:
    from jsonschema import Draft202012Validator, ValidationError, validators

    def keyword(kind: str, holds: Callable[[Any, Any], bool], problem: str) -> Any:
        def apply(validator: Any, wanted: Any, value: Any, _: Any) -> Iterator[ValidationError]:
            if validator.is_type(value, kind) and not holds(wanted, value):
                shown = wanted[0] if isinstance(wanted, tuple) else wanted
                yield ValidationError(f"{value!r:.100} {problem} {shown!s:.100}")

        return apply

    def timely(apply: Any) -> Any:
        def checked(*arguments: Any) -> Any:
            check_deadline()
            return apply(*arguments)

        return checked

    def is_integer(_: Any, value: Any) -> bool:
        if isinstance(value, Decimal):
            return integer_may_have_point and value == value.to_integral_value()
        return type(value) is int

    def unique_items(validator: Any, wanted: bool, value: Any, _: Any) -> Iterator[ValidationError]:
        if wanted and validator.is_type(value, "array") and _repeats(value):
            yield ValidationError(f"{value!r:.100} has non-unique elements")

    keywords = {
        **{name: timely(apply) for name, apply in Draft202012Validator.VALIDATORS.items()},
        "uniqueItems": unique_items,
        "pattern": keyword(
            "string", lambda p, text: pattern_trait(*p).holds(text), "does not match"
        ),
        "format": keyword("string", lambda f, text: format_trait(f[1]).holds(text), "is no valid"),
        PASSAGE_KEYWORD: keyword(
            "string", lambda whole, text: text != "" and text in whole, "is no passage of"
        ),
        "multipleOf": keyword(
            "number", lambda step, n: not Fraction(n) % Fraction(step), "is no multiple of"
        ),
    }
    types = Draft202012Validator.TYPE_CHECKER.redefine("integer", is_integer)
    return validators.extend(Draft202012Validator, keywords, type_checker=types)  # type: ignore[no-untyped-call]
