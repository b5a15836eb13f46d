"""A GGUF file as llama.cpp has loaded it, and llama.cpp's log."""

import ctypes
import logging
import os
import re
import threading
import weakref
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import llama_cpp as llama

from banister.errors import BanisterError

_GGML_LOG_LEVEL_ERROR = 4
_FUNCTION_NAME = re.compile(r"^\w+_\w+: (error loading model: )?")

_logger = logging.getLogger("banister.llama_cpp")
_errors: deque[tuple[int, str]] = deque(maxlen=16)


def _log(level: int, data: bytes, _: Any) -> None:
    text = data.decode(errors="replace").strip()
    _logger.debug("%s", text)
    if level == _GGML_LOG_LEVEL_ERROR:
        _errors.append((threading.get_ident(), _FUNCTION_NAME.sub("", text)))


_log_callback = llama.llama_log_callback(_log)
llama.llama_log_set(_log_callback, ctypes.c_void_p())
llama.llama_backend_init()


class OutOfMemory(BanisterError):
    """llama.cpp could not allocate a buffer."""


def failure() -> BanisterError:
    """Why llama.cpp just failed on this thread: the first error is the cause."""
    own = [text for thread, text in list(_errors) if thread == threading.get_ident()]
    _errors.clear()
    cause = f"llama.cpp says: {own[0]}" if own else "llama.cpp gave no reason"
    if re.search("(failed|unable) to alloc", " ".join(own)):
        return OutOfMemory(f"there is not enough memory ({cause})")
    if re.search("file bounds|failed to read", " ".join(own)) and "version" not in cause:
        return BanisterError(f"the file is cut short or damaged ({cause})")
    return BanisterError(cause)


class Weights:
    def __init__(self, path: Path, gpu_layers: int, **settings: int) -> None:
        """`settings` are further fields of `llama_model_params`."""
        params, interrupted = llama.llama_model_default_params(), threading.Event()
        for name, value in {"n_gpu_layers": gpu_layers, **settings}.items():
            setattr(params, name, value)
        goes_on = llama.llama_progress_callback(lambda *_: not interrupted.is_set())
        params.progress_callback = goes_on
        # On the main thread, a callback would swallow Ctrl-C.
        with ThreadPoolExecutor(1) as pool:
            try:
                self.model = model = pool.submit(_load, path, params).result()
            finally:
                interrupted.set()
        weakref.finalize(self, llama.llama_model_free, model).atexit = False
        self.vocab: Any = llama.llama_model_get_vocab(model)
        has_tokens = llama.llama_vocab_type(self.vocab) != llama.LLAMA_VOCAB_TYPE_NONE
        self.size: int = llama.llama_vocab_n_tokens(self.vocab) if has_tokens else 0
        self.architecture = self.metadata("general.architecture")
        self.trained_length: int = llama.llama_model_n_ctx_train(model)
        self.is_f32 = llama.llama_model_ftype(model) == llama.LLAMA_FTYPE_ALL_F32
        self.has_window = llama.llama_model_n_swa(model) > 0
        self.is_recurrent = llama.llama_model_is_recurrent(model)
        self.is_recurrent |= llama.llama_model_is_hybrid(model)

    def metadata(self, key: str) -> str | None:
        buffer = ctypes.create_string_buffer(256)
        found = llama.llama_model_meta_val_str(self.model, key.encode(), buffer, len(buffer))
        return buffer.value.decode(errors="replace") if found >= 0 else None

    def unsuited(self) -> BanisterError:
        return BanisterError(
            f"a {self.architecture} file is no left-to-right or diffusion language model"
        )


def _load(path: Path, params: Any) -> Any:
    if not (model := llama.llama_model_load_from_file(os.fsencode(path), params)):
        raise failure()
    return model
