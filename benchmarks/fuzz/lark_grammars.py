"""Grammars in Lark's notation and llguidance's dialect. What follows a NUL is a text to try."""

import banister.grammar.lark_grammar  # noqa: F401  # Only what is imported now guides the fuzzer.
from banister import Grammar
from benchmarks.fuzz.questions import examine

SEEDS = [
    'start: item ("," item)*\n?item: WORD | "(" start ")" -> group\nWORD: /[a-z]+/i\0a,(B)',
    'start: pair{A, "b"i}~1..3 [INT]\npair{x, y}: x y\nA.2: "a".."c"+\n'
    '%import common.INT\n%ignore " "\0a b 1',
    'start: KEY NAME?\nKEY: /if\\b/\nNAME: /(?<!x)\\w+?(?=;|$)/\n%extend KEY: "do"\0do',
    '%llguidance {}\nstart: a %json {"type": "null"} B{1,2}\n'
    "a[lazy]: /.*x/\nB: /[ab]/ & ~/a/\0xnullb",
    'start: a <[3-5]> <think> b\na[stop="x", max_tokens=3]: /.*/\nb: %lark { start: "b" }\0x',
]
WORDS = [
    *("start", ": ", "\n", " | ", "~2", "~0..3", "{1,}", '".."', '""', "/./", "/s", " -> ", "//"),
    *("%import common.", "%import common (", "WS", "NUMBER", "ESCAPED_STRING", "%ignore ", " & "),
    *("%declare ", "%override ", "%extend ", "%json ", "%regex ", "%lark ", "%llguidance ", "<["),
    *("[lazy]", '[suffix="a"]', '[stop=""]', "[capture]", '{"substring_chars": "ab"}', "(?<=a)"),
    *("(?!a)", r"\b", r"\u00e9", r"\x", "é"),
]


def run(data: bytes) -> None:
    source, *texts = data.decode(errors="replace").split("\0")[:3]
    examine(lambda: Grammar.from_lark(source), texts)
