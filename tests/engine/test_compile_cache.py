"""Cached machine code is used while its source is unchanged, and never after an edit."""

import importlib
import pkgutil
import sys

import numba
import pytest

from banister import engine
from banister.engine.runtime import jit

JIT = "from banister.engine.runtime.jit import Constants, entry, kernel\n"
FILES = {
    "numbers.py": "HUNDREDS = 100\n",
    "inner/records.py": JIT + "class Record(Constants):\n    TENS = 10\n",
    "inner/deep/callee.py": JIT
    + "from toy import numbers\nfrom toy.inner.records import Record\n"
    + "@kernel\ndef callee() -> int:\n    return numbers.HUNDREDS + Record.TENS + 1\n",
    "outer/caller.py": JIT
    + "from toy.inner.deep.callee import callee\n"
    + "@entry\ndef caller() -> int:\n    return 1000 + callee()\n",
}


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
def test_an_edit_in_any_folder_compiles_again(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(jit, "_unprepared", [])
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    for name, source in FILES.items():
        (tmp_path / "toy" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "toy" / name).write_text(source)

    def after_edit(name, old, new):
        """What a fresh import of the package answers, and whether it compiled anything."""
        path = tmp_path / "toy" / name
        path.write_text(path.read_text().replace(old, new))
        for module in [module for module in sys.modules if module.split(".")[0] == "toy"]:
            del sys.modules[module]
        caller = importlib.import_module("toy.outer.caller").caller
        with numba.core.event.install_recorder("numba:compile") as compiles:
            jit.prepare()
        return caller(), bool(compiles.buffer)

    assert after_edit("numbers.py", "", "") == (1111, True)
    assert after_edit("numbers.py", "\n", "  # A comment.\n") == (1111, False)
    assert after_edit("inner/deep/callee.py", "+ 1", "+ 2") == (1112, True)
    assert after_edit("inner/records.py", "10", "20") == (1122, True)
    assert after_edit("numbers.py", "100", "200") == (1222, True)
    assert after_edit("outer/caller.py", "1000", "2000") == (2222, True)


def test_no_kernel_hides_a_value_from_the_cache_key():
    """The key follows global names, which a closure or a nested function would get around."""
    names = [found.name for found in pkgutil.walk_packages(engine.__path__, "banister.engine.")]
    values = [value for name in names for value in vars(importlib.import_module(name)).values()]
    kernels = [
        each for each in values if getattr(each, "__annotations__", {}).get("m") is jit.Words
    ]
    assert len(kernels) > 100
    for function in kernels:
        assert function.__closure__ is None and function.__defaults__ is None, function
        assert not any(hasattr(each, "co_code") for each in function.__code__.co_consts), function
