"""What the plug-ins share, driven as an engine drives it."""

import json
import random
import re

import jsonschema
import numpy as np
import pytest

from banister import BanisterError, GrammarError, SlotLogits, TokenSet, Unsatisfiable, Vocabulary
from banister.decoding.diffusion.layout import TokenKinds
from banister.decoding.diffusion.options import DiffusionOptions
from banister.decoding.prompts import Prompter
from banister.engine.matcher import Matcher
from banister.integrations.hosts.constraints import Constraints
from banister.integrations.hosts.follower import Follower
from banister.integrations.hosts.hooks import require_hooks
from banister.integrations.sglang.blocks import BlockWriter

PIECES = [bytes([byte]) for byte in range(32, 127)] + [b'",', b'"]', b'":', b"ab", b"],"]
VOCABULARY = Vocabulary([*PIECES, None, None], [len(PIECES)])
END, STOP = len(PIECES), len(PIECES) + 1
NESTED = {
    "properties": {"a": {"type": "string"}, "b": {"items": {"required": ["long name"]}}},
    "type": "object",
    "required": ["a"],
}
DISTINCT = {"type": "array", "items": {"pattern": "^[ab]$"}, "minItems": 2, "uniqueItems": True}


@pytest.fixture(scope="module")
def compiled():
    constraints = Constraints(VOCABULARY)
    yield constraints.grammar
    constraints.close()


def allowed(follower):
    words = np.full(VOCABULARY.mask_words + 1, -1, np.int32)
    follower.fill(words)
    return np.flatnonzero(TokenSet(32 * len(words), words.tobytes()).flags()).tolist()


def written(follower, budget, rng):
    """A model that never wants to end, and at each step has drafts that are rolled back."""
    tokens = []
    while len(tokens) < budget and not follower.ended:
        choices = allowed(follower)
        for _ in range(2):
            assert follower.accept(rng.choice(allowed(follower)))
        follower.rollback(2)
        assert allowed(follower) == choices
        tokens.append(rng.choice([token for token in choices if token != END] or choices))
        assert follower.accept(tokens[-1])
    assert follower.problem is None
    return VOCABULARY.spell(tokens).decode()


@pytest.mark.parametrize("schema", [NESTED, DISTINCT])
def test_any_choice_of_tokens_is_valid_within_the_budget(compiled, schema):
    grammar = compiled("schema", json.dumps(schema))
    for budget in 9, 14, 30:
        text = written(
            Follower(grammar, VOCABULARY, lambda n=budget: n), budget, random.Random(budget)
        )
        jsonschema.validate(json.loads(text), schema)


def test_reasoning_takes_from_the_budget(compiled):
    room = 100
    follower = Follower(compiled("regex", "a+!"), VOCABULARY, lambda: room)
    room = 4
    assert re.fullmatch("a+!", written(follower, 4, random.Random(1)))


def test_a_hosts_stop_tokens_wait_for_a_valid_text(compiled):
    letter, mark = PIECES.index(b"a"), PIECES.index(b"!")
    follower = Follower(compiled("regex", "[a!]"), VOCABULARY, lambda: 9, [mark, STOP, 10**6])
    assert allowed(follower) == [letter]
    assert follower.accept(letter)
    assert allowed(follower) == [mark, END, STOP]
    assert follower.accept(STOP)
    assert (follower.ended, follower.problem) == (True, None)


@pytest.mark.parametrize(("after", "is_valid"), [('"b"', False), ('"b"?', True)])
def test_a_stop_token_ends_the_text_though_the_grammar_goes_on(compiled, after, is_valid):
    grammar = compiled("lark", f'start: "a" <[{STOP}]> {after}')
    follower = Follower(grammar, VOCABULARY, lambda: 9, [END, STOP])
    assert follower.accept(PIECES.index(b"a"))
    assert follower.accept(STOP)
    assert (follower.ended, follower.problem is None) == (True, is_valid)


def test_a_compiling_process_that_died_idle_fails_no_request(compiled):
    compiled("regex", "before")
    for process in compiled.__self__._compiler._idle:
        process._popen.kill()
        process._popen.wait()
    assert compiled("regex", "after").accepts("after")


def test_a_fault_ends_the_text_and_is_reported(compiled, monkeypatch):
    follower = Follower(compiled("grammar", "json"), VOCABULARY, lambda: 9)
    assert not follower.accept(PIECES.index(b"]"))
    monkeypatch.setattr(Matcher, "fill_mask", lambda *_: 1 / 0)
    assert allowed(follower) == [END]
    assert follower.accept(END)
    assert "division" in follower.problem


def test_what_cannot_be_met_is_refused_at_the_start(compiled):
    with pytest.raises(GrammarError):
        compiled("regex", "(")
    with pytest.raises(Unsatisfiable):
        compiled("regex", "é")
    with pytest.raises(Unsatisfiable, match="max_tokens=5 would be enough"):
        Follower(compiled("choices", '["12345"]'), VOCABULARY, lambda: 4)


def test_a_missing_hook_is_named():
    require_hooks("numpy", "2", "linalg.norm")
    with pytest.raises(BanisterError, match=r"needs numpy\.linalg\.gone.*tested with 2"):
        require_hooks("numpy", "2", "linalg.gone")


@pytest.mark.parametrize("schema", [NESTED, DISTINCT])
@pytest.mark.parametrize("temperature", [0, 1])
def test_blocks_stay_as_they_were_taken_and_spell_a_valid_text(compiled, schema, temperature):
    rng, size = np.random.default_rng(temperature), len(VOCABULARY)
    options = DiffusionOptions(max_tokens=22, temperature=temperature, seed=0)
    grammar, kinds = compiled("schema", json.dumps(schema)), TokenKinds(VOCABULARY, size)
    writer, taken = BlockWriter(grammar, kinds, Prompter(VOCABULARY), options, 0.9), []
    for block in range(3), range(3, 11), range(11, 19), range(19, 27):
        for _ in range(writer.most_steps(len(block))):
            if masks := writer.masks(block):
                writer.step(block, SlotLogits(12 * rng.standard_normal((len(masks), size))))
        taken += writer.tokens(block)
    assert taken == writer.tokens(range(27))
    jsonschema.validate(json.loads(VOCABULARY.spell(taken[: taken.index(END)])), schema)
