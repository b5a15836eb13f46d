"""Repeated keys and items, against the JSON parser's and `jsonschema`'s view of them."""

import json
import pickle
import random

import jsonschema
import numpy as np
import pytest

from banister import Grammar, Model, TokenSet, Vocabulary
from benchmarks.common.reciter import BYTES

KEYS = ["", "a", "ab", 'q"', "\\", "é", "{,"]
SCALARS = ["1", "1.0", "10", "1e1", "true", "null", '"a"', '"\\u0061"', '""', '"é"', '"\\u00e9"']
INNER = {"$ref": "#"}
ALL_UNIQUE = {"uniqueItems": True, "items": INNER, "additionalProperties": INNER}
RECORD = {
    "type": "object",
    "properties": {"id": {"type": "integer"}, "name": {"type": "string"}},
    "required": ["id", "name"],
}


def distinct(items, count):
    return {"type": "array", "items": items, "minItems": count, "uniqueItems": True}


def random_text(rng, depth):
    kind = rng.randrange(4) if depth else 0
    if kind == 0:
        return rng.choice(SCALARS)
    values = [random_text(rng, rng.randrange(depth)) for _ in range(rng.randrange(4))]
    values += rng.sample(values, bool(values) and rng.random() < 0.15)
    if kind < 3:
        return f"[{rng.choice([',', ' , ']).join(values)}]"
    keys = [json.dumps(rng.choice(KEYS), ensure_ascii=rng.random() < 0.5) for _ in values]
    return "{" + ", ".join(map(":".join, zip(keys, values, strict=True))) + "}"


def has_repeats(text):
    def identity(value):
        if isinstance(value, tuple):
            found.append(len(dict(value)) < len(value))
            return frozenset((key, identity(member)) for key, member in value)
        if isinstance(value, list):
            items = tuple(map(identity, value))
            found.append(len(set(items)) < len(items))
            return items
        return b"true" if value is True else value

    found = []
    identity(json.loads(text, object_pairs_hook=tuple))
    return any(found)


def test_repeats_are_found_however_the_text_is_cut_and_the_mask_agrees():
    rng, outcomes = random.Random(0), []
    watch = pickle.loads(pickle.dumps(Grammar.from_json_schema(ALL_UNIQUE).rules.watch))
    for _ in range(800):
        text = random_text(rng, 3)
        data, pieces = text.encode(), []
        while data:
            cut = rng.choice([1, 1, 2, 3, 5, 12])
            pieces.append(data[:cut])
            data = data[cut:]
        barrier, position = watch.barrier(Vocabulary(pieces, [])), watch.start
        for token, piece in enumerate(pieces):
            barred, position = token in barrier(position), watch.after(position, piece)
            assert barred == (position is None), (text, pieces, token)
            if barred:
                break
        assert (position is None) == has_repeats(text) == bool(watch.twins(text.encode())), text
        outcomes.append(position is None)
    assert 100 < sum(outcomes) < 700


@pytest.mark.parametrize(
    "schema, start, last",
    [
        (distinct(RECORD, 0), '[{"id": 1, "name": "a"}, {"id": 1, "name": "a', '"'),
        (distinct({"maxItems": 2}, 0), "[[1, 2], [1, 2", " "),
        (distinct(True, 0), '[{"a": 1, "b": 2}, {"b": 2.0, "a": 1', "}"),
        (distinct(True, 0), '["{0}", "{0}'.format("long " * 300), '"'),
        ({"properties": {"a": {"type": "object"}}}, '{"a": {"a": 1, "a', '"'),
    ],
)
def test_a_repeat_is_stopped_while_it_can_still_be_avoided(schema, start, last):
    matcher, mask = Grammar.from_json_schema(schema).for_writing().matcher(BYTES), TokenSet(257)
    assert all(map(matcher.advance, start.encode()))
    matcher.fill_mask(mask.words)
    assert ord(last) not in mask and not matcher.advance(ord(last))
    assert matcher.advance(ord("7")) and matcher.closing() is not None


def test_the_watch_does_not_copy_the_rest_of_the_text_at_each_string():
    class Counted(bytes):
        def __getitem__(self, index):
            sizes.append(len(range(len(self))[index]) if isinstance(index, slice) else 1)
            return super().__getitem__(index)

    sizes, text = [], Counted(json.dumps(list(map(str, range(500)))).encode())
    assert not Grammar.from_json_schema(ALL_UNIQUE).rules.watch.twins(text)
    assert sum(sizes) < len(text)


def test_an_array_that_need_not_be_unique_may_repeat():
    either = {"anyOf": [distinct({"type": "string"}, 0), {"items": {"maxLength": 1}}]}
    grammar = Grammar.from_json_schema({"properties": {"a": either, "b": distinct(True, 0)}})
    assert grammar.matcher(BYTES).advance_bytes(b'{"a": ["x", "x"], "c": [1, 1], "b": [[1, 1]]}')


FLAGS = {"properties": {key: {"type": "boolean"} for key in "abc"}, "required": list("abc")}


@pytest.mark.parametrize(
    "schema",
    [
        distinct({"type": "string"}, 400),
        distinct({"type": "integer", "minimum": 5}, 200),
        distinct({"type": "string", "format": "date"}, 60),
        distinct({"type": "string", "pattern": "^[A-F]{3}$"}, 60),
        distinct(RECORD, 200),
        distinct({"type": "object", **FLAGS, "additionalProperties": False}, 7),
        {"type": "object", "minProperties": 300},
    ],
)
def test_many_distinct_values_can_be_made_up(schema):
    [text] = Grammar.from_json_schema(schema).complete(["", ""])
    jsonschema.validate(json.loads(text), schema)


@pytest.mark.parametrize("items", [{"type": "string", "maxLength": 6}, {"type": "integer"}, RECORD])
def test_a_model_that_repeats_itself_gets_distinct_items(items):
    row = np.random.default_rng(0).normal(size=len(BYTES))
    row[list(b'",]}')] += 4
    row[list(b" \t\r\n")] -= 9
    schema = distinct(items, 6)
    result = Model.from_causal(lambda ids: row, BYTES).generate([], schema, max_tokens=160)
    jsonschema.validate(json.loads(result.text), schema)
