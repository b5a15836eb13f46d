import json
import re
import shutil
import subprocess
import warnings
from functools import cache
from random import Random

import pytest

from banister import GrammarError, LimitExceeded
from banister.engine import regex as rx
from banister.grammar import limits
from banister.grammar.pattern import compile_pattern, compile_terminal
from banister.grammar.pattern.dialects import Python
from banister.grammar.pattern.nfa import Budget
from banister.grammar.pattern.terminal import lexer_matches
from tests.grammar.random_patterns import all_ends, match_end, random_pattern, texts
from tests.reference import Scanner, matches, positions

TEXTS = texts("ab ", 4) + texts("aé\n", 3)
FEATURES = ["", "anchor", "ahead", "anchor ahead behind", "ahead behind atomic"]


def some_patterns(features, count=25):
    return [random_pattern(Random(f"{features}{seed}"), 3, features) for seed in range(count)]


@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize("search", [False, True])
def test_random_patterns_agree_with_re_inside_a_longer_text(features, search):
    judge = re.search if search else re.fullmatch
    for pattern in some_patterns(features):
        # The letters around it must stay unseen by anchors and lookarounds.
        framed = rx.Concat([rx.Literal(b"a"), compile_pattern(pattern, search=search)])
        framed = rx.Concat([framed, rx.Literal(b"b")])
        for text in TEXTS:
            assert matches(framed, f"a{text}b") == bool(judge(pattern, text)), (pattern, text)


@pytest.mark.parametrize("features", FEATURES)
def test_a_lexer_takes_the_match_that_re_prefers_and_the_longest(features):
    for pattern in some_patterns(features, 40):
        terminal = lexer_matches(Python(pattern).parse(), (), Budget())
        for text in TEXTS:
            scanner, first, ends = (
                Scanner(text.encode()),
                match_end(pattern, text),
                all_ends(pattern, text),
            )
            found = set(positions(scanner.ends(terminal.regex, 1)))
            if not re.search(r"[*+?}][?+]|\(\?>", pattern):
                assert found == ({first, max(ends)} if ends else set()), (pattern, text)
            elif "|" not in pattern and "+" not in pattern:
                assert found == {first} - {None}, (pattern, text)
            assert {first} - {None} <= found <= ends, (pattern, text)
            for stop in positions(scanner.ends(terminal.unguarded, 1)):
                after = text.encode()[stop:].decode()[:1]
                contested = after and any(a <= ord(after) <= b for a, b in terminal.contested)
                if not contested and (after or terminal.docile):
                    assert stop in found, (pattern, text)


SYNTAX = r"""a b 1 , - ] [ [^ ( ) (?: (?i) (?x) (?x: (?-i: (?#]) (?P<n> (?> (?= (?<! | * + ? { } {,}
{,1} {1} {1,} \\ \- \] \b \B \0 \141 \x62 \a \W . ^ $ # \Z"""


def test_python_syntax_agrees_with_re_on_random_pieces():
    pieces = SYNTAX.split()
    random, judged = Random(0), 0
    while judged < 400:
        pattern = "".join(random.choices([*pieces, " ", "\n"], k=random.randint(1, 6)))
        try:
            with warnings.catch_warnings(action="error"):
                judge = re.compile(pattern).fullmatch
        except (re.error, Warning):
            continue
        regex, judged = compile_pattern(pattern), judged + 1
        for text in [*texts("abA-] \n", 2), *pieces, pattern]:
            assert matches(regex, text) == bool(judge(text)), (pattern, text)


@pytest.mark.parametrize(
    "pattern",
    [
        *[r"\w+", r"\d", r"\s", r"[^\W\d]", r"(?a)\w", r"(?a:\d)(?u:\d)?", r"\b\w\b.?", r".\B."],
        *["(?i)k", "(?i)[^s]", "(?i)[α-ω]+", "(?ai)[k-s]", "(?i:ß)(?-i:k)?", "(?i)𐐨", "(?i)i"],
        *[
            "(?s).",
            "(?x) k  # a comment",
            r"\N{GREEK SMALL LETTER SIGMA}",
            r"[🐀-🐿]{2}",
            r"\ud800|k",
        ],
    ],
)
def test_unicode_classes_and_flags_agree_with_re(pattern):
    regex = compile_pattern(pattern)
    for text in texts("kKKsſσςΣßẞ𐐀iİı٣7_ \x1c\xa0\n🐍", 2):
        assert matches(regex, text) == bool(re.fullmatch(pattern, text)), text


ECMA_PATTERNS = [
    *[r"^\d+$", r"^\w$", r"^\s$", r"^[\S]$", r"^.$", r"^[^]$", r"[]", r"a$", r"\ba\b", r"a\B"],
    *[r"^\p{L}+$", r"^[\P{Lu}]$", r"^\p{Script=Greek}", r"\u{1F40D}", r"^\ud83d\udc0d$", r"\cJ"],
    *[r"^[\b\x41-\u0061]", r"^(?<n>a|7){2,}?$", r"(?<=^a+)7", r"^(?!0+$)[0-9]+$", r"\0|\/"],
]
LENIENT_PATTERNS = [r"^a{,2}", r"a{", r"]", r"^[\w-.]+$", r"\-\_?", r"[a-]", r"\055", r"[+--]"]
NODE_JUDGE = """
const [cases, texts] = JSON.parse(require("fs").readFileSync(0, "utf8"));
console.log(JSON.stringify(cases.map(([p, f]) => texts.map(t => new RegExp(p, f).test(t)))));
"""


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_ecma_patterns_agree_with_javascript():
    portable = [
        p for p in some_patterns("ahead behind anchor", 120) if not re.search(r"\\Z|\?[am]", p)
    ]
    cases = [(p, "u") for p in ECMA_PATTERNS + portable] + [(p, "") for p in LENIENT_PATTERNS]
    samples = [
        *texts("aAb07٣Σ🐍-.{] \n\r\ufeff\x85", 2)[::3],
        *texts("ab", 3),
        "a{,2}",
        "aa7",
        "007",
    ]
    given = json.dumps([cases, samples])
    verdicts = json.loads(
        subprocess.check_output(["node", "-e", NODE_JUDGE], input=given, text=True)
    )
    for (pattern, _), expected in zip(cases, verdicts, strict=True):
        regex = compile_pattern(pattern, dialect="ecma", search=True)
        assert [matches(regex, text) for text in samples] == expected, pattern


@cache
def doubled_or_escaped(ranges):
    return rx.Union(
        [rx.Concat([rx.Literal(lead), rx.characters(ranges)]) for lead in (b"<", b">>")]
    )


@pytest.mark.parametrize("features", FEATURES)
def test_characters_are_spelled_as_the_caller_says(features):
    random = Random(0)
    for pattern in some_patterns(features, 15):
        regex = compile_pattern(pattern, search=True, encode=doubled_or_escaped)
        assert not matches(regex, "ab")
        for text in TEXTS:
            spelled = "".join(random.choice(["<", ">>"]) + char for char in text)
            assert matches(regex, spelled) == bool(re.search(pattern, text)), (pattern, text)


@pytest.mark.parametrize(
    ("pattern", "text", "ends"),
    [
        ("a+(?!b)", "aaab", [1, 2]),
        ("a+?(?=ab)", "aaab", [2]),
        (r"a|ab\Z", "ab", [1, 2]),
        (r"[a ]+(?<!a)", "a a a", [2, 4]),
        (r"(?a)[a ]+\b", "aa ab", [2, 3]),
    ],
)
def test_a_terminal_takes_every_match_and_sees_past_its_end(pattern, text, ends):
    assert list(positions(Scanner(text.encode()).ends(compile_terminal(pattern), 1))) == ends


@pytest.mark.parametrize(
    "pattern", [r"a{1000000}", r"^(?=.*a)\b[a-z]{2,1000000}\b$", "a{1,99999}+"]
)
def test_counts_are_not_unrolled(pattern, monkeypatch):
    monkeypatch.setattr(limits, "MAX_AUTOMATON_STEPS", 0)
    regex = compile_pattern(pattern)
    for text in ("a", "aa", "bb"):
        assert matches(regex, text) == bool(re.fullmatch(pattern, text))


@pytest.mark.parametrize(
    ("dialect", "pattern", "column", "words"),
    [
        ("python", r"[\1](a)\\1\1", 11, "backreference"),
        ("python", "(?P<n>a)(?P=n)", 9, "backreference"),
        ("python", "(a)?(?(1)b|c)", 5, "backreference"),
        ("python", "ab(c", 3, "missing )"),
        ("python", r"\p{Han}\p{L}**", 14, "multiple repeat"),
        ("python", "a**", 3, "multiple repeat"),
        ("python", "a(?<=a+)", 2, "fixed-width"),
        ("python", "a{99999999999}", 3, "too large"),
        ("ecma", r"(a)\1", 4, "backreference"),
        ("ecma", "(ab", 4, "expected ')'"),
        ("ecma", "ab)", 3, "closes nothing"),
        ("ecma", "[ab", 4, "expected ']'"),
        ("ecma", "a[z-a]", 3, "lower end"),
        ("ecma", "a|*", 3, "something to repeat"),
        ("ecma", "a{3,2}", 2, "smaller count"),
        ("ecma", r"a\p{Nope}", 2, "Unicode property"),
        ("ecma", "a\\", 3, "after the backslash"),
    ],
)
def test_errors_point_at_the_fault(dialect, pattern, column, words):
    with pytest.raises(GrammarError, match=re.escape(words)) as caught:
        compile_pattern(pattern, dialect=dialect)
    assert (caught.value.line, caught.value.column) == (1, column)
    assert str(caught.value).endswith(f"\n  {pattern}\n  {' ' * (column - 1)}^")


@pytest.mark.parametrize("dialect", ["python", "ecma"])
@pytest.mark.parametrize(
    ("pattern", "limit"),
    [
        ("(" * 101 + "a" + ")" * 101, "MAX_NESTING"),
        ("(" * 5000 + "a" + ")" * 5000, "MAX_NESTING"),
        ("(?=a)a" * 2000, "MAX_NESTING"),
        ("a" * 200_001, "MAX_PATTERN_LENGTH"),
        ("((?!c)[ab])*a[ab]{40}", "MAX_AUTOMATON_STEPS"),
    ],
    ids=lambda value: value[:20],
)
def test_limits_are_named(dialect, pattern, limit, monkeypatch):
    monkeypatch.setattr(limits, "MAX_AUTOMATON_STEPS", 20_000)
    with pytest.raises(LimitExceeded, match=limit):
        compile_pattern(pattern, dialect=dialect)


@pytest.mark.parametrize("dialect", ["python", "ecma"])
def test_nesting_up_to_the_limit_compiles(dialect):
    regex = compile_pattern("(b|a" * 100 + ")?" * 100, dialect=dialect)
    assert matches(regex, "aab")
    assert not matches(regex, "aba")
