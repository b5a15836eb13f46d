import pytest

from banister import GrammarError
from banister.grammar.choices import choice_rules, name_rules
from tests.reference import accepts


def test_exactly_the_options_are_accepted():
    options = ["", "ship", "ship later", "a.*", "是"]
    rules = choice_rules(iter([*options, "ship"]))
    assert [text for text in [*options, "ship ", "ab", "s"] if accepts(rules, text)] == options


def test_a_start_of_a_name_is_no_name():
    rules = name_rules(["cart.add", "cart.add_all"])
    tried = ["cart", "cart.", "cart.add", "cart.add_all", "cart.add_item"]
    assert [text for text in tried if accepts(rules, text)] == ["cart.add", "cart.add_all"]


@pytest.mark.parametrize(
    ("make", "items", "words"),
    [
        (choice_rules, "yes", "a list of options"),
        (choice_rules, [], "at least one"),
        (choice_rules, ["a", 1], "to be a str"),
        (choice_rules, ["\ud800"], "surrogate"),
        (name_rules, ["os.path\n"], "without blanks"),
    ],
)
def test_bad_lists_are_explained(make, items, words):
    with pytest.raises(GrammarError, match=words):
        make(items)
