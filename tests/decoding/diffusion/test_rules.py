"""Users' own constraints, `check`, and rules that a grammar notices late."""

import itertools
import json
import re
from dataclasses import dataclass

import pytest

from banister import Grammar, LimitExceeded, Unsatisfiable, all_of
from benchmarks.common import toy_denoisers as toys
from benchmarks.common.toy_denoisers import PIECES
from benchmarks.common.toy_models import vocabulary_of

LETTERS = vocabulary_of("abc")
METHODS = "adaptive", "joint", "splice"


@dataclass
class OneOf:
    texts: tuple[str, ...]

    def can_continue(self, prefix):
        return any(text.startswith(prefix) for text in self.texts)

    def accepts(self, text):
        return text in self.texts


class Rising:
    """Letters in order, ending in c."""

    def can_continue(self, prefix):
        return list(prefix) == sorted(prefix)

    def accepts(self, text):
        return self.can_continue(text) and text.endswith("c")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("temperature", [0, 1])
def test_check_finds_the_only_text_it_takes_and_sees_none_twice(method, temperature):
    for seed, wanted in enumerate(map("".join, itertools.product("ab", repeat=3))):
        asked = []
        result = toys.hostile("noise", LETTERS, seed).generate(
            [],
            Grammar.from_regex("[ab]{3}"),
            check=lambda text, asked=asked, wanted=wanted: asked.append(text) or text == wanted,
            max_tokens=4,
            method=method,
            allow_cut=method == "splice",
            temperature=temperature,
            seed=seed,
        )
        assert result.text == wanted
        assert len(asked) == len(set(asked))


def test_a_check_that_takes_nothing_raises():
    model = toys.hostile("noise", LETTERS, 0)
    with pytest.raises(Unsatisfiable):
        model.generate([], Grammar.from_regex("a|bc?"), check=lambda _: False, max_tokens=3)
    with pytest.raises(LimitExceeded, match="raise max_passes"):
        model.generate([], None, check=lambda _: False, max_tokens=20, max_passes=50)
    with pytest.raises(LimitExceeded, match="raise timeout"):
        model.generate([], None, check=lambda _: False, timeout=0)


@pytest.mark.parametrize("kind", ["noise", "ends", "nan"])
@pytest.mark.parametrize("rule", [OneOf(("abca", "cc", "bbbbb")), Rising()])
def test_a_users_constraint_holds(kind, rule):
    for seed in range(10):
        model = toys.hostile(kind, LETTERS, seed)
        options = {"max_tokens": 4 + seed, "steps": 1 + seed, "temperature": seed % 2, "seed": seed}
        result = model.generate([], rule, **options)
        assert rule.accepts(result.text)
        assert len(result.tokens) <= 4 + seed


def test_a_users_constraint_leaves_a_valid_free_run_alone():
    model = toys.wishing(LETTERS, [{"a": 0.6}, {"b": 0.9}, {"c": 0.7}])
    assert model.generate([], Rising(), max_tokens=5) == model.generate([], None, max_tokens=5)


def test_an_answer_that_never_ends_is_cut_where_the_constraint_allows():
    class Paragraphs:
        def can_continue(self, prefix):
            return True

        def accepts(self, text):
            return text.endswith("ab")

    model = toys.wishing(LETTERS, [{"a": 0.9}, {"b": 0.9}, *[{"c": 0.9}] * 30])
    result = model.generate([], Paragraphs(), max_tokens=30)
    assert (result.text, result.shortened) == ("ab", True)


@pytest.mark.parametrize("seed", range(6))
def test_two_grammars_and_a_rule_at_once(seed):
    both = all_of(Grammar.from_regex("[abc]{3,5}"), Grammar.from_regex("a.*b.*"), Rising())
    text = toys.hostile("noise", LETTERS, seed).generate([], both, max_tokens=6).text
    assert re.fullmatch("a+b+c+", text)
    assert len(text) <= 5


@pytest.mark.parametrize("seed", range(6))
def test_rules_hold_in_infilling(seed):
    model = toys.hostile("noise", LETTERS, seed)
    rule = OneOf(("abbbcac", "aacc"))
    assert model.infill(["a", "c", "c"], rule, max_tokens=4).text in rule.texts
    result = model.infill(
        ["a", "c"], Grammar.from_regex("ab*c"), check="abbbc".__eq__, max_tokens=4
    )
    assert result.fills == ["bbb"]


def test_a_rule_can_say_where_the_text_went_wrong():
    class NoLateA:
        def can_continue(self, prefix):
            return True

        def accepts(self, text):
            return text[17:18] != "a"

        def rejected_at(self, text):
            return 17

    model = toys.wishing(LETTERS, [{"a": 0.6, "b": 0.3}] * 20)
    result = model.generate([], NoLateA(), max_tokens=21, steps=3)
    assert (result.text, result.backtracks) == ("a" * 17 + "baa", 1)


def test_a_rule_can_say_where_a_prefix_was_doomed():
    class NoEarlyA:
        def can_continue(self, prefix):
            return len(prefix) < 12 or prefix[2] != "a"

        def accepts(self, text):
            return self.can_continue(text)

        def doomed_at(self, prefix):
            return 2

    model = toys.wishing(LETTERS, [{"a": 0.6, "b": 0.3}] * 14)
    result = model.generate([], NoEarlyA(), max_tokens=15, order="left")
    assert (result.text, result.backtracks) == ("aab" + "a" * 11, 1)


def test_a_rule_can_mend_an_ending():
    class Signed:
        def can_continue(self, prefix):
            return True

        def accepts(self, text):
            return text.endswith("bcbcb")

        def mended(self, text):
            return text + "bcbcb"

    result = toys.wishing(LETTERS, [{"a": 0.9}] * 12).generate([], Signed(), max_tokens=12)
    assert (result.text, result.shortened, result.backtracks) == ("a" * 7 + "bcbcb", True, 0)


def test_errors_name_the_given_text_and_quote_the_rule():
    class Never:
        def can_continue(self, prefix):
            return "c" not in prefix

        def accepts(self, text):
            return False

        def why_rejected(self, text):
            return f"{text} is out of stock"

    model = toys.wishing(vocabulary_of("abc\n"), [{"a": 0.9}])
    with pytest.raises(Unsatisfiable, match="line 2"):
        model.generate([], Never(), prefix="ab\nacb")
    assert not model.seen
    with pytest.raises(Unsatisfiable, match="a is out of stock"):
        model.generate([], all_of(Grammar.from_regex("a"), Never()), max_tokens=2)
    with pytest.raises(Unsatisfiable, match="cannot spell any valid text"):
        model.generate([], {"type": "object"}, max_tokens=9)


@pytest.mark.parametrize("method", METHODS)
def test_rules_that_the_grammar_notices_late(method):
    rings = toys.wishing(PIECES, [{piece: 0.9, "C": 0.05} for piece in "C1CC2CC3C"])
    text = rings.generate([], Grammar.builtin("smiles"), max_tokens=12, method=method).text
    ring_bonds = re.findall(r"%\d\d|\d", re.sub(r"\[.*?]", "", text))
    # Which of the wished tokens give way is the finisher's choice, but it keeps what it can.
    assert sum(map(str.__eq__, text, "C1CC2CC3C")) >= 4
    assert all(ring_bonds.count(bond) % 2 == 0 for bond in ring_bonds)
    repeats = toys.wishing(PIECES, [{piece: 0.9, "8": 0.05} for piece in "[7,7,7]"])
    schema = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True, "minItems": 3}
    items = json.loads(repeats.generate([], schema, max_tokens=10, method=method).text)
    assert len(set(items)) == len(items) >= 3
