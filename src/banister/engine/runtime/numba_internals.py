"""All that the engine takes from Numba beyond its documented interface, and why.

- Its compiler pipeline. `njit` optimises and emits a function again at every level of the call
  graph, which doubles the time of the first compile.
- Its cache. `cache=True` watches only an entry's own file, so it would run stale code after a
  change in a callee, and it compiles again for each installation.
- Its view of Python's C interface, to call back from a kernel. `objmode` needs reference counting.
- The option `_nrt`. Without reference counting, an entry needs no runtime to be compiled first.

pyproject.toml bounds Numba to the versions on which these have been tested.
"""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import caching, cgutils, codegen, compiler, cpu_options, registry


class _LinkedOnly(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that is optimised and emitted only as part of an entry."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def caller(function: Callable[..., Any], signature: Any) -> Callable[..., Any]:
    """What emits a call of the kernel `function`. The first call that it emits compiles it."""

    @functools.cache
    def compiled() -> Any:
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model = False, "numpy"
        flags.fastmath = cpu_options.FastMathOptions({"reassoc", "contract"})  # To vectorise sums.
        typing, target = registry.cpu_target.typing_context, registry.cpu_target.target_context
        library = _LinkedOnly(target.codegen(), function.__name__)
        return compiler.compile_extra(
            typing, target, function, signature.args, signature.return_type, flags, {}, library
        )

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        context.add_linking_libs([compiled().library])
        return context.call_internal(builder, compiled().fndesc, signature, arguments)

    return emit


def python_caller(function: Callable[..., None]) -> Callable[..., Any]:
    """What emits a call of a Python function. It is found by name, so the code can be cached."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        name = context.insert_const_string(builder.module, function.__module__)
        module = python.import_module(name)
        numbers = [python.long_from_longlong(argument) for argument in arguments]
        result = python.call_method(module, function.__name__, numbers)
        for owned in (result, module, *numbers):
            python.decref(owned)
        python.gil_release(gil)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return emit


def load_entry(function: Callable[..., Any], signature: Any, nogil: bool, key: str) -> Any:
    """The function's machine code, callable past Numba's type dispatch and cached under `key`."""

    class Locator(caching.UserWideCacheLocator):  # type: ignore[misc]
        def get_cache_path(self) -> str:
            root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("banister")
            return str(Path(root, f"engine-numba-{numba.__version__}"))

        def get_source_stamp(self) -> str:
            return key

        get_disambiguator = get_source_stamp

    class Files(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = (Locator,)

    class Cache(caching.FunctionCache):  # type: ignore[misc]
        _impl_class = Files

    jit = numba.njit(nogil=nogil, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)
    dispatcher = jit(function)
    # Where no folder is writable there is no locator, and each process compiles.
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = Cache(function)
    return dispatcher.compile(signature)
