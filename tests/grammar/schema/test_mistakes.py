import re
import warnings
from typing import Literal

import pytest

from banister import Grammar, GrammarError

AGE = {"age": {"type": "integer"}}
PERSON = {"type": "object", "properties": AGE, "required": ["age"]}
DRAFT = {"$schema": "http://json-schema.org/draft-07/schema#"}
CLOSED = {**PERSON, "additionalProperties": False}
SLIPS = [
    ({"name": "p", "strict": True, "schema": PERSON}, "#", "from under 'schema'"),
    ({"name": "f", "description": "Does.", "parameters": PERSON}, "#", "from under 'parameters'"),
    ({"name": "f", "input_schema": PERSON}, "#", "from under 'input_schema'"),
    ({"response_format": {"type": "json_object"}}, "#", "from under 'response_format'"),
    ({"name": str, "age": int}, "#", "dict of types"),
    ({"title": str, "description": str | None}, "#", "dict of types"),
    ({"mood": Literal["up", "down"], "tags": list[str]}, "#", "dict of types"),
    ({"type": "object", "city": "string"}, "#", "dict of types"),
    ({"properties": {"home": {"city": str}}}, "#/properties/home", "dict of types"),
    ({"name": "Maria", "age": 34}, "#", "'name' is no schema keyword"),
    ({"tpye": "string"}, "#/tpye", "did you mean 'type'?"),
    ({"properties": {"a": {"minimun": 1}}}, "#/properties/a/minimun", "'minimum'?"),
    ({"items": {"type": "string", "max_length": 3}}, "#/items/max_length", "'maxLength'?"),
    ({"properties": AGE, "require": ["age"]}, "#/require", "'required'?"),
    ({**CLOSED, "required": ["aeg"]}, "#/required", "did you mean 'age'?"),
    ({**CLOSED, "required": ["height"]}, "#/required", "'height' is required, but"),
]


@pytest.mark.parametrize(
    ("schema", "path", "words"),
    [
        *SLIPS,
        ({"type": "json_schema", "json_schema": {"schema": PERSON}}, "#", "'json_schema'"),
        ({"type": "function", "function": {"parameters": PERSON}}, "#", "from under 'function'"),
        ({"type": "strng"}, "#/type", "did you mean 'string'?"),
    ],
)
def test_a_slip_is_refused_with_its_place(schema, path, words):
    with pytest.raises(GrammarError, match=re.escape(words)) as caught:
        Grammar.from_json_schema(schema)
    assert caught.value.path == path


@pytest.mark.parametrize(("schema", "path", "words"), SLIPS)
def test_under_a_named_draft_a_slip_is_a_warning(schema, path, words):
    with pytest.warns(UserWarning, match=f"{re.escape(path)}: .*{re.escape(words)}"):
        Grammar.from_json_schema({**DRAFT, **schema})


@pytest.mark.parametrize(
    "schema", [{"prefixItems": [False]}, {"items": {"$ref": "#", "type": "null"}}]
)
def test_what_a_named_draft_ignores_is_a_warning(schema):
    with pytest.warns(UserWarning, match="draft 7 .*ignore"):
        assert Grammar.from_json_schema({**DRAFT, **schema}).accepts("[1]")


def test_a_dict_of_schemas_stands_for_an_object():
    with pytest.warns(UserWarning, match='belong under "properties"'):
        grammar = Grammar.from_json_schema(AGE)
    assert list(map(grammar.accepts, ['{"age":1}', '{"age":"old"}', "1"])) == [True, False, False]


def test_a_keyword_in_the_wrong_case_stops_the_decoders():
    with pytest.warns(UserWarning, match="did you mean 'maxLength'"):
        grammar = Grammar.from_json_schema({"type": "string", "maxlength": 1})
    assert grammar.accepts('"ab"')
    with pytest.raises(GrammarError, match="did you mean 'maxLength'"):
        grammar.for_writing()


@pytest.mark.parametrize(
    ("schema", "meant"),
    [({"format": "datetime"}, "date-time"), ({**PERSON, "required": ["ages"]}, "age")],
)
def test_what_may_be_meant_is_a_warning(schema, meant):
    with pytest.warns(UserWarning, match=f"did you mean '{meant}'"):
        Grammar.from_json_schema(schema)


@pytest.mark.parametrize(
    "schema",
    [
        {},
        {"description": "Anything."},
        {"type": "string", "x-type": "a", "_format": "date", "form": True, "format": "colour"},
        {"properties": {"tpye": {}, "schema": PERSON}, "default": {"tpye": "string"}},
    ],
)
def test_odd_keys_are_no_slips(schema):
    with warnings.catch_warnings(action="error"):
        Grammar.from_json_schema(schema)


@pytest.mark.parametrize("late", [{}, {"multipleOf": 1234.567}])
@pytest.mark.parametrize(
    "author",
    [
        {"type": "string"},
        {"enum": ["Ana"]},
        {"$ref": "#/$defs/name"},
        {"allOf": [{"const": "Ana"}]},
    ],
)
def test_nullable_holds_where_no_draft_is_named(author, late):
    properties = {"author": {**author, "nullable": True}, "other": late}
    schema = {"properties": properties, "$defs": {"name": {"type": "string"}}}
    texts = ['{"author":null}', '{"author":"Ana"}', '{"author":1}']
    assert list(map(Grammar.from_json_schema(schema).accepts, texts)) == [True, True, False]
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    with pytest.warns(UserWarning, match="nullable"):
        assert not Grammar.from_json_schema({**draft, **schema}).accepts(texts[0])
