"""A check that anyone can run on their own back end and tokenizer."""

import random
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from banister.decoding.causal.backend import EMPTY, Backend, Contexts, Query
from banister.decoding.causal.rows import Row
from banister.decoding.sampling import Sampling, log_sum
from banister.decoding.tokenizer import Tokenizer
from banister.engine.masks.token_sets import TokenSet
from banister.engine.vocabulary import Vocabulary
from banister.errors import BanisterError

_PATIENCE = 8
_TEXTS = "Hello, world.", '{"a": [1, 2.5]}', "if x:\n    return y\n"


def check_backend(
    backend: Backend,
    vocabulary: Vocabulary,
    tokenizer: Tokenizer | None = None,
    *,
    tolerance: float = 1e-3,
) -> None:
    """Raises `BanisterError` at the first broken promise. Nothing else may use `backend` meanwhile.

    Calls share passes, fork, go back, and end. Each row must then agree with a fresh read of its
    tokens, to a total variation of `tolerance`; a quantised network needs a looser one.
    """
    rng, size = random.Random(0), len(vocabulary)
    words = [token for token, data in enumerate(vocabulary.tokens) if data]
    prompt = [*backend.start, *rng.choices(words, k=4)]
    calls = [Contexts() for _ in range(3)]
    seen = [[call.extend(EMPTY, prompt + rng.choices(words, k=2))] for call in calls]
    kept: list[tuple[list[int], Sampling, Row]] = []
    for step in range(6):
        queries = []
        for call, known, temperature in zip(calls, seen, (1.0, 1.0, 0.7), strict=True):
            for _ in range(min(3, backend.width)):
                known.append(call.extend(rng.choice(known), rng.choices(words, k=1 + step % 2)))
            wanted = list(dict.fromkeys(known[-min(3, backend.width) :]))
            settled = wanted[0] if step == 3 else known[0]
            sure = [1.0] * (len(wanted) - 1)
            queries.append(Query(call, wanted, Sampling(temperature), settled, sure))
        queries = queries[step % 3 :]
        answers = _rows(backend, queries)
        _require(len(answers) == len(queries), "rows must answer each query")
        for (call, asked, sampling, *_), rows in zip(queries, answers, strict=True):
            _require(1 <= len(rows) <= len(asked), "rows must give each query its first row")
            kept += zip(map(call.tokens, asked), [sampling] * len(rows), rows, strict=False)
    for call in calls:
        backend.release(call)
    for (tokens, sampling, row), chances in [(each, _chances(each[2])) for each in kept]:
        call = Contexts()
        [[fresh]] = _rows(backend, [Query(call, [call.extend(EMPTY, tokens)])])
        backend.release(call)
        _require(row.size == size, f"a row must cover the {size} tokens, not {row.size}")
        expected = _chances(fresh) ** (1 / sampling.temperature)
        distance = abs(chances - expected / expected.sum()).sum() / 2
        _require(
            distance <= tolerance,
            f"the row of {tokens} at temperature {sampling.temperature} differs from a fresh read "
            f"by a total variation of {distance:.2g}",
        )
        _check_listing(row, rng.sample(words, (len(words) + 1) // 2))
    _require(min(backend.cost(1), backend.cost(backend.width)) > 0, "a pass must cost something")
    for text in _TEXTS if tokenizer else ():
        assert tokenizer is not None
        spelled = vocabulary.spell(tokenizer.encode(text, special=False))
        # SentencePiece puts a blank before a text.
        _require(spelled.lstrip() == text.encode(), f"the tokens of {text!r} spell {spelled!r}")


def _rows(backend: Backend, queries: list[Query]) -> list[list[Row]]:
    """A query that is told to wait is asked again."""
    answers = backend.rows(queries)
    for _ in range(_PATIENCE):
        for index, rows in enumerate(answers[: len(queries)]):
            answers[index] = rows or backend.rows([queries[index]])[0]
    return answers


def _chances(row: Row) -> NDArray[np.float64]:
    chances = np.exp(row.logprobs(range(row.size)))
    _require(abs(chances.sum() - 1) < 1e-3, f"a row's probabilities sum to {chances.sum():.4g}")
    return chances


def _check_listing(row: Row, tokens: Sequence[int]) -> None:
    allowed = TokenSet(row.size)
    allowed.add(tokens)
    listing, logprobs = row.top(allowed, 3), sorted(row.logprobs(tokens), reverse=True)
    count = len(listing.tokens)
    _require(
        set(listing.tokens) <= set(tokens) and np.allclose(listing.logprobs, logprobs[:count]),
        "top must list the likeliest allowed tokens, in order",
    )
    _require(
        np.isclose(listing.rest, log_sum(logprobs[count:]), atol=1e-3),
        "top must give the mass of the allowed tokens that it does not list",
    )


def _require(holds: object, promise: str) -> None:
    if not holds:
        raise BanisterError(f"the back end fails its check: {promise}")
