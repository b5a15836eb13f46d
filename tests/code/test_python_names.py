"""Where python_api learns a package's names."""

import importlib
import json
import pickle
import sys

import numpy as np
import pytest

from banister import LimitExceeded
from banister.code import ToolError, python_api
from banister.decoding.options import BadArgument
from tests.code.support import first_cut

SHOP = {
    "__init__.py": '''
from pathlib import Path
from .cart import *
from .total import total
Path(__file__).with_name("ran").touch()
NAME = "shop"
LOW, HIGH = 1, 2
def old():
    """Goes away.

    .. deprecated:: 2.0
    """
''',
    "cart.py": """
__all__ = ["Cart"]
class Base:
    def clear(self): ...
class Cart(Base):
    LIMIT = 3
    def __init__(self): self.items = []
    def add(self, x): ...
    def add_all(self, xs): ...
def hidden(): ...
""",
    "total.py": "def total(): ...\ndef helper(): ...\n",
    "dynamic.py": "globals().update({'made_' + word: 1 for word in ('up', 'down')})\nprint('hi')\n",
    "__main__.py": "raise SystemExit\n",
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(package, files):
        (tmp_path / package).mkdir(exist_ok=True)
        for name, source in files.items():
            (tmp_path / package / name).write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        importlib.invalidate_caches()
        return tmp_path / package

    return install


@pytest.mark.parametrize("run", [None, False, True])
def test_reading_agrees_with_running(install, run):
    folder = install("shop", SHOP)
    api = python_api("shop", run=run)
    valid = "Cart.add Cart.clear Cart.LIMIT.real NAME.upper HIGH cart.hidden total.__doc__ __name__"
    invalid = "hidden Cart.items Cart.add_item NAME.push total.helper old.x basket"
    for chain in valid.split():
        assert api.accepts(f"import shop\nshop.{chain}\n"), chain
        assert first_cut(api, f"import shop\nshop.{chain}\n") is None
    for chain in invalid.split():
        assert not api.accepts(f"import shop\nshop.{chain}\n"), chain
        assert not api.can_continue(f"import shop\nshop.{chain}("), chain
    assert api.accepts("from shop.total import helper\n")
    assert not api.accepts("import shop.Cart\n")
    assert (folder / "ran").exists() == bool(run)
    assert "shop" not in sys.modules


def test_what_reading_cannot_tell_is_asked_of_a_child_process(install):
    install("shop", SHOP)
    api = python_api("shop")
    assert api.accepts("from shop.dynamic import made_up\n")
    assert not api.accepts("from shop.dynamic import made_left\n")
    assert "shop" not in sys.modules


@pytest.mark.parametrize("run", [None, True])
def test_a_submodule_must_be_imported_before_use(install, run):
    install("shop", SHOP)
    api = python_api("shop", run=run)
    assert "must be imported" in api.explain("import shop\nshop.dynamic.made_up\n")
    assert api.accepts("import shop.dynamic\nshop.dynamic.made_up\n")


def test_names_under_a_condition_are_asked_about(install):
    inner = """
from typing import TYPE_CHECKING
if TYPE_CHECKING:
    from decimal import Decimal
    class Twin: ...
else:
    class Twin: ...
if __name__ == "elsewhere":
    def absent(): ...
"""
    install("forked", {"__init__.py": "from .inner import *\n", "inner.py": inner})
    api = python_api("forked")
    assert first_cut(api, "forked.inner.Twin\n") is None
    for chain in ("absent", "inner.absent", "inner.Decimal"):
        assert not api.accepts(f"forked.{chain}\n"), chain
    assert not python_api("forked", run=False).accepts("forked.inner.Decimal\n")


@pytest.mark.parametrize(
    ("test", "taken"),
    [
        ("numpy_version < (1, 20)", False),
        ("(1, 0) <= NUMPY_VERSION < (1, 20) and other", False),
        ("Version(np.__version__) >= Version('99.0')", False),
        ("np.__version__ >= '1.20'", True),
        (f"numpy_version == ({np.__version__.split('.')[0]},)", None),
        ("scipy_version < (0, 1)", None),
    ],
)
def test_only_a_branch_for_another_version_may_name_what_is_missing(test, taken):
    api = python_api("numpy")
    template = "import numpy as np\nif " + test + ":\n    np.{}\nelse:\n    np.{}\n"
    for text, dead in ((template.format("alen", "e"), False), (template.format("e", "alen"), True)):
        assert api.accepts(text) == (taken is dead)
        assert first_cut(api.rules[0], text) is None


def test_answers_are_cached_until_the_package_changes(install):
    folder = install("shop", SHOP)
    assert not python_api("shop", run=True).accepts("shop.new\n")
    (folder / "ran").unlink()
    assert not python_api("shop", run=True).accepts("shop.new\n")
    assert not (folder / "ran").exists()
    install("shop", {"__init__.py": "new = 1\n"})
    assert python_api("shop", run=True).accepts("shop.new\n")


def test_deprecated_and_excluded_names(install):
    install("shop", SHOP)
    assert python_api("shop").accepts("shop.old()\n")
    api = python_api("shop", deprecated=False, exclude=["shop.Cart.clear"])
    assert "shop.old is deprecated" in api.explain("shop.old()\n")
    assert "is excluded" in api.explain("from shop import Cart\nCart.clear\n")
    assert not api.can_continue("shop.o")
    assert not api.can_continue("shop.Cart.cl")
    assert api.accepts("shop.Cart.add\n")


def test_deprecation_by_decorator_and_by_warning(install):
    source = """
import warnings
from typing_extensions import deprecated
@deprecated("no")
def marked(): ...
def fine(old=None):
    '''Notes
    -----
    .. deprecated:: 1.0 The `old` argument.
    '''
    if old: warnings.warn("old", DeprecationWarning)
def loud(): warnings.warn("no", DeprecationWarning)
def stubbed(): ...
def __getattr__(name):
    if name != "moved": raise AttributeError(name)
    warnings.warn("moved is deprecated", DeprecationWarning)
"""
    install(
        "aging", {"__init__.py": source, "__init__.pyi": "@deprecated('no')\ndef stubbed(): ..."}
    )
    names = ["fine", "marked", "moved", "loud", "stubbed"]
    for allowed in (True, False):
        api = python_api("aging", deprecated=allowed)
        verdicts = [api.accepts(f"aging.{name}\n") for name in names]
        assert verdicts == [True] + [allowed] * 4


def test_every_name_of_numpy_agrees_with_the_interpreter():
    (rule,) = python_api("numpy").rules
    removed = ["float", "int", "product", "NaN", "asscalar", "float96", "NDArray", "os", "ptp_"]
    for chain in ("np", "np.linalg", "np.random", "np.ndarray", "np.add", "np.pi"):
        owner = eval(chain, {"np": np})
        for name in [*(name for name in dir(owner) if name[0] != "_"), *removed]:
            text = f"import numpy as np\n{chain}.{name}\n"
            assert rule.accepts(text) == rule.can_continue(text) == hasattr(owner, name), text
            assert rule.can_continue(text[:-1]) or not hasattr(owner, name)


def test_standard_modules_dotted_packages_and_pickling():
    api = pickle.loads(pickle.dumps(python_api("math", "os.path")))
    assert api.accepts("import math, os\nos.path.join(math.pi, os.unwatched)\n")
    assert not api.accepts("import math\nmath.square\n")
    assert not api.accepts("from os import path\npath.joint\n")


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(["tf.linalg.det", "tf.float32"]).encode(),
        b"\xef\xbb\xbftensorflow.linalg.det\r\n\r\ntensorflow.float32",
    ],
)
def test_names_from_a_file(tmp_path, content):
    (tmp_path / "names").write_bytes(content)
    api = python_api("tensorflow", names=tmp_path / "names")
    assert api.accepts("import tensorflow as t\nt.linalg.det(t.float32.size)\n")
    assert api.accepts("from tensorflow.linalg import det\n")
    assert not api.accepts("import tensorflow as t\nt.det\n")
    assert not api.can_continue("import tensorflow as t\nt.linalg.x")


def test_clear_errors(install, tmp_path):
    with pytest.raises(ToolError, match="not installed"):
        python_api("no_such_package")
    for arguments in ({"names": tmp_path / "absent"}, {"names": []}, {"exclude": ["np.sum"]}):
        with pytest.raises(BadArgument):
            python_api("numpy", **arguments)
    with pytest.raises(BadArgument):
        python_api("scikit-learn")
    install("broken", {"__init__.py": "raise RuntimeError('no licence')"})
    with pytest.raises(ToolError, match="no licence"):
        python_api("broken", run=True)
    install("fatal", {"__init__.py": "import os; os._exit(3)"})
    with pytest.raises(ToolError, match="status 3"):
        python_api("fatal", run=True)
    install("stuck", {"__init__.py": "import time; time.sleep(600)"})
    with pytest.raises(LimitExceeded, match="timeout"):
        python_api("stuck", run=True, timeout=0.3)
