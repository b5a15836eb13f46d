"""How much of an edited text a language's grammar is held to.

The text may be broken elsewhere, or be a window of a file. Then the widest block around the hole
that can parse stands in for it. Blocks are found by indentation, which needs no valid text.
"""

import re
from collections.abc import Iterator

from banister.engine.infill.holes import fill_tidily
from banister.engine.parser import parser_for
from banister.engine.vocabulary import Vocabulary
from banister.grammar.grammar import Grammar

Frame = tuple[str, str]
"""The texts before and after a hole."""

# What makes a program of an indented block: of a statement, or else of a member.
_WRAPPERS: dict[str | None, list[Frame]] = {
    "cpp": [("void a() {\n", "\n}"), ("struct a {\n", "\n};")],
    "python": [("if a:\n", "")],
    "rust": [("fn a() {\n", "\n}"), ("impl A {\n", "\n}")],
    "typescript": [("async function* a() {\n", "\n}"), ("class A {\n", "\n}")],
}
_WITH_BRACES = ("cpp", "json", "rust", "typescript")
_STARTS_BLOCK = re.compile(r"\s*(?!(else|elif|except|finally|catch|where)\b)([\w@]|#\[)")
_IS_CODE = re.compile(r"\s*([\w@)\]}]|#\[)")
# Each try may cost a search of the block.
_MOST_BLOCKS = 8


def widest_frame(
    grammar: Grammar, before: str, after: str, vocabulary: Vocabulary, budget: int
) -> Frame | None:
    """The most text that a fill of `budget` tokens can make valid without hiding any of it."""
    parser = parser_for(grammar.rules)
    trie = parser.trie(vocabulary)
    for head, tail in _frames(grammar.language, before, after):
        state = parser.read(parser.start, head.encode())
        if state and (fills := fill_tidily(parser, state, [tail.encode()])):
            tokens = parser.tokenise(trie, fills[0])
            if tokens is not None and len(tokens) <= budget:
                return head, tail
    return None


def _frames(language: str | None, before: str, after: str) -> Iterator[Frame]:
    has_braces = language in _WITH_BRACES
    if not (has_braces and (_starts_inside(before) or _ends_inside(after, 0))):
        yield before, after
    if language in _WRAPPERS:
        for head, tail in _blocks(before, after):
            is_item = _indent(head) and (head + tail).rstrip().endswith(",")
            if not (is_item or (has_braces and _ends_inside(tail, _indent(head)))):
                for opening, closing in _WRAPPERS[language] if _indent(head) else [("", "")]:
                    yield opening + head, tail + closing


def _blocks(before: str, after: str) -> Iterator[Frame]:
    """The blocks that hold the hole, outermost first."""
    above, (rest_of_line, *below) = _lines(before), _lines(after) or [""]
    line = before[before.rfind("\n") + 1 :] + rest_of_line
    # A block's first line has at most this indent. A line by itself may be half an expression, so
    # it is no block unless it has no indent.
    if _STARTS_BLOCK.match(line):
        most = max(_indent(line) - 1, 0)
    else:
        most = _indent(next(filter(_IS_CODE.match, [line, *below]), ""))
    starts = []
    for start in reversed(range(len(above))):
        indent = _indent(above[start])
        if indent <= most and _STARTS_BLOCK.match(above[start]):
            starts.append(start)
            most = indent - 1
        elif _IS_CODE.match(above[start]):
            most = min(most, indent)
    for start in starts[::-1][:_MOST_BLOCKS]:
        yield "".join(above[start:]), "".join([rest_of_line, *_body(below, _indent(above[start]))])


def _body(lines: list[str], depth: int) -> Iterator[str]:
    """The lines up to the end of a block that began at this indent."""
    for line in lines:
        if _IS_CODE.match(line) and _indent(line) < depth + bool(_STARTS_BLOCK.match(line)):
            return
        yield line


# A text that is cut inside braces may parse all the same, if the fill makes up for the missing
# ones. That would break the real file.


def _starts_inside(before: str) -> bool:
    return any(_indent(line) for line in _filled(_lines(before))[:1])


def _ends_inside(after: str, depth: int) -> bool:
    return any(_indent(line) > depth for line in _filled(_lines(after)[1:])[-1:])


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _filled(lines: list[str]) -> list[str]:
    return [line for line in lines if line.strip()]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))
