"""Kernels: plain Python functions that Numba compiles to machine code.

A kernel has one signature, read from its annotations, and allocates nothing itself: it reaches
memory through bare pointers, so it pays for no reference counts or wrapped indices. With
NUMBA_DISABLE_JIT=1 the same code runs as Python on memory views, which check every index.
"""

import functools
import hashlib
import inspect
import operator
import pickle
import sys
import sysconfig
import threading
from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types

from banister.engine.runtime import numba_internals

Function = TypeVar("Function", bound=Callable[..., Any])

# Whether no other thread can start anything while an entry runs that keeps the interpreter's lock.
ENTRIES_ARE_ATOMIC = not (numba.config.DISABLE_JIT or sysconfig.get_config_var("Py_GIL_DISABLED"))


class Words(Protocol):
    """A contiguous buffer of 32-bit signed integers."""

    def __getitem__(self, index: int, /) -> int: ...
    def __setitem__(self, index: int, value: int, /) -> None: ...


class _Namespace(type):
    """Numba reads such a class as it does a module: each attribute becomes a constant."""


class Constants(metaclass=_Namespace):
    """Named integers for kernels: the offsets of a record's fields, or the values of one field."""


def kernel(function: Function) -> Function:
    """Compile `function` for use by other kernels."""
    return _declare(function, numba_internals.caller(function, _signature(function)))


def callback(function: Function) -> Function:
    """Let kernels call `function`, which stays Python and takes integers. It may raise anything."""
    _callbacks.add(function)
    return _declare(function, numba_internals.python_caller(function))


def _declare(function: Function, emit_call: Callable[..., Any]) -> Function:
    signature = _signature(function)
    typer = functools.wraps(function)(lambda *_: signature)
    extending.type_callable(function)(lambda _: typer)
    extending.lower_builtin(function, *signature.args)(emit_call)
    return function


def entry(function: Function, nogil: bool = False) -> Function:
    """Compile `function`, which may be a kernel, for use from Python after `prepare`."""
    if numba.config.DISABLE_JIT:
        return function
    _unprepared.append((functools.partial(function), nogil))
    return cast(Function, _unprepared[-1][0])


def long_entry(function: Function) -> Function:
    """An entry that runs long enough to be worth releasing the interpreter lock."""
    return entry(function, nogil=True)


def prepare() -> None:
    """Load every entry from the disk cache, or compile it and say so."""
    if not _unprepared:
        return
    with preparing:
        notice = threading.Timer(3, print, [_COMPILING], {"file": sys.stderr})
        notice.start()
        try:
            while _unprepared:
                stub, nogil = _unprepared[0]
                key = _fingerprint(stub.func)
                code = numba_internals.load_entry(stub.func, _signature(stub.func), nogil, key)
                # Modules hold the stub by now, and a partial forwards a call at almost no cost.
                stub.__setstate__((code, (), None, None))
                del _unprepared[0]
        finally:
            notice.cancel()


_COMPILING = "banister: compiling the engine for this machine; later runs start at once"
preparing = threading.Lock()
_unprepared: list[tuple[Any, bool]] = []
_callbacks: set[Any] = set()


@functools.cache
def _fingerprint(function: Any) -> str:
    """A hash of a kernel, and of each kernel and constant that it uses, wherever they come from."""
    if function in _callbacks:
        return f"{function.__module__}.{function.__name__}"
    code, scopes = function.__code__, [function.__globals__]
    own = code.co_code, code.co_consts, code.co_names, function.__annotations__
    digest = hashlib.sha256(_compiler_source() + repr(own).encode())
    for scope in scopes:
        for value in (scope[name] for name in code.co_names if name in scope):
            if inspect.isfunction(value):
                digest.update(_fingerprint(value).encode())
            elif not (inspect.ismodule(value) or isinstance(value, _Namespace)):
                digest.update(pickle.dumps(value))
            elif vars(value) not in scopes:
                scopes.append(vars(value))
    return digest.hexdigest()[:16]


@functools.cache
def _compiler_source() -> bytes:
    return "".join(map(inspect.getsource, (sys.modules[__name__], numba_internals))).encode()


class _Pointer(types.Type):  # type: ignore[misc]
    def __init__(self, bits: int) -> None:
        self.bits = bits
        super().__init__(f"banister.pointer{bits}")


@extending.register_model(_Pointer)
class _PointerModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, pointer: _Pointer) -> None:
        super().__init__(manager, pointer, ir.IntType(pointer.bits).as_pointer())


def _unbox_pointer(pointer: _Pointer, buffer_object: Any, c: Any) -> Any:
    # The caller's reference keeps the memory alive, so the buffer can be released at once.
    buffer = c.pyapi.alloca_buffer()
    status = c.pyapi.get_buffer(buffer_object, buffer)
    first_field = c.builder.bitcast(buffer, c.context.get_value_type(pointer).as_pointer())
    address = c.builder.load(first_field)
    c.pyapi.release_buffer(buffer)
    return extending.NativeValue(address, c.builder.icmp_signed("!=", status, status.type(0)))


def _type_get_item(pointer: Any, index: Any) -> Any:
    return types.int64(pointer, types.int64) if isinstance(pointer, _Pointer) else None


def _type_set_item(pointer: Any, index: Any, value: Any) -> Any:
    return types.none(pointer, types.int64, types.int64) if isinstance(pointer, _Pointer) else None


def _get_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = builder.load(builder.gep(arguments[0], [arguments[1]], inbounds=True))
    widen = builder.zext if signature.args[0].bits == 8 else builder.sext
    return widen(value, ir.IntType(64))


def _set_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = builder.trunc(arguments[2], ir.IntType(signature.args[0].bits))
    builder.store(value, builder.gep(arguments[0], [arguments[1]], inbounds=True))
    return context.get_dummy_value()


extending.typeof_impl.register(_Namespace)(lambda constants, _: types.Module(constants))
extending.unbox(_Pointer)(_unbox_pointer)
extending.type_callable(operator.getitem)(lambda _: _type_get_item)
extending.type_callable(operator.setitem)(lambda _: _type_set_item)
extending.lower_builtin(operator.getitem, _Pointer, types.int64)(_get_item)
extending.lower_builtin(operator.setitem, _Pointer, types.int64, types.int64)(_set_item)

_TYPES = {
    int: types.int64,
    bool: types.boolean,
    float: types.float64,
    np.float32: types.float32,
    None: types.none,
    Words: _Pointer(32),
    bytes: _Pointer(8),
    range: types.range_state64_type,
    tuple[int, int]: types.UniTuple(types.int64, 2),
}


def _signature(function: Callable[..., Any]) -> Any:
    *arguments, result = (_TYPES[each] for each in function.__annotations__.values())
    return result(*arguments)
