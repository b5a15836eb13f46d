import json
import re
from itertools import pairwise

import numpy as np
import pytest

from banister import BanisterError, Grammar, LimitExceeded, Model, Unsatisfiable, Vocabulary
from banister.decoding.diffusion.events import Snapshot
from banister.decoding.diffusion.options import ORDERS
from banister.decoding.result import Done, Settled
from benchmarks.common import toy_denoisers as toys
from benchmarks.common.toy_denoisers import PIECES
from benchmarks.common.toy_models import distance, frequencies, noise, vocabulary_of
from benchmarks.conformance.diffusion_hostile import LANGUAGES, hostile_run
from tests.decoding.test_streams import replay

NESTED = Grammar.from_gbnf('root ::= item+\nitem ::= "a" | "b" | "(" root ")"')
BRACKETS = vocabulary_of(["a", "b", "(", ")", "ab", "a)"])


def closed(name, kind):
    properties = {name: {"type": kind}}
    return {
        "properties": properties,
        "required": [name],
        "additionalProperties": False,
        "type": "object",
    }


def canvases(model, constraint=None, **options):
    events = model.stream([], constraint, **options)
    return [event.slots[1:-1] for event in events if isinstance(event, Snapshot)]


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("kind", toys.HOSTILE_KINDS)
def test_hostile_models_get_valid_text_within_the_canvas(language, kind):
    assert hostile_run(language, kind, PIECES, seed=3, longest=16)["valid"]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("temperature", [0, 1])
def test_a_free_run_that_ends_valid_is_left_alone(order, temperature):
    compared = 0
    for seed in range(30):

        def rows(slots, seed=seed):
            logits = toys.canvas_random(slots, seed).normal(size=(len(slots), 7))
            logits[:, [2, 3, 5]] -= 1.5
            logits[:, 6] += np.where(np.arange(len(slots)) >= 5, 9, -9)
            return logits

        model = toys.denoiser(BRACKETS, rows)
        options = {"max_tokens": 8, "steps": 1 + seed % 8, "block_length": 4 + seed % 5}
        options |= {"order": order, "temperature": temperature, "seed": seed}
        free = model.generate([], None, **options)
        if NESTED.accepts(free.text):
            result = model.generate([], NESTED, **options)
            assert (result.tokens, result.passes) == (free.tokens, free.passes)
            assert model.seen[: free.passes] == model.seen[free.passes :]
            compared += 1
    assert compared >= 3


def test_each_step_leaves_the_canvas_completable():
    pieces = vocabulary_of(['{"', "ok", '":', "true", "false", "7", "}", " "])
    wishes = [{'{"': 0.99}, {"ok": 0.99}, {'":': 0.99}, {"7": 0.8, "true": 0.15}, {"}": 0.99}]
    model = toys.wishing(pieces, wishes)
    assert model.generate([], None, max_tokens=7).text == '{"ok":7}'
    result = model.generate([], closed("ok", "boolean"), max_tokens=7)
    assert (result.text, result.value, result.forced) == ('{"ok":true}', {"ok": True}, False)
    steps = canvases(model, closed("ok", "boolean"), max_tokens=7)
    assert not any("7" in slots for slots in steps)


def test_an_end_token_is_refused_where_nothing_valid_fits_before_it():
    model = toys.wishing(PIECES, [{"": 0.5}, {"": 0.5}, {"": 0.999}])
    assert model.generate([], None, max_tokens=32).text == ""
    result = model.generate([], closed("code", "string"), max_tokens=32)
    assert list(json.loads(result.text)) == ["code"]


def test_the_model_closes_what_it_opens_where_the_published_loop_runs_out_of_room():
    model = toys.wishing(
        BRACKETS, [{"(": 0.9 - 0.01 * at, "b": 0.03, ")": 0.01} for at in range(7)]
    )
    result = model.generate([], NESTED, max_tokens=7)
    assert NESTED.accepts(result.text)
    assert result.text.startswith("(((")
    assert (result.shortened, result.forced) == (True, False)
    spliced = model.generate([], NESTED, max_tokens=7, method="splice")
    assert NESTED.accepts(spliced.text)
    assert spliced.forced
    assert len(spliced.tokens) <= 7
    with pytest.raises(LimitExceeded, match="default method"):
        model.generate([], NESTED, max_tokens=7, method="reject")


def test_the_published_loop_bars_a_refused_token_and_goes_on():
    model = toys.wishing(BRACKETS, [{")": 0.95, "b": 0.04}, {"a": 0.8}])
    result = model.generate([], NESTED, max_tokens=4, method="reject")
    assert (result.text, result.forced) == ("ba", False)
    assert result.refusals >= 1


def test_a_weak_token_gives_way_to_a_confident_one():
    pieces = vocabulary_of("abxy")

    def rows(slots):
        second = [0.01, 0.01, 0.01, 0.96, 0.01] if slots[0] is not None else [0.2] * 5
        return np.log([[0.4, 0.35, 0.1, 0.1, 0.05], second, [0.19] * 4 + [0.24]])

    model, grammar = toys.denoiser(pieces, rows), Grammar.from_regex("(a[xb]|by)[ab]?")
    result = model.generate([], grammar, max_tokens=3, order="left")
    assert (result.text, result.backtracks, result.passes) == ("by", 1, 3)


def test_a_refused_draw_is_replaced_from_the_row_given_validity():
    model = toys.fixed([[0.6, 0.05, 0.1, 0.25, 0]], vocabulary_of("abcd"))
    results = model.sample([], Grammar.from_regex("[bcd]"), n=800, max_tokens=1, seed=0)
    target = {"b": 0.125, "c": 0.25, "d": 0.625}
    assert distance(frequencies(each.text for each in results), target) < noise(target, 800)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"top_k": 2}, {"a": 0.625, "b": 0.375}),
        ({"top_p": 0.9}, {"a": 0.5 / 0.95, "b": 0.3 / 0.95, "c": 0.15 / 0.95}),
        ({"temperature": 0.5}, {"a": 0.685, "b": 0.247, "c": 0.061, "d": 0.007}),
    ],
)
def test_temperature_and_cuts(options, expected):
    model = toys.fixed([[0.5, 0.3, 0.15, 0.05, 0]], vocabulary_of("abcd"))
    found = frequencies(
        each.text for each in model.sample([], n=600, max_tokens=1, seed=1, **options)
    )
    assert found.keys() <= expected.keys()
    assert distance(found, expected) < noise(expected, 600)


@pytest.mark.parametrize(
    ("order", "first"),
    [("confidence", 1), ("probability", 1), ("margin", 2), ("entropy", 3), ("left", 0)],
)
def test_orders(order, first):
    table = [
        [0.3, 0.3, 0.2, 0.1, 0.1, 0],
        [0.6, 0.3, 0.05, 0.03, 0.02, 0],
        [0.56, 0.11, 0.11, 0.11, 0.11, 0],
        [0.5, 0.5, 0, 0, 0, 0],
    ]
    steps = canvases(toys.fixed(table, vocabulary_of("abcde")), max_tokens=4, order=order)
    assert [at for at, slot in enumerate(steps[1]) if slot] == [first]


def test_blocks_fill_from_the_left_and_share_the_steps_evenly():
    model = toys.wishing(BRACKETS, [{"a": 0.5 + at / 50} for at in range(10)])
    steps = canvases(model, max_tokens=10, steps=4, block_length=5)
    shown = ["".join(slot or "." for slot in slots) for slots in steps]
    assert shown == ["..........", "..aaa.....", "aaaaa.....", "aaaaa..aaa", "aaaaaaaaaa"]


def test_draws_of_a_batch_differ_and_repeat_with_their_seed():
    model = toys.fixed([[1] * 6 + [0]] * 8, BRACKETS)
    first, again = (model.sample([], NESTED, n=10, max_tokens=8, seed=5) for _ in range(2))
    assert first == again
    assert len({each.text for each in first}) > 5
    assert all(NESTED.accepts(each.text) for each in first)
    assert model.scheduler.passes < sum(each.passes for each in first)


def test_many_prompts_give_what_each_gives_alone():
    model, prompts = toys.hostile("noise", BRACKETS, 1), [[0], [1, 2], []]
    alone = [model.generate(prompt, NESTED, max_tokens=6) for prompt in prompts]
    assert model.generate_many(prompts, NESTED, max_tokens=6) == alone


def test_a_prefix_is_seen_checked_and_returned():
    model = toys.wishing(BRACKETS, [{"b": 0.9}] * 5)
    result = model.generate([1], NESTED, prefix="((", max_tokens=3)
    assert result.text == "((" + BRACKETS.spell(result.tokens).decode()
    assert NESTED.accepts(result.text)
    assert model.seen[0] == [1, 2, 2, None, None, None]


def test_too_small_a_canvas_is_refused_before_any_pass_but_the_default_one_grows():
    model, grammar = toys.wishing(BRACKETS, [], length=128), Grammar.from_regex("b{100}")
    with pytest.raises(Unsatisfiable):
        model.generate([], grammar, max_tokens=99)
    assert not model.seen
    assert model.generate([], grammar, steps=2).text == "b" * 100


@pytest.mark.parametrize("method", ["adaptive", "joint", "splice"])
def test_a_timeout_closes_the_text(method):
    result = toys.hostile("brackets", BRACKETS, 0).generate(
        [], NESTED, prefix="((", timeout=0, method=method
    )
    assert NESTED.accepts(result.text)
    assert (result.passes, result.shortened) == (0, True)


def test_max_passes_packs_the_canvas_into_fewer_steps():
    result = toys.hostile("brackets", BRACKETS, 0).generate([], NESTED, max_tokens=30, max_passes=4)
    assert NESTED.accepts(result.text)
    assert result.passes <= 4


def test_no_slots_and_no_end_tokens():
    endless = toys.hostile("noise", Vocabulary([b"a", b"(", b")"], []), 0)
    assert len(endless.generate([], NESTED, max_tokens=5).tokens) == 5
    assert NESTED.accepts(endless.infill(["(", ")"], NESTED, max_tokens=3).text)
    assert endless.generate([], NESTED, prefix="a", max_tokens=0).text == "a"
    assert endless.generate([], None, timeout=0).text == ""


def test_special_tokens_and_padded_columns_are_never_written():
    logits = np.array([0, 9, 1, -9, 20, 20.0])
    vocabulary = Vocabulary([b"a", None, b"b", None], [3])
    model = Model.from_denoiser(lambda slots: np.tile(logits, (len(slots), 1)), vocabulary)
    assert set(model.generate([], max_tokens=20, steps=1, temperature=1, seed=0).tokens) == {0, 2}


def test_a_request_can_name_more_end_tokens():
    model = toys.wishing(BRACKETS, [{"a": 0.9}, {"b": 0.9}, {"a": 0.8}])
    assert model.generate([], NESTED, max_tokens=4, end_tokens=[1]).text == "a"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("constraint", [None, Grammar.from_regex(r"(é|🐍|\w)+!")])
def test_stream_events_add_up_to_the_result(seed, constraint):
    model = toys.hostile("noise", PIECES, seed)
    events = list(model.stream([], constraint, prefix="é", max_tokens=24, block_length=4))
    replay(events)
    snapshots = [event for event in events if isinstance(event, Snapshot)]
    for old, new in pairwise(snapshots):
        changed = {at for at, piece in enumerate(new.pieces) if piece != old.pieces[at]}
        assert changed <= new.fresh


def test_text_settles_long_before_the_end_and_a_stream_can_be_cancelled():
    model = toys.wishing(BRACKETS, [{"a": 0.9}] * 64)
    stream = model.stream([], NESTED, max_tokens=64)
    for event in stream:
        if isinstance(event, Settled):
            stream.cancel()
        assert not isinstance(event, Done)
    assert len(model.seen) < 16


def test_rank_sums_over_tokenisations_and_counts_the_end():
    row = [0.3, 0.2, 0.05, 0.05, 0.1, 0.1, 0.2]
    shares = toys.fixed([row] * 4, BRACKETS).rank([], ["ab", "b", "a(", ""])
    weights = {"ab": 0.3 * 0.2 + 0.1, "b": 0.2, "a(": 0.3 * 0.05, "": 1}
    assert shares == pytest.approx({key: w / sum(weights.values()) for key, w in weights.items()})


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"steps": 0}, "steps must be"),
        ({"order": "best"}, "order must be one of"),
        ({"method": "mask"}, "method must be one of"),
        ({"hole_lengths": [1]}, "one length for each hole"),
        ({"max_tokens": 10**9}, "lower max_tokens"),
    ],
)
def test_bad_options(options, problem):
    with pytest.raises(BanisterError, match=re.escape(problem)):
        toys.wishing(BRACKETS, []).generate([], NESTED, **options)


def test_a_denoiser_of_the_wrong_shape_is_named():
    with pytest.raises(BanisterError, match=r"shape \(7,\)"):
        Model.from_denoiser(lambda slots: np.zeros(7), BRACKETS).generate([], NESTED)


def test_a_numpy_seed_draws_what_the_plain_one_does():
    model = Model.from_denoiser(lambda slots: np.zeros((len(slots), len(BRACKETS))), BRACKETS)
    plain, wrapped = (
        model.generate([], NESTED, max_tokens=8, temperature=1, seed=seed).tokens
        for seed in (3, np.int64(3))
    )
    assert plain == wrapped


def test_a_prefix_that_cannot_go_on_is_pointed_out():
    model = Model.from_denoiser(lambda slots: np.zeros((len(slots), len(BRACKETS))), BRACKETS)
    with pytest.raises(Unsatisfiable, match="column 2"):
        model.generate([], NESTED, prefix="a)", max_tokens=4)
