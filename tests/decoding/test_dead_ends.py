"""Dead ends that show late, or that only the vocabulary causes."""

import pytest

from banister import Grammar, Model, Unsatisfiable
from banister.decoding.causal import tree
from banister.engine.infiller import Infiller
from benchmarks.common import toy_models as toys

LARGE = [f"§{number}" for number in range(1100)]
DOOMED, RARE, RIVAL = 0.89, 0.01, 0.1


def share_of_rival(doomed: str, rare: str, rival: str, constraint, extra=()) -> float:
    model = toys.scripted({doomed: DOOMED, rare: RARE, rival: RIVAL}, extra)
    results = toys.fresh_draws(model, constraint, 40)
    return toys.frequencies(each.text for each in results).get(rival.replace("|", ""), 0)


@pytest.mark.parametrize("pattern", ["[ab][01]{60}x", "[ab]0{60}x", "[ab][01]*x"])
def test_a_long_stretch_with_no_choice_does_not_hide_a_dead_end(pattern):
    length = 24 if "[01]{" in pattern else 60
    grammar = Grammar.from_regex(pattern.replace("60", str(length)))
    zeros = "|0" * length
    assert share_of_rival(f"a{zeros}|y", f"a{zeros}|x", f"b{zeros}|x", grammar, "1") > 0.75


@pytest.mark.parametrize("extra", [(), LARGE], ids=["small", "large"])
@pytest.mark.parametrize(
    ("doomed", "rare", "rival", "members"),
    [
        ('"|other|"', '"|panel|"', "null", ["panel", None]),
        ("n|o", "n|ull", "true", [None, True]),
        ("|".join('"shipping_rate"'), "|".join('"shipping_rank"'), '"|b|"', ["shipping_rank", "b"]),
    ],
)
def test_a_misleading_value_after_free_text_is_drawn_whole(doomed, rare, rival, members, extra):
    items = [{"type": "string"}, {"enum": members}]
    grammar = Grammar.from_json_schema({"type": "array", "prefixItems": items, "minItems": 2})
    paths = (f'["|x|x|x|x|",|{value}|]' for value in (doomed, rare, rival))
    assert share_of_rival(*paths, grammar, extra) > 0.75


@pytest.mark.parametrize("method", ["exact", "adaptive"])
def test_branches_that_no_tokens_can_finish_are_just_invalid(method):
    model = toys.scripted({"a": 0.35, "b": 0.35, "c": 0.1, "d": 0.1, "e": 0.1})
    grammar = Grammar.from_regex("aq|br|c|d|e")
    results = toys.fresh_draws(model, grammar, 200, method=method, max_tokens=4)
    target = dict.fromkeys("cde", 1 / 3)
    found = toys.frequencies(each.text for each in results)
    assert toys.distance(found, target) < toys.noise(target, len(results))
    assert all(each.exact and not each.shortened for each in results)


def test_a_text_that_the_tokens_cannot_spell_is_unsatisfiable():
    with pytest.raises(Unsatisfiable, match="cannot spell"):
        toys.scripted({"a": 1}).generate([], Grammar.from_regex("aq"))


def test_a_constraint_that_no_text_meets_is_named():
    with pytest.raises(Unsatisfiable, match="no text meets"):
        toys.scripted({"a": 1}).generate([], False)


def test_refusals_for_lack_of_room_in_code_are_bounded(monkeypatch):
    monkeypatch.setattr(tree, "_TIGHT_SEARCHES", 0)
    refused = []
    advance = Infiller.advance

    def counting(infiller, token):
        refused.append(not advance(infiller, token))
        return not refused[-1]

    monkeypatch.setattr(Infiller, "advance", counting)
    cpp = Grammar.builtin("cpp")
    row = toys.logs([1e9 if token in (b"(", b"[", b"{") else 1 for token in toys.BYTES.tokens])
    model = Model.from_causal(lambda _: row, toys.BYTES)
    result = model.infill(["int a = ", ";"], cpp, max_tokens=3)
    assert cpp.accepts(result.text)
    assert 0 < sum(refused) <= 12
