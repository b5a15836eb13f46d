"""Whatever the model does, a call ends in a valid text or a named error."""

import json
import re
import time

import jsonschema
import numpy as np
import pytest

from banister import BanisterError, Grammar, Model, Unsatisfiable, Vocabulary
from benchmarks.common import toy_models as toys

STORY = {
    "type": "object",
    "properties": {"story": {"type": "string"}, "year": {"type": "integer"}},
    "required": ["story", "year"],
    "additionalProperties": False,
}
GRAMMAR = Grammar.from_json_schema(STORY)


@pytest.mark.parametrize("kind", toys.HOSTILE_KINDS)
@pytest.mark.parametrize("method", ["adaptive", "exact", "adaptrack", "mask"])
@pytest.mark.parametrize("temperature", [0, 1])
def test_hostile_models(kind, method, temperature):
    model = toys.hostile(kind, toys.BYTES, seed=1)
    try:
        result = model.generate(
            [], GRAMMAR, method=method, temperature=temperature, max_tokens=26, max_passes=60
        )
    except BanisterError:
        assert method == "exact" or kind in ("impossible", "nan", "only letters", "some nan")
    else:
        jsonschema.validate(json.loads(result.text), STORY)
        assert toys.BYTES.spell(result.tokens).decode() == result.text
        assert len(result.tokens) <= 26
        assert result.passes <= 60 or method == "exact"


def test_a_model_that_loves_blanks_stops_well_inside_the_budget():
    schema = {"type": "object", "properties": {"city": {"const": "Oslo"}}, "required": ["city"]}
    schema["additionalProperties"] = False
    result = toys.hostile("blanks", toys.BYTES, 0).generate([], schema, max_tokens=2000)
    assert result.value == {"city": "Oslo"}
    assert len(result.tokens) < 400
    assert not result.shortened


@pytest.mark.parametrize("others", [-12.0, -np.inf])
@pytest.mark.parametrize("temperature", [0, 1])
def test_a_string_that_never_ends_is_closed_in_time(others, temperature):
    opening = b'{"story":"'

    def next_logprobs(context):
        row = np.full(len(toys.BYTES), others)
        row[opening[len(context)] if len(context) < len(opening) else ord("a")] = 0
        return row

    model = Model.from_causal(next_logprobs, toys.BYTES)
    result = model.generate([], GRAMMAR, max_tokens=24, temperature=temperature, seed=0)
    assert json.loads(result.text)["story"] == "aaa"
    assert result.cut == ["/story", "/year"]
    assert len(result.tokens) == 24
    assert result.shortened


def test_the_model_chooses_how_to_close():
    model = toys.scripted({"a|a|a|a|a|!": 0.9, "a|a|?": 0.09, "a|a|!": 0.01})
    result = model.generate([], Grammar.from_regex("a+[!?]"), max_tokens=3)
    assert (result.text, result.shortened) == ("aa?", True)
    assert not model.generate([], Grammar.from_regex("a+[!?]"), max_tokens=6).shortened


def test_a_budget_that_nothing_fits_is_refused_before_the_model_runs():
    model = Model.from_causal(lambda _: pytest.fail("the model ran"), toys.BYTES)
    with pytest.raises(Unsatisfiable, match="max_tokens=21"):
        model.generate([], GRAMMAR, max_tokens=20)


def test_a_timeout_closes_the_text(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    def next_logprobs(context):
        clock[0] += 1
        return toys.logs([1, 0, 0])

    model = Model.from_causal(next_logprobs, toys.vocabulary_of("a."))
    result = model.generate([], Grammar.from_regex(r"a*\."), timeout=4.5)
    assert re.fullmatch(r"a{4,5}\.", result.text)
    assert (result.shortened, result.passes) == (True, 5)


@pytest.mark.parametrize("temperature", [0, 1])
def test_no_possible_token_is_a_named_error(temperature):
    model = toys.scripted({"no": 1.0}, extra=["ok"])
    with pytest.raises(Unsatisfiable):
        model.generate([], Grammar.from_regex("ok"), temperature=temperature)


def test_a_dead_end_is_left_again():
    model = toys.scripted({"o|h": 0.99, "ok": 0.01}, extra=["k"])
    assert model.generate([], Grammar.from_regex("ok")).tokens == [2]


def test_padded_columns_are_never_drawn():
    vocabulary = Vocabulary([*toys.BYTES.tokens, *[None] * 43], [256])
    row = np.zeros(384)
    row[370] = 50
    model = Model.from_causal(lambda _: row, vocabulary)
    assert model.generate([], Grammar.from_regex("[0-9]"), temperature=1).text.isdigit()
    result = model.generate(
        "<think>", Grammar.from_regex("[0-9]"), temperature=1, max_reasoning_tokens=20, seed=1
    )
    assert result.reasoning
    assert max(result.tokens) < 300


@pytest.mark.parametrize("end", [256, 257])
def test_each_end_token_ends_only_a_valid_text(end):
    vocabulary = Vocabulary([*toys.BYTES.tokens, None], [256, 257])
    row = np.full(258, -30.0)
    row[[end, ord('"'), ord("}")]] = 0, -5, -6
    schema = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
    result = Model.from_causal(lambda _: row, vocabulary).generate([], schema, prefix='{"a":"x')
    assert (result.text, result.shortened) == ('{"a":"x"}', False)


def test_a_request_can_add_end_tokens():
    model = toys.reciting("ab;cd")
    assert model.generate([], Grammar.from_regex("[a-z;]+"), end_tokens=[ord(";")]).text == "ab"
    assert model.generate([], Grammar.from_regex("[a-z;]+")).text == "ab;cd"


def test_a_vocabulary_without_end_tokens_ends_where_the_grammar_does():
    model = Model.from_causal(lambda _: toys.logs([1, 2]), Vocabulary([b"a", b"b"], []))
    assert model.generate([], Grammar.from_regex("[ab]{3}")).text == "bbb"
