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


def logged_error() -> str:
    """Why llama.cpp just failed on this thread: the first error is the cause."""
    own = [text for thread, text in list(_errors) if thread == threading.get_ident()]
    _errors.clear()
    return own[0] if own else "llama.cpp gave no reason"


class Weights:
    def __init__(self, path: Path, gpu_layers: int | None) -> None:
        interrupted = threading.Event()
        # On the main thread, a callback would swallow Ctrl-C.
        with ThreadPoolExecutor(1) as pool:
            try:
                self.model = pool.submit(_load, path, gpu_layers, interrupted).result()
            finally:
                interrupted.set()
        weakref.finalize(self, llama.llama_model_free, self.model).atexit = False
        self.vocab: Any = llama.llama_model_get_vocab(self.model)
        self.size: int = llama.llama_vocab_n_tokens(self.vocab)

    def metadata(self, key: str) -> str | None:
        buffer = ctypes.create_string_buffer(256)
        found = llama.llama_model_meta_val_str(self.model, key.encode(), buffer, len(buffer))
        return buffer.value.decode(errors="replace") if found >= 0 else None


def _load(path: Path, gpu_layers: int | None, interrupted: threading.Event) -> Any:
    params = llama.llama_model_default_params()
    params.n_gpu_layers = -1 if gpu_layers is None else gpu_layers
    params.progress_callback = llama.llama_progress_callback(lambda *_: not interrupted.is_set())
    model = llama.llama_model_load_from_file(os.fsencode(path), params)
    if not model:
        raise BanisterError(logged_error())
    return model
