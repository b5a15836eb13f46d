"""Fillings of SMILES close their rings, though the grammar alone does not pair them."""

import random

import pytest

from banister import Grammar, Vocabulary
from benchmarks.conformance.languages import cut_holes
from benchmarks.conformance.parsers import smiles_error

MOLECULES = ["CN1CCC23c4c5ccc(O)c4OC2C(O)C=CC3C1C5", "C12C3C4C1C5C2C3C45", "c1cc2[nH]ccc2cc1Cl"]
END = 256
BYTES = Vocabulary([bytes([byte]) for byte in range(256)] + [None], [END])


@pytest.fixture
def smiles():
    return Grammar.builtin("smiles")


@pytest.mark.parametrize("molecule", MOLECULES)
def test_holes(smiles, molecule):
    for seed in range(30):
        fragments = cut_holes(molecule, 1 + seed % 6, random.Random(seed))
        fills = smiles.complete(fragments)
        assert not smiles_error("".join(map(str.__add__, fragments, [*fills, ""])))


@pytest.mark.parametrize("molecule", MOLECULES)
def test_canvases(smiles, molecule):
    for seed in range(10):
        rng = random.Random(seed)
        slots = [None if rng.random() < 0.3 else byte for byte in molecule.encode()]
        tokens = smiles.canvas(BYTES, slots).finish()
        assert not smiles_error(bytes(token for token in tokens if token != END).decode())


def test_an_ending_within_a_tight_budget(smiles):
    matcher = smiles.matcher(BYTES)
    assert matcher.advance_bytes(b"C1CC2CC7CCC")
    assert sorted(matcher.closing(3)) == sorted(b"127")


@pytest.mark.parametrize("start", ["C11", "CC1C1C(", "C12CC12[N"])
def test_a_ring_that_was_closed_wrongly_leaves_no_ending(smiles, start):
    matcher = smiles.matcher(BYTES)
    assert matcher.advance_bytes(start.encode())
    assert matcher.closing() is None and smiles.complete([start, "C"]) is None


def test_the_closing_of_a_hole(smiles):
    infiller = smiles.infiller(BYTES, ["C1CC2CCC", "O"], max_tokens=4)
    assert all(map(infiller.advance, infiller.closing()))
    assert infiller.close()
