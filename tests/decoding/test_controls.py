"""Biases, penalties, min-p, log-probabilities and stop strings, against plain arithmetic."""

import math
from collections import Counter
from random import Random

import numpy as np
import pytest

from banister import BadArgument, Grammar, Model, Settled
from banister.decoding.causal.adjustments import Adjustments
from banister.decoding.causal.backend import EMPTY, Contexts, FunctionBackend
from banister.decoding.options import Options
from banister.engine.parser import Parser
from benchmarks.common import toy_denoisers
from benchmarks.common.toy_models import (
    BYTES,
    conditional,
    distance,
    frequencies,
    noise,
    random_rows,
    reciting,
    scripted,
    vocabulary_of,
)
from tests.decoding.test_streams import replay

LETTERS = vocabulary_of(["a", "b", "c", "ab"])
END = 4
RANDOM = random_rows(5, seed=3)
PROMPT = [2]


def logits(context):
    return RANDOM(context) + 1.5


class Guessing(FunctionBackend):
    """Takes speculative rows as if they were free."""

    width = 8

    def cost(self, rows):
        return 1 + rows / 100


def adjusted(written, temperature=1.0, min_p=0.0, logit_bias=None, min_tokens=0, **penalties):
    row = logits([*PROMPT, *written]).copy()
    for token in range(5):
        row[token] += (logit_bias or {}).get(token, 0)
        factor = penalties.get("repetition_penalty", 1) if token in [*PROMPT, *written] else 1
        row[token] = row[token] / factor if row[token] > 0 else row[token] * factor
        count = written.count(token)
        row[token] -= count * penalties.get("frequency_penalty", 0)
        row[token] -= bool(count) * penalties.get("presence_penalty", 0)
    weights = np.exp(row / temperature)
    weights[END] *= len(written) >= min_tokens
    weights *= weights >= min_p * weights.max()
    with np.errstate(divide="ignore"):
        return np.log(weights / weights.sum())


SETTINGS = [
    {"logit_bias": {0: 1.5, 3: -math.inf}},
    {"frequency_penalty": 1.0, "presence_penalty": -0.5, "temperature": 0.7},
    {"repetition_penalty": 2.5},
    {"min_p": 0.05},
    {"min_tokens": 3},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=lambda each: next(iter(each)))
def test_exact_draws_follow_the_adjusted_model(settings):
    model, pattern = Model.from_backend(Guessing(logits, 5), LETTERS), "[ab]+c?"
    options = {"method": "exact", "max_tokens": 3, "seed": 0, **settings}
    results = model.sample(PROMPT, Grammar.from_regex(pattern), n=1000, **options)
    target = conditional(lambda written: adjusted(written, **settings), LETTERS, pattern, 3)
    plain = conditional(adjusted, LETTERS, pattern, 3)
    assert all(result.exact for result in results)
    seen = frequencies(result.text for result in results)
    assert distance(seen, target) < noise(target, 1000) < distance(seen, plain)


@pytest.mark.parametrize("lookahead", [False, True])
def test_greedy_penalties_count_only_what_the_model_wrote(lookahead):
    settings = {"frequency_penalty": 0.6, "repetition_penalty": 1.3, "min_tokens": 12}
    written = ()
    for _ in range(12):
        written += (int(adjusted(written, **settings).argmax()),)
    model = Model.from_backend(Guessing(logits, 5), LETTERS)
    result = model.generate(PROMPT, max_tokens=12, lookahead=lookahead, **settings)
    assert tuple(result.tokens) == written


def test_penalties_go_on_from_the_last_count():
    contexts = Contexts()
    adjustments = Adjustments(Options(frequency_penalty=1), contexts, [END])
    adjustments.open(prompt := contexts.extend(EMPTY, PROMPT))
    fork = contexts.extend(prompt, [0, 1, 0])
    assert adjustments._history(fork)[1] == {0: 2, 1: 1}
    contexts.last_tokens[fork] = 2  # It is not looked at again.
    assert adjustments._history(contexts.child(fork, 1))[1] == {0: 2, 1: 2}
    assert adjustments._history(later := contexts.child(fork, 3))[1] == {0: 2, 1: 1, 3: 1}
    adjustments.open(fork)
    assert adjustments._history(later)[1] == {3: 1}


def test_min_tokens_gives_way_to_the_constraint():
    assert reciting("ab").generate([], Grammar.from_choices(["ab"]), min_tokens=9).text == "ab"


@pytest.mark.parametrize("method", ["adaptive", "mask", "exact", "adaptrack"])
def test_logprobs_are_the_models_own_along_the_final_text(method):
    model, grammar = (
        Model.from_backend(Guessing(logits, 5), LETTERS),
        Grammar.from_regex("[ab]{4}c"),
    )
    options = {"temperature": 0.8, "top_k": 3, "logit_bias": {1: 1}, "seed": 1, "method": method}
    *events, done = model.stream(PROMPT, grammar, logprobs=2, **options)
    result = done.result
    assert result.text == model.generate(PROMPT, grammar, **options).text
    assert [each.token for each in result.logprobs] == result.tokens
    assert [
        each for e in events if isinstance(e, Settled) for each in e.logprobs
    ] == result.logprobs
    for index, each in enumerate(result.logprobs):
        row = RANDOM([*PROMPT, *result.tokens[:index]])
        assert each.logprob == pytest.approx(row[each.token], abs=1e-5)
        assert [other.token for other in each.top] == np.argsort(-row)[:2].tolist()


def test_logprobs_cover_parts_of_characters_fills_and_forced_endings():
    *events, done = reciting("é!").stream([], logprobs=0)
    assert [each.data for each in done.result.logprobs] == [b"\xc3", b"\xa9", b"!"]
    assert sum(len(e.logprobs) for e in events if isinstance(e, Settled)) == 3
    filled = reciting("abcd").infill(["a", "d"], logprobs=1)
    assert b"".join(each.data for each in filled.logprobs) == b"bc"
    closed = reciting("aaaa").generate([], Grammar.from_regex("a*!"), max_passes=2, logprobs=1)
    assert closed.logprobs[-1].data == b"!" and closed.logprobs[-1].logprob == -math.inf


def test_a_text_ends_at_the_stop_string_that_is_complete_first():
    random = Random(0)
    for _ in range(30):
        text = "".join(random.choices("abé", k=12))
        stops = ["".join(random.choices("abé", k=random.randint(2, 4))) for _ in range(2)]
        hits = [(text.find(s) + len(s), text.find(s)) for s in stops if s in text]
        end, start = min(hits, default=(len(text), len(text)))
        table = np.eye(257)[[*text.encode(), *[256] * 24][:25]]
        for model in reciting(text), toy_denoisers.fixed(table, BYTES):
            result = replay(model.stream([], stop=stops, max_tokens=25))
            assert (result.text, result.stop) == (text[:start], text[start:end] or None)
            assert BYTES.spell(result.tokens).decode() == text[:end]


def test_a_stop_string_saves_the_passes_after_it_in_every_draw():
    results = reciting("ab;" + "c" * 50).stream([], stop=";", n=2, logprobs=0).results()
    assert [result.text for result in results] == ["ab", "ab"]
    assert results[0].passes == len(results[0].logprobs) == 3 and not results[0].shortened


@pytest.mark.parametrize(
    ("script", "constraint", "options", "text"),
    [
        ('{"a":\n"x"}\n\n', {"type": "object"}, {}, '{"a":\n"x"}'),
        ("42\n17", Grammar.from_regex(r"\d+"), {}, "42"),
        ("a\nbc\nd", None, {"check": lambda text: text.endswith("c")}, "a\nbc"),
        ("a\nb\nc", None, {"prefix": "a\n"}, "a\nb"),
    ],
)
def test_a_stop_string_ends_only_a_valid_text(script, constraint, options, text):
    result = replay(reciting(script).stream([], constraint, stop="\n", **options))
    assert (result.text, result.stop, result.shortened) == (text, "\n", False)


def test_a_frequent_stop_string_does_not_have_the_text_read_again(monkeypatch):
    text, sizes, read = "(" + "a;;" * 100 + ")", [], Parser.read

    def counted(parser, state, data):
        sizes.append(len(data))
        return read(parser, state, data)

    monkeypatch.setattr(Parser, "read", counted)
    model, grammar = reciting(text + ";;b"), Grammar.from_regex(r"\([a;]*\)[;b]*")
    results = model.stream([], grammar, stop=[";;", "a;;a"], n=2, max_tokens=400).results()
    assert [(each.text, each.stop) for each in results] == [(text, ";;")] * 2
    assert sum(sizes) < 20 * len(text)


def test_a_stop_string_counts_as_an_end_in_exact_draws():
    model = scripted({"1|\n|x": 0.3, "1|2": 0.2, "2|\nx": 0.1, "x|\n": 0.4})
    results = model.sample([], Grammar.from_regex(r"\d+"), n=600, stop="\n", method="exact", seed=0)
    target = {"1": 3 / 6, "12": 2 / 6, "2": 1 / 6}
    assert distance(frequencies(result.text for result in results), target) < noise(target, 600)


def test_a_fill_stops_where_the_whole_text_is_valid():
    model = reciting("(a;b;c)")
    assert model.infill(["(", ")"], stop=";").text == "(a)"
    grammar = Grammar.from_regex(r"\(a;.*\)")
    *events, done = model.stream(None, grammar, fragments=["(", ")"], stop=";")
    assert (done.result.text, done.result.fills) == ("(a;b)", ["a;b"])
    assert "".join(event.text for event in events if isinstance(event, Settled)) == "a;b"


def test_diffusion_takes_a_bias_and_min_p():
    table = np.log(np.tile([0.6, 0.3, 0.05, 0.05, 1e-9], (4, 1)))
    model = Model.from_denoiser(lambda slots: table[-len(slots) :].copy(), LETTERS)
    assert model.generate([], max_tokens=4, logit_bias={1: 1.0}).text == "bbbb"
    results = model.sample([], n=40, max_tokens=4, min_p=0.4, seed=0)
    assert set(Counter(token for result in results for token in result.tokens)) == {0, 1}
    for name in (
        "frequency_penalty",
        "presence_penalty",
        "repetition_penalty",
        "min_tokens",
        "logprobs",
    ):
        with pytest.raises(BadArgument, match=name):
            model.generate([], **{name: 2})


@pytest.mark.parametrize(
    "options",
    [
        {"logit_bias": {999: 1}},
        {"logit_bias": {"a": 1}},
        {"logit_bias": {1: math.nan}},
        {"logit_bias": [1]},
        {"min_p": 2},
        {"repetition_penalty": 0},
        {"logprobs": -1},
        {"stop": [1]},
        {"min_tokens": 2, "stop": "a"},
        {"min_tokens": 2, "max_tokens": 1},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(BadArgument, match=next(iter(options))):
        reciting("a").generate([], **options)
