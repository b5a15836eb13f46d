"""Back ends that users write, and the check that they can run on them."""

import threading
from collections import Counter

import numpy as np
import pytest

import banister
from banister import Backend, DenseRow, Grammar, Listing, Model, Row, Vocabulary

VOCABULARY = Vocabulary([b"a", b"b", b"c", b"ab", b"d", None], [5])


def logits_of(tokens):
    return np.random.default_rng([7, *tokens]).normal(size=6).astype(np.float32)


class Dense(Backend):
    width = 4

    def __init__(self):
        self.live = set()

    def rows(self, queries):
        self.live |= {query.contexts for query in queries}
        return [
            [self.row(query.contexts.tokens(each), query.sampling) for each in query.wanted]
            for query in queries
        ]

    def row(self, tokens, sampling):
        return DenseRow(lambda: logits_of(tokens), 6, sampling)

    def release(self, contexts):
        self.live.discard(contexts)


class LikeliestTwo(Row):
    size = 6

    def __init__(self, logits):
        self.logs = logits.astype(float) - np.logaddexp.reduce(logits.astype(float))

    def top(self, allowed, count):
        tokens = [int(token) for token in np.argsort(-self.logs) if token in allowed]
        listed, others = tokens[: min(2, count)], tokens[min(2, count) :]
        return Listing(listed, self.logs[listed].tolist(), np.logaddexp.reduce(self.logs[others]))


class Sparse(Dense):
    def row(self, tokens, sampling):
        return LikeliestTwo(logits_of(tokens) / sampling.temperature)


@pytest.mark.parametrize("kind", [Dense, Sparse])
def test_a_sound_back_end_passes_and_draws_follow_the_model(kind):
    banister.check_backend(kind(), VOCABULARY)
    answers = ["ab", "ca", "d", "bb", "cd"]
    expected = Model.from_causal(logits_of, VOCABULARY).rank([], answers)
    model = Model.from_backend(kind(), VOCABULARY)
    assert model.rank([], answers) == pytest.approx(expected, abs=1e-5)
    grammar = Grammar.from_choices(answers)
    draws = Counter(model.sample([], grammar, seed=seed)[0].text for seed in range(1500))
    assert sum(abs(draws[each] / 1500 - expected[each]) for each in answers) / 2 < 0.04


class ForgetsToGoBack(Dense):
    def rows(self, queries):
        for query in queries:
            query.contexts.cache = [*(query.contexts.cache or []), query.wanted[0]]
        return [
            [self.row(query.contexts.cache, query.sampling)] * len(query.wanted)
            for query in queries
        ]


class IgnoresTemperature(Dense):
    def row(self, tokens, sampling):
        return super().row(tokens, banister.Sampling())


class ReusesItsBuffer(Dense):
    buffer = np.zeros(6, np.float32)

    def row(self, tokens, sampling):
        self.buffer[:] = logits_of(tokens)
        return DenseRow(self.buffer.copy, 6, sampling)


class PadsWithMinusInfinity(Dense):
    class Cut(LikeliestTwo):
        def top(self, allowed, count):
            return super().top(allowed, count)._replace(rest=-np.inf)

    def row(self, tokens, sampling):
        return self.Cut(logits_of(tokens) / sampling.temperature)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (ForgetsToGoBack, "differs from a fresh read"),
        (IgnoresTemperature, "temperature 0.7"),
        (ReusesItsBuffer, "differs from a fresh read"),
        (PadsWithMinusInfinity, "mass of the allowed tokens"),
    ],
)
def test_the_check_finds_usual_faults(kind, message):
    with pytest.raises(banister.BanisterError, match=message):
        banister.check_backend(kind(), VOCABULARY)


def test_every_call_is_released_however_it_ends():
    backend = Dense()
    model, grammar = Model.from_backend(backend, VOCABULARY), Grammar.from_regex("[abc]{9}")
    threads = [threading.Thread(target=model.generate, args=([], grammar)) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    model.rank([], ["a", "b"])
    with pytest.raises(ZeroDivisionError):
        model.generate([], grammar, check=lambda text: 1 / 0)
    assert not backend.live
    stream = model.stream([], grammar)
    next(stream)
    assert backend.live
    stream.close()
    assert not backend.live


@pytest.mark.parametrize(("extra_row", "speculates"), [(0.01, True), (1.0, False)])
def test_speculation_follows_the_cost_of_rows(extra_row, speculates):
    backend = Dense()
    backend.cost = lambda rows: 1 + extra_row * (rows - 1)
    model, grammar = Model.from_backend(backend, VOCABULARY), Grammar.from_choices(["cdcdcdcd"])
    assert (model.generate([], grammar).passes < 9) == speculates
