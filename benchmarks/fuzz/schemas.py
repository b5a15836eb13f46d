"""JSON Schemas, against `jsonschema`. An input that starts with "{" is a schema's own text."""

import json
from decimal import Decimal
from typing import Any

from jsonschema import Draft202012Validator
from referencing import Registry

import banister.grammar.schema.compiler  # noqa: F401  # Only what is imported now guides the fuzzer.
from banister import Grammar
from banister.grammar.schema.drafts import ANNOTATIONS, KEYWORDS, LATEST, TYPED_KEYWORDS, TYPES
from benchmarks.fuzz.questions import examine
from benchmarks.fuzz.values import ValueReader

_NAMES = ["a", "b", "ab", ""]
_SCALARS = [None, True, False, 0, 1, 2, 3, -4, 10, 0.5, -2.5, *_NAMES, "é", 'a"']
_PATTERNS = ["a", "^b", "^[ab]*(?!.)", "^(?=.*a)(?=.*b)"]
_ODD = [1e300, 10**30, "#", "#/$defs/a", "#a", "date", "\ud800", "(", *TYPES]
_ODD += [f"http://json-schema.org/draft-0{draft}/schema#" for draft in (4, 7)]
WORDS = [
    *(f'"{word}":' for word in (*TYPED_KEYWORDS, *sorted(ANNOTATIONS))),
    *map(json.dumps, _ODD),
]
SEEDS = [
    '{"type":"array","items":{"$ref":"#/$defs/a"},"$defs":{"a":{"multipleOf":0.5,"maximum":1e2}}}',
    '{"$id":"http://a/b","$dynamicAnchor":"a","properties":{"a":{"$dynamicRef":"#a"}}}',
    *(bytes((step * at + at // 3) % 123 for at in range(60)).decode() for step in range(1, 40)),
]
# Those that `jsonschema` reads as this project does.
_COMPARED = sorted(
    KEYWORDS[LATEST].keys()
    & {*Draft202012Validator.VALIDATORS, "then", "else"} - {"format", "$dynamicRef"}
    | {"minContains", "maxContains"}
)


def _schema(reader: ValueReader, depth: int, may_refer: bool = False) -> Any:
    """A well-formed schema. It refers to itself only within an array or object."""

    def several(make: Any) -> list[Any]:
        return [make() for _ in range(reader.pick([1, 2, 3]))]

    def names() -> list[str]:
        return sorted(set(several(lambda: reader.pick(_NAMES))))

    def argument(keyword: str) -> Any:
        def inner() -> Any:
            return _schema(reader, depth + 1, may_refer or keyword in ("items", "properties"))

        match keyword:
            case "type":
                return sorted(set(several(lambda: reader.pick(TYPES))))
            case "enum":
                return several(lambda: reader.value(_NAMES, 6))
            case "const":
                return reader.value(_NAMES, 6)
            case "uniqueItems" | "$ref":
                return keyword == "uniqueItems" or "#"
            case "pattern":
                return reader.pick(_PATTERNS)
            case "required":
                return names()
            case "multipleOf" | "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum":
                return reader.pick([1, 2, 3, 0.5, *([] if keyword == "multipleOf" else [0, -2.5])])
            case "allOf" | "anyOf" | "oneOf" | "prefixItems":
                return several(inner)
            case "properties" | "dependentSchemas" | "dependentRequired":
                return {name: names() if "Required" in keyword else inner() for name in names()}
            case "patternProperties":
                return dict(several(lambda: (reader.pick(_PATTERNS), inner())))
        return reader.pick(range(5)) if keyword.startswith(("min", "max")) else inner()

    count = reader.pick([0, 1, 2, 3, 4] if depth else [2, 3, 4]) if depth < 4 else 0
    keywords = [reader.pick(_COMPARED) for _ in range(count)]
    schema = {each: argument(each) for each in keywords if may_refer or each != "$ref"}
    return schema or reader.pick([True, False])


def run(data: bytes) -> None:
    if data.startswith(b"{"):
        return examine(lambda: Grammar.from_json_schema(data), ["[]", '{"a":1}'])
    if data.startswith(b"\0"):
        reader = ValueReader(data[1:], _SCALARS + _ODD)
        keys = [*TYPED_KEYWORDS, *sorted(ANNOTATIONS), *_NAMES]
        schema = {reader.pick(keys): reader.value(keys) for _ in range(3)}
        return examine(lambda: Grammar.from_json_schema(schema).for_writing(), ["[]", '{"a":1}'])
    reader = ValueReader(data, _SCALARS)
    schema = _schema(reader, 0)
    exact = json.loads(json.dumps(schema), parse_float=Decimal)
    validator = Draft202012Validator(exact, registry=Registry())

    def oracle(text: str) -> bool | None:
        try:
            return validator.is_valid(json.loads(text, parse_float=Decimal))
        except ArithmeticError:
            return None

    texts = [json.dumps(reader.value(_NAMES, 5)) for _ in range(4)]
    examine(lambda: Grammar.from_json_schema(schema), texts, oracle)
    return examine(lambda: Grammar.from_json_schema(schema).for_writing(), (), oracle)
