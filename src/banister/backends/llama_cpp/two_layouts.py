"""Q4_K weights in two layouts at once, each for the passes that it runs faster.

llama.cpp repacks such weights as it loads them. With AVX-512 VNNI, that makes a few tokens faster,
but a large pass half as fast as on the file's own layout. A context is tied to one layout, so there
are two, and the cells that a pass fills in one are copied to the other.
"""

from collections.abc import Sequence
from pathlib import Path

import llama_cpp as llama
import numpy as np
from numpy.typing import NDArray

from banister.backends.llama_cpp.machine import usable_memory
from banister.backends.llama_cpp.session import Entry, Session
from banister.backends.llama_cpp.weights import Weights

_Q4_K = llama.LLAMA_FTYPE_MOSTLY_Q4_K_S, llama.LLAMA_FTYPE_MOSTLY_Q4_K_M
# The repacked kernels are the faster up to 8 tokens, and for exactly one of their blocks of 16.
_REPACKED_SIZES = {*range(9), 16}
# The second layout is only for a model that takes no more than this share of memory.
_MEMORY_SHARE = 0.25


def load_layouts(path: Path, gpu_layers: int) -> list[Weights]:
    """The repacked weights, and where it pays, the plain ones too."""
    features = llama.llama_print_system_info()
    if not gpu_layers and b"AVX512_VNNI = 1" in features and b"AMX" not in features:
        plain = Weights(path, 0, use_extra_bufts=False)
        if (
            llama.llama_model_ftype(plain.model) in _Q4_K
            and llama.llama_model_size(plain.model) <= _MEMORY_SHARE * usable_memory()
            # Of these networks, a range of cells cannot be saved by itself.
            and not (plain.is_recurrent or plain.has_window)
            and not llama.llama_model_is_diffusion(plain.model)
        ):
            return [Weights(path, 0, load_mode=llama.LLAMA_LOAD_MODE_NONE), plain]
        del plain
    return [Weights(path, gpu_layers)]


class TwoLayouts:
    """Stands in for one `Session`."""

    def __init__(self, layouts: list[Weights], threads: int, cells: int, sequences: int) -> None:
        self._spare = sequences
        self._sessions = [Session(weights, threads, cells, sequences + 1) for weights in layouts]

    @property
    def cells(self) -> int:
        return min(session.cells for session in self._sessions)

    def close(self) -> None:
        for session in self._sessions:
            session.close()

    def resize(self, cells: int) -> bool:
        return all(session.resize(cells) for session in self._sessions)

    def copy(self, source: int, target: int, end: int) -> None:
        for session in self._sessions:
            session.copy(source, target, end)

    def truncate(self, sequence: int, length: int) -> None:
        for session in self._sessions:
            session.truncate(sequence, length)

    def clear(self) -> None:
        for session in self._sessions:
            session.clear()

    def bytes_in_use(self) -> int:
        return sum(session.bytes_in_use() for session in self._sessions)

    def read(self, entries: Sequence[Entry]) -> list[NDArray[np.float32]]:
        reader, other = self._sessions[:: 1 if len(entries) in _REPACKED_SIZES else -1]
        logits = reader.read(entries)
        # Tokens with the same sequences are a run between two forks of the tree.
        runs: dict[tuple[int, ...], list[int]] = {}
        for entry in entries:
            runs.setdefault(tuple(entry.sequences), []).append(entry.position)
        for sequences, positions in runs.items():
            start, end = positions[0], positions[-1] + 1
            reader.copy(sequences[0], self._spare, end, start)
            other.restore(self._spare, reader.save(self._spare))
            for sequence in sequences:
                other.copy(self._spare, sequence, end, start)
            self.truncate(self._spare, 0)
        return logits
