import json
import pickle

import pytest

from banister import Grammar, GrammarError

INT = {"type": "integer"}
A, B = {"properties": {"a": INT}}, {"properties": {"b": INT}}


@pytest.mark.parametrize(
    ("schema", "written", "withheld"),
    [
        (A, ["", "a"], ["z", "az"]),
        ({}, ["z"], []),
        ({"properties": {}}, ["z"], []),
        ({"required": ["a"]}, ["a", "az"], []),
        ({**A, "required": ["b"]}, ["b", "ab"], ["bz"]),
        ({**A, "additionalProperties": True}, ["az"], []),
        ({**A, "additionalProperties": INT}, ["az"], []),
        ({**A, "unevaluatedProperties": INT}, ["az"], []),
        ({**A, "propertyNames": {"maxLength": 1}}, ["az"], []),
        ({**A, "patternProperties": {"[xy]": INT}}, ["axy"], ["az"]),
        ({**A, "minProperties": 1}, ["a"], ["z"]),
        ({**A, "minProperties": 2}, ["az"], []),
        ({**A, "dependentRequired": {"a": ["b"]}}, ["ab"], ["abz"]),
        ({"allOf": [A, B]}, ["ab"], ["abz"]),
        ({"allOf": [A, {"additionalProperties": {}}]}, ["az"], []),
        ({**B, "$ref": "#/$defs/a", "$defs": {"a": A}}, ["ba"], ["z"]),
        ({"anyOf": [A, B]}, ["a", "b", "ab"], ["az"]),
        ({**A, "if": {"required": ["a"]}, "then": B}, ["ab"], ["az"]),
        ({**A, "not": {**A, "additionalProperties": False}}, ["z"], []),
    ],
)
def test_decoders_write_the_keys_that_a_schema_asks_for(schema, written, withheld):
    grammar = Grammar.from_json_schema({"type": "object", **schema})
    for keys in written + withheld:
        text = json.dumps(dict.fromkeys(keys, 1))
        assert grammar.accepts(text)
        assert grammar.for_writing(ordered=False).accepts(text) == (keys in written), keys


def test_objects_are_narrowed_at_any_depth():
    schema = {"properties": {"rows": {"items": A, "uniqueItems": True, "minItems": 2}}}
    narrow = Grammar.from_json_schema(schema).for_writing()
    assert narrow.accepts('{"rows": [{"a": 1}, {"a": 2}]}')
    assert not narrow.completable(['{"rows": [{"z', ""])


def test_items_that_must_differ_may_use_other_keys_to_do_so():
    item = {"type": "object", "properties": {"on": {"const": True}}}
    grammar = Grammar.from_json_schema({"items": item, "uniqueItems": True, "minItems": 3})
    assert grammar.for_writing().accepts('[{}, {"on": true}, {"z": 1}]')


def test_options_come_from_the_call_then_the_constructor_then_the_defaults():
    schema, extra, swapped = {"allOf": [A, B]}, '{"z":1}', '{"b":1,"a":1}'
    plain = Grammar.from_json_schema(schema)
    assert plain.for_writing(extra_keys=True).accepts(extra)
    assert not plain.for_writing(ordered=True).accepts(swapped)
    assert not plain.for_writing(max_blanks=0).accepts("{ }")
    assert plain.for_writing(max_blanks="any").accepts("{" + " " * 999 + "}")
    free = Grammar.from_json_schema(schema, ordered=False, extra_keys=True, max_blanks=0)
    assert [free.for_writing().accepts(text) for text in (extra, swapped, "{ }")] == [1, 1, 0]
    assert not free.for_writing(extra_keys=False).accepts(extra)
    assert not Grammar.from_json_schema(schema, extra_keys=False).accepts(extra)
    with pytest.raises(GrammarError, match="max_blanks"):
        plain.for_writing(max_blanks=-1)


def test_the_narrow_grammar_is_made_once_and_survives_pickling():
    grammar, regex = Grammar.from_json_schema(A), Grammar.from_regex("a")
    assert regex.for_writing(ordered=True) is regex
    early = pickle.loads(pickle.dumps(grammar))
    narrow = grammar.for_writing()
    assert narrow is grammar.for_writing() is narrow.for_writing()
    for copy in (early, pickle.loads(pickle.dumps(grammar)), pickle.loads(pickle.dumps(narrow))):
        assert not copy.for_writing().accepts('{"z":1}')
        assert copy.for_writing().value_of('{"a":1}') == {"a": 1}
