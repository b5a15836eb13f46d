"""Rows of logits, against plain arithmetic in float64."""

import numpy as np
import pytest

from banister.decoding.causal.rows import DenseRow
from banister.decoding.sampling import Sampling
from banister.engine.masks.token_sets import TokenSet


def row_of(logits, sampling, size=None):
    return DenseRow(logits.copy, size or len(logits), sampling)


@pytest.mark.parametrize("temperature", [1.0, 0.5])
def test_listings_and_draws(temperature):
    rng = np.random.default_rng(0)
    logits = rng.standard_normal(520).astype(np.float32)
    logits[[3, 4, 510]] = np.nan, -np.inf, 99
    allowed = rng.random(500) < 0.5
    allowed[3:5] = True
    odds = np.nan_to_num(np.exp(logits[:500].astype(float) / temperature))
    masses = odds / odds.sum() * allowed
    row = row_of(logits, Sampling(temperature), 500)
    assert row.likeliest == odds.argmax()
    tokens, logprobs, rest = row.top(TokenSet.from_flags(allowed), 5)
    assert tokens == np.argsort(-masses)[:5].tolist()
    assert np.exp(logprobs) == pytest.approx(masses[tokens], rel=1e-4)
    assert np.exp(rest) == pytest.approx(masses.sum() - masses[tokens].sum(), rel=1e-4)
    for uniform in 0.0, 0.3, 0.9999999:
        [token], _, rest = row.draw(TokenSet.from_flags(allowed), uniform)
        assert token == np.searchsorted(masses.cumsum(), uniform * masses.sum(), "right")
        assert np.exp(rest) == pytest.approx(masses.sum() - masses[token], rel=1e-4)


def test_truncation():
    logits = np.log(np.array([0.05, 0.5, 0.15, 0.3], np.float32))
    for sampling, expected in [
        (Sampling(top_k=2), [0, 0.625, 0, 0.375]),
        (Sampling(top_p=0.4), [0, 1, 0, 0]),
        (Sampling(top_k=3, top_p=0.82), [0, 0.625, 0, 0.375]),
    ]:
        assert np.exp(row_of(logits, sampling).logprobs(range(4))) == pytest.approx(expected)


def test_both_zeros_tie():
    row = row_of(np.array([-1, -0.0, 0.0, -0.0, 0.0], np.float32), Sampling())
    assert row.likeliest == 1
    assert row.top(TokenSet.from_flags(np.ones(5, bool)), 5).tokens == [1, 2, 3, 4, 0]


@pytest.mark.parametrize("temperature", [1e30, 1e300])
def test_truncation_at_a_huge_temperature(temperature):
    logits = np.array([1, 3, -np.inf, 2], np.float32)
    row = row_of(logits, Sampling(temperature, top_k=2))
    assert np.exp(row.logprobs(range(4))) == pytest.approx([0, 0.5, 0, 0.5])


def test_a_row_whose_logits_lie_apart():
    lines = np.random.default_rng(0).standard_normal((64, 2)).astype(np.float32)
    assert DenseRow(lambda: lines[:, 1], 64, Sampling()).likeliest == lines[:, 1].argmax()


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_row_with_nothing_possible(value):
    row = row_of(np.full(4, value, np.float32), Sampling(0.7))
    every = TokenSet.from_flags(np.ones(4, bool))
    assert row.top(every, 2) == row.draw(every, 0.5) == ([], [], -np.inf)


@pytest.mark.parametrize("seed", range(40))
def test_sums_are_exact_however_far_the_allowed_tokens_lie_below_the_peak(seed):
    rng = np.random.default_rng(seed)
    size, temperature = rng.choice([1, 31, 64, 1000]), rng.choice([1e-3, 0.7, 1, 50])
    logits = (rng.standard_normal(size) * rng.choice([0.1, 5, 300])).astype(np.float32)
    allowed = rng.random(size) < rng.choice([0.02, 0.5, 1])
    scores = logits.astype(float) / temperature
    scores -= np.logaddexp.reduce(scores)
    row, mask = row_of(logits, Sampling(temperature)), TokenSet.from_flags(allowed)
    assert len(mask) == allowed.sum() and (mask.flags() == allowed).all()
    for tokens, logprobs, rest in row.top(mask, 12), row.draw(mask, rng.random()):
        assert bool(tokens) == allowed.any() and allowed[tokens].all()
        assert logprobs == pytest.approx(scores[tokens], abs=1e-6)
        unlisted = np.delete(scores, tokens)[np.delete(allowed, tokens)]
        assert rest == pytest.approx(np.logaddexp.reduce(unlisted), abs=1e-6)
