"""Values that were cut or made up never pass for the model's, and the model's own are kept."""

import json
import random

import jsonschema
import numpy as np
import pytest
from pydantic import BaseModel, field_validator

from banister import Conventions, CutShort, Grammar, Model
from benchmarks.common import toy_denoisers as toys
from benchmarks.common.toy_denoisers import PIECES
from tests.decoding.test_streams import replay

STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def record(required, **properties):
    return {"type": "object", "properties": properties, "required": required.split()}


INVOICE = record("to amount", to=STRING, amount=INTEGER)


def continuing(*scripts, writes_ends=True, blind=None):
    """Goes on with the first script that the text before the first mask starts.

    A script is a list of pieces, or of (piece, probability). `blind` maps positions to pieces that
    the model is sure of for as long as a mask lies before them.
    """

    def rows(slots):
        table = np.full((len(slots), len(PIECES)), 1 / len(PIECES))
        first = slots.index(None)
        known = PIECES.spell(slots[:first]).decode()
        wishes = {}
        for script in reversed(scripts):
            pieces = [each if isinstance(each, tuple) else (each, 0.8) for each in script]
            for done in range(len(pieces) + 1):
                if "".join(piece for piece, _ in pieces[:done]) == known:
                    wishes = dict(enumerate([*pieces[done:], *[("", 0.8)] * 99], first))
        wishes |= {at: (piece, 0.99) for at, piece in (blind or {}).items() if at > first}
        for at, (piece, probability) in wishes.items():
            if at < len(slots):
                table[at] *= 1 - probability
                table[at, toys.token_of(PIECES, piece)] += probability
        return np.log(table)

    return Model.from_denoiser(rows, PIECES, conventions=Conventions(writes_ends=writes_ends))


@pytest.mark.parametrize("method", ["adaptive", "joint", "splice"])
@pytest.mark.parametrize("steps", [None, 1, 5])
def test_a_value_is_whole_or_says_that_it_is_cut(method, steps):
    text = '{"to":"Ada","amount":1250000}'
    for room in range(20, len(text) + 3):
        options = {"max_tokens": room, "method": method, "steps": steps}
        result = toys.reciting(text).generate([], INVOICE, **options)
        if room >= len(text):
            assert (result.value, result.shortened, result.cut) == (json.loads(text), False, [])
            continue
        written = json.loads(result.text)
        wrong = {f"/{key}" for key, value in json.loads(text).items() if written[key] != value}
        assert wrong <= set(result.cut)
        if wrong:
            with pytest.raises(CutShort):
                _ = result.value


def test_only_the_fields_after_the_cut_are_named_and_they_can_be_accepted():
    model = toys.reciting('{"to":"Ada","amount":1250000}')
    result = model.generate([], INVOICE, max_tokens=24, allow_cut=True)
    assert result.value == {"to": "Ada", "amount": 12}
    assert "/amount" in result.cut
    assert "/to" not in result.cut


def test_a_number_that_fills_the_canvas_may_have_gone_on():
    model = toys.reciting("1250000")
    assert model.generate([], INTEGER, max_tokens=3).cut == [""]
    assert model.generate([], INTEGER, max_tokens=8).value == 1250000
    assert model.generate([], None, max_tokens=3).shortened


def test_dropping_blanks_is_no_cut():
    result = toys.reciting('{"to":"Ada","amount":12 }\n').generate([], INVOICE, max_tokens=24)
    assert (result.value, result.shortened) == ({"to": "Ada", "amount": 12}, False)


def test_what_the_grammar_makes_up_is_cut_but_what_it_fixes_is_not():
    model, kind = toys.reciting(""), {"const": "bill"}
    result = model.generate([], record("to kind", to=STRING, kind=kind), timeout=0)
    assert result.forced
    assert "/to" in result.cut
    assert "/kind" not in result.cut
    assert model.generate([], record("kind", kind=kind), timeout=0).value == {"kind": "bill"}


@pytest.mark.parametrize("options", [{"timeout": 0}, {"max_tokens": 10}, {}])
def test_a_validator_sees_only_what_the_model_wrote(options):
    seen = []

    class Guest(BaseModel):
        name: str

        @field_validator("name")
        @classmethod
        def capital(cls, name):
            seen.append(name)
            return name[0].upper() + name[1:]

    model = toys.reciting('{"name":"ines"}')
    if options:
        with pytest.raises(CutShort):
            model.generate([], Guest, **options)
    else:
        assert model.generate([], Guest).value.name == "Ines"
    assert set(seen) == (set() if options else {"ines"})


def test_the_default_canvas_keeps_to_the_token_limit():
    assert len(toys.reciting("a" * 50).generate([], token_limit=9).tokens) == 9


def test_forced_text_costs_no_steps():
    schema = record("the_customers_name", the_customers_name={"enum": ["Ada Lovelace", "Bo"]})
    wanted = '{"the_customers_name": "Ada Lovelace"}'
    result = toys.reciting(wanted).generate([], schema)
    assert (result.text, result.passes) == (wanted, 1)
    ignorant = toys.hostile("noise", PIECES, 0)
    assert ignorant.generate([], schema).passes <= 3
    assert ignorant.generate([], Grammar.from_regex("id-0{40}[12]-end")).passes <= 2


@pytest.mark.parametrize("steps", [None, 8])
@pytest.mark.parametrize("stray", ["}", "{", "]"])
def test_a_stray_token_is_remasked_and_not_hidden_in_a_string(stray, steps):
    model = continuing('{"to": "Rosalind"}', blind={11: stray, 12: stray})
    result = model.generate([], record("to", to=STRING), max_tokens=24, steps=steps)
    assert result.value == {"to": "Rosalind"}


def test_a_bracket_that_the_model_stands_by_is_kept():
    result = continuing('{"to": "a{b}[c]"}').generate([], record("to", to=STRING), steps=9)
    assert result.value == {"to": "a{b}[c]"}


@pytest.mark.parametrize(
    ("required", "expected"), [("b", {"b": 1}), ("a b", {"a": "?", "b": 1, "c": "?"})]
)
def test_an_optional_member_whose_value_is_null_is_left_out(required, expected):
    model = continuing(
        [*'{"a": ', "null"],
        [*'{"a": "?", "b": 1, "c": ', "null"],
        '{"a": "?", "b": 1, "c": "?"}',
    )
    schema = record(required + " c" * ("c" in expected), a=STRING, b=INTEGER, c=STRING)
    assert model.generate([], schema).value == expected


@pytest.mark.parametrize(("probability", "kept"), [(0.1, False), (0.8, True)])
def test_a_model_that_cannot_end_does_not_fill_spare_slots(probability, kept):
    script = [*'{"to": "Ada", "the_place": "', ("P", probability), *'aris", "n": 7}\n\n']
    schema = record("to", to=STRING, the_place=STRING, n=INTEGER)
    events = list(continuing(script, writes_ends=False).stream([], schema))
    result = events[-1].result
    assert result.text == '{"to": "Ada", ' + '"the_place": "Paris", ' * kept + '"n": 7}'
    assert not result.shortened
    replay(events)


def try_guiding(seed):
    rng = random.Random(seed)
    inner = record(rng.choice(["", "x"]), x=INTEGER, y={"enum": ["é 1", "é2", None]})
    schema = record(
        rng.choice(["", "a", "b c"]), a=STRING, b=inner, c={"type": "array", "items": inner}
    )
    hostile = toys.hostile(rng.choice(toys.HOSTILE_KINDS), PIECES, seed).decoder.denoiser
    conventions = Conventions(writes_ends=rng.random() < 0.3, block_length=rng.choice([None, 8]))
    options = {"max_tokens": rng.randint(30, 60), "steps": rng.choice([1, 4, 12, 60])}
    options |= {"temperature": seed % 2, "ordered": rng.random() < 0.5, "allow_cut": True}
    model = Model.from_denoiser(hostile, PIECES, conventions=conventions)
    events = list(model.stream([], schema, prefix=rng.choice(["", '{"']), seed=seed, **options))
    replay(events)
    result = events[-1].result
    jsonschema.validate(json.loads(result.text), schema)
    assert result.passes <= options["steps"]
    assert bool(result.cut) == result.shortened


def test_guided_answers_are_valid_and_keep_to_their_steps():
    for seed in range(40):
        try_guiding(seed)


def test_an_unsure_value_that_the_input_lacks_is_left_out():
    prompt, schema = "Ada is 7.", record("to", to=STRING, city=STRING, age=INTEGER)
    pieces = [(each, 0.6 if each == "X" else 0.99) for each in '{"to":"Ada","city":"X","age":7}']
    model = continuing([*prompt, *pieces])
    result = replay(model.stream(prompt, schema, max_tokens=40))
    assert result.value == {"to": "Ada", "age": 7}
    assert result.confidence == pytest.approx({"/to": 0.99, "/age": 0.99}, abs=0.01)
    assert "city" in model.generate(prompt, schema, max_tokens=40, keep_guesses=True).value
    checked = model.generate(prompt, schema, max_tokens=40, check=lambda text: "X" in text)
    assert checked.value["city"] == "X" and checked.passes <= result.passes
