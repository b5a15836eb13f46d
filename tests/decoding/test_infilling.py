"""Holes filled by fill-in-the-middle and by plain left-to-right models."""

import numpy as np
import pytest

from banister import Grammar, Model, Unsatisfiable, Vocabulary
from banister.decoding.causal.infill.fim import FORMATS
from banister.decoding.result import Added, Settled, Withdrawn
from benchmarks.common import toy_models as toys

SUMS = Grammar.from_gbnf('root ::= term ("+" term)*\nterm ::= [a-z]+ | "(" root ")"')
QWEN = FORMATS[1]


def fim_model(fim, fills, prompts):
    """Writes `fills[suffix]` and then a separator, and notes each prompt that it is given."""
    names = [*fim.markers, fim.enders[-1]]
    vocabulary = Vocabulary([*toys.BYTES.tokens, *(name.encode() for name in names)], [256])

    def next_logprobs(context):
        start = context.index(259) + 1
        if start == len(context):
            prompts.append(context)
        script = [*fills[bytes(context[context.index(258) + 1 : start - 1])], 260, *b"other.py"]
        row = np.full(len(vocabulary), -20.0)
        row[260] = -10.0
        row[script[min(len(context) - start, len(script) - 1)]] = 0.0
        return row

    return Model.from_causal(next_logprobs, vocabulary)


@pytest.mark.parametrize("fim", FORMATS, ids=lambda fim: fim.family)
def test_each_family_gets_its_prompt_and_its_separator_ends_the_fill(fim):
    prompts = []
    model = fim_model(fim, {b"\r\nb = 2\r\n": b"x + 1"}, prompts)
    result = model.infill(["a = ", "\r\nb = 2\r\n"])
    assert (result.fills, result.text) == (["x + 1"], "a = x + 1\r\nb = 2\r\n")
    assert prompts == [[257, *fim.lead.encode(), *b"a = ", 258, *b"\r\nb = 2\r\n", 259]]


def test_a_later_hole_sees_the_earlier_fills():
    prompts = []
    model = fim_model(QWEN, {b")+()": b"a", b")": b"b+c"}, prompts)
    *events, done = model.stream(None, SUMS, fragments=["(", ")+(", ")"])
    assert done.result.fills == ["a", "b+c"]
    assert prompts[-1] == [257, *b"(a)+(", 258, *b")", 259]
    for hole, fill in enumerate(done.result.fills):
        pieces = [each.text for each in events if isinstance(each, Settled) and each.hole == hole]
        assert "".join(pieces) == fill


def test_a_bracket_that_the_suffix_closes_is_not_closed_twice():
    model = fim_model(QWEN, {b")\n": b"rows)"}, [])
    grammar = Grammar.from_regex(r"n = len\([a-z]+\)\n")
    assert model.infill(["n = len(", ")\n"], grammar).fills == ["rows"]


@pytest.mark.parametrize("kind", ["letters", "brackets", "ends", "noise"])
@pytest.mark.parametrize("method", ["adaptive", "mask"])
def test_hostile_models_fill_validly_within_each_budget(kind, method):
    fragments = ["((", "+", ")"]
    result = toys.hostile(kind, toys.BYTES, 0).infill(
        fragments, SUMS, max_tokens=4, method=method, temperature=1, max_passes=150
    )
    assert SUMS.accepts(result.text)
    assert result.text == "(({}+{})".format(*result.fills)
    assert max(map(len, result.fills)) <= 4


def test_holes_that_nothing_fits_are_refused():
    with pytest.raises(Unsatisfiable):
        toys.reciting("").infill(["(((", ""], SUMS, max_tokens=3)


@pytest.mark.parametrize("method", ["exact", "adaptive"])
def test_a_plain_model_weighs_a_fill_by_the_text_after_it(method):
    model = toys.scripted({"(|x|)|!": 0.02, "(|x|)|?": 0.78, "(|y|)|!": 0.2})
    grammar = Grammar.from_regex(r"\([xy]\)!")
    results = model.stream(
        None, grammar, fragments=["(", ")!"], n=800, temperature=1, method=method, seed=0
    ).results()
    found = toys.frequencies(result.fills[0] for result in results)
    assert found["y"] == pytest.approx(10 / 11, abs=0.04)


@pytest.mark.parametrize("padding", [0, 2000])
@pytest.mark.parametrize("constraint", [None, SUMS])
def test_a_plain_model_finds_the_length_of_each_hole(padding, constraint):
    text = "(ab+(c))+de+(f+g)"
    vocabulary = Vocabulary([*toys.BYTES.tokens, *[None] * padding], [256])
    result = toys.reciting(text, vocabulary).infill(["(a", ")+de+(", ")"], constraint)
    assert (result.text, result.fills) == (text, ["b+(c)", "f+g"])


@pytest.mark.parametrize("method", ["adaptive", "mask"])
def test_a_hole_can_start_and_end_inside_a_token(method):
    model = toys.scripted({"f|(x|);|\n  |g": 1.0}, extra=[*"(x);\n "], floor=1e-6)
    assert model.infill(["f(", "  g"], method=method).fills == ["x);\n"]


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_plain_model_that_never_foresees_the_fragment_still_fills(temperature):
    model = toys.scripted({"(|a|b": 1.0}, extra=")+")
    assert model.infill(["(", ")+a"], SUMS, temperature=temperature, seed=0).fills == ["ab"]


def test_validity_is_not_bought_by_commenting_out_given_code():
    grammar = Grammar.from_gbnf(
        'root ::= (item | "#" [^\\n]* "\\n")*\nitem ::= [a-z\\n] | "(" root ")"'
    )
    model = fim_model(QWEN, {b"x)))\n": b")))a"}, [])
    result = model.infill(["(((", "x)))\n"], grammar, max_tokens=4)
    assert "#" not in result.text
    # Nor may the last token open a comment that there is no room to end.
    model = fim_model(QWEN, {b"x)\n": b")#a\n("}, [])
    assert "#" not in model.infill(["(", "x)\n"], grammar, max_tokens=2).text
    assert model.infill(["(", "x)\n"], grammar, max_tokens=8).fills == [")#a\n("]


def test_a_model_that_strays_until_the_budget_ends_is_cut_where_it_was_nearest():
    result = toys.reciting("(ab+" + "(" * 20).infill(
        ["(", "+c"], SUMS, method="mask", max_tokens=12
    )
    assert result.shortened and result.fills == ["ab)"]


def test_adjoining_holes_do_not_share_a_character():
    model = fim_model(QWEN, {b"!": "é".encode()[:1]}, [])
    result = model.infill(["", "", "!"], Grammar.from_regex("é+!"), max_tokens=4)
    assert "".join(result.fills) + "!" == result.text


def test_given_text_that_looks_like_a_marker_stays_text():
    prompts = []
    model = fim_model(QWEN, {b"<|fim_middle|>": b"a"}, prompts)
    assert model.infill(["<|fim_suffix|>", "<|fim_middle|>"]).fills == ["a"]
    assert [token for token in prompts[0] if token > 256] == [257, 258, 259]


@pytest.mark.parametrize(("text", "fill"), [("(ab)", "ab"), ("(a-)", None)])
def test_a_free_fill_is_shown_as_it_is_written_and_taken_back_if_invalid(text, fill):
    *events, done = toys.reciting(text).stream(None, SUMS, fragments=["(", ")"], method="mask")
    shown = ""
    for event in events:
        if isinstance(event, Added | Withdrawn):
            shown = shown + event.text if isinstance(event, Added) else shown[: -len(event.text)]
    assert events[0] == Added("a")
    assert [shown] == done.result.fills == [fill or shown]
    assert shown == "".join(event.text for event in events if isinstance(event, Settled))
