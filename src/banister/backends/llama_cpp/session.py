"""A llama.cpp context: the memory of the sequences, and the passes over it."""

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import llama_cpp as llama
import numpy as np
from numpy.typing import NDArray

from banister.backends.llama_cpp.weights import OutOfMemory, Weights, failure

# The most tokens in a left-to-right pass, and the most rows.
BATCH = 512
ROWS = 192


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
        params.kv_unified = params.swa_full = True
        # Even in a full-size cache, llama.cpp overwrites a cell that has left the sliding window
        # of its only sequence. A backtrack may need it, so there each sequence has a double.
        self._copies = 2 if weights.has_window else 1
        params.n_seq_max = sequences * self._copies
        if weights.is_f32:
            # Such a file is there to be exact, and flash attention works in half precision.
            params.type_k = params.type_v = llama.GGML_TYPE_F32
            params.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_DISABLED
        self._context: Any = None
        self._open(cells)

    def close(self) -> None:
        self._free()

    def resize(self, cells: int) -> bool:
        """Keeps the sequences. False, with the size as before, if there is not enough memory."""
        state = (ctypes.c_uint8 * llama.llama_state_get_size(self._context))()
        llama.llama_state_get_data(self._context, state, len(state))
        self._free()
        try:
            self._open(cells)
        except OutOfMemory:
            self._open(self.cells)
        if not llama.llama_state_set_data(self._context, state, len(state)):
            raise failure()
        return self.cells == cells

    def copy(self, source: int, target: int, end: int, start: int = 0) -> None:
        """Lets `target` share some cells of `source`."""
        for each in self._ids([target]):
            llama.llama_memory_seq_cp(self._memory, source * self._copies, each, start, end)

    def save(self, sequence: int) -> "ctypes.Array[ctypes.c_uint8]":
        size: int = llama.llama_state_seq_get_size(self._context, sequence)
        state = (ctypes.c_uint8 * size)()
        llama.llama_state_seq_get_data(self._context, state, len(state), sequence)
        return state

    def restore(self, sequence: int, state: "ctypes.Array[ctypes.c_uint8]") -> None:
        if not llama.llama_state_seq_set_data(self._context, state, len(state), sequence):
            raise failure()

    def truncate(self, sequence: int, length: int) -> None:
        for each in self._ids([sequence]):
            llama.llama_memory_seq_rm(self._memory, each, length, -1)

    def clear(self) -> None:
        llama.llama_memory_clear(self._memory, False)

    def bytes_in_use(self) -> int:
        return int(llama.llama_state_get_size(self._context))

    def read(self, entries: Sequence[Entry]) -> list[NDArray[np.float32]]:
        """One pass; the logits of the entries that want them."""
        batch, position = self._batch, llama.llama_pos()
        llama.llama_batch_ext_clear(batch)
        for index, entry in enumerate(entries):
            first, *others = self._ids(entry.sequences)
            if llama.llama_batch_ext_add_token(batch, first, entry.token) != index:
                raise ValueError(f"llama.cpp refuses {entry}")
            for other in others:
                llama.llama_batch_ext_add_seq(batch, index, other)
            position.value = entry.position
            llama.llama_batch_ext_set_pos(batch, index, ctypes.byref(position))
            if entry.wants_row:
                llama.llama_batch_ext_set_output_logits(batch, index, True)
        if llama.llama_process(self._context, llama.LLAMA_PROCESS_TYPE_DECODE, batch):
            raise failure()
        return [self._logits(index) for index, entry in enumerate(entries) if entry.wants_row]

    def _logits(self, index: int) -> NDArray[np.float32]:
        logits = np.empty(self._weights.size, np.float32)
        source = llama.llama_get_logits_ith(self._context, index)
        ctypes.memmove(logits.ctypes.data, source, logits.nbytes)
        return logits

    def _ids(self, sequences: Iterable[int]) -> list[int]:
        return [each * self._copies + copy for each in sequences for copy in range(self._copies)]

    def _open(self, cells: int) -> None:
        params, model = self._params, self._weights.model
        params.n_ctx = max(cells, BATCH)
        # A diffusion model must have all its tokens in one pass.
        whole = llama.llama_model_is_diffusion(model)
        params.n_batch = params.n_ubatch = params.n_ctx if whole else BATCH
        params.n_outputs_max = 0 if whole else max(ROWS, params.n_seq_max)
        self._context = llama.llama_init_from_model(model, params)
        if not self._context:
            raise failure()
        self._memory: Any = llama.llama_get_memory(self._context)
        self._batch: Any = llama.llama_batch_ext_init(self._context)
        self.cells = cells
        if not (whole or (self._memory and llama.llama_get_causal_attn(self._context))):
            self._free()
            raise self._weights.unsuited()

    def _free(self) -> None:
        if self._context:
            llama.llama_batch_ext_free(self._batch)
            llama.llama_free(self._context)
            self._context = None
