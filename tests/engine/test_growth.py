"""Requests whose plain treatment is exponential or quadratic. Costs are counted, not timed."""

import json
import random
import re
from itertools import chain, product

import jsonschema
import numpy as np
import pytest

from banister import Grammar, Model, TokenSet, Vocabulary
from banister.decoding.budget import closing_after, first_route
from banister.engine.parser import Parser
from benchmarks.common.reciter import BYTES
from benchmarks.speed.growth import CASES

WORDS = ["apple", "banana", "cherry", "grape", "lemon", "mango", "olive", "peach", "pear", "plum"]
WORDS += ["kiwi", "fig", "table", "chair", "window", "river", "stone", "cloud", "music", "paper"]


def containing(words, rest=".*", form="(?=.*{})"):
    return "".join(map(form.format, words)) + rest


@pytest.mark.parametrize(
    "pattern",
    [
        containing(WORDS[:14]),
        containing(WORDS, ".{20,900}"),
        "(?ai)" + containing(WORDS[:12], form=r"(?=.*\b{}\b)"),
    ],
)
def test_a_model_that_knows_none_of_the_words_is_brought_to_write_all(pattern):
    row = np.random.default_rng(0).normal(size=len(BYTES))
    model = Model.from_causal(lambda ids: row, BYTES)
    text = model.generate([], Grammar.from_regex(pattern), max_tokens=130).text
    assert re.fullmatch(pattern, text)


def test_holes_take_the_missing_words():
    pattern = containing(WORDS)
    fills = Grammar.from_regex(pattern).complete(["a fig, ", "pple and ", "."])
    assert re.fullmatch(pattern, "a fig, {}pple and {}.".format(*fills))


@pytest.mark.parametrize("seed", range(12))
def test_masks_are_exact_where_words_must_overlap_to_fit(seed):
    rng = random.Random(seed)
    words = ["".join(rng.choices("abc", k=rng.randint(1, 3))) for _ in range(6)]
    pattern = containing(words, f"[abc]{{{rng.choice([0, 5])},7}}")
    texts = ("".join(each) for size in range(8) for each in product("abc", repeat=size))
    starts = {t[:end] for t in texts if re.fullmatch(pattern, t) for end in range(len(t) + 1)}
    grammar, mask = Grammar.from_regex(pattern), TokenSet(len(BYTES))
    assert grammar.completable(["", ""]) == bool(starts)
    for start in sorted(starts):
        matcher = grammar.matcher(BYTES)
        assert matcher.advance_bytes(start.encode())
        matcher.fill_mask(mask.words)
        assert [ord(x) in mask for x in "abc"] == [start + x in starts for x in "abc"]


def test_an_empty_pattern_with_exponentially_many_states_is_seen_through():
    pattern = r'[^"]*(?!\w*[^"]{0,40}$)(?:s|[a-y]{17,42})*'
    assert not Grammar.from_regex(pattern).completable(["", ""])


@pytest.mark.parametrize("case", ["counted items", "distinct objects"])
def test_each_closing_along_a_long_array_is_right_and_few_are_made_anew(case, monkeypatch):
    cut, sizes = Parser.tokenise, []
    monkeypatch.setattr(Parser, "tokenise", lambda *all: sizes.append(len(all[2])) or cut(*all))
    grammar, text = CASES[case][1](100)
    matcher, left = grammar.for_writing().matcher(BYTES), 2 * len(text)
    closing = first_route(matcher, left, "max_tokens")
    for at, token in enumerate(text.encode()):
        assert matcher.advance(token)
        closing = closing_after(matcher, token, closing, left - at - 1)
        if at % 37 == 0:
            bare = matcher.moved_to(matcher.state)
            assert bare.advance_bytes(BYTES.spell(closing)) and bare.is_valid()
    assert len(closing) == 0
    assert sum(sizes) < 30 * len(text)


@pytest.mark.parametrize("name", ["python", "smiles"])
def test_masks_do_not_read_the_text_again(name, monkeypatch):
    grammar, text = CASES[name][1](100)
    matcher, mask = grammar.matcher(BYTES), TokenSet(len(BYTES))
    expected = [grammar.accepts(text[:end]) for end in range(len(text))]
    monkeypatch.delattr(Parser, "objection")
    for token, may_end in zip(text.encode(), expected, strict=True):
        matcher.fill_mask(mask.words)
        assert (BYTES.end_tokens[0] in mask) == may_end and matcher.advance(token)


@pytest.mark.parametrize("bounds", ["{0,1200}", "{1100,1200}", "{1100,}"])
def test_masks_under_a_vast_count_are_exact_up_to_its_end(bounds):
    pieces = ["a", "éa", "aaé", "aaaaa", "a;", "aaaa;", ";", "b"]
    vocabulary = Vocabulary([*map(str.encode, pieces), None], [len(pieces)])
    pattern, mask, text = re.compile(f"[aé]{bounds};"), TokenSet(len(vocabulary)), ""
    matcher, rng = Grammar.from_regex(pattern.pattern).matcher(vocabulary), random.Random(0)
    while len(text) < 1200:
        matcher.fill_mask(mask.words)
        whole = [text + x if ";" in x else (text + x).ljust(1100, "a") + ";" for x in pieces]
        assert mask.flags()[:-1].tolist() == [bool(pattern.fullmatch(each)) for each in whole]
        token = rng.choice([token for token in range(4) if token in mask])
        assert matcher.advance(token)
        text += pieces[token]


def completed(schema, fragments):
    fills = Grammar.from_json_schema(schema).complete(fragments)
    text = "".join(chain(*zip(fragments, [*fills, ""], strict=True)))
    objects = []
    json.loads(text, object_pairs_hook=objects.append)
    assert all(len(dict(pairs)) == len(pairs) for pairs in objects), text
    jsonschema.validate(json.loads(text), schema)


@pytest.mark.parametrize("closed", [False, True])
def test_holes_in_many_keys_of_one_object(closed):
    names = [f"key{n}" for n in range(60)]
    schema = {"properties": {name: {"type": "integer"} for name in names}, "required": names}
    text = json.dumps(dict.fromkeys(names, 1))
    completed(schema | {"additionalProperties": not closed}, re.split(r"ey\d*[13579]\b", text))


def test_given_keys_that_repeat_go_into_different_objects():
    rows = [{"id": n, "inner": {"id": n, "name": "a"}, "name": "b"} for n in range(8)]
    completed({"type": "object"}, re.split(r'}, {|"inner": {|},', json.dumps({"rows": rows})))
