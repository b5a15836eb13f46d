"""Single keywords, drafts, references and spacing, including faults reported of other engines."""

import json
import pickle
from typing import Any

import pytest

from banister import Grammar, GrammarError, LimitExceeded, Vocabulary
from banister.grammar import limits

BYTES = Vocabulary([bytes([byte]) for byte in range(256)] + [None], [256])
DRAFT4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
DRAFT2019 = {"$schema": "https://json-schema.org/draft/2019-09/schema"}
INTEGER, STRING = {"type": "integer"}, {"type": "string"}


def record(**properties: Any) -> dict[str, Any]:
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def can_start(grammar: Grammar, text: str) -> bool:
    return grammar.matcher(BYTES).advance_bytes(text.encode())


# A schema, valid texts, and invalid ones that the grammar stops before they are over.
STOPPED_EARLY = {
    "keys in any order, each once": (
        record(x=INTEGER, y=INTEGER),
        ['{"x":1,"y":2}', '{"y": 2, "x": 1}'],
        ['{"x":1,"x', '{"x":1}', '{"z'],
    ),
    "optional keys in any order": (
        {**record(on=STRING, off=STRING), "required": []},
        ['{"off":"","on":""}', "{}", "{ }"],
        ['{"off":"","of'],
    ),
    "required without properties": ({"required": ["id"]}, ['{"id":[]}', "4"], ["{}"]),
    "a declared key is no extra key in another spelling": (
        {"properties": {"a/é": INTEGER, "n": INTEGER}},
        ['{"a/\\u00e9":1}', '{"a/\\u00E9":1,"nn":"x"}', '{"a/è":"x"}'],
        ['{"\\u006e":"x"}', '{"a\\/é":"x"}', '{"a/\\u00e9":"x"}', '{"a/é":"x"}'],
    ),
    "a key under both properties and patternProperties": (
        {**record(size=INTEGER), "patternProperties": {"^s": {"minimum": 5}}},
        ['{"size":5}'],
        ['{"size":4}', "{}"],
    ),
    "recursion has no depth": (
        {"$defs": {"t": record(of={"items": {"$ref": "#/$defs/t"}})}, "$ref": "#/$defs/t"},
        ['{"of":[' * 30 + "]}" * 30],
        ['{"of":[{"of":[7'],
    ),
    "bounded lists of bounded strings": (
        {"maxItems": 2, "items": {"maxLength": 150}},
        [json.dumps(["z" * 150] * 2)],
        ['["' + "z" * 151, '["","",'],
    ),
    "pattern with length": (
        {"pattern": "^[a-e]+$", "minLength": 2, "maxLength": 3},
        ['"bed"', '"\\u0062e"'],
        ['"b"', '"bead', '"x'],
    ),
    "pattern is unanchored ECMA-262": ({"pattern": "\\d$"}, ['"é\\n1"'], ['"٣"', '"1\\n"']),
    "lookahead ends with the string": (
        {"items": {"pattern": "^(?!0+$)(?!.*x)\\d+$"}},
        ['["010", {"x": 1}]'],
        ['["00"'],
    ),
    "escapes count as one character": (
        {"maxLength": 2},
        ['"\\t\\""', '"\\ud83d\\ude00😀"', '"i\'"'],
        ['"\t', '"abc', "\"\\'", '"\\ud83d"'],
    ),
    "bounds with multipleOf": (
        {"type": "integer", "minimum": 9, "maximum": 30, "multipleOf": 6},
        ["12", "30"],
        ["6", "13", "36", "-"],
    ),
    "fractions beside whole bounds": (
        {"exclusiveMinimum": 0, "maximum": 2},
        ["0.000003", "2", "2.00", "1e-06"],
        ["0 ", "2.01 ", "-", "1e1"],
    ),
    "decimal steps": ({"multipleOf": 0.01}, ["19.99", "-0.070"], ["19.991"]),
    "unique choices": (
        {"items": {"enum": ["up", "down", 1, True]}, "uniqueItems": True},
        ['["down","up"]', "[1,true]"],
        ['["up","u', "[1.0,1"],
    ),
    "names from a list stand once": (
        {"propertyNames": {"enum": ["a", "b"]}},
        ['{"b":1,"a":2}'],
        ['{"a":1,"a', '{"c'],
    ),
    "some undeclared member": (
        {"not": {"additionalProperties": INTEGER}},
        ['{"a":1,"b":"x"}'],
        ['{"a":1}', "{}"],
    ),
    "a large tagged union": (
        {"oneOf": [{"properties": {"t": {"const": n}}, "required": ["t"]} for n in range(300)]},
        ['{"t":299}'],
        ['{"t":300'],
    ),
    "draft 4": (
        {**DRAFT4, "items": [{"minimum": 1, "exclusiveMinimum": True}], "additionalItems": False},
        ["[1.5]"],
        ["[1]", "[2,"],
    ),
    "older keywords hold without a draft": (
        {"dependencies": {"a": ["b"], "c": {"maxProperties": 1}}},
        ['{"b":1,"a":1}', '{"c":1}'],
        ['{"a":1}', '{"c":1,'],
    ),
    "up to draft 7 a reference hides its siblings": (
        {**DRAFT7, "definitions": {"n": INTEGER}, "$ref": "#/definitions/n", "maximum": 1},
        ["5"],
        ['"'],
    ),
    "identifiers and anchors": (
        {
            "$id": "https://example.com/root",
            "$defs": {"a": {"$id": "inner", "$defs": {"b": {"$anchor": "n", **INTEGER}}}},
            "items": {"$ref": "inner#n"},
        },
        ["[1]"],
        ['["'],
    ),
    "recursive anchors": (
        {
            **DRAFT2019,
            "$id": "https://example.com/short",
            "$recursiveAnchor": True,
            "$ref": "list",
            "maxItems": 1,
            "$defs": {
                "l": {"$id": "list", "$recursiveAnchor": True, "items": {"$recursiveRef": "#"}}
            },
        },
        ["[[[]]]"],
        ["[[1,"],
    ),
    "a passage": (
        record(quote={"type": "string", "x-passage-of": 'She said "té",\nand left.'}),
        ['{"quote":"said \\"té\\",\\nand"}', '{"quote":"t\\u00e9"}'],
        ['{"quote":"said t', '{"quote":""', '{"quote":"nan'],
    ),
}

# The same, where the invalid texts are left to the late check.
STOPPED_LATE = {
    "unique open values": ({"uniqueItems": True}, ["[1,true]"], ["[1,1.0]", '[{"a":1},{"a":1}]']),
    "repeated extra keys": (True, ['{"a":{"a":1}}'], ['[{"a":1,"\\u0061":2}]']),
    "a step with many remainders": ({"multipleOf": 1234.567}, ["2469.134"], ["2469.135"]),
    "patterns stay ECMA-262": (
        {"uniqueItems": True, "patternProperties": {"^\\d$": {"pattern": "^\\p{Lu}"}}},
        ['{"٣":"a","3":"É"}'],
        ['{"3":"é"}'],
    ),
    "no passage": ({"not": {"type": "string", "x-passage-of": "abc"}}, ['"ac"'], ['"bc"']),
    "many overlapping patterns": (
        {"patternProperties": {c: {"minimum": n} for n, c in enumerate("abcdefgh")}},
        ['{"ah":7,"z":-1}'],
        ['{"ah":6}', '{"b":0}'],
    ),
}


@pytest.mark.filterwarnings("ignore:schema at")
@pytest.mark.parametrize("name", STOPPED_EARLY)
def test_the_grammar_stops_it(name: str) -> None:
    schema, valid, invalid = STOPPED_EARLY[name]
    grammar = Grammar.from_json_schema(schema)
    assert [text for text in valid if not grammar.accepts(text)] == []
    assert [text for text in invalid if can_start(grammar, text)] == []


@pytest.mark.parametrize("name", STOPPED_LATE)
def test_the_late_check_stops_it(name: str) -> None:
    schema, valid, invalid = STOPPED_LATE[name]
    grammar = pickle.loads(pickle.dumps(Grammar.from_json_schema(schema)))
    assert [text for text in valid if not grammar.accepts(text)] == []
    assert [text for text in invalid if grammar.accepts(text)] == []


def test_an_exact_grammar_has_no_late_check() -> None:
    assert (
        Grammar.from_json_schema(record(a={"items": STRING, "type": "array"})).rules.check is None
    )


def test_blanks_are_natural_but_bounded() -> None:
    schema = record(pets={"type": "array", "items": STRING})
    grammar, value = Grammar.from_json_schema(schema), {"pets": ["eel", "yak"]}
    for indent in (None, 2, 8, "\t"):
        assert grammar.accepts(json.dumps(value, indent=indent).replace("\n", "\r\n") + "\r\n")
    for start in ("", "{", '{"pets"', '{"pets":', '{"pets":[', '{"pets":[]', '{"pets":[]}'):
        assert not can_start(grammar, start + " " * 21)
    deep = json.loads("[" * 60 + "1" + "]" * 60)
    assert Grammar.from_json_schema(True).accepts(json.dumps(deep, indent=4))
    assert not can_start(Grammar.from_json_schema(True), "[" * 9 + " " * 257)
    assert not can_start(Grammar.from_json_schema(schema, max_blanks=0), "{ ")
    assert can_start(Grammar.from_json_schema(schema, max_blanks=None), "{" + " " * 999)


def test_built_in_json_is_all_of_rfc_8259() -> None:
    grammar = Grammar.builtin("json")
    assert grammar.accepts(" " * 500 + '{"a":1e12345,"a":["\\ud800",-0,null]}')
    for text in ("", "01", "1.", "[1,]", '{"a"}', "NaN", '"\n"', "1 2", "{a:1}"):
        assert not grammar.accepts(text)


@pytest.mark.parametrize(
    ("schema", "path"),
    [
        ({"type": "text"}, "#/type"),
        ({"properties": {"a/b": {"minLength": -1}}}, "#/properties/a~1b/minLength"),
        ({"properties": {"a": "string"}}, "#/properties/a"),
        ({"properties": {"a": {"required": True}}}, "#/properties/a/required"),
        ({"anyOf": [{}, {"pattern": "("}]}, "#/anyOf/1/pattern"),
        ({"pattern": "(a)\\1"}, "#/pattern"),
        ({"maximum": float("nan")}, "#/maximum"),
        ({"multipleOf": float("inf")}, "#/multipleOf"),
        ({"const": {1, 2}}, "#/const"),
        ({"$ref": "#/$defs/gone"}, "#/$ref"),
        ({"$ref": "#/required/x", "required": []}, "#/$ref"),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"maxItems": "2"}}}, "#/$defs/a/maxItems"),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"not": {"$ref": "#/$defs/a"}}}}, "#/$defs/a"),
        ({"$ref": "#"}, "#"),
    ],
)
def test_malformed_schemas_name_their_path(schema: Any, path: str) -> None:
    with pytest.raises(GrammarError) as caught:
        Grammar.from_json_schema(schema)
    assert caught.value.path == path
    assert path in str(caught.value)


def test_a_reference_does_not_reach_a_file(tmp_path: Any) -> None:
    (file := tmp_path / "other.json").write_text("{}")
    for reference in (file.as_uri(), str(file)):
        with pytest.raises(GrammarError, match="nothing is fetched"):
            Grammar.from_json_schema({"$ref": reference})


def test_large_schemas_stay_small() -> None:
    codes = [f"{n:05}" for n in range(5000)]
    assert Grammar.from_json_schema({"enum": codes, "maxLength": 5}).accepts('"04999"')
    assert len(Grammar.from_json_schema({"type": "string", "maxLength": 10**6}).rules.bodies) == 0
    keys = {f"k{n}": INTEGER for n in range(200)}
    grammar = Grammar.from_json_schema({**record(**keys), "required": []})
    assert len(grammar.rules.bodies) == 1
    assert grammar.accepts(json.dumps(dict.fromkeys(reversed(keys), 1)))


def test_exponentially_many_cases_fall_back_to_the_late_check() -> None:
    pairs = [{"oneOf": [{"required": [f"a{n}"]}, {"required": [f"b{n}"]}]} for n in range(30)]
    grammar = Grammar.from_json_schema({"allOf": pairs})
    value = {f"a{n}": 0 for n in range(30)}
    assert grammar.accepts(json.dumps(value))
    assert not grammar.accepts(json.dumps({**value, "b29": 0}))


def test_limits_are_named(monkeypatch: pytest.MonkeyPatch) -> None:
    endless: dict[str, Any] = {}
    endless["items"] = endless
    with pytest.raises(LimitExceeded, match="MAX_SCHEMA_DEPTH"):
        Grammar.from_json_schema(endless)
    with pytest.raises(LimitExceeded, match="nested too deeply"):
        Grammar.from_json_schema('{"not":' * 100_000 + "{}" + "}" * 100_000)
    with pytest.raises(LimitExceeded, match="MAX_NUMBER_DIGITS"):
        Grammar.from_json_schema('{"maximum": 1e999999}')
    monkeypatch.setattr(limits, "MAX_SUBSCHEMAS", 10)
    with pytest.raises(LimitExceeded, match="MAX_SUBSCHEMAS"):
        Grammar.from_json_schema({"prefixItems": [INTEGER] * 10})
