import itertools
import math
import re
from collections import Counter

import numpy as np
import pytest

from banister import Grammar, LimitExceeded, Unsatisfiable
from banister.decoding.diffusion.methods import joint
from benchmarks.common import toy_denoisers as toys
from benchmarks.common.toy_models import distance, frequencies, noise, vocabulary_of

PIECES = ["a", "b", "(", ")", "ab"]
VOCABULARY, END = vocabulary_of(PIECES), len(PIECES)
NESTED = Grammar.from_gbnf('root ::= item+\nitem ::= "a" | "(" root ")"')


def is_nested(text):
    while (shorter := re.sub(r"\(a+\)", "a", text)) != text:
        text = shorter
    return bool(re.fullmatch("a+", text))


PATTERNS = r"(ab)+", r"a*\(b*\)", r"[ab]*a[ab]{2}", r"b?", r"(a|bb)*\)", r"\({6}"
LANGUAGES = [(Grammar.from_regex(each), re.compile(each).fullmatch) for each in PATTERNS]
LANGUAGES.append((NESTED, is_nested))


def valid_canvases(table, is_valid):
    """Each valid canvas's tokens before the end, and its probability."""
    for length in range(len(table) + 1):
        for tokens in itertools.product(range(END), repeat=length):
            if is_valid("".join(PIECES[token] for token in tokens)):
                padded = itertools.chain(tokens, itertools.repeat(END))
                yield (
                    tokens,
                    math.prod(row[token] for row, token in zip(table, padded, strict=False)),
                )


@pytest.mark.parametrize(("grammar", "is_valid"), LANGUAGES)
@pytest.mark.parametrize("steps", [1, 3])
def test_the_likeliest_valid_canvas_is_found(grammar, is_valid, steps):
    for seed in range(12):
        table = np.random.default_rng(seed).dirichlet([0.5] * (END + 1), size=2 + seed % 4)
        options = {"max_tokens": len(table), "steps": steps, "method": "joint"}
        model, weights = toys.fixed(table, VOCABULARY), dict(valid_canvases(table, is_valid))
        if weights:
            found = tuple(model.generate([], grammar, **options).tokens)
            assert weights[found] == pytest.approx(max(weights.values()))
        else:
            with pytest.raises(Unsatisfiable):
                model.generate([], grammar, **options)


@pytest.mark.parametrize(("grammar", "is_valid"), [LANGUAGES[2], LANGUAGES[-1]])
def test_a_sampled_step_follows_the_model_given_validity(grammar, is_valid):
    table = np.random.default_rng(4).dirichlet([2] * (END + 1), size=3)
    weights = Counter()
    for tokens, weight in valid_canvases(table, is_valid):
        weights[VOCABULARY.spell(tokens).decode()] += weight
    target = {text: weight / weights.total() for text, weight in weights.items()}
    results = toys.fixed(table, VOCABULARY).sample(
        [], grammar, n=600, max_tokens=3, steps=1, method="joint", seed=0
    )
    assert distance(frequencies(each.text for each in results), target) < noise(target, 600)
    assert all(each.exact for each in results)


@pytest.mark.parametrize("options", [{"steps": 1, "timeout": 60}, {"max_passes": 1}, {}])
def test_draws_that_a_limit_or_luck_kept_to_one_step_are_not_exact(options):
    model = toys.fixed([[0.3, 0.1, 0, 0, 0, 0.6]] * 3, VOCABULARY)
    results = model.sample(
        [], Grammar.from_regex("a*"), n=30, max_tokens=3, method="joint", seed=0, **options
    )
    assert any(each.passes == 1 for each in results)
    assert not any(each.exact for each in results)


def test_the_likeliest_fills_are_found():
    for seed in range(10):
        table = np.random.default_rng(seed).dirichlet([0.5] * (END + 1), size=7)
        holes = [list(valid_canvases(table[at : at + 2], lambda _: True)) for at in (1, 4)]
        best = max(
            (left[1] * right[1], fills)
            for left, right in itertools.product(*holes)
            for fills in [[VOCABULARY.spell(each[0]).decode() for each in (left, right)]]
            if is_nested("({}({})".format(*fills))
        )
        result = toys.fixed(table, VOCABULARY).infill(
            ["(", "(", ")"], NESTED, max_tokens=2, hole_lengths=[2, 2], steps=1, method="joint"
        )
        assert result.fills == best[1]


def test_the_narrowest_beam_is_still_valid_but_not_exact():
    model = toys.hostile("brackets", VOCABULARY, 0)
    [result] = model.sample([], NESTED, max_tokens=12, steps=1, method="joint", beam=1, seed=0)
    assert is_nested(result.text)
    assert not result.exact


def test_a_regular_constraint_is_never_pruned_without_a_word(monkeypatch):
    monkeypatch.setattr(joint, "_MAX_STATES", 20)
    model, grammar = toys.hostile("brackets", VOCABULARY, 0), Grammar.from_regex("[ab]*a[ab]{7}")
    with pytest.raises(LimitExceeded, match="beam="):
        model.generate([], grammar, max_tokens=12, method="joint")
    assert grammar.accepts(model.generate([], grammar, max_tokens=12, method="joint", beam=4).text)
