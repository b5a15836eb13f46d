"""Prompts, prefixes, reasoning, confidence and users' own rules."""

import numpy as np
import pydantic
import pytest

from banister import BanisterError, Grammar, LimitExceeded, Model, Unsatisfiable, all_of
from banister.decoding.result import Settled
from benchmarks.common import toy_models as toys


class Avoid:
    """A rule that records what it is asked."""

    def __init__(self, word):
        self.word = word
        self.asked = []

    def can_continue(self, prefix):
        self.asked.append(prefix)
        return self.word not in prefix

    def accepts(self, text):
        return self.word not in text


def test_a_word_start_piece_keeps_its_blank():
    model = toys.scripted({" red|fox": 0.6, "red|fox": 0.3, "red| fox": 0.1})
    assert model.generate([], Grammar.from_regex("red fox")).text == "red fox"


def test_a_prompt_that_ends_mid_word_is_healed():
    pieces = [" ", " return", " ret", "u", "rn", "x"]

    def next_logprobs(context):
        last = pieces[context[-1]]
        wanted = {" ": " return", " return": None}.get(last, "x")
        return toys.logs([1 if piece == wanted else 1e-4 for piece in [*pieces, None]])

    model = Model.from_causal(next_logprobs, toys.vocabulary_of(pieces))
    result = model.generate("    retu", max_tokens=3)
    assert (result.text, result.tokens) == ("rn", [4])
    assert model.generate("    retu", max_tokens=3, heal=False).text == "xxx"


def test_a_prefix_is_seen_covered_and_returned():
    class Tip(pydantic.BaseModel):
        tip: str

    model = toys.reciting('{"tip":"pack light"}')
    result = model.generate([], Tip, prefix='{"tip":"pack li')
    assert result.value == Tip(tip="pack light")
    assert bytes(result.tokens) == b'ght"}'
    with pytest.raises(Unsatisfiable, match="prefix"):
        model.generate([], Tip, prefix='{"tap"')


def test_reasoning_is_free_and_returned_apart():
    model = toys.reciting('<think>\nhm, {two}</think>{"n":2}')
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    *events, done = model.stream("<think>\n", schema)
    assert (done.result.reasoning, done.result.text) == ("hm, {two}", '{"n":2}')
    settled = [event for event in events if isinstance(event, Settled)]
    assert "".join(event.text for event in settled if event.reasoning) == "hm, {two}"
    assert "".join(event.text for event in settled if not event.reasoning) == '{"n":2}'


def test_without_an_opening_marker_the_constraint_holds_from_the_first_token():
    model = toys.reciting("Direction:sideways")
    result = model.generate("Direction:", Grammar.from_regex("up|down"), reasoning_end="</think>")
    assert result.text in ("up", "down")
    assert result.reasoning == ""


def test_endless_reasoning_is_closed_for_the_model():
    model = toys.reciting("<think>abc</think>up")
    result = model.generate([], Grammar.from_regex("up|down"), reasoning=True)
    assert (result.reasoning, result.text) == ("abc", "up")
    model = toys.hostile("letters", toys.BYTES, 0)
    result = model.generate("<think>", Grammar.from_regex("a"), max_reasoning_tokens=5)
    assert (result.reasoning, result.text) == ("aaaaa", "a")


def test_confidence_is_given_for_each_value():
    model = toys.scripted(
        {'{"a/b":[|1|,"|x|"]}': 0.6, '{"a/b":[|2|,"|x|"]}': 0.2, '{"a/b":[|1|,"|y|"]}': 0.2}
    )
    result = model.generate([], {"type": "object"})
    assert result.confidence == pytest.approx({"/a~1b/0": 0.8, "/a~1b/1": 0.75})


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_rule_sends_the_search_back(temperature):
    model = toys.scripted(
        {"matrix_|rank": 0.99, "matrix_|power": 1e-5, "linalg.|matrix_|rank": 0.01}
    )

    class Removed(Avoid):
        def can_continue(self, prefix):
            return not prefix.startswith(self.word)

        accepts = can_continue

    rule = Removed("matrix_rank")
    options = {"temperature": temperature, "seed": 0}
    assert model.generate([], rule, **options).text == "linalg.matrix_rank"
    assert model.generate([], rule, method="mask", **options).text == "matrix_power"


def test_a_rule_is_asked_only_about_the_tokens_picked():
    rule = Avoid("z")
    assert toys.reciting("héllo").generate([], rule).text == "héllo"
    assert set(rule.asked) == {"h", "hé", "hél", "héll", "héllo"}


def test_lazy_checking_gives_up_the_tail():
    model = toys.scripted({"z": 0.5, "a": 0.3, "b": 0.19, "c": 0.01})
    results = model.sample([], Avoid("z"), n=500, method="adaptrack", lazy_mass=0.95, seed=0)
    assert {result.text for result in results} == {"a", "b"}


def test_two_grammars_and_a_rule_hold_at_once():
    vocabulary = toys.vocabulary_of("abc")
    rows = toys.random_rows(len(vocabulary), 2)
    both = all_of(Grammar.from_regex("a[abc]*"), Grammar.from_regex("[abc]*b"), Avoid("cc"))
    target = toys.conditional(rows, vocabulary, "(?!.*cc)a[abc]*b", max_tokens=4)
    results = Model.from_causal(rows, vocabulary).sample([], both, n=800, max_tokens=4, seed=0)
    found = toys.frequencies(result.text for result in results)
    assert toys.distance(found, target) < toys.noise(target, len(results))


def test_check_conditions_the_draw_and_sees_each_text_once():
    seen = []
    model = toys.scripted({"a": 0.7, "b": 0.2, "c": 0.1})
    results = model.sample([], n=600, check=lambda text: seen.append(text) or text != "a", seed=0)
    assert toys.frequencies(each.text for each in results)["b"] == pytest.approx(2 / 3, abs=0.06)
    assert sorted(seen) == ["a", "b", "c"]


def test_a_check_that_nothing_passes_is_a_named_error():
    with pytest.raises(Unsatisfiable):
        toys.scripted({"a": 0.7, "b": 0.3}).generate([], check=lambda text: False)
    with pytest.raises(LimitExceeded, match="max_passes=100"):
        toys.reciting("abc").generate([], check=lambda text: False, max_passes=100)


def test_a_late_refusal_goes_back_to_the_place_that_it_names():
    class FirstLetter:
        def __call__(self, text):
            return text[60] != "a"

        def rejected_at(self, text):
            return 60

    def next_logprobs(context):
        return toys.logs([0.99, 0.01, 0] if len(context) < 120 else [0, 0, 1])

    model = Model.from_causal(next_logprobs, toys.vocabulary_of("ab"))
    result = model.generate([], check=FirstLetter())
    assert result.text == "a" * 60 + "b" + "a" * 59
    assert result.passes < 200


def test_a_late_rule_of_the_grammar_is_honoured():
    model = toys.scripted({"[|[1]|,|[1]|]": 0.9, "[|[1]|,|[2]|]": 0.1})
    assert model.generate([], {"type": "array", "uniqueItems": True}).value == [[1], [2]]


@pytest.mark.parametrize(
    "arguments",
    [
        {"method": "beam"},
        {"temperature": -1},
        {"temperature": float("nan")},
        {"max_tokens": 1.5},
        {"top_p": 2},
        {"steps": 4},
        {"end_tokens": [999]},
        {"prefix": "\ud800"},
        {"constraint": "[a-z]+"},
        {"prompt": [999]},
        {"prompt": 3},
    ],
)
def test_a_bad_argument_is_a_named_error(arguments):
    with pytest.raises(BanisterError):
        toys.reciting("a").generate(**arguments)


def test_a_row_of_the_wrong_size_is_a_named_error():
    with pytest.raises(BanisterError, match="257 tokens"):
        Model.from_causal(lambda _: np.zeros(3), toys.BYTES).generate([])
