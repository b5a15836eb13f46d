import asyncio
import threading

import pytest

from banister import BadArgument, Done, Grammar, Model
from banister.decoding.causal.backend import FunctionBackend
from benchmarks.common.toy_models import BYTES, random_rows, reciting


def test_async_calls_give_what_the_plain_ones_do():
    model, grammar = reciting("abcd"), Grammar.from_regex("[a-d]+")

    async def events():
        return [event async for event in model.astream([], grammar)]

    async def main():
        calls = model.agenerate([], grammar), model.ainfill(["a", "d"], grammar), events()
        return await asyncio.gather(*calls)

    plain = model.generate([], grammar), model.infill(["a", "d"], grammar)
    assert asyncio.run(main()) == [*plain, list(model.stream([], grammar))]
    with pytest.raises(BadArgument, match="temperature"):
        asyncio.run(model.agenerate([], temperature=-1))


class Gated(FunctionBackend):
    """Waits in its third pass until it is let go."""

    def __init__(self):
        super().__init__(random_rows(len(BYTES), 0), len(BYTES))
        self.passes = 0
        self.waiting, self.go, self.released = (threading.Event() for _ in range(3))

    def rows(self, queries):
        self.passes += 1
        if self.passes == 3:
            self.waiting.set()
            self.go.wait(30)
        return super().rows(queries)

    def release(self, contexts):
        self.released.set()


async def read_all(model, grammar):
    async for event in model.astream([], grammar):
        assert not isinstance(event, Done)


@pytest.mark.parametrize(
    "call",
    [
        lambda model, grammar: model.agenerate([], grammar),
        lambda model, grammar: model.ainfill(["a", ""], grammar),
        read_all,
    ],
)
def test_cancelling_the_task_stops_the_work(call):
    backend = Gated()

    async def main():
        model = Model.from_backend(backend, BYTES)
        task = asyncio.create_task(call(model, Grammar.from_regex("a{50}")))
        await asyncio.to_thread(backend.waiting.wait, 30)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    backend.go.set()
    assert backend.released.wait(30) and backend.passes == 3


def test_closing_a_stream_frees_its_cache():
    backend = Gated()
    backend.go.set()

    async def main():
        stream = Model.from_backend(backend, BYTES).astream([], min_tokens=50)
        await anext(stream)
        assert not backend.released.is_set()
        await stream.aclose()

    asyncio.run(main())
    assert backend.released.wait(30) and backend.passes < 50
