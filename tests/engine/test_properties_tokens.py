"""Masks, closings, infilling and canvases on random small grammars, against brute force."""

from itertools import product

import numpy as np
import pytest

from banister import LimitExceeded, Unsatisfiable
from tests.engine.random_rules import KINDS, cases

pytestmark = pytest.mark.parametrize("kind", KINDS)


def allowed(masker):
    mask = np.full(masker.vocabulary.mask_words, -1, np.int32)
    masker.fill_mask(mask)
    return np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little")).tolist()


def walk(case, steps):
    """A matcher and its text along a random path, which now and then steps back."""
    matcher, path = case.grammar.matcher(case.vocabulary), []
    for _ in range(steps):
        yield matcher, case.vocabulary.spell(path)
        options = [token for token in allowed(matcher) if token != case.end]
        if options and case.random.random() < 0.85:
            path.append(case.random.choice(options))
            assert matcher.advance(path[-1]), case
        else:
            count = case.random.randint(0, len(path))
            matcher.rollback(count)
            del path[len(path) - count :]


def check_masks(case):
    tokens = case.vocabulary.tokens
    for matcher, text in walk(case, 5):
        expected = [id_ for id_ in case.text_tokens if case.completable(text + tokens[id_], b"")]
        assert np.flatnonzero(matcher.successors()).tolist() == expected, (case, text)
        expected = sorted(expected + [case.end] * case.valid(text))
        assert allowed(matcher) == expected, (case, text)
        assert list(filter(matcher.allows, range(len(tokens)))) == expected, (case, text)
        assert matcher.is_valid() == case.valid(text), (case, text)
        if forced := matcher.forced():
            for rest in map(case.vocabulary.spell, case.sequences(2)):
                assert rest.startswith(forced) or not case.valid(text + rest), (case, text, rest)


def check_closing(case):
    spell = case.vocabulary.spell
    for matcher, text in walk(case, 3):
        fewest = next((len(s) for s in case.sequences(3) if case.valid(text + spell(s))), 4)
        for budget in case.random.sample([0, 1, 2, 3, None], 5):
            try:
                tokens = matcher.closing(budget)
            except LimitExceeded:
                # Without a budget, a vocabulary that cannot spell any ending leaves it open.
                assert budget is None and fewest > 3, (case, text, budget)
                continue
            if tokens is None:
                assert fewest > (3 if budget is None else budget), (case, text, budget)
            else:
                assert budget is None or len(tokens) <= budget, (case, text, budget)
                assert set(tokens) <= set(case.text_tokens), (case, text, budget)
                assert case.valid(text + spell(tokens)), (case, text, budget)


def check_infiller(case):
    holes, budget = case.random.choice([(1, 0), (1, 2), (1, 3), (2, 1), (2, 1), (3, 1)])
    fragments = case.fragments(holes + 1, 2 if holes == 1 else 1)
    where = (case, fragments, budget)

    def text_of(fills):
        pieces = zip(fragments, [*fills, ()], strict=True)
        return b"".join(given.encode() + case.vocabulary.spell(fill) for given, fill in pieces)

    fitting = [f for f in product(case.sequences(budget), repeat=holes) if case.valid(text_of(f))]
    if not fitting:
        with pytest.raises(Unsatisfiable):
            case.grammar.infiller(case.vocabulary, fragments, budget)
        return
    infiller = case.grammar.infiller(case.vocabulary, fragments, budget)
    for hole in range(holes):
        written = ()
        while True:
            assert (infiller.hole, infiller.done) == (hole, False), where
            rests = {fills[hole][len(written) :] for fills in fitting}
            expected = sorted({rest[0] for rest in rests if rest})
            taken = [id_ for id_ in range(len(case.vocabulary)) if infiller.fork().advance(id_)]
            assert taken == expected, (*where, hole, written)
            assert set(expected) <= set(allowed(infiller)), (*where, hole, written)
            assert infiller.fork().close() == (() in rests), (*where, hole, written)
            assert tuple(infiller.closing()) in rests, (*where, hole, written)
            step = case.random.choice(sorted({rest[:1] for rest in rests}))
            if not step:
                break
            assert infiller.advance(*step), where
            written += step
            fitting = [fills for fills in fitting if fills[hole][: len(written)] == written]
        assert infiller.close(), where
        fitting = [fills for fills in fitting if fills[hole] == written]
    assert infiller.done, where


def check_unbounded_infiller(case):
    fragments = case.fragments(3)
    if not case.completable(*fragments):
        with pytest.raises(Unsatisfiable):
            case.grammar.infiller(every_byte(case), fragments)
        return
    vocabulary = every_byte(case)
    infiller, text = case.grammar.infiller(vocabulary, fragments), fragments[0].encode()
    for hole, fragment in enumerate(fragments[1:], 1):
        for token in case.random.choices(case.text_tokens, k=4):
            longer = text + vocabulary.tokens[token]
            fits = case.completable(longer, *fragments[hole:])
            assert infiller.advance(token) == fits, (case, fragments, longer)
            text = longer if fits else text
        closing = infiller.closing()
        assert all(map(infiller.advance, closing)) and infiller.close(), (case, fragments, text)
        text += vocabulary.spell(closing) + fragment.encode()
    assert case.valid(text), (case, fragments, text)


def every_byte(case):
    tokens = [*case.vocabulary.tokens, *(bytes([byte]) for byte in range(256))]
    return type(case.vocabulary)(tokens, [case.end])


def check_canvas(case):
    random, size = case.random, case.random.choice([1, 2, 3, 3, 3, 4])
    prefix, suffix = (text.encode() for text in random.choice([["", ""], case.fragments(2, 1)]))
    optional = size < 4 and random.random() < 0.3
    rows = [(*row, *[case.end] * (size - len(row))) for row in case.sequences(size)]
    if optional:
        rows = list(product([*case.text_tokens, case.end], repeat=size))
    rows = [row for row in rows if case.valid(prefix + case.vocabulary.spell(row) + suffix)]
    every_token = range(len(case.vocabulary))

    def fits(slots):
        return any(all(s in (None, t) for s, t in zip(slots, row, strict=True)) for row in rows)

    slots = [random.choice(every_token) if random.random() < 0.15 else None for _ in range(size)]
    if not fits(slots):
        with pytest.raises(Unsatisfiable):
            case.grammar.canvas(case.vocabulary, slots, prefix, suffix, optional)
        slots = [None] * size
        if not rows:
            return
    canvas = case.grammar.canvas(case.vocabulary, slots, prefix, suffix, optional)
    for _ in range(25):
        where = (case, prefix, suffix, optional, list(slots))
        positions = random.sample(range(size), min(size, random.choice([1, 1, 2])))
        tokens = {at: random.choice([*every_token, random.choice(rows)[at]]) for at in positions}
        changed = [tokens.get(at, slot) for at, slot in enumerate(slots)]
        if random.random() < 0.2:
            canvas.clear(positions[0])
            slots[positions[0]] = None
        else:
            placed = (
                canvas.place(*tokens.popitem()) if len(tokens) == 1 else canvas.place_all(tokens)
            )
            assert placed == fits(changed), (*where, changed)
            slots = changed if placed else slots
        assert canvas.slots == slots and not canvas.undecided, where
        row = canvas.finish()
        assert tuple(row) in rows, (*where, row)
        assert all(s in (None, t) for s, t in zip(slots, row, strict=True)), (*where, row)


@pytest.mark.parametrize(
    "check", [check_masks, check_closing, check_infiller, check_unbounded_infiller, check_canvas]
)
def test_against_brute_force(kind, check):
    for case in cases(kind, 10):
        check(case)
