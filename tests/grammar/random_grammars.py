"""Seeded random grammars in Lark's notation and in GBNF."""

import re
from collections.abc import Callable
from random import Random

import lark

from tests.grammar.random_patterns import all_ends, match_end, random_pattern, texts

LARK_TERMINALS = [
    *['"a"', '"b"', '"ab"', '"aa"', '" "', '"A"i', '"a".."b"'],
    *["/a+/", "/[ab]+/", "/a|ab/", "/ab?/", "/a(ba)*/", "/a.*?b/", "/b+?/", "/a(?!b)/", "/b +/"],
]
LOOKING_BACK = [r"/(?a:\b)a/", "/^b/", "/(?<=a)b+/", "/(?<! )a/", "/(?<!b)a+(?!b)/"]
IGNORED = ['" "', "/ +/", "/ [^b]*/", "/ b?/", '"b"', "/ (?!a)/"]


def random_body(random: Random, leaves: list[str], counts: list[str], depth: int) -> str:
    def inner() -> str:
        return random_body(random, leaves, counts, depth - 1)

    match depth and random.randrange(7):
        case 1 | 2:
            return f"{inner()} {inner()}"
        case 3 | 4:
            return f"({inner()} | {inner() if random.random() < 0.8 else ''})"
        case 5:
            return f"({inner()}){random.choice(['*', '+', '?', *counts])} "
    return random.choice(leaves)


def random_lark(seed: int) -> str:
    random = Random(seed)
    terminals = random.sample(LARK_TERMINALS, 3)
    if seed % 4 == 0:
        terminals.append(random.choice(LOOKING_BACK))
    pattern = random_pattern(random, 2, "ahead") + random.choice("ab")
    lines = [f"T: /{pattern}/", f"U: {random.choice(terminals)} | {random.choice(terminals)} T?"]
    leaves = [*terminals, *terminals, "T", "U", "start", "other", "other"]
    for name in ("start", "other"):
        lines.append(f"{name}: {random_body(random, leaves, ['~2', '~0..3'], 3)} | {terminals[0]}")
    lines += [f"%ignore {each}" for each in random.sample(IGNORED, random.choice([0, 1, 1, 2]))]
    return "\n".join(lines)


def random_gbnf(seed: int) -> tuple[str, str]:
    """A grammar in GBNF, and the same in Lark's notation, where single characters need no lexer."""
    random = Random(seed)
    leaves = ['"a"', '"b"', '"ab"', '"é"', "[ab]", "[^a]", "root", "one", "one", "two", "two"]
    lines = [
        f"{name} ::= {random_body(random, leaves, ['{2}', '{0,2}'], 3)} | {random.choice(leaves)}"
        for name in ("root", "one", "two")
    ]
    gbnf = "\n".join(lines)
    same = re.sub(r"\[.*?\]", r"/\g<0>/", gbnf).replace(" ::=", ":")
    return gbnf, "start: root\n" + same.replace("{2}", "~2").replace("{0,2}", "~0..2")


def lark_judge(grammar: str) -> Callable[[str], bool] | None:
    """Whether Lark parses a text; None if Lark refuses the grammar."""
    try:
        parser = lark.Lark(grammar, ambiguity="forest")
    except lark.GrammarError:
        return None

    def parses(text: str) -> bool:
        try:
            parser.parse(text)
        except lark.UnexpectedInput:
            return False
        except RuntimeError as error:
            # Lark gives up on building a tree when it has found more than one whole parse.
            assert "multiple start symbol items" in str(error)
        return True

    return parses


def hides_no_match(grammar: str) -> bool:
    """Whether Lark's match of each terminal is the longest, or is lazy and has no alternative."""
    patterns = [each.pattern.to_regexp() for each in lark.Lark(grammar).terminals]
    return all(
        "|" not in pattern
        if re.search(r"[*+?}]\?", pattern)
        else all(
            match_end(pattern, text) == max(all_ends(pattern, text), default=None)
            for text in texts("ab ", 4)
        )
        for pattern in patterns
    )
