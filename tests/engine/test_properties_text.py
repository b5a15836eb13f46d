"""Questions about text, on random small grammars, against brute force and the published check."""

from dataclasses import replace
from itertools import product

import pytest

from banister import Grammar, LimitExceeded
from tests.engine.random_rules import KINDS, cases
from tests.grammar.random_patterns import texts

pytestmark = pytest.mark.parametrize("kind", KINDS)


def filled(fragments, fills):
    return "".join(map("".join, zip(fragments, [*fills, ""], strict=True)))


def check_accepts(case):
    for text in [*texts(sorted(set(case.alphabet)), 3), *case.fragments(20, 8)]:
        assert case.grammar.accepts(text) == case.valid(text.encode()), (case, text)


def check_holes(case):
    for holes in (1, 1, 1, 2, 2, 3):
        fragments = case.fragments(holes + 1, 3 if holes == 1 else 2)
        expected = case.completable(*fragments)
        assert case.grammar.completable(fragments) == expected, (case, fragments)
        assert (case.grammar.explain(fragments) is None) == expected, (case, fragments)
        for seed in (None, 1, 2):
            fills = case.grammar.complete(fragments, seed)
            assert (fills is not None) == expected, (case, fragments, seed)
            if expected:
                assert case.valid(filled(fragments, fills).encode()), (case, fragments, seed)
                assert case.grammar.complete(fragments, seed) == fills, (case, fragments, seed)
        if not expected:
            short = texts(sorted(set(case.alphabet)), 3 // holes)
            for fills in product(short, repeat=holes):
                assert not case.valid(filled(fragments, fills).encode()), (case, fragments, fills)


def test_accepts(kind):
    for case in cases(kind, 20):
        check_accepts(case)


def test_completable_and_complete(kind):
    for case in cases(kind, 15):
        check_holes(case)


def no_double_b(text):
    return "b stands twice in a row" if "bb" in text else None


def test_a_late_check_is_never_broken(kind):
    for case in cases(kind, 6):
        grammar = Grammar(replace(case.rules, check=no_double_b))
        for text in texts("ab", 3):
            assert grammar.accepts(text) == (case.valid(text.encode()) and "bb" not in text)
        fragments = case.fragments(2)
        try:
            fills = grammar.complete(fragments)
        except LimitExceeded:
            assert case.completable(*fragments), (case, fragments)
            continue
        if fills is None:
            assert not any(grammar.accepts(text.join(fragments)) for text in texts("ab", 3)), case
        else:
            assert grammar.accepts(filled(fragments, fills)), (case, fragments)
