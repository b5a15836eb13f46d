"""GBNF grammars. What follows a NUL is a text to try."""

import banister.grammar.gbnf  # noqa: F401  # Only what is imported now guides the fuzzer.
from banister import Grammar
from benchmarks.fuzz.questions import examine

SEEDS = [
    'root ::= item ("," item)*\nitem ::= [a-z]+ | "(" root ")"\0a,(b)',
    'root ::= [^\\n\\x00-\\x1F"]{1,3} . ws? # note\nws ::= | " " ws\0ab ',
    'root ::= (\n  "\\u00e9" |\n  a-b{2} ){0,}\na-b ::= root? "x"\0xx',
    "root ::= <[3]> !<[4]>* <think>\0a",
]
WORDS = [
    *("root", " ::= ", "\n", '""', "[^", "{2}", "{0,3}", "{2,}", "{999999999}", " | ", "<[", "]>"),
    *(r"\x41", r"\ud800", r"\U0001F40D", r"\n", r"\]", "é", "#", "!<", "\r\n"),
]


def run(data: bytes) -> None:
    source, *texts = data.decode(errors="replace").split("\0")[:3]
    examine(lambda: Grammar.from_gbnf(source, "empty" if len(data) % 2 else "error"), texts)
