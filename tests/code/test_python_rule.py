"""Which uses of a package python_api finds, in finished and in unfinished code."""

import pytest

from banister import Unsatisfiable
from banister.code import python_api
from tests.code.support import first_cut, scripted

NAMES = ["torch.matrix_power", "torch.linalg.matrix_rank", "torch.linalg.norm", "torch.dtype.size"]
HEAD = "import torch as t\n"


@pytest.fixture(scope="module")
def api():
    return python_api("torch", names=NAMES)


@pytest.mark.parametrize(
    "text",
    [
        "t.linalg.norm(x).gone\n",
        "x.t.gone; tt.gone; ét.gone\n",
        "'t.gone' # t.gone\n",
        's = """\n"" t.gone \\""" t.gone\n"""\n',
        "s = 'a\\\r\nt.gone'\r\n",
        "f'{{t.gone}} {t.dtype}'\n",
        "(t . linalg # why\n  .norm)\n",
        "def f(a, t): return t.gone\nt.dtype\n",
        "def f():\n    t = 1\n    return t.gone\n",
        "f = lambda t: t.gone\n",
        "for i, t in x: t.gone\n",
        "with x as t: t.gone\n",
        "try: pass\nexcept E as t: t.gone\n",
        "import other as t\nt.gone\n",
        "from . import t\nt.gone\n",
        "from .torch import gone\n",
        "class t: gone = 1\nt.gone\n",
        "if (t := x): t.gone\n",
        "xp = other\nif cpu: xp = t\nxp.gone\n",
        "if hasattr(t, 'gone'):\n    t.gone\n",
        "if not hasattr(t.linalg, 'gone') or x: pass\nelif y:\n    t.gone\nelse: t.gone\n",
        "try: from torch import dtype as d\nexcept ImportError: from torch import x as d\nd.size\n",
        "try:\n    f = t.dtype\nexcept (E, AttributeError):\n    f = t.gone\n",
        "from torch import (linalg as la,\n dtype,)\nla.norm\n",
        "from torch import *\nlinalg.norm(other.gone)\n",
        "import torchvision.gone, torch.linalg\ntorch.linalg.norm\n",
        "from other import linalg\ndef f():\n    from torch import linalg\ndef g(): linalg.gone\n",
        "def f():\n    x = (yield\n from t.dtype)\n    raise E from t.dtype\n",
    ],
)
def test_valid_code_is_accepted_and_never_cut(api, text):
    assert api.explain(HEAD + text) is None
    assert first_cut(api.rules[0], HEAD + text) is None


@pytest.mark.parametrize(
    "text",
    [
        "t.gone\n",
        "x = [1,\n  t.linalg.gone(2)]\n",
        "é = 'é'; t.dtype.gone\r\n",
        "torch.gone\n",
        "import torch.gone\n",
        "import os, torch.linalg as la; la.gone\n",
        "from torch import linalg, gone\n",
        "from torch.linalg import (\n  norm,\n  gone as g)\n",
        "from torch import linalg as la\nla.gone\n",
        "if x: import torch as u\nu.gone\n",
        "def f(t): pass\nt.gone\n",
        "class A:\n    def f(self, t): pass\n    def g(self): t.gone\n",
        "def f(x: t.gone): pass\n",
        "try: t.gone\nexcept Exception: pass\n",
        "if version: pass\nt.gone\n",
        "@t.gone\ndef f(): pass\n",
    ],
)
def test_a_missing_name_is_cut_at_its_first_letter(api, text):
    text = HEAD + text
    assert not api.accepts(text)
    assert first_cut(api.rules[0], text) == text[: text.index("gone") + 1]
    assert api.rules[0].rejected_at(text) == text.index("gone") or "import torch.gone" in text


@pytest.mark.parametrize(
    "text",
    [
        "f'{t.gone}'\n",
        "def f(): u.gone\nimport torch as u\n",
        "try: import torch as u\nexcept ImportError: u = None\nu.gone\n",
        "print(t)\nt.gone\n",
        "t = t.gone\n",
        "[t for t in x]\nt.gone\n",
        "class A:\n    t = 1\n    def f(self): t.gone\n",
        "def f():\n    global u\n    import torch as u\nu.gone\n",
        "from torch import *\nlinalg.gone\n",
        "xp = t\nla = xp.linalg\nla.gone\n",
        "try: import torch as u\nexcept ImportError: import other as u\nu.gone\n",
        "try: import other as u\nexcept ImportError: import torch as u\nu.gone\n",
        "t: int\nt.gone\n",
        "if hasattr(t, 'dtype'): t.gone\n",
        "if hasattr(t, 'gone') or x: t.gone\n",
        "if torch_version < (1,): t.gone\n",
        "try: f(t.dtype)\nexcept AttributeError: t.gone\n",
        "t.ｇone\n",
        "t.linalg.no",
    ],
)
def test_what_only_the_finished_text_shows(api, text):
    assert "does not exist" in api.rules[0].explain(HEAD + text)


def test_a_given_comprehension_may_shadow_an_alias(api):
    assert api.can_continue(HEAD + "ys = [t.gone for i, t in xs]\n")


def test_a_star_import_brings_no_excluded_name():
    api = python_api("torch", names=NAMES, exclude=["torch.matrix_power"])
    assert "is excluded" in api.explain("from torch import *\nmatrix_power(x)\n")
    assert api.accepts("from torch import *\nmine(x)\n")


def test_a_byte_order_mark_changes_nothing(api):
    assert api.accepts("\ufeff" + HEAD + "t.dtype")
    assert api.rules[0].rejected_at("\ufefftorch.gone") == 7
    assert not api.rules[0].can_continue("\ufeff" + HEAD + "t.g")


def test_the_grammar_is_part_of_it(api):
    assert not api.can_continue("x = = ")
    assert "line 1" in api.explain("x = = 1")


def test_the_message_points_at_the_name_and_offers_another(api):
    assert api.explain(HEAD + "t.linalg.nrm(x)\n").splitlines() == [
        "line 2, column 10: torch.linalg.nrm does not exist; torch.linalg.norm is allowed",
        "  t.linalg.nrm(x)",
        "           ^",
    ]


def test_only_real_methods_follow_an_object():
    names = ["shop.cart.add", "shop.cart.add_all", "shop.cart.clear"]
    api = python_api("shop", names=names, aliases={"cart": "shop.cart"})
    calls = ["add_all(xs)", "add(x)", "add_item(x)"]
    assert [api.accepts(f"cart.{call}") for call in calls] == [True, True, False]


def test_backtracking_finds_where_a_removed_function_went(api):
    start = "import torch\nr = torch."
    model = scripted(
        {
            start + "¦matrix¦_¦rank¦(x)\n": 0.69,
            start + "¦matrix¦_¦power¦(x)\n": 0.01,
            start + "¦linalg¦.¦matrix¦_¦rank¦(x)\n": 0.3,
        }
    )
    assert model.generate([], None, prefix=start).text == start + "matrix_rank(x)\n"
    assert model.generate([], api, prefix=start, method="mask").text == start + "matrix_power(x)\n"
    assert model.generate([], api, prefix=start).text == start + "linalg.matrix_rank(x)\n"


def test_infilling(api):
    model = scripted(
        {
            HEAD + "t.¦matrix¦_¦rank¦(x)\n": 0.7,
            HEAD + "t.¦linalg¦.¦matrix¦_¦rank¦(x)\n": 0.3,
        }
    )
    assert model.infill([HEAD + "t.", "(x)\n"], api).fills == ["linalg.matrix_rank"]


def test_given_text_with_a_missing_name_is_refused(api):
    with pytest.raises(Unsatisfiable):
        scripted({"1": 1}).generate([], api, prefix=HEAD + "t.gone(")
