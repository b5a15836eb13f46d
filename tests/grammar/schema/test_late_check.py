import json

import pytest

from banister import Grammar, Vocabulary

OPEN = Grammar.from_json_schema({"type": "object"})
UNIQUE = Grammar.from_json_schema({"type": "array", "uniqueItems": True})


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ("[[1],[true],[1]]", False),
        ("[1,1.0]", False),
        ('[{"a":1,"b":2},0,{"b":2,"a":1e0}]', False),
        ('[1,true,"True",0,false,null,[],{},[0],[false]]', True),
    ],
)
def test_items_are_compared_as_json_values(text: str, valid: bool) -> None:
    assert UNIQUE.accepts(text) == valid


def test_a_short_range_of_integers_is_kept_unique_by_the_grammar() -> None:
    items = {"type": "integer", "exclusiveMinimum": 0.5, "exclusiveMaximum": 6}
    ranking = Grammar.from_json_schema({"items": items, "uniqueItems": True, "minItems": 5})
    assert not ranking.completable(["[3,1,3", ""])
    [rest] = ranking.complete(["[", ""])
    assert sorted(json.loads("[" + rest)) == [1, 2, 3, 4, 5]


def test_a_start_that_repeats_a_key_cannot_go_on() -> None:
    fragments = ['{"a":1,"a":', ""]
    assert not OPEN.completable(fragments)
    assert OPEN.complete(fragments) is None
    assert "'a' stands twice" in OPEN.explain(fragments)


def test_keys_written_into_holes_differ() -> None:
    fragments = ['{"', *['":0,"'] * 29, '":0}']
    fills = OPEN.complete(fragments)
    text = "".join(given + fill for given, fill in zip(fragments, [*fills, ""], strict=True))
    assert len(json.loads(text)) == 30
    assert max(map(len, fills)) <= 2


@pytest.mark.parametrize("kind", ["string", "integer"])
def test_items_written_into_a_hole_differ(kind: str) -> None:
    schema = {"type": "array", "items": {"type": kind}, "uniqueItems": True, "minItems": 12}
    [text] = Grammar.from_json_schema(schema).complete(["", ""])
    assert len(set(json.loads(text))) == 12


def test_keys_written_into_masks_differ() -> None:
    vocabulary = Vocabulary([bytes([byte]) for byte in range(128)] + [None], [128])
    text = "{" + ",".join(['"_":0'] * 20) + "}"
    tokens = OPEN.canvas(vocabulary, [None if c == "_" else ord(c) for c in text]).finish()
    assert len(json.loads(vocabulary.spell(tokens))) == 20
