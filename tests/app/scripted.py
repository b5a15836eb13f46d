"""Models with known behaviour, and a server to put them behind."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from banister import Model
from benchmarks.common.reciter import BYTES, END

SLIP = {"$schema": "https://json-schema.org/draft/2020-12/schema", "const": 1, "tpye": "string"}


def chooser(answers: dict[str, float], after: str = "?") -> Model:
    """Gives whole answers these probabilities, following a prompt that ends in `after`."""

    def next_logprobs(tokens: list[int]) -> np.ndarray:
        written = BYTES.spell(tokens).partition(after.encode())[2].lstrip(b"\n")
        weights = np.full(len(BYTES), 1e-12)
        for answer, weight in answers.items():
            if answer.encode().startswith(written):
                weights[[*answer.encode(), END][len(written)]] += weight
        return np.log(weights / weights.sum())

    return Model.from_causal(next_logprobs, BYTES)


def uniform(on_pass: Callable[[bytes], object] = lambda text: None) -> Model:
    def next_logprobs(tokens: list[int]) -> np.ndarray:
        on_pass(BYTES.spell(tokens))
        return np.full(len(BYTES), -np.log(len(BYTES)))

    return Model.from_causal(next_logprobs, BYTES)


def noisy_denoiser() -> Model:
    def logprobs(tokens: list[int | None]) -> np.ndarray:
        logits = np.random.default_rng(tokens.count(None)).normal(size=(len(tokens), len(BYTES)))
        return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)

    return Model.from_denoiser(logprobs, BYTES)


def wait_until(condition: Callable[[], object]) -> None:
    """The bound only keeps a failure from hanging the run."""
    for _ in range(12_000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("the condition never held")


@contextmanager
def serving(model: Model, **settings) -> Iterator[str]:
    """The address of a real server on loopback."""
    from banister.app.server.application import address_of, create_server, listen
    from banister.app.server.settings import Settings

    chosen = Settings(**{"port": 0, "served_name": "test", "compile_timeout": 300, **settings})
    server = create_server(model, chosen)
    with listen(chosen) as listener:
        address = address_of(listener)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started or not thread.is_alive())
            assert server.started
            yield address
        finally:
            server.should_exit = True
            thread.join()
