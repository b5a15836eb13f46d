import re

import pytest

from banister import Grammar, GrammarError, LimitExceeded
from banister.engine.regex import Regex
from banister.grammar import limits
from tests.grammar.random_grammars import hides_no_match, lark_judge, random_lark
from tests.grammar.random_patterns import texts
from tests.reference import accepts


def lark_rules(text):
    return Grammar.from_lark(text).rules


def test_random_grammars_agree_with_lark():
    judged = 0
    for seed in range(40):
        grammar = random_lark(seed)
        if parses := lark_judge(grammar):
            rules, same = lark_rules(grammar), hides_no_match(grammar)
            judged += same
            for text in texts("ab ", 4):
                assert accepts(rules, text) in (parses(text), parses(text) or not same), (
                    grammar,
                    text,
                )
    assert judged > 20


CASES = {
    "longest alternative": ('start: X "b"?\nX: "a" | "ab" | "abb"', texts("ab", 5)),
    "exponential automaton": (
        'start: /[ab]*a[ab]{40}/ "b"? "c"',
        ["a" + "b" * n + "c" for n in range(38, 44)],
    ),
    "escapes": (r'start: "\x61\\\"\d" | /\/\x62/', ['a\\"\\d', 'a\\"d', "/b"]),
    "strings": ("start: ESCAPED_STRING+\n%import common.ESCAPED_STRING", texts('"\\a\n', 5)),
    "comments": ('start: "a"*\n%import common.C_COMMENT\n%ignore C_COMMENT', texts("/*a", 6)),
    "numbers": ('start: N ("." | "e" N)?\n%import common.SIGNED_NUMBER -> N', texts("1.e-", 4)),
    "line comments": (
        "start: (WORD NEWLINE)+\n%import common (WORD, NEWLINE, SH_COMMENT)\n%ignore SH_COMMENT",
        texts("a#\n\r", 4),
    ),
    "ignored and required": ('start: "a" WS "b"\nWS: " "+\n%ignore WS', texts("ab ", 4)),
    "templates": (
        'start: twice{list, "a"} | list{list{B, "a"}, ","}\ntwice{f, x}: f{x, ","} ~ 2\n'
        'list{x, s}: x (s x)*\nB: "b"',
        texts("ab,", 4),
    ),
    "priorities and modifiers": (
        '?start: low | _high -> top\n!low.-1: A\n_high.2: B A\nA.3: "a"i\nB: "a".."c"',
        texts("aAc", 2),
    ),
    "override and extend": (
        'start: x | DIGIT\nx: "a"\n%import common.DIGIT\n%override x: "b"\n%extend DIGIT: "c"',
        texts("abc1", 1),
    ),
    "word edges": (
        r'start: (/\bif\b/ | /[a-h]/ | "é")+' + '\n%ignore " "',
        texts(["if", *"aé "], 4),
    ),
    "line starts": ('start: (/^#/m | "a" | "\\n") ~ 2..5', texts("#a\n", 4)),
    "Python's strings": ("start: STRING+\n%import python.STRING", texts('"\\ra', 5)),
    "Python's numbers": ("start: DEC_NUMBER+\n%import python.DEC_NUMBER", texts("01_", 4)),
    "other scripts": (
        'start: "да"i WS /\\w/\n%import unicode.WS',
        ["ДА\xa0字", "да x", "даx", "да !"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_features_agree_with_lark(name):
    grammar, samples = CASES[name]
    rules, parses = lark_rules(grammar), lark_judge(grammar)
    expected = list(filter(parses, samples))
    assert [text for text in samples if accepts(rules, text)] == expected
    assert 0 < len(expected) < len(samples)


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        ("start: /[0-9]|[1-9][0-9]/", ["4", "42"], ["042"]),
        (r"start: /\d+|\d+\.\d+/", ["4", "4.2"], ["4."]),
        ('start: /a|ab/ "b"', ["ab", "abb"], ["a"]),
        ('start: X\nX: "a" /b|bc/ | /a+/', ["aa", "ab", "abc"], ["aab"]),
        ("start: /<.*?>(a|ab)/", ["<>a", "<x>ab"], ["<>a>a"]),
        ('start: NUMBER NUMBER\n%import common.NUMBER\n%ignore " "', ["1.5 2"], ["1.5", "15"]),
    ],
)
def test_every_alternative_of_a_terminal_counts(grammar, good, bad):
    rules = lark_rules(grammar)
    assert [text for text in good + bad if accepts(rules, text)] == good


def test_the_parts_of_a_terminal_are_joined_as_groups():
    rules = lark_rules('start: X\nX: /a|b/ "c"')
    assert [text for text in texts("abc", 2) if accepts(rules, text)] == ["ac", "bc"]


def test_a_file_as_people_save_it():
    rules = lark_rules('\ufeff// заметка\r\nstart: "a" \\\r\n "é"\r\n  | "b" // end')
    assert [text for text in ("aé", "b", "a") if accepts(rules, text)] == ["aé", "b"]


@pytest.mark.parametrize(
    ("grammar", "separable"),
    [
        ('start: NAME NAME\nNAME: /[a-z]+/\n%ignore " "', True),
        ('start: NAME "x" | NAME\nNAME: /[a-z]+/', False),
        ('start: "a" "b"\n%ignore /#[^\\n]*/', False),
        ('start: "a" "b"\n%ignore /#[^\\n]*/\n%ignore /\\s+/', True),
    ],
)
def test_separable_is_promised_where_the_text_can_always_go_on(grammar, separable):
    assert lark_rules(grammar).separable == separable


def test_guards_that_cannot_matter_are_dropped():
    rules = lark_rules('start: INT ("," INT)*\n%import common (INT, WS)\n%ignore WS')
    assert isinstance(rules.start, Regex)


def test_optionals_and_counts_are_not_written_out():
    rules = lark_rules("start: " + '"a"? ' * 60 + '"b" ~ 0..1000000 /c{1,1000000}/')
    assert accepts(rules, "a" * 60 + "bbcc")
    assert not accepts(rules, "a" * 61 + "c")


@pytest.mark.parametrize("statement", ["%import mine.X", "%import .mine.X", "%import .common.X"])
def test_import_opens_no_files(statement, tmp_path, monkeypatch):
    for name in ("mine", "common"):
        (tmp_path / f"{name}.lark").write_text('X: "x"')
    monkeypatch.chdir(tmp_path)
    with pytest.raises(GrammarError, match="reads no files"):
        lark_rules(f"start: X\n{statement}")


@pytest.mark.parametrize(
    ("grammar", "place", "words"),
    [
        ('start: ("a"\n', (1, 12), "expected ')'"),
        ('start "a"', (1, 7), "expected ':'"),
        ('start: "a" )', (1, 12), "the end of the line"),
        ('start: "a', (1, 8), "closing '\"'"),
        ("start: 'a'", (1, 8), "double quotes"),
        ('start: "item" x // item\nx: item', (2, 4), "'item' used but not defined"),
        ("start: A\nA: B", (2, 4), "'B' used but not defined"),
        ('start: x\nx: "a"\nx: "b"', (3, 1), "more than once"),
        ('start: A\nA: x\nx: "a"', (2, 4), "is a rule"),
        ('start: A\nA: "a" A', (2, 8), "'A' holds itself"),
        ("start: NOPE\n%import common.NOPE", (1, 8), "'NOPE' used but not defined"),
        ('start: "a"\n%ignore WS', (2, 9), "'WS' used but not defined"),
        ('begin: "a"', (1, 1), "named 'start'"),
        (r"start: /(a)\1/", (1, 12), "backreference"),
        ("start: A\nA: /a(/", (2, 6), "missing )"),
        ('start: A\nA: "a" <|eom_id|>', (2, 8), "in a rule"),
        ("start: @other", (1, 8), "another grammar"),
        ("start: a\na[max_tokens=5]: /a+/", (2, 3), "'max_tokens' is not supported"),
        ('start: a\na[stop="b"]: /a+/', (2, 3), "'stop' is not supported"),
        ('start: %json {"type" 1}', (1, 22), "expected JSON"),
        ('start: %json {"tpye": "null"}', (1, 8), "did you mean 'type'"),
        ("start: A\nA: %json {}", (2, 4), "not in a terminal"),
        (r'start: "\xZ"', (1, 8), "escape"),
        ('start: "ab".."z"', (1, 8), "one character"),
        ('start: "a" ~ 3..2', (1, 14), "smaller count first"),
        ("start: INDENT\n%declare INDENT", (1, 8), "only declared"),
        ("start: pair\npair{x}: x x", (1, 8), "template arguments"),
        ('start: "ab" /(?<=ab)c/', (1, 13), "one character before"),
    ],
)
def test_errors_point_at_the_fault(grammar, place, words):
    with pytest.raises(GrammarError, match=re.escape(words)) as caught:
        lark_rules(grammar)
    assert (caught.value.line, caught.value.column) == place
    assert str(caught.value).endswith("^")


@pytest.mark.parametrize("grammar", ["start: &&", "start: ~()"])
def test_operators_need_operands(grammar):
    with pytest.raises(GrammarError, match="expected a terminal"):
        lark_rules(grammar)


DOUBLING = "".join(f"T{n}: T{n + 1} T{n + 1}\n" for n in range(40))


@pytest.mark.parametrize(
    ("grammar", "limit"),
    [
        ("start: " + "(" * 101 + '"a"' + ")" * 101, "MAX_NESTING"),
        ("start: A\nA: " + "(" * 2000 + '"a"' + ")" * 2000, "MAX_NESTING"),
        ('start: t{"a"}\nt{x}: x | t{w{x}}\nw{x}: x x', "MAX_TEMPLATE_NODES"),
        (f'start: T0\n{DOUBLING}T40: "a"', "MAX_PATTERN_LENGTH"),
        ("start: /[ab]*?a[ab]{40}/", "MAX_AUTOMATON_STEPS"),
    ],
    ids=["groups", "terminal", "templates", "doubling", "automaton"],
)
def test_limits_are_named(grammar, limit, monkeypatch):
    monkeypatch.setattr(limits, "MAX_AUTOMATON_STEPS", 20_000)
    with pytest.raises(LimitExceeded, match=limit):
        lark_rules(grammar)


def test_nesting_up_to_the_limit_compiles():
    assert accepts(lark_rules("start: " + '("b" | "a" ' * 100 + ")?" * 100), "aab")
