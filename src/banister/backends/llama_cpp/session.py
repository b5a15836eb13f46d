"""A llama.cpp context: the memory of the sequences, and the passes over it."""

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import llama_cpp as llama
import numpy as np
from numpy.typing import NDArray

from banister.backends.llama_cpp.weights import Weights, logged_error
from banister.errors import BanisterError

BATCH = 512


class Entry(NamedTuple):
    """One token of a pass. It attends to the earlier positions of its sequences."""

    token: int
    position: int
    sequences: Sequence[int]
    wants_row: bool


class Session:
    """One thread at a time may use it."""

    def __init__(self, weights: Weights, threads: int, cells: int, sequences: int) -> None:
        self._weights = weights
        self._params = params = llama.llama_context_default_params()
        params.n_threads = params.n_threads_batch = threads
        params.n_batch = params.n_ubatch = BATCH
        params.kv_unified = params.swa_full = True
        # Even in a full-size cache, llama.cpp overwrites a cell that has left the sliding window
        # of its only sequence. A backtrack may need it, so there each sequence has a double.
        self._copies = 2 if llama.llama_model_n_swa(weights.model) > 0 else 1
        params.n_seq_max = params.n_outputs_max = sequences * self._copies
        self.most_rows = sequences
        if llama.llama_model_ftype(weights.model) == llama.LLAMA_FTYPE_ALL_F32:
            # Such a file is there to be exact, and flash attention works in half precision.
            params.type_k = params.type_v = llama.GGML_TYPE_F32
            params.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_DISABLED
        self._context: Any = None
        self._open(cells)

    def close(self) -> None:
        if self._context:
            llama.llama_batch_ext_free(self._batch)
            llama.llama_free(self._context)
            self._context = None

    def resize(self, cells: int) -> None:
        """Keeps the sequences. If this raises, they are lost and the size is as before."""
        size = llama.llama_state_get_size(self._context)
        state = (ctypes.c_uint8 * size)()
        llama.llama_state_get_data(self._context, state, size)
        self.close()
        try:
            self._open(cells)
        except BanisterError:
            self._open(self.cells)
            raise
        if not llama.llama_state_set_data(self._context, state, size):
            raise BanisterError(f"llama.cpp cannot move its cache: {logged_error()}")

    def copy(self, source: int, target: int, length: int) -> None:
        """`target`, which is empty, shares the first cells of `source`."""
        for each in self._ids([target]):
            llama.llama_memory_seq_cp(self._memory, source * self._copies, each, 0, length)

    def truncate(self, sequence: int, length: int) -> None:
        for each in self._ids([sequence]):
            llama.llama_memory_seq_rm(self._memory, each, length, -1)

    def clear(self) -> None:
        llama.llama_memory_clear(self._memory, False)

    def length(self, sequence: int) -> int:
        return llama.llama_memory_seq_pos_max(self._memory, sequence * self._copies) + 1

    def state_bytes(self) -> int:
        return llama.llama_state_get_size(self._context)

    def read(self, entries: Sequence[Entry]) -> list[NDArray[np.float32]]:
        """One pass; the logits of the entries that want them."""
        batch, position = self._batch, llama.llama_pos()
        llama.llama_batch_ext_clear(batch)
        for index, entry in enumerate(entries):
            first, *others = self._ids(entry.sequences)
            if llama.llama_batch_ext_add_token(batch, first, entry.token) != index:
                raise BanisterError(f"llama.cpp refuses token {entry.token}: {logged_error()}")
            for other in others:
                llama.llama_batch_ext_add_seq(batch, index, other)
            position.value = entry.position
            llama.llama_batch_ext_set_pos(batch, index, ctypes.byref(position))
            if entry.wants_row:
                llama.llama_batch_ext_set_output_logits(batch, index, True)
        if llama.llama_process(self._context, llama.LLAMA_PROCESS_TYPE_DECODE, batch):
            raise BanisterError(f"llama.cpp failed in a pass: {logged_error()}")
        return [self._logits(index) for index, entry in enumerate(entries) if entry.wants_row]

    def _logits(self, index: int) -> NDArray[np.float32]:
        logits = np.empty(self._weights.size, np.float32)
        source = llama.llama_get_logits_ith(self._context, index)
        ctypes.memmove(logits.ctypes.data, source, logits.nbytes)
        return logits

    def _ids(self, sequences: Iterable[int]) -> list[int]:
        return [each * self._copies + copy for each in sequences for copy in range(self._copies)]

    def _open(self, cells: int) -> None:
        self._params.n_ctx = max(cells, BATCH)
        self._context = llama.llama_init_from_model(self._weights.model, self._params)
        if not self._context:
            raise BanisterError(
                f"llama.cpp cannot make a cache of {cells} tokens ({logged_error()}); "
                "lower context_length or gpu_layers"
            )
        self.cells = cells
        self._memory: Any = llama.llama_get_memory(self._context)
        self._batch: Any = llama.llama_batch_ext_init(self._context)
