import json

import pytest

from banister import Grammar, GrammarError
from tests.grammar.test_composition import CLOSE, OPEN, takes

NUMBER = {"type": "json_schema", "json_schema": {"type": "integer"}}
TAGS = [
    {"begin": "<f=a>", "content": NUMBER, "end": "</f>"},
    {"begin": "<f=b>", "content": {"type": "any_text"}, "end": ["</f>", ";"]},
]


def read(kind, **fields):
    return Grammar.from_structural_tag(
        {"type": "structural_tag", "format": {"type": kind, **fields}}
    )


def test_the_legacy_form():
    structures = [{"begin": "<f=a>", "schema": {"type": "integer"}, "end": "</f>"}]
    grammar = Grammar.from_structural_tag(
        json.dumps({"structures": structures, "triggers": ["<f="]})
    )
    assert all(map(grammar.accepts, ["", "a < b", "x<f=a>1</f>y<f=a>2</f>"]))
    assert not any(map(grammar.accepts, ["<f=", "<f=a>x</f>", "<f=c>1</f>", "<f=a> 1</f>"]))


@pytest.mark.parametrize(
    ("at_least_one", "stop_after_first", "valid"),
    [(False, False, "01234"), (True, False, "134"), (False, True, "012"), (True, True, "1")],
)
def test_triggered_tags(at_least_one, stop_after_first, valid):
    texts = ["hi", "<f=a>1</f>", "hi<f=b>x;", "<f=a>1</f>bye", "<f=a>1</f><f=b>;", "<f=b>x;;<f="]
    options = {"at_least_one": at_least_one, "stop_after_first": stop_after_first}
    grammar = read("triggered_tags", triggers=["<f="], tags=TAGS, **options)
    assert "".join(str(at) for at, text in enumerate(texts) if grammar.accepts(text)) == valid


def test_a_name_in_a_string_is_the_special_token():
    tag = {"begin": "<|open|>f", "content": NUMBER, "end": "<|close|>"}
    grammar = read("triggered_tags", triggers=["<|op"], tags=[tag])
    assert takes(grammar, "hi", OPEN, "f1", CLOSE)
    assert not takes(grammar, "<|open|>f1", CLOSE) and not takes(grammar, "<|open|>")


def test_free_text_fills_any_least_number_of_rounds():
    content = {"type": "any_text", "excludes": ["!"]}
    grammar = read("repeat", content=content, min=10**9, max=-1)
    assert grammar.accepts("a" * 2000) and not grammar.accepts("a!")


def test_tags_of_tokens():
    begin, end = ({"type": "token", "token": token} for token in (OPEN, "<|close|>"))
    tag = {"begin": begin, "content": {"type": "any_tokens"}, "end": end}
    grammar = read("token_triggered_tags", trigger_tokens=[OPEN], tags=[tag])
    assert takes(grammar, "a", OPEN, "b", OPEN, CLOSE, "c")
    assert not takes(grammar, "a", OPEN, "b")


@pytest.mark.parametrize(
    ("kind", "fields", "message"),
    [
        ("exclude_token", {}, "'exclude_token' is not supported"),
        ("json_schema", {"json_schema": {}, "style": "qwen_xml"}, "style='qwen_xml' is not"),
        ("any_text", {"max_tokens": 5}, "max_tokens=5 is not supported"),
        ("star", {"content": {"type": "regex", "pattern": "a", "flags": "i"}}, "flags='i' is not"),
        ("tag", {"begin": "a", "content": NUMBER}, "end: Field required"),
        ("triggered_tags", {"triggers": ["<g"], "tags": TAGS}, "0 triggers fit"),
        ("const_string", {"value": "\ud800"}, "lone surrogate"),
        ("repeat", {"content": {"type": "any_text"}, "min": 0, "max": 10**9}, "max is at most"),
        ("regex", {"pattern": "("}, "structural tag's regex"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(kind, fields, message):
    with pytest.raises(GrammarError, match=message):
        read(kind, **fields)
