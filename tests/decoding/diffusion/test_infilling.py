import ast
import re

import numpy as np
import pytest

from banister import Grammar, Model, Tokenizer, Unsatisfiable
from banister.decoding.diffusion.decoder import DiffusionDecoder
from banister.decoding.diffusion.denoiser import Conventions, FunctionDenoiser
from banister.decoding.prompts import Prompter
from banister.decoding.result import Settled
from benchmarks.common import toy_denoisers as toys
from benchmarks.common.toy_denoisers import PIECES
from benchmarks.common.toy_models import vocabulary_of

PYTHON, CPP = Grammar.builtin("python"), Grammar.builtin("cpp")


def knowing(text, vocabulary=PIECES, ends=False):
    """Is sure of `text` in each gap that has just the right length, or with `ends` a longer one."""

    def rows(slots):
        logits = np.zeros((len(slots), len(vocabulary)))
        logits[:, toys.token_of(vocabulary, "?")] = 2
        shape = "".join(
            "\0" if slot is None else vocabulary.spell([slot]).decode() for slot in slots
        )
        for gap in re.finditer("\0+", shape):
            before = shape[: gap.start()].rpartition("\0")[2]
            after = shape[gap.end() :].partition("\0")[0]
            found = re.search(f"{re.escape(before)}(.*?){re.escape(after) or '$'}", text)
            missing = list(found[1]) if found else []
            if len(missing) == len(gap[0]) or (ends and len(missing) < len(gap[0])):
                masks = [at for at, slot in enumerate(slots) if slot is None]
                first = shape[: gap.start()].count("\0")
                for at, piece in zip(
                    masks[first:][: len(gap[0])], [*missing, *[""] * 99], strict=False
                ):
                    logits[at, toys.token_of(vocabulary, piece)] = 15
        return logits

    return toys.denoiser(vocabulary, rows)


@pytest.mark.parametrize("constraint", [None, PYTHON])
@pytest.mark.parametrize("ends", [False, True])
def test_only_the_holes_change_and_their_lengths_need_not_be_known(constraint, ends):
    model = knowing("lo = 3\nhi = 45678\n", ends=ends)
    result = model.infill(["lo = ", "\nhi = ", "\n"], constraint)
    assert (result.text, result.fills) == ("lo = 3\nhi = 45678\n", ["3", "45678"])
    assert result.passes == len(model.seen)


def test_given_lengths_spare_the_search():
    model = knowing("lo = 31\n")
    result = model.infill(["lo = ", "\n"], PYTHON, hole_lengths=[2], steps=1)
    assert (result.fills, result.passes) == (["31"], 1)


@pytest.mark.parametrize("kind", toys.HOSTILE_KINDS)
@pytest.mark.parametrize("method", ["adaptive", "splice"])
def test_given_text_comes_back_byte_for_byte(kind, method):
    fragments = ["# ünï 🐍\r\nx = [", "", ", 2]\r\nif ", ":\r\n\tpass\r\n"]
    model = toys.hostile(kind, PIECES, 0)
    events = list(model.stream(None, PYTHON, fragments=fragments, max_tokens=3, method=method))
    result = events[-1].result
    ast.parse(result.text)
    assert result.text == "".join(map(str.__add__, fragments, [*result.fills, ""]))
    assert len(result.tokens) <= 9
    for hole, fill in enumerate(result.fills):
        settled = [each for each in events if isinstance(each, Settled) and each.hole == hole]
        assert "".join(each.text for each in settled) == fill


def test_a_hole_gets_the_room_that_the_grammar_needs():
    result = knowing("(((a)").infill(["(((", ")"], Grammar.from_regex(r"\(\(\(\w\)\)\)"))
    assert re.fullmatch(r"\w\)\)", result.fills[0])


def test_a_hole_may_have_to_stay_short_or_empty():
    model = toys.hostile("noise", vocabulary_of("abc"), 0)
    for lengths in None, [6, 6]:
        result = model.infill(["a", "c", "a"], Grammar.from_regex("abbca"), hole_lengths=lengths)
        assert result.fills == ["bb", ""]


def test_what_cannot_be_filled_is_refused_before_any_pass():
    model = knowing("")
    for fragments in ["x = )", ""], ["x = )"]:
        with pytest.raises(Unsatisfiable):
            model.infill(fragments, PYTHON)
    assert model.infill(["x = 1\n"], PYTHON).text == "x = 1\n"
    assert not model.seen


def test_a_refusal_does_not_leave_a_hole_empty():
    model = toys.wishing(PIECES, [{")": 0.6, "": 0.2, " ": 0.15, "y": 0.04}] * 9)
    assert model.infill(["f(", ")\n"], PYTHON, hole_lengths=[1], max_tokens=1).fills == ["y"]


def test_a_refusal_does_not_comment_out_given_code():
    fragments = ["int f() {", "return 1;\n}"]
    model = toys.wishing(PIECES, [{"]": 0.6, "//": 0.3, ";": 0.09}] * 30)
    assert model.infill(fragments, CPP, max_tokens=1).fills == [";"]
    willing = toys.wishing(PIECES, [{"//": 0.9}] * 30)
    assert willing.infill(fragments, CPP, max_tokens=1).fills == [";"]
    assert willing.infill(["int f() {", "\nreturn 1; }"], CPP, max_tokens=1).fills == ["//"]


@pytest.mark.parametrize("options", [{}, {"timeout": 0}, {"max_passes": 2}, {"hole_lengths": [1]}])
@pytest.mark.parametrize(
    "fragments", [["name = getattr", "le__', None)\n"], ["from os import pa", "ns import tuple\n"]]
)
def test_no_fill_comments_out_given_code_while_another_exists(fragments, options):
    model = toys.wishing(PIECES, [{"#": 0.9}] * 99, length=99)
    result = model.infill(fragments, PYTHON, max_tokens=16, **options)
    assert fragments[1].split()[-1].strip(")") in ast.dump(ast.parse(result.text))


class SpacedWords(Tokenizer):
    """A tokenizer that joins a space to the word after it."""

    vocabulary = vocabulary_of(["x", "=", " ", " a", "a", " b", "b", ";"])

    def encode(self, text, special):
        pieces = re.findall(" [ab]|.", text)
        return [toys.token_of(self.vocabulary, piece) for piece in pieces]


@pytest.mark.parametrize(
    ("pattern", "fill"), [("x= [ab];", "b"), ("x= ?a;", "a"), ("x=(b| aaa);", None), ("x= ;", "")]
)
def test_a_space_before_a_hole_joins_the_holes_first_word(pattern, fill):
    seen, vocabulary = [], SpacedWords.vocabulary

    def rows(slots):
        seen.append(slots)
        return np.log([[0.01, 0.01, 0.01, 0.1, 0.5, 0.3, 0.05, 0.01, 0.01]] * len(slots))

    model = Model(
        DiffusionDecoder(
            FunctionDenoiser(rows, 9), Prompter(vocabulary, SpacedWords()), Conventions()
        )
    )
    if fill is None:
        with pytest.raises(Unsatisfiable):
            model.infill(["x= ", ";"], Grammar.from_regex(pattern), max_tokens=1)
    else:
        result = model.infill(["x= ", ";"], Grammar.from_regex(pattern), max_tokens=1)
        assert (result.fills, result.text) == ([fill], f"x= {fill};")
    assert seen[0] == [0, 1, None, 7]
