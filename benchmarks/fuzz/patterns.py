"""Regexes in each dialect, against `re`. The lines after the first are texts to try."""

import re

import banister.grammar.pattern.dialects as dialects
from banister import Grammar
from banister.engine.rules import Rules
from banister.grammar.pattern import compile_pattern, compile_terminal
from benchmarks.fuzz.questions import examine

SEEDS = [
    "(a|b)*c{2,3}\nabcc\ncc",
    "(?=.*a)(?=.*b)(?=.*c)(?!.*d).{3,6}\ncab\nabd",
    "(?i)\\bé[^\\W\\d]+?(?<!b)$\nÉa\néb",
    "(?>a*|b)++\\x41?(?m:^)(?P<n>[]a-])\na\n-",
    "[[:alpha:]&&[^a]]\\p{Greek}\\u{41}\\z\nbσA",
]
WORDS = [
    *("(?:", "(?=", "(?!", "(?<=", "(?<!", "(?>", "(?P<a>", "(?#", "(?i)", "(?s)", "(?x)", "(?a)"),
    *(
        "(?m)",
        "(?-i:",
        "{2}",
        "{0,3}",
        "{2,}",
        "*?",
        "++",
        ".*",
        "[^",
        "a-z",
        "&&",
        "--",
        "[:word:]",
    ),
    *(r"\b", r"\B", r"\A", r"\Z", r"\d", r"\W", r"\s", r"\1", r"\0", r"\x7f", r"\ud800", r"\cA"),
    *(r"\U0001F40D", r"\N{DASH}", r"\p{L}", r"\P{Nd}", r"\u{e9}", r"\<", "é", "ſ", "🐍"),
]
# `re` backtracks, so it is asked only small questions.
_LONGEST_TEXT, _LARGE_COUNT = 8, re.compile(r"\d\d[,}]")


def run(data: bytes) -> None:
    pattern, *texts = data.decode(errors="replace").split("\n")[:4]

    def oracle(text: str) -> bool | None:
        if len(text) > _LONGEST_TEXT or _LARGE_COUNT.search(pattern):
            return None
        try:
            is_python = dialects.dialect_of(pattern) is dialects.Python
            return bool(re.fullmatch(pattern, text)) if is_python else None
        except (re.error, SystemError):
            return None

    def grammar(regex) -> Grammar:
        return Grammar(Rules(regex, {}))

    examine(lambda: Grammar.from_regex(pattern), texts, oracle)
    match len(data) % 3:
        case 0:
            examine(lambda: grammar(compile_pattern(pattern, dialect="ecma", search=True)), texts)
        case 1:
            examine(lambda: grammar(compile_pattern(pattern, dialect="rust")), texts)
        case 2:
            examine(lambda: grammar(compile_terminal(pattern)), texts)
