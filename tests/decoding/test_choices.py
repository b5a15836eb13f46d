"""A greedy answer that is none of the choices still says which one is meant."""

import pytest

from banister import Grammar, Settled
from benchmarks.common import toy_models as toys

LABELS = ["lost_or_stolen_card", "pin", "card_arrival", "top_up_fee", "transfer_fee", "age_limit"]
MANY = Grammar.from_choices([*LABELS, "refund", "statement", "exchange_rate", "close_account"])
PIECES = ["_", "yes", "no", *"_".join(MANY.choices).split("_")]


def answer(own, grammar, tail="pin", prompt="", **options):
    """The model says `own`, and of the valid answers likes `tail` best."""
    start = prompt and f"{prompt}|"
    model = toys.scripted({start + own: 0.99, start + tail: 0.01}, PIECES, floor=1e-3)
    *events, done = model.stream([0] * bool(prompt), grammar, **options)
    assert "".join(each.text for each in events if isinstance(each, Settled)) == done.result.text
    return done.result


@pytest.mark.parametrize(
    ("own", "choice"),
    [
        ("label|:| |yes", "yes"),
        ("The answer is| **|No|**|.| So| yes", "no"),
        ("It is| not| yes", "maybe"),
        ("I| cannot| say| yes", "maybe"),
        ("Either| yes| or| no", "maybe"),
        ("I| say| eyes", "maybe"),
    ],
)
def test_a_lead_in_is_passed_over(own, choice):
    assert answer(own, Grammar.from_choices(["yes", "no", "maybe"]), "maybe").text == choice


@pytest.mark.parametrize(
    ("own", "choice"),
    [("It is| very| good", "very good"), ("It is| not| good", "not good"), ("0|/|5", "so so")],
)
def test_a_choice_within_a_longer_one_is_not_named(own, choice):
    choices = ["good", "very good", "not good", "5", "so so"]
    model = toys.scripted({own: 0.99, "so so": 0.01}, choices, floor=1e-3)
    assert model.generate([], Grammar.from_choices(choices)).text == choice


def test_a_choice_that_the_vocabulary_cannot_spell_is_no_error():
    assert answer("what", Grammar.from_choices([*MANY.choices, "Zürich"])).text == "pin"


def test_the_words_of_the_models_answer_pick_among_many():
    own = "lost|_|card|_|stolen"
    result = answer(own, MANY)
    assert result.text == "lost_or_stolen_card"
    assert not result.exact
    assert result.valid_mass < 0.02 < result.confidence[""]
    assert answer(own, MANY, method="exact").text == "pin"


def test_a_valid_answer_stands_whatever_the_input_says():
    assert answer("refund", MANY, prompt="my card was lost or stolen").text == "refund"


@pytest.mark.parametrize("listing", ["", f"One of {', '.join(MANY.choices)}.\n"])
@pytest.mark.parametrize("kind", ["transfer", "top up"])
def test_the_input_tells_choices_apart_that_the_answer_does_not(kind, listing):
    result = answer("my|_|fee", MANY, "pin", f"{listing}why pay for a {kind}?")
    assert result.text == f"{kind.replace(' ', '_')}_fee"


def test_an_example_that_the_model_passed_over_counts_less():
    assert answer("what", MANY, prompt="Text: hm\nLabel:\n").text == "pin"
    assert answer("what", MANY, prompt="Text: code\nLabel: pin\nText: hm\nLabel:\n").text != "pin"
