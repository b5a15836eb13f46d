"""Masks over a vocabulary of words, which takes the paths that tiny vocabularies never reach."""

import copy
import dataclasses
import json
import random

import numpy as np
import pytest

from banister import Grammar, Unsatisfiable, Vocabulary
from banister.engine.matcher import fill_masks

PIECES = [*"aeqtnm xQ09_", "na", "me", "é", "日", '"', '",', '":', "\\", "\n", "*/", "/*", ";", "}"]


def wordy_vocabulary(size=3000):
    rng = random.Random(0)
    tokens = [bytes([byte]) for byte in range(256)]
    for _ in range(size):
        pieces = PIECES[:16] if rng.random() < 0.8 else PIECES
        word = "".join(rng.choices(pieces, k=rng.choice([2, 2, 3, 4, 6, 9, 25]))).encode()
        tokens.append(word[:-1] if rng.random() < 0.1 else word)
    return Vocabulary([*tokens, None], [len(tokens)])


WORDS = wordy_vocabulary()


def string(**keywords):
    return lambda: Grammar.from_json_schema({"items": {"type": "string", **keywords}})


CASES = {
    "few characters": (string(maxLength=5), '["namé","", "a\\n"]'),
    "many characters": (string(maxLength=28), json.dumps(["name" * 7])),
    "a least length": (string(minLength=7, maxLength=9), '["tame name"]'),
    "a pattern anywhere": (string(pattern="me.t"), '["a name tag"]'),
    "a pattern and a length": (string(pattern="^[a-z ]*9$", maxLength=12), '["a name tag9"]'),
    "other keys": (
        lambda: Grammar.from_json_schema({"properties": {"name": {"const": 1}, "na": False}}),
        '{"name":1,"nam":2,"named":"q"}',
    ),
    "an end after any byte": (lambda: Grammar.from_regex("(?=.*9).{3,24}"), "name 9 日 tame"),
    "counted letters": (lambda: Grammar.from_regex("[a-z]{3,6}9[a-z]{20}"), "name9" + "tame" * 5),
    "one letter apart": (lambda: Grammar.from_regex("[a-z]*t[a-z]{2}|[a-ln-z]*_"), "nametae"),
    "words side by side": (
        lambda: Grammar.from_gbnf('root ::= [a-z ]+ root [a-z9]+ | "_"'),
        "name t_a9me",
    ),
    "keywords and comments": (lambda: Grammar.builtin("cpp"), "int inte; /* a **/ namespace n{}"),
}


def allowed(mask):
    return np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little")).tolist()


@pytest.mark.parametrize("case", CASES)
def test_a_mask_holds_the_tokens_that_advance_takes(case):
    make, text = CASES[case]
    matcher, mask = make().matcher(WORDS), np.zeros(WORDS.mask_words, np.int32)
    for byte in [*text.encode(), *WORDS.end_tokens]:
        matcher.fill_mask(mask)
        assert allowed(mask) == [token for token in range(len(WORDS)) if matcher.allows(token)]
        assert matcher.advance(byte)


@pytest.mark.parametrize("case", CASES)
def test_one_mask_is_filled_exactly_when_some_token_fits(case):
    make, text = CASES[case]
    grammar, data, rng = make(), text.encode(), random.Random(1)
    for _ in range(12):
        start = rng.randrange(len(data))
        head, tail = data[:start], data[start + rng.randint(0, 6) :]
        fits = any(grammar.accepts(head + token + tail) for token in WORDS.tokens if token)
        try:
            _, token, _ = grammar.canvas(WORDS, [head, None, tail]).finish()
        except Unsatisfiable:
            assert not fits
        else:
            assert grammar.accepts(head + WORDS.tokens[token] + tail)


def test_forks_and_rollbacks_keep_each_its_own_text():
    # The late check reads the whole text, so it shows what each matcher takes its text to be.
    rules = Grammar.from_regex("[ab]*").rules
    seen, rng = [], random.Random(0)
    grammar = Grammar(dataclasses.replace(rules, check=seen.append))
    family = [(grammar.matcher(WORDS), bytearray())]
    for _ in range(3000):
        matcher, text = rng.choice(family[-6:])
        action = rng.random()
        if action < 0.1:
            family.append((matcher.fork(), text.copy()))
        elif action < 0.2:
            count = rng.randint(0, min(len(text), 5))
            matcher.rollback(count)
            del text[len(text) - count :]
        elif action < 0.8:
            text.append(rng.choice(b"ab"))
            assert matcher.advance(text[-1])
        else:
            with pytest.raises(ValueError, match="roll back"):
                matcher.rollback(len(text) + 1)
            assert matcher.is_valid() and seen[-1] == text.decode()


def test_a_copy_is_a_fork():
    matcher = Grammar.from_regex("abc").matcher(WORDS)
    assert matcher.advance_bytes(b"a")
    assert copy.copy(matcher).advance_bytes(b"b")
    matcher.rollback(1)
    assert matcher.forced() == b"abc"


def test_a_batch_gives_the_masks_of_its_matchers():
    matchers = []
    for make, text in CASES.values():
        for tokens in (text.encode()[:4], text.encode(), [*text.encode(), *WORDS.end_tokens]):
            matchers.append(make().matcher(WORDS))
            assert all(map(matchers[-1].advance, tokens))
    together, apart = np.full((2, len(matchers), WORDS.mask_words + 3), -1, np.int32)
    fill_masks(matchers, together)
    for matcher, row in zip(matchers, apart, strict=True):
        matcher.fill_mask(row)
    assert together.any() and (together == apart).all()


@pytest.mark.parametrize(
    "mask",
    [
        np.zeros(WORDS.mask_words - 1, np.int32),
        np.zeros(WORDS.mask_words, np.int64),
        np.zeros(2 * WORDS.mask_words, np.int32)[::2],
        np.zeros((1, WORDS.mask_words), np.int32),
    ],
)
def test_an_unfit_array_is_refused(mask):
    with pytest.raises(ValueError, match="mask"):
        Grammar.from_regex("a").matcher(WORDS).fill_mask(mask)
