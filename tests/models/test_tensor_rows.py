"""Rows on the device and on the host, against plain arithmetic."""

import numpy as np
import pytest
import torch

from banister.decoding.rows import ArrayRow, Shaping
from banister.models.tensor_rows import TensorRow

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
KINDS = [
    lambda logits, shaping: ArrayRow(logits.copy(), shaping),
    lambda logits, shaping: TensorRow(torch.tensor(logits, device=DEVICE), shaping),
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("temperature", [1.0, 0.5])
def test_listings_and_draws(kind, temperature):
    rng = np.random.default_rng(0)
    logits = rng.standard_normal(520).astype(np.float32)
    logits[[3, 4, 510]] = np.nan, -np.inf, 99
    allowed = rng.random(500) < 0.5
    allowed[3:5] = True
    odds = np.nan_to_num(np.exp(logits[:500].astype(float) / temperature))
    masses = odds / odds.sum() * allowed
    row = kind(logits, Shaping(500, temperature))
    assert row.likeliest == odds.argmax()
    tokens, logprobs, rest = row.top(allowed, 5)
    assert tokens == np.argsort(-masses)[:5].tolist()
    assert np.exp(logprobs) == pytest.approx(masses[tokens], rel=1e-4)
    assert np.exp(rest) == pytest.approx(masses.sum() - masses[tokens].sum(), rel=1e-4)
    for uniform in 0.0, 0.3, 0.9999999:
        [token], _, rest = row.draw(allowed, uniform)
        assert token == np.searchsorted(masses.cumsum(), uniform * masses.sum(), "right")
        assert np.exp(rest) == pytest.approx(masses.sum() - masses[token], rel=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_truncation(kind):
    logits = np.log(np.array([0.05, 0.5, 0.15, 0.3], np.float32))
    for shaping, expected in [
        (Shaping(4, top_k=2), [0, 0.625, 0, 0.375]),
        (Shaping(4, top_p=0.4), [0, 1, 0, 0]),
        (Shaping(4, top_k=3, top_p=0.82), [0, 0.625, 0, 0.375]),
    ]:
        assert np.exp(kind(logits, shaping).logprobs(range(4))) == pytest.approx(expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_row_with_nothing_possible(kind, value):
    row = kind(np.full(4, value, np.float32), Shaping(4, 0.7))
    assert row.top(np.ones(4, bool), 2) == row.draw(np.ones(4, bool), 0.5) == ([], [], -np.inf)
