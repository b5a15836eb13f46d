"""No filling comments out given code while another exists. Python's own tokenizer is the judge."""

import io
import tokenize
from itertools import accumulate
from random import Random

import pytest

from banister import Grammar, Vocabulary

BYTES = Vocabulary([bytes([byte]) for byte in range(256)] + [None], [256])
PROGRAM = """from collections import namedtuple
from operator import attrgetter
def describe(obj, limit=3):
    name = getattr(obj, '__module__', None)
    sizes = [len(part) / 2 for part in name.split('.') if part]
    while sizes and sizes[-1] > limit:
        print({'last': sizes.pop()}, end='')
    return namedtuple('Info', 'name sizes')(name, sizes)
"""


def hidden_code(fragments, fills):
    """The given characters that lie in comments which the fills have opened."""
    given = [True] * len(fragments[0])
    for fill, fragment in zip(fills, fragments[1:], strict=True):
        given += [False] * len(fill) + [True] * len(fragment)
    text = "".join(map(str.__add__, fragments, [*fills, ""]))
    line_starts, hidden = [0, *accumulate(map(len, text.splitlines(True)))], ""
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type == tokenize.COMMENT:
            start = line_starts[token.start[0] - 1] + token.start[1]
            own = [char for at, char in enumerate(token.string, start) if given[at]]
            hidden += "" if given[start] else "".join(own).strip()
    return hidden


def cut_programs():
    yield ["name = getattr", "le__', None)\n"]
    yield ["from operator import attrg", "ns import namedtuple\n"]
    yield ["x = (1,", " ", "2))\n"]
    for random in map(Random, range(25)):
        cuts = [0, *sorted(random.sample(range(len(PROGRAM)), random.choice([2, 4]))), None]
        yield [PROGRAM[start:stop] for start, stop in zip(cuts[::2], cuts[1::2], strict=True)]


def infilled(grammar, fragments, written=b""):
    infiller, fills = grammar.infiller(BYTES, fragments, 64), []
    while not infiller.done:
        fill = bytes(byte for byte in written if infiller.advance(byte))
        closing = infiller.closing()
        assert all(map(infiller.advance, closing)) and infiller.close()
        fills.append((fill + bytes(closing)).decode())
    return fills


@pytest.mark.parametrize("seed", [None, 1])
def test_complete(seed):
    python = Grammar.builtin("python")
    for fragments in cut_programs():
        assert hidden_code(fragments, python.complete(fragments, seed)) == "", fragments


@pytest.mark.parametrize("written", [b"", b" # note"])
def test_closings_also_end_a_comment_that_was_written(written):
    python = Grammar.builtin("python")
    for fragments in cut_programs():
        assert hidden_code(fragments, infilled(python, fragments, written)) == "", fragments


def test_a_finished_canvas():
    python = Grammar.builtin("python")
    for random in map(Random, range(6)):
        canvas = python.canvas(BYTES, [None] * len(PROGRAM))
        for at in random.sample(range(len(PROGRAM)), len(PROGRAM) * 4 // 5):
            canvas.place(at, ord(PROGRAM[at]))
        slots, row = canvas.slots, canvas.finish()
        fragments = "".join("\0" if slot is None else chr(slot) for slot in slots).split("\0")
        fills = [chr(token % 256) for slot, token in zip(slots, row, strict=True) if slot is None]
        assert hidden_code(fragments, [fill.strip("\0") for fill in fills]) == ""
        assert python.accepts(BYTES.spell(row)) and canvas.slots == slots


def test_only_text_that_must_be_a_comment_becomes_one():
    python = Grammar.builtin("python")
    fragments = ["x = 1", " costs $5?\nfrom operator import attrg", "ns import namedtuple\n"]
    for fills in (python.complete(fragments), infilled(python, fragments)):
        assert hidden_code(fragments, fills) == "costs $5?"


def test_no_long_string_is_opened_over_given_code():
    python = Grammar.builtin("python")
    for fragments in cut_programs():
        written = "|".join(python.complete(fragments))
        assert "'''" not in written and '"""' not in written, fragments


def test_a_given_comment_is_left_to_go_on():
    fragments = ["x = 1  # the", " value\n"]
    assert Grammar.builtin("python").complete(fragments) == [""]
    assert infilled(Grammar.builtin("python"), fragments) == [""]


def test_half_an_opening_counts_as_one():
    cpp, fragments = Grammar.builtin("cpp"), ["int x = 1;", "/ 2);\n"]
    assert cpp.accepts("/".join(fragments))
    for [fill] in (cpp.complete(fragments), infilled(cpp, fragments)):
        assert "/" not in fill and cpp.accepts(fill.join(fragments))
