"""Fills at an editor's cursor."""

import random

import numpy as np
import pytest

from banister import BadArgument, Editing, Grammar, Model, Vocabulary
from banister.decoding.causal.infill.fim import FORMATS, split_prompt
from banister.decoding.causal.infill.frames import widest_frame
from benchmarks.common.reciter import BYTES, END, reciter

PYTHON = Grammar.builtin("python")
MARKERS = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>"]
MARKED = Vocabulary([*BYTES.tokens, *(name.encode() for name in MARKERS)], [END])


def coder(middle, prompts=None):
    """A model with Qwen's markers, whose every middle is `middle`."""

    def next_logprobs(tokens):
        written = MARKED.spell(tokens[tokens.index(259) + 1 :])
        if prompts is not None:
            prompts.append(MARKED.spell(tokens).decode())
        row = np.full(len(MARKED), -20.0)
        row[END] = -10.0
        if middle.encode().startswith(written):
            row[[*middle.encode(), END][len(written)]] = 0.0
        return row

    return Model.from_causal(next_logprobs, MARKED)


def fill(model, before, after, constraint=None, **editing):
    return model.infill([before, after], constraint, editing=Editing(**editing)).fills[0]


@pytest.fixture(params=[coder, reciter])
def writing(request):
    """Makes a model that writes a text from the start of a line, with markers or without."""
    return request.param


def test_excerpts_come_in_the_repository_format_and_the_typed_line_opens_the_middle():
    prompts = []
    excerpts = [("a.py", "A = 1"), ("b\n.py", "<|file_sep|>\n")]
    model = coder("y = A", prompts)
    assert fill(model, "x = 1\ny =", "\nz\n", excerpts=excerpts, filename="c.py") == " A"
    assert prompts[0] == (
        "<|repo_name|>project\n<|file_sep|>a.py\nA = 1\n<|file_sep|>b .py\n<|file_sep|>\n"
        "<|file_sep|>c.py\n<|fim_prefix|>x = 1\n<|fim_suffix|>\nz\n<|fim_middle|>y ="
    )


def test_long_excerpts_are_dropped_oldest_first_and_can_be_read_in_advance():
    prompts = []
    model = reciter("x = 1", prompts.append)
    model.decoder.backend.max_length = 2000
    editing = Editing(excerpts=[(f"{number}.py", f"v{number}\n" * 20) for number in range(100)])
    assert model.infill(["", ""], editing=editing, max_tokens=0).fills == [""]
    [warmed] = prompts
    assert b"v99" in warmed and b"v0" not in warmed
    assert model.infill(["a\n" * 5000 + "x =", "\n"], editing=editing).fills == [" 1"]
    assert prompts[1].startswith(warmed)


def test_typing_in_a_sliding_window_rarely_moves_the_start_of_the_prompt():
    rng, prompts = random.Random(0), []
    model = reciter("", prompts.append)
    lines = [f"v{rng.randrange(999)} = {rng.randrange(999)}\n" for _ in range(400)]
    moves = []
    for number in range(300, 340):
        for typed in "", lines[number][:-1]:
            text = "".join(lines[number - 256 : number]) + typed
            model.infill([text, "\n"], editing=Editing(), max_tokens=0)
            if len(prompts) > 1 and not prompts[-2].startswith(prompts[-1][:-32]):
                moves.append(typed)
    assert moves in ([""] * count for count in range(4))


@pytest.mark.parametrize("constraint", [None, PYTHON])
def test_a_fill_ends_before_a_line_with_less_indent(writing, constraint):
    model = writing("    return x\n\n    pass\n\ndef g():\n    pass\n")
    found = fill(model, "def f(x):\n    ret", "\n\ndef g():\n", constraint, min_indent=4)
    assert found.rstrip() == "urn x\n\n    pass"


def test_after_the_soft_timeout_a_fill_ends_with_a_line_where_the_text_parses():
    model = coder("if a:\n    b()\nc()\n")
    assert fill(model, "if", "\n", soft_timeout=0) == " a:\n"
    assert fill(model, "if", "\n", PYTHON, soft_timeout=0) == " a:\n    b()\n"
    assert fill(model, "if", "\n", PYTHON, soft_timeout=1e6) == " a:\n    b()\nc()\n"


@pytest.mark.parametrize("below", ["", "def broken(:\n"])
def test_a_stop_string_ends_the_work_but_only_where_the_text_parses(writing, below):
    def stopped(middle, stop):
        return writing(middle).infill(["x =", "\n" + below], PYTHON, editing=Editing(), stop=stop)

    result = stopped("x = 1; y\n" + "z" * 40, "; ")
    assert result.fills == [" 1"] and result.stop == "; " and result.passes < 20
    assert stopped("x = [1, 2]", ",").fills == [" [1, 2]"]


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("", ""),
        ("def broken(:\n    pass\n", ""),
        ("", "def broken(:\n"),
        ("        cut)\n    return 1\n", "def cut(a,\n"),
    ],
)
def test_a_fill_keeps_its_block_parsing_whatever_is_broken_elsewhere(writing, above, below):
    before, after = "def f(rows):\n    n = len(", ")\n    return n\n"
    found = fill(writing("    n = len(rows))"), above + before, after + below, PYTHON)
    assert found == "rows"


def test_a_line_that_cannot_parse_still_gets_its_fill(writing):
    assert fill(writing("x = ) + 1"), "x = )", "\n", PYTHON) == " + 1"


@pytest.mark.parametrize(
    ("language", "text", "frame"),
    [
        (
            "python",
            "    a)\n    def f():\n        |\n    def g(",
            "if a:\n    def f():\n        |\n",
        ),
        ("cpp", "}\nint f() {\n  g(|);\n}\nint h() {\n", "int f() {\n  g(|);\n}\n"),
        (
            "typescript",
            "  }\n  m() {\n    g(|);\n  }\n  n() {\n",
            "class A {\n  m() {\n    g(|);\n  }\n\n}",
        ),
        # One more brace in the fill would make this window parse, and break its file.
        (
            "rust",
            "impl A {\n  fn f() {\n    |\n  }\n  fn g() {}\n",
            "fn a() {\n  fn f() {\n    |\n  }\n\n}",
        ),
        ("cpp", "    a,\n    |\n    c,\n", None),
        ("json", '  "a": |,\n  "b": 1\n', None),
    ],
)
def test_the_block_that_stands_for_a_window(language, text, frame):
    found = widest_frame(Grammar.builtin(language), *text.split("|"), BYTES, 64)
    assert (found and "|".join(found)) == frame


def test_the_language_follows_from_a_name_or_from_an_excerpt_of_the_same_text():
    text = "".join(f"value_{number} = compute({number}, 'and some more')\n" for number in range(9))
    assert Editing(filename="src/A.RS").language(text) == "rust"
    assert (
        Editing(excerpts=[("a.py", text[20:200]), ("b.rs", "}\n" * 9)]).language(text) == "python"
    )
    assert Editing(excerpts=[("b.rs", "}\n" * 9)]).language(text + "}\n" * 9) is None


@pytest.mark.parametrize(
    "prompt",
    [*("lead{}a{}b{}".format(*each.markers) for each in FORMATS[:3]), "lead<PRE> a <SUF>b <MID>"],
)
def test_a_written_out_prompt_is_taken_apart(prompt):
    assert split_prompt(prompt) == ("lead", "a", "b")
    assert split_prompt(prompt + "c") is None


def test_bad_arguments_are_named():
    for name, value in ("excerpts", ["text"]), ("soft_timeout", "1"), ("min_indent", -1):
        with pytest.raises(BadArgument, match=name):
            Editing(**{name: value})
    with pytest.raises(BadArgument, match="one hole"):
        reciter("").generate("a", editing=Editing())
