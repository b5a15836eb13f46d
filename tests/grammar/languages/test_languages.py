"""C++, Python and SMILES, each held against its real parser."""

import dataclasses
import pickle
import random
import sys
from functools import cache
from pathlib import Path

import pytest

from banister import Grammar, GrammarError
from banister.engine.parser import parser_for
from banister.grammar.diagnosis import hidden_slip
from banister.grammar.languages import load_language
from benchmarks.conformance.languages import corrupt, cut_holes, saved_forms
from benchmarks.conformance.parsers import LANGUAGES

SAMPLES = Path(__file__).parent / "samples"

VALID = {
    "cpp": [
        (SAMPLES / "tour.cpp").read_text(encoding="utf-8"),
        "",
        "#pragma once",
        "#ifndef A\nint a; // why\n#endif // A",
        "int a; // a comment that goes on \\\n + and on\n",
        "int f(int a) { return a+++a - -a /* **/ / 2; }",
        "template <class T> struct A {}; A<A<int>> a; int b = 8 >> 1;",
        "int integer, returned, doubles;",
        "#include <cstddef>\nstd::size_t (*f)(int);",
        "struct A { int (*f)(), b : 2, c = 0; }; typedef A (*G)(); int (*h)() = nullptr;",
        '[[]] [[using gnu: const, hot]] [[deprecated("old"), gnu::cold,]] int f();',
    ],
    "python": [
        (SAMPLES / "tour.py.txt").read_text(encoding="utf-8"),
        "",
        "# only a comment",
        "\n\nif a:\n\n    b\n  \n",
        "for x in y:\n    work()\nrest()\n",
        "".join(f"{'    ' * depth}if a:\n" for depth in range(20)) + " " * 80 + "pass\n",
        "iffy = not_ in format\n",
        "привет = λ + 数 + नमस्ते + 이름  # 🐍\n",
    ],
    "smiles": [
        "CC(=O)Oc1ccccc1C(=O)O",
        "[Na+].[O-]C(=O)/C=C\\Cl",
        "N[C@@H]([13CH3])C(Br)=O",
        "C%10CC%10C1CC1C1CC1",
        "C12C3C4C1C5C2C3C45",
        "C=1CC(C)1",
        "[2H][Se]c1cc[nH]c1",
        "C1.C1",
    ],
}

INVALID = {
    "cpp": [
        "int a = 1",
        "int f() { return 1 }",
        "int f() { f() f(); }",
        "int f() { else return 1; }",
        "int f(int a) { return a + + ; }",
        "int f(int a) { return a < = 1; }",
        "int f() { for (int i = 0; i < 3) ; }",
        "int return;",
        "int a = 09;",
        "[[ int a; ]] int f();",
        "int a = 1x;",
        "char a = '';",
        'auto a = "two\nlines";',
        "int a; /* open",
        "int a = 1 // ;\n",
        "int a; #define B\n",
        "#inclde <vector>\n",
        "#include <vector\n",
        "struct A { int a; }",
        "struct A { int a(1); };",
        "int f() { -throw; }",
        "a(*b);",
        "asm();",
        "int a = “1”;",
        "int a;\n```\nThat is all.",
    ],
    "python": [
        "for x in y:\nwork()\n",
        "if x:\n    a = 1\n  b = 2\n",
        "if x:\n    a = 1\n      b = 2\n",
        "if x:\n\ta\n        b\n",
        " a = 1\n",
        "if x:\n",
        "if x:\n    a\n  else:\n    b\n",
        "try:\n    a\nb\n",
        "count = 1\n```\nHere is why it works.\n",
        "a = 1 +\n2\n",
        "f() = 1\n",
        "a + not b\n",
        "f(a=1, b)\n",
        "f(**a, *b)\n",
        "def f(a=1, b): pass\n",
        "def f(*): pass\n",
        "class = 1\n",
        "a = 01\n",
        "a = 1.real\n",
        "a = 'x' b'y'\n",
        "a = b'é'\n",
        "a = '\\x1'\n",
        'a = """x"\n',
        "a = f'{'\n",
        "a = f'{}'\n",
        "a = f'}'\n",
        "a = f'{x +}'\n",
        "a = f'{x!z}'\n",
        "a = “x”\n",
        "a = f'{x # why}'\n",
        'a = f\'{"" b""}\'\n',
        "(a).b: int\n",
        "a = 1\\\n",
        "(*a) = b\n",
        "a€ = 1\n",
        "try: a\nexcept* A: b\nexcept B: c\n",
        "match a:\n  case 1 + 1: pass\n",
        "match a:\n  case {**b, 1: c}: pass\n",
    ],
    "smiles": ["C(C", "CC)", "C()", "(C)", "C=", "C..C", "[C", "[Xx]", "Na", "C(1)CC1", "1CC1"],
}


@cache
def without_check(name: str) -> Grammar:
    return Grammar(dataclasses.replace(load_language(name), check=None))


def cases(table: dict[str, list[str]]) -> list:
    return [
        pytest.param(name, text, id=f"{name}-{number}")
        for name, texts in table.items()
        for number, text in enumerate(texts)
    ]


@pytest.mark.parametrize("name", VALID)
def test_the_real_parser_agrees_with_the_examples(name, parser):
    if name == "python" and sys.version_info >= (3, 12):
        pytest.skip("later versions take more than the grammar's 3.11")
    verdicts = parser.verdicts(VALID[name] + INVALID[name])
    judged = zip(VALID[name] + INVALID[name], verdicts, strict=True)
    assert [text for text, verdict in judged if verdict] == VALID[name]


@pytest.mark.parametrize(("name", "text"), cases(VALID))
def test_valid_text_is_accepted_however_it_is_saved(name, text):
    grammar = Grammar.builtin(name)
    for form in [text, *saved_forms(text)]:
        assert grammar.accepts(form), grammar.explain(form)


@pytest.mark.parametrize(("name", "text"), cases(INVALID))
def test_a_syntax_error_is_rejected_by_the_grammar_itself(name, text):
    assert not without_check(name).accepts(text)


@pytest.mark.parametrize("name", ["python", "smiles"])
def test_edits_are_judged_as_the_real_parser_judges_them(name):
    rng = random.Random(0)
    texts = [text for text in VALID[name] if len(text) > 20 and " " * 41 not in text]
    edits = [corrupt(rng.choice(texts), rng)[0] for _ in range(400)]
    verdicts = LANGUAGES[name].verdicts(edits)
    broken = [text for text, valid in zip(edits, verdicts, strict=True) if not valid]
    intact = [text for text, valid in zip(edits, verdicts, strict=True) if valid]
    grammar = Grammar.builtin(name)
    assert not any(map(grammar.accepts, broken))
    assert sum(map(grammar.accepts, intact)) >= 0.95 * len(intact) > 0


@pytest.mark.parametrize("holes", [1, 4, 30])
@pytest.mark.parametrize("name", VALID)
def test_holes_cut_anywhere_can_be_filled(name, holes):
    grammar = Grammar.builtin(name)
    fragments = cut_holes(VALID[name][0], holes, random.Random(holes))
    fills = grammar.complete(fragments)
    assert grammar.accepts("".join(map(str.__add__, fragments, [*fills, ""])))


def test_a_hole_may_hide_the_enclosing_blocks():
    python = Grammar.builtin("python")
    assert python.completable(["", "\n        a = 1\n    else:\n        b = 2\n"])
    assert not python.completable(["if a:\n    b\n  c", ""])


def test_a_middle_must_fit_the_bracket_after_it():
    python = Grammar.builtin("python")
    fits = [middle for middle in ("xs", "xs)", "xs[") if python.accepts(f"k = max({middle})\n")]
    assert fits == ["xs"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("C1CC", "ring 1 is never closed"),
        ("C1CC1C1", "ring 1 is never closed"),
        ("C%12CC12", "is never closed"),
        ("C11", "ring 1 bonds an atom to itself"),
        ("C1(C1)", "ring 1 repeats a bond"),
        ("C12CC12", "ring 2 repeats a bond"),
    ],
)
def test_rings_must_close(text, problem):
    assert LANGUAGES["smiles"].verdicts([text]) == [False]
    assert not Grammar.builtin("smiles").accepts(text)
    assert problem in load_language("smiles").check(text)


def test_the_interpreter_judges_what_the_python_grammar_leaves_open(recwarn):
    check = load_language("python").check
    assert "line 2" in check("a = 1\nb = '\\N{NO SUCH NAME}'\n")
    assert check("a = " + "(" * 5000 + ")" * 5000)
    assert check("a = '\\N{BULLET}\\d'\n") is None
    assert not recwarn


@pytest.mark.parametrize("name", VALID)
def test_a_language_survives_pickling(name):
    grammar = pickle.loads(pickle.dumps(Grammar.builtin(name)))
    assert grammar.accepts(VALID[name][0])
    assert not grammar.accepts(INVALID[name][0])


def test_an_unknown_name_lists_the_languages():
    with pytest.raises(GrammarError, match="cpp, json, python, rust, smiles, sql, typescript"):
        load_language("cobol")


@pytest.mark.parametrize(
    ("language", "text", "right", "wrong"),
    [
        ("cpp", "int f() {\n int x =□;\n for (□) {}\n return x + §;\n}\n", "1", "1 )"),
        ("python", "x = □\ny = §\n", "1", ")"),
        ("rust", "fn f() {\n let x =□;\n if □ {}\n x + §\n}\n", "1", "1 ]"),
        ("typescript", "function f() {\n let x =□;\n for (□) {}\n x + §;\n}\n", "1", "1 ]"),
    ],
)
def test_a_slip_after_a_hole_is_found_though_the_hole_could_hide_it(language, text, right, wrong):
    parser = parser_for(Grammar.builtin(language).rules)

    def slip(code):
        return hidden_slip(parser, [part.encode() for part in text.replace("§", code).split("□")])

    assert slip(right) is None
    assert slip(wrong).startswith(f"line {text[: text.index('§')].count(chr(10)) + 1},")
    assert f"{wrong[-1]!r} cannot stand here" in slip(wrong)
