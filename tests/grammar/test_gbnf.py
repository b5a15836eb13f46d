import re

import pytest

from banister import Grammar, GrammarError, LimitExceeded
from banister.engine.regex import Regex
from banister.grammar.gbnf import gbnf_rules
from tests.grammar.random_grammars import lark_judge, random_gbnf
from tests.grammar.random_patterns import texts
from tests.reference import accepts


def test_random_grammars_agree_with_lark_on_the_same_rules():
    judged = 0
    for seed in range(40):
        gbnf, lark = random_gbnf(seed)
        if parses := lark_judge(lark):
            rules = gbnf_rules(gbnf)
            judged += 1
            for text in texts("abé", 3):
                assert accepts(rules, text) == parses(text), (gbnf, text)
    assert judged > 30


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        (r'root ::= "\x41\u00e9\U0001F40D\t\"\\\[\]"', ['Aé🐍\t"\\[]'], ["A"]),
        (r"root ::= [-a-c\]x-] [^^#]", ["-a", "b\n", "]é", "x-"], ["da", "a^", "a#"]),
        (r"root ::= [a\-c]", ["a", "-", "c"], ["b"]),
        ('root ::= "ab"{2} .{ 1 , } "#"{0,1} # note', ["abab\n", "abab🐍🐍#"], ["abb!", "abab"]),
        ('root ::= | "a"+? | () "b" ""', ["", "aa", "b"], ["ab"]),
        ('root ::=\n ( "a" # one\n "b"\n ) |\n x-1\nx-1 ::= "c"', ["ab", "c"], ["a"]),
        ('root ::= "a"\n  | b_1\nb_1 ::= "b"', ["a", "b"], ["ab"]),
        ('root ::= "old"\nroot ::= "new"', ["new"], ["old"]),
        ('root ::= [] | [^] "!"', ["x!"], ["", "]"]),
    ],
)
def test_notation(grammar, good, bad):
    rules = gbnf_rules(grammar)
    assert [text for text in good + bad if accepts(rules, text)] == good


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_file_as_people_save_it(ending):
    lines = ["\ufeff# приветствие", 'root ::= "你好" (', '  "!"', ") # end"]
    rules = gbnf_rules(ending.join(lines))
    assert accepts(rules, "你好!")
    assert not accepts(rules, "你好")


def test_undefined_rules_can_derive_nothing():
    rules = gbnf_rules('root ::= "a" gone | "b" gone*', undefined="empty")
    assert [text for text in ("a", "b", "") if accepts(rules, text)] == ["b"]


@pytest.mark.parametrize(
    "grammar",
    [
        'root ::= word (" " word)*\nword ::= letter+\nletter ::= [a-z]',
        'root ::= [a-z]+ (" " root)?',
        'root ::= root " " [a-z] | root [a-z] | [a-z]',
    ],
)
def test_a_regular_grammar_becomes_one_terminal(grammar):
    rules = gbnf_rules(grammar)
    assert isinstance(rules.start, Regex)
    assert accepts(rules, "to be")
    assert not accepts(rules, "to  be")


def test_folding_stops_before_it_blows_up():
    doubling = [f"r{n} ::= r{n + 1} r{n + 1}" for n in range(60)]
    rules = gbnf_rules("\n".join(["root ::= r0", *doubling, 'r60 ::= "a"?']))
    assert 40 < len(rules.bodies) < 60
    assert accepts(rules, "aaa")


def test_xgrammars_escapes_and_lookahead_are_read():
    rules = gbnf_rules(r"""root ::= word "\.\/\'\b"
word ::= [\^a]+ (= "." [a-z/])""")
    assert accepts(rules, "a^./'\b")
    assert not accepts(rules, "b./'\b")


def test_a_long_chain_of_rules_needs_no_recursion():
    chain = [f'r{n} ::= "a" r{n + 1} | "b"' for n in range(3000)]
    grammar = Grammar.from_gbnf("\n".join(["root ::= r0", *chain, 'r3000 ::= "c"']))
    assert grammar.accepts("a" * 3000 + "c")
    assert not grammar.accepts("a" * 2999 + "c")


@pytest.mark.parametrize(
    ("grammar", "place", "words"),
    [
        ('root ::= "a" (\n "b"\n', (2, 5), "expected ')'"),
        ('root ::= ("a"\nnext ::= "b"', (2, 1), "expected ')'"),
        ('root ::= "a")', (1, 13), "closes nothing"),
        ('root = "a"', (1, 1), "name ::= ..."),
        ('root ::= "a', (1, 10), "closing '\"'"),
        ("root ::= [a-z", (1, 10), "closing ']'"),
        ('root ::= "a"{,3}', (1, 13), "a count such as"),
        ('root ::= "a"{3,2}', (1, 13), "smaller count"),
        ("root ::= * x", (1, 10), "expected a string"),
        (r"root ::= [a\d]", (1, 12), "unknown escape"),
        (r'root ::= "a\ud800"', (1, 12), "surrogate"),
        ('root ::= x\nx ::= "a" y', (2, 11), "'y' is never defined"),
        ('start ::= "a"', (1, 1), "named 'root'"),
        ("", (1, 1), "named 'root'"),
        ("root ::= <think", (1, 10), "angle brackets"),
        ("root ::= !<think>{2}", (1, 10), "only right before"),
    ],
)
def test_errors_point_at_the_fault(grammar, place, words):
    with pytest.raises(GrammarError, match=re.escape(words)) as caught:
        gbnf_rules(grammar)
    assert (caught.value.line, caught.value.column) == place
    assert str(caught.value).endswith("^")


@pytest.mark.parametrize(
    ("body", "limit"),
    [
        ("(" * 101 + '"a"' + ")" * 101, "MAX_NESTING"),
        ('"a"' + "?" * 5000, "MAX_NESTING"),
        ('"a" ' * 500_000, "MAX_GRAMMAR_LENGTH"),
    ],
    ids=["groups", "signs", "length"],
)
def test_limits_are_named(body, limit):
    with pytest.raises(LimitExceeded, match=limit):
        gbnf_rules(f"root ::= {body}")


def test_nesting_up_to_the_limit_compiles():
    assert accepts(gbnf_rules("root ::= " + '("b" | "a" ' * 100 + ")?" * 100), "aab")
