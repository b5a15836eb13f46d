"""Imports a package and answers questions about its names, one line of JSON each.

Usage: inspect_package.py PACKAGE SEARCH_PATH_AS_JSON
"""

import importlib
import json
import os
import pkgutil
import sys
import warnings
from types import ModuleType
from typing import Any


def resolve(module: str, attributes: list[str]) -> Any:
    if module.endswith(".__main__"):
        raise ImportError("importing a __main__ module would start its program")
    found: Any = importlib.import_module(module)
    for attribute in attributes:
        try:
            found = getattr(found, attribute)
        except AttributeError:
            if not hasattr(found, "__path__"):
                raise
            found = resolve(f"{found.__name__}.{attribute}", [])
    return found


def status(module: str, attributes: list[str]) -> str:
    if not attributes and module in sys.modules:
        return "present"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = resolve(module, attributes)
        except (Exception, SystemExit):
            return "missing"
    last = (attributes or module.split("."))[-1]
    if any(
        issubclass(each.category, DeprecationWarning | FutureWarning) and last in str(each.message)
        for each in caught
    ) or "__deprecated__" in own_names(found):
        return "deprecated"
    if module == PACKAGE and len(attributes) == 1 and needs_import(last, found):
        return "submodule"
    return "present"


def own_names(found: object) -> Any:
    """The object's own attributes. A proxy may raise anything when asked for them."""
    try:
        return dict(vars(found))
    except Exception:
        return {}


def needs_import(attribute: str, found: object) -> bool:
    if not isinstance(found, ModuleType) or attribute in AT_START:
        return False
    if type(sys.modules[PACKAGE]) is not ModuleType:
        return False
    try:
        AT_START["__getattr__"](attribute)
    except Exception:
        return True
    return False


def members(module: str, attributes: list[str]) -> list[str] | None:
    try:
        found = resolve(module, attributes)
    except (Exception, SystemExit):
        return None
    own = own_names(found)
    names = {*dir(found), *dir(type(found)), *own}
    if isinstance(found, ModuleType):
        names |= {each.name for each in pkgutil.iter_modules(own.get("__path__", ()))}
        names |= {*own.get("__all__", ())}
        names |= {
            name.rpartition(".")[2] for name in list(sys.modules) if name.startswith(f"{module}.")
        }
    if hook := own.get("__getattr__") or getattr(type(found), "__getattr__", None):
        # Such an object has whatever names its hook likes; only a module can declare them.
        if not (isinstance(found, ModuleType) and ("__all__" in own or "__dir__" in own)):
            return None
        names |= set(names_in(hook))
    return sorted(name for name in names if isinstance(name, str) and name.isidentifier())


def names_in(hook: Any) -> list[Any]:
    """Old names that a hook still serves are constants in it, or keys of a table that it uses."""
    code = getattr(hook, "__code__", None)
    if code is None:
        return []
    values = [*code.co_consts, *map(hook.__globals__.get, code.co_names)]
    tables = (dict, set, frozenset, tuple, list)
    names = [name for each in values for name in (each if isinstance(each, tables) else [each])]
    return [name for name in names if isinstance(name, str)]


if __name__ == "__main__":
    PACKAGE = sys.argv[1]
    sys.path[:] = json.loads(sys.argv[2])
    # The package may print or read; the questions and answers move out of its way.
    questions, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    failure: dict[str, Any] | None = None
    try:
        AT_START = dict(vars(importlib.import_module(PACKAGE)))
    except Exception as error:
        failure = {"error": f"importing {PACKAGE} failed: {type(error).__name__}: {error}"}
    for line in questions:
        question = json.loads(line)
        function = {"status": status, "members": members}[question["about"]]
        answer = failure or {"value": function(*question["name"])}
        print(json.dumps(answer), file=answers, flush=True)
