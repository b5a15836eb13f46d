"""Passes replayed as CUDA graphs. A short pass takes longer to launch from Python than to run."""

from collections.abc import Callable, Sequence

import torch

from banister.backends.transformers.paged.attention import Shape
from banister.errors import BanisterError

Forward = Callable[[Shape, Sequence[torch.Tensor]], torch.Tensor]
Replay = Callable[[], None]

MOST_TOKENS = 512
"""A longer pass is bound by its arithmetic, which padding would add to."""
_LEAST = Shape(tokens=32, rows=32, calls=1, queries=32, keys=512)


def rounded(shape: Shape) -> Shape:
    """One of the few shapes that are captured."""
    sizes = shape._replace(rows=shape.tokens)
    return Shape(*map(max, (1 << (size - 1).bit_length() for size in sizes), _LEAST))


class Recorder:
    """Captures work on one GPU. The graphs share their working memory, since one runs at a time."""

    def __init__(self, device: torch.device) -> None:
        if device.type != "cuda":
            raise BanisterError(f"paged='graphs' needs a CUDA GPU, and the network is on {device}")
        self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self._memory = torch.cuda.graph_pool_handle()

    def record(self, work: Callable[[], None]) -> Replay:
        """`work` runs once beforehand, so that cuBLAS can set itself up for this thread."""
        stream, graph = self._stream, torch.cuda.CUDAGraph()
        # The outer context brings back the caller's stream if the capture fails.
        with torch.cuda.device(stream.device), torch.cuda.stream(stream):
            torch.cuda.synchronize()
            work()
            # Other threads go on asking about their rows meanwhile.
            with torch.cuda.graph(graph, self._memory, stream, capture_error_mode="thread_local"):
                work()
        return graph.replay


class Graphs:
    """A graph for each shape so far. They hold addresses: if a tensor moves, all must go."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._recorder = device, Recorder(device)
        self._graphs: dict[Shape, tuple[list[torch.Tensor], Replay]] = {}
        self._logits: torch.Tensor | None = None

    def run(self, forward: Forward, shape: Shape, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        """What `forward` gives. It must be the same function each time, and safe to repeat."""
        if shape not in self._graphs:
            own = [each.to(self._device, copy=True) for each in inputs]
            self._graphs[shape] = own, self._recorder.record(lambda: self._put(forward(shape, own)))
        buffers, replay = self._graphs[shape]
        for buffer, each in zip(buffers, inputs, strict=True):
            buffer.copy_(each)
        replay()
        assert self._logits is not None
        return self._logits[: shape.rows].clone()

    def _put(self, logits: torch.Tensor) -> None:
        """All graphs write to one tensor, so that none holds logits of its own."""
        if self._logits is None:
            self._logits = logits.new_empty(MOST_TOKENS, logits.shape[1])
        self._logits[: len(logits)] = logits
