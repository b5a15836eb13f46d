"""Random schemas against the stock `jsonschema` validator."""

import json
import random
from dataclasses import replace
from typing import Any

import jsonschema
import pytest

from banister import Grammar, GrammarError, LimitExceeded
from banister.grammar.schema import algebra

NAMES = ["a", "b", "ab", "c"]
SCALARS = [None, True, False, 0, 1, 2, 3, -4, 6, 0.5, -2.5, "", "a", "b", "ab", "abc", "é"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
PATTERNS = ["a", "^b", "b$", "^[ab]*$", "^.$"]

pytestmark = pytest.mark.filterwarnings("ignore:schema at")


def random_value(rng: random.Random, depth: int = 2) -> Any:
    kind = rng.randrange(3) if depth else 0
    if kind == 0:
        return rng.choice(SCALARS)
    if kind == 1:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return {name: random_value(rng, depth - 1) for name in rng.sample(NAMES, rng.randrange(4))}


def random_schema(rng: random.Random, depth: int, nested: bool = False) -> Any:
    if rng.random() < 0.1:
        return rng.random() < 0.6

    def same() -> Any:
        return random_schema(rng, depth - 1, nested)

    def inner() -> Any:
        return random_schema(rng, depth - 1, True)

    def branches() -> list[Any]:
        return [same() for _ in range(rng.randint(1, 3))]

    def count() -> int:
        return rng.randrange(4)

    def bound() -> float:
        return rng.choice([-3, -2.5, 0, 0.5, 1, 3])

    leaves = {
        "type": lambda: rng.sample(TYPES, rng.randint(1, 4)),
        "enum": lambda: [random_value(rng, rng.randrange(2)) for _ in range(rng.randint(1, 5))],
        "const": lambda: random_value(rng, 1),
        "multipleOf": lambda: rng.choice([2, 3, 0.5]),
        "pattern": lambda: rng.choice(PATTERNS),
        "required": lambda: rng.sample(NAMES, rng.randint(1, 2)),
        "dependentRequired": lambda: {rng.choice(NAMES): rng.sample(NAMES, 2)},
        "uniqueItems": lambda: True,
        **dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], bound),
        **dict.fromkeys(["minLength", "maxLength", "minItems", "maxItems"], count),
        **dict.fromkeys(["minProperties", "maxProperties", "minContains", "maxContains"], count),
        **({"$ref": lambda: "#"} if nested else {}),
    }
    applicators = {
        "properties": lambda: {name: inner() for name in rng.sample(NAMES, 2)},
        "patternProperties": lambda: {each: inner() for each in rng.sample(PATTERNS, 2)},
        "dependentSchemas": lambda: {rng.choice(NAMES): same()},
        "prefixItems": lambda: [inner(), inner()],
        **dict.fromkeys(["items", "contains", "additionalProperties", "propertyNames"], inner),
        **dict.fromkeys(["unevaluatedItems", "unevaluatedProperties"], inner),
        **dict.fromkeys(["not", "if", "then", "else"], same),
        **dict.fromkeys(["allOf", "anyOf", "oneOf"], branches),
    }
    chosen = rng.sample(list(leaves.items()), rng.randint(0 if depth else 1, 2))
    chosen += rng.sample(list(applicators.items()), rng.randint(1, 3)) if depth else []
    return {keyword: make() for keyword, make in chosen}


def compare(seed: int, depth: int) -> bool:
    """Whether the grammar alone was exact, in which case it alone has been compared."""
    rng = random.Random(seed)
    schema = random_schema(rng, depth)
    grammar = Grammar.from_json_schema(schema)
    exact = not getattr(grammar.rules.check, "definitions", None)
    if exact:
        grammar = Grammar(replace(grammar.rules, check=None))
    validator = jsonschema.Draft202012Validator(schema)
    for _ in range(40):
        value = random_value(rng)
        text = json.dumps(value, indent=rng.choice([None, 2]), ensure_ascii=rng.random() < 0.5)
        assert grammar.accepts(text) == validator.is_valid(value), (seed, schema, value)
    return exact


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_agrees_with_jsonschema_and_is_mostly_exact(depth: int) -> None:
    assert sum(compare(seed, depth) for seed in range(120)) > 60


def test_running_out_of_room_changes_no_answer(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(algebra, "_BASE_ALLOWANCE", 10)
    monkeypatch.setattr(algebra, "_ALLOWANCE_PER_SUBSCHEMA", 0)
    assert sum(not compare(seed, 2) for seed in range(120)) > 40


def test_declared_order_keeps_the_ordered_texts_and_no_invalid_one() -> None:
    rng = random.Random(0)
    for _ in range(150):
        schema = {
            "properties": {name: {"type": "integer"} for name in NAMES[:3]},
            "required": rng.sample(NAMES[:3], rng.randrange(3)),
            "additionalProperties": rng.random() < 0.5,
            rng.choice(["minProperties", "maxProperties"]): rng.randrange(5),
        }
        grammar = Grammar.from_json_schema(schema, ordered=True)
        validator = jsonschema.Draft202012Validator(schema)
        for _ in range(10):
            names = rng.sample(NAMES, rng.randrange(5))
            value = dict.fromkeys(names, 1)
            expected = validator.is_valid(value) and names == sorted(names, key=NAMES.index)
            assert grammar.accepts(json.dumps(value)) == expected, (schema, value)


def finds_a_text(grammar: Grammar) -> bool:
    try:
        return grammar.complete(["", ""]) is not None
    except LimitExceeded:
        return False


def test_what_decoders_write_is_valid_and_never_nothing() -> None:
    narrowed = 0
    for seed in range(150):
        rng = random.Random(seed)
        properties = {name: random_schema(rng, 1, True) for name in rng.sample(NAMES, 2)}
        schema = {"type": "object", "properties": properties, "allOf": [random_schema(rng, 2)]}
        try:
            grammar = Grammar.from_json_schema(schema)
        except GrammarError:
            continue
        narrow, validator = grammar.for_writing(), jsonschema.Draft202012Validator(schema)
        assert finds_a_text(narrow) or not finds_a_text(grammar), schema
        for value in (random_value(rng) for _ in range(30)):
            written, valid = narrow.accepts(json.dumps(value)), validator.is_valid(value)
            assert valid or not written, (schema, value)
            narrowed += valid and not written
    assert narrowed > 100
