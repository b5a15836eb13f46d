"""The decorators that compile the engine with Numba.

A kernel has one signature, read from its annotations, and allocates nothing itself: its only
compound type is a bare pointer, so it pays for no reference counts or wrapped indices. With
NUMBA_DISABLE_JIT=1 the same code runs as Python on memory views, which check every index.
"""

import contextlib
import functools
import hashlib
import inspect
import operator
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

import numba
import numpy as np
import platformdirs
from llvmlite import ir
from numba import types
from numba.core import caching, compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.cpu_options import FastMathOptions
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global, make_concrete_template
from numba.extending import NativeValue, lower_builtin, models, register_model, unbox

Function = TypeVar("Function", bound=Callable[..., Any])


class Words(Protocol):
    """A contiguous buffer of 32-bit signed integers."""

    def __getitem__(self, index: int, /) -> int: ...
    def __setitem__(self, index: int, value: int, /) -> None: ...


def kernel(function: Function) -> Function:
    """Compile `function` for use by other kernels."""
    signature = _signature(function)

    @functools.cache
    def compiled() -> Any:
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model = False, "numpy"
        flags.fastmath = FastMathOptions({"reassoc", "contract"})  # To vectorise sums in kernels.
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _LinkedOnly(target.codegen(), function.__name__)
        arguments, result = signature.args, signature.return_type
        return compiler.compile_extra(
            typing, target, function, arguments, result, flags, {}, library
        )

    def call(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        context.add_linking_libs([compiled().library])
        return context.call_internal(builder, compiled().fndesc, signature, arguments)

    template = make_concrete_template(function.__name__, function, [signature])
    infer_global(function, types.Function(template))
    lower_builtin(function, *signature.args)(call)
    return function


def entry(function: Function) -> Function:
    """Compile `function` for use from Python alone, once `prepare` has been called."""
    return _enter(function, nogil=False)


def long_entry(function: Function) -> Function:
    """An entry that runs long enough to be worth releasing the interpreter lock."""
    return _enter(function, nogil=True)


def prepare() -> None:
    """Load every entry from the disk cache, or compile it and say so."""
    with _preparing:
        notice = threading.Timer(3, print, [_COMPILING], {"file": sys.stderr})
        notice.start()
        try:
            while _unprepared:
                _unprepared[0].load()
                del _unprepared[0]
        finally:
            notice.cancel()


_COMPILING = "banister: compiling the engine for this machine; later runs start at once"
_preparing = threading.Lock()


class _Pointer(types.Type):  # type: ignore[misc]
    def __init__(self, bits: int) -> None:
        self.bits = bits
        super().__init__(f"banister.pointer{bits}")


@register_model(_Pointer)
class _PointerModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, pointer: _Pointer) -> None:
        super().__init__(manager, pointer, ir.IntType(pointer.bits).as_pointer())


def _unbox_pointer(pointer: _Pointer, buffer_object: Any, c: Any) -> Any:
    # The caller's reference keeps the memory alive, so the buffer can be released at once.
    buffer = c.pyapi.alloca_buffer()
    failed = c.builder.icmp_signed(
        "!=", c.pyapi.get_buffer(buffer_object, buffer), ir.IntType(32)(0)
    )
    first_field = c.builder.bitcast(buffer, c.context.get_value_type(pointer).as_pointer())
    address = c.builder.load(first_field)
    c.pyapi.release_buffer(buffer)
    return NativeValue(address, is_error=failed)


class _Indexing(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, _: Any) -> Any:
        if not isinstance(arguments[0], _Pointer):
            return None
        result = types.int64 if len(arguments) == 2 else types.none
        return result(arguments[0], *[types.int64] * (len(arguments) - 1))


def _get_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = builder.load(builder.gep(arguments[0], [arguments[1]], inbounds=True))
    widen = builder.zext if signature.args[0].bits == 8 else builder.sext
    return widen(value, ir.IntType(64))


def _set_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = builder.trunc(arguments[2], ir.IntType(signature.args[0].bits))
    builder.store(value, builder.gep(arguments[0], [arguments[1]], inbounds=True))
    return context.get_dummy_value()


unbox(_Pointer)(_unbox_pointer)
infer_global(operator.getitem)(_Indexing)
infer_global(operator.setitem)(_Indexing)
lower_builtin(operator.getitem, _Pointer, types.int64)(_get_item)
lower_builtin(operator.setitem, _Pointer, types.int64, types.int64)(_set_item)

_TYPES = {
    int: types.int64,
    bool: types.boolean,
    float: types.float64,
    np.float32: types.float32,
    None: types.none,
    Words: _Pointer(32),
    bytes: _Pointer(8),
    tuple[int, int]: types.UniTuple(types.int64, 2),
}


def _signature(function: Callable[..., Any]) -> Any:
    declared = inspect.signature(function)
    arguments = [_TYPES[parameter.annotation] for parameter in declared.parameters.values()]
    return _TYPES[declared.return_annotation](*arguments)


class _LinkedOnly(JITCodeLibrary):  # type: ignore[misc]
    """Code that is optimised and emitted only as part of an entry.

    Numba would do both again at every level of the call graph, which doubles the compile time.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def _source_hash() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    compiled = b"".join(source for source in sources if b"runtime.jit import" in source)
    return hashlib.sha256(compiled + Path(__file__).read_bytes()).hexdigest()[:16]


class _Locator(caching.UserWideCacheLocator):  # type: ignore[misc]
    """Keys the cache on every kernel's source: Numba alone misses a change in a callee."""

    def get_cache_path(self) -> str:
        root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("banister")
        return str(Path(root, f"engine-{_source_hash()}-numba-{numba.__version__}"))

    def get_source_stamp(self) -> str:
        return _source_hash()


class _CacheFiles(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _CacheFiles


class _Entry(functools.partial[Any]):
    """Calls the machine code directly, past Numba's type dispatch."""

    def load(self) -> None:
        compiled: Any = self.func
        # Where no folder is writable there is no locator, and each process compiles.
        with contextlib.suppress(RuntimeError):
            compiled._cache = _Cache(compiled.py_func)
        machine_code = compiled.compile(_signature(compiled.py_func))
        self.__setstate__((machine_code, (), None, None))  # type: ignore[attr-defined]


_unprepared: list[_Entry] = []


def _enter(function: Function, nogil: bool) -> Function:
    if numba.config.DISABLE_JIT:
        return function
    jit = numba.njit(nogil=nogil, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)
    _unprepared.append(_Entry(jit(function)))
    return cast(Function, _unprepared[-1])
