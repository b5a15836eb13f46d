"""What each method draws, against enumeration."""

import numpy as np
import pytest

from banister import Grammar, LimitExceeded, Model, Vocabulary
from benchmarks.common import toy_models as toys

PIECES = ["a", "b", "c", "ab"]
PATTERNS = ["a[ab]c|b[ab]a", "(ab|c)+", "a*b"]


def coin() -> Model:
    """Three fair bits, and then the end."""
    return Model.from_causal(
        lambda context: toys.logs([1, 1, 0] if len(context) < 3 else [0, 0, 1]),
        toys.vocabulary_of("01"),
    )


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("exact", [1 / 3, 1 / 3, 1 / 3]),
        ("adaptive", [1 / 3, 1 / 3, 1 / 3]),
        ("adaptrack", [5 / 18, 13 / 36, 13 / 36]),
        ("mask", [1 / 2, 1 / 4, 1 / 4]),
    ],
)
def test_three_coin_texts(method, expected):
    target = dict(zip(["000", "100", "110"], expected, strict=True))
    results = toys.fresh_draws(coin(), Grammar.from_choices(target), 1800, method=method)
    found = toys.frequencies(result.text for result in results)
    assert toys.distance(found, target) < toys.noise(target, len(results))
    assert {result.exact for result in results} == {method in ("exact", "adaptive")}


@pytest.mark.parametrize("method", ["exact", "adaptive"])
@pytest.mark.parametrize(("seed", "pattern"), list(enumerate(PATTERNS)))
def test_draws_that_share_a_tree_follow_the_conditional(method, seed, pattern):
    vocabulary = toys.vocabulary_of(PIECES)
    rows = toys.random_rows(len(vocabulary), seed)
    target = toys.conditional(rows, vocabulary, pattern, max_tokens=4)
    results = Model.from_causal(rows, vocabulary).sample(
        [], Grammar.from_regex(pattern), n=1500, method=method, max_tokens=4, seed=seed
    )
    found = toys.frequencies(result.text for result in results)
    assert toys.distance(found, target) < toys.noise(target, len(results))
    assert sum(result.passes for result in results) < 100


def test_tokens_beyond_the_listed_ones_keep_their_share():
    vocabulary = toys.vocabulary_of(chr(code) for code in range(65, 91))
    rows = toys.random_rows(len(vocabulary), 5, spread=0.3)
    target = toys.conditional(rows, vocabulary, "[A-Y]", max_tokens=1)
    results = toys.fresh_draws(
        Model.from_causal(rows, vocabulary), Grammar.from_regex("[A-Y]"), 400, method="exact"
    )
    found = toys.frequencies(result.text for result in results)
    assert toys.distance(found, target) < toys.noise(target, len(results))


def test_temperature_applies_before_conditioning():
    model = toys.scripted({"pan|da": 0.48, "pan|el": 0.12, "bear": 0.4})
    panel, bear = 0.6**2 * 0.2**2 / (0.8**2 + 0.2**2), 0.4**2
    results = model.sample([], Grammar.from_choices(["panel", "bear"]), n=1500, temperature=0.5)
    found = toys.frequencies(result.text for result in results)
    assert found["panel"] == pytest.approx(panel / (panel + bear), abs=0.04)


def test_a_shared_first_token_does_not_win_an_option():
    model = toys.scripted({"pan|da": 0.89, "pan|el": 0.01, "bear": 0.1})
    grammar = Grammar.from_choices(["panel", "bear"])
    for method, bear in ("adaptive", 10 / 11), ("mask", 0.1):
        results = toys.fresh_draws(model, grammar, 300, method=method)
        assert toys.frequencies(each.text for each in results)["bear"] == pytest.approx(
            bear, abs=0.06
        )
    for method in "adaptive", "exact", "adaptrack":
        result = model.generate([], grammar, method=method, temperature=0)
        assert (result.text, result.backtracks) == ("bear", 1)


def test_optional_blanks_keep_the_list_that_the_model_meant():
    model = toys.scripted(
        {'{"pets":| ["eel"]}': 0.9, '{"pets":|["eel"]}': 0.01, '{"pets":|[]}': 0.09}
    )
    pets = {"type": "array", "items": {"type": "string"}}
    schema = {"type": "object", "properties": {"pets": pets}, "required": ["pets"]}
    results = model.sample([], schema, n=1000, seed=0)
    assert np.mean([bool(each.value["pets"]) for each in results]) == pytest.approx(0.91, abs=0.03)


def test_a_misleading_enum_amid_free_text_is_corrected_locally():
    model, schema, target = toys.story(length=12, slip=0.1)
    results = toys.fresh_draws(model, Grammar.from_json_schema(schema), 250)
    found = toys.frequencies(result.value["kind"] for result in results)
    assert toys.distance(found, target) < toys.noise(target, len(results))
    assert np.mean([result.passes / len(result.tokens) for result in results]) < 1.2
    assert not any(result.exact for result in results)


def test_a_misleading_number_is_corrected_too():
    model = toys.scripted(
        {'["|x|x|x|x|",|1|0|]': 0.89, '["|x|x|x|x|",|1|]': 0.01, '["|x|x|x|x|",|2|]': 0.1}
    )
    schema = {"type": "array", "prefixItems": [{"type": "string"}, {"enum": [1, 2]}], "minItems": 2}
    results = model.sample([], schema, n=300, seed=0)
    assert np.mean([each.value[1] == 2 for each in results]) == pytest.approx(10 / 11, abs=0.06)


def test_a_short_run_of_digits_is_drawn_whole_from_a_large_vocabulary():
    vocabulary = Vocabulary([b"0", b"1", *[None] * 2000], [2])
    row = toys.logs([1, 1, 1, *[0] * 1999])
    model = Model.from_causal(lambda _: row, vocabulary)
    results = model.sample([], Grammar.from_regex("00000|1[01]{4}"), n=300, seed=0)
    assert all(result.exact for result in results)
    assert toys.frequencies(each.text for each in results)["00000"] == pytest.approx(
        1 / 17, abs=0.04
    )


def in_a_real_sized_vocabulary(model, size=49_152):
    """The same model, among tokens that it never writes."""
    small, rows = model.vocabulary, model.decoder.backend._next_logprobs
    others = [f"§{number}".encode() for number in range(size - len(small))]
    padding = np.full(len(others), -np.inf)
    vocabulary = Vocabulary([*small.tokens, *others], small.end_tokens)
    return Model.from_causal(lambda context: np.concatenate([rows(context), padding]), vocabulary)


def toy_cases():
    yield (
        coin(),
        Grammar.from_choices(["000", "100", "110"]),
        dict.fromkeys(["000", "100", "110"], 1 / 3),
    )
    vocabulary = toys.vocabulary_of(PIECES)
    for seed, pattern in enumerate(PATTERNS):
        rows = toys.random_rows(len(vocabulary), seed)
        target = toys.conditional(rows, vocabulary, pattern, max_tokens=4)
        yield Model.from_causal(rows, vocabulary), Grammar.from_regex(pattern), target


@pytest.mark.parametrize(("model", "grammar", "target"), list(toy_cases()))
def test_the_default_is_exact_in_a_vocabulary_of_real_size(model, grammar, target):
    results = in_a_real_sized_vocabulary(model).sample([], grammar, n=1000, max_tokens=4, seed=0)
    found = toys.frequencies(result.text for result in results)
    assert toys.distance(found, target) < toys.noise(target, len(results))
    assert all(result.exact for result in results)


def test_a_misleading_enum_is_corrected_in_a_vocabulary_of_real_size():
    model, schema, target = toys.story(length=4, slip=0.1)
    grammar = Grammar.from_json_schema(schema)
    results = toys.fresh_draws(in_a_real_sized_vocabulary(model), grammar, 100)
    found = toys.frequencies(result.value["kind"] for result in results)
    assert toys.distance(found, target) < toys.noise(target, len(results))


def test_a_search_cut_short_does_not_drift_to_what_is_unexplored():
    """Every text pays the same heavy loss at its end, so the first letter keeps its odds."""

    def next_logprobs(context):
        return toys.logs([0.9, 0.1, 0] if len(context) < 14 else [0.5, 0.5, 1e-9])

    model = Model.from_causal(next_logprobs, toys.vocabulary_of("ab"))
    results = toys.fresh_draws(model, Grammar.from_regex("[ab]{14}"), 12, max_passes=200)
    assert np.mean([result.text.count("b") for result in results]) < 2.5
    assert all(result.passes <= 200 and not result.exact for result in results)


def test_a_capped_backtrack_reaches_no_further():
    model = toys.scripted({"a|x|x|no": 0.899, "a|x|x|y": 0.001, "b": 0.1})
    grammar = Grammar.from_choices(["axxy", "b"])
    for distance, share in (2, 0.1), (3, 0.99):
        results = toys.fresh_draws(model, grammar, 100, method="adaptrack", max_backtrack=distance)
        assert toys.frequencies(each.text for each in results)["b"] == pytest.approx(share, abs=0.1)


def test_exact_raises_at_its_pass_limit():
    model = Model.from_causal(lambda _: toys.logs([1, 1, 1e-9]), toys.vocabulary_of("ab"))
    with pytest.raises(LimitExceeded, match="max_passes=50"):
        model.generate(
            [], Grammar.from_regex("[ab]{12}"), method="exact", temperature=1, max_passes=50
        )


@pytest.mark.parametrize("method", ["adaptive", "exact", "adaptrack", "mask"])
def test_a_valid_greedy_answer_is_returned_unchanged(method):
    vocabulary = toys.vocabulary_of(PIECES)
    checked = 0
    for seed in range(40):
        rows = toys.random_rows(len(vocabulary), seed)
        tokens = []
        while len(tokens) < 8 and (token := int(rows(tokens).argmax())) != len(PIECES):
            tokens.append(token)
        if len(tokens) < 8:
            grammar = Grammar.from_choices([vocabulary.spell(tokens).decode(), "", "a", "cb"])
            result = Model.from_causal(rows, vocabulary).generate(
                [], grammar, method=method, temperature=0
            )
            assert (result.tokens, result.backtracks) == (tokens, 0)
            checked += 1
    assert checked > 20


def test_top_k_and_top_p_cut_the_tail_but_never_the_only_way():
    model = toys.scripted({"a": 0.5, "b": 0.3, "c": 0.15, "d": 0.05})
    letters = Grammar.from_regex("[a-d]")
    assert {each.text for each in model.sample([], letters, n=200, top_k=2)} == {"a", "b"}
    assert {each.text for each in model.sample([], letters, n=200, top_p=0.9)} == {"a", "b", "c"}
    assert model.generate([], Grammar.from_regex("d"), temperature=1, top_k=1).text == "d"


def test_rank_sums_over_tokenisations_and_counts_the_end():
    model = toys.scripted(
        {"ship": 0.1, "sh|ip": 0.1, "ship| later": 0.3, "hold": 0.1, "ship| now": 0.4}
    )
    assert model.rank([], ["ship", "ship later", "hold"]) == pytest.approx(
        {"ship": 1 / 3, "ship later": 1 / 2, "hold": 1 / 6}
    )


def test_rank_agrees_with_enumeration():
    vocabulary = toys.vocabulary_of(PIECES)
    rows = toys.random_rows(len(vocabulary), 3)
    options = ["", "ab", "abab", "abc", "c"]
    target = toys.conditional(rows, vocabulary, "|".join(options), max_tokens=4)
    assert Model.from_causal(rows, vocabulary).rank([], options) == pytest.approx(target, abs=1e-4)
