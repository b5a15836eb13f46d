"""What a chat model is told about its schema."""

from pydantic import BaseModel, Field

from banister import Grammar
from banister.decoding.showing import show_schema


def test_keys_types_descriptions_and_definitions_are_shown():
    class Part(BaseModel):
        parts: list["Part"]

    class Order(BaseModel):
        name: str
        count: int = Field(ge=1, description="in boxes")
        part: Part | None = None
        quote: str = Field(json_schema_extra={"x-passage-of": "a secret document"})

    [note] = show_schema(Grammar.from_json_schema(Order).schema)
    assert note.splitlines() == [
        "Answer in JSON with the keys name, count, part, quote.",
        "name is a string",
        "count is an integer (in boxes; minimum: 1)",
        "part is a Part | null",
        "quote is a string",
        "Leave out keys that have no value.",
        'Part = {"parts": [Part, ...]}',
    ]


def test_keys_that_are_all_strings_are_only_named():
    schema = {"properties": {key: {"type": "string"} for key in "ab"}, "required": ["a", "b"]}
    assert show_schema(schema) == ["Answer in JSON with the keys a, b."]


def test_other_schemas_are_shown_as_types():
    schema = {"type": "array", "items": {"enum": ["a", 1]}, "not": {"x-passage-of": "secret"}}
    assert show_schema(schema) == ['Answer in JSON of this type: ["a" | 1, ...] (not: {})']
    assert show_schema({}) == show_schema(True) == []


def test_a_schema_that_is_only_labels_does_not_list_them():
    labels = {"type": "string", "enum": ["billing", "delivery"]}
    assert show_schema(labels) == []
    assert show_schema(labels | {"description": "The topic"}) == ["The topic"]
