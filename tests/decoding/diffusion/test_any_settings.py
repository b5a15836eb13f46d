"""Random mixtures of constraints, conventions and options, judged by brute force."""

import itertools
import random
import re
from collections import defaultdict
from dataclasses import dataclass, replace

import pytest

from banister import Grammar, LimitExceeded, Model, Unsatisfiable, all_of
from banister.decoding.diffusion.decoder import DiffusionDecoder
from banister.decoding.diffusion.denoiser import Conventions
from banister.decoding.diffusion.options import ORDERS
from banister.decoding.result import Added, Settled, Withdrawn
from benchmarks.common import toy_denoisers as toys
from benchmarks.common.toy_models import vocabulary_of

PIECES = ["a", "b", " ", "ab"]
VOCABULARY = vocabulary_of(PIECES)
PATTERNS = "(ab)+", "a*b*", "[ab]*a[ab]", "b?", "(a|bb)* a", "a{4}", "( ?b){2,3}", "[^b]*b[^b]*"
GRAMMARS = {pattern: Grammar.from_regex(pattern) for pattern in PATTERNS}


@dataclass
class Avoids:
    part: str

    def can_continue(self, prefix):
        return self.part not in prefix

    accepts = can_continue


@dataclass
class EvenLength:
    """A late rule, in the form that `Rules.check` takes."""

    def __call__(self, text):
        return "an odd length" if len(text) % 2 else None


LATE = {key: Grammar(replace(each.rules, check=EvenLength())) for key, each in GRAMMARS.items()}


def random_model(rng):
    conventions = Conventions(
        block_length=rng.choice([None, 2]),
        pace=rng.choice(["even", "linear", "entropy"]),
        redraws=rng.random() < 0.2,
        writes_ends=rng.random() < 0.7,
    )
    hostile = toys.hostile(
        rng.choice(["noise", "ends", "blanks", "nan"]), VOCABULARY, rng.randrange(99)
    )
    return Model(DiffusionDecoder(hostile.decoder.denoiser, hostile.prompter, conventions))


def texts_that_fit(fragments, length):
    fills = {
        "".join(each) for n in range(length + 1) for each in itertools.product(PIECES, repeat=n)
    }
    for chosen in itertools.product(fills, repeat=len(fragments) - 1):
        yield "".join(map(str.__add__, fragments, [*chosen, ""]))


def try_settings(seed):
    rng = random.Random(seed)
    pattern, late = rng.choice([None, *PATTERNS]), rng.random() < 0.2
    rule = Avoids(rng.choice(["aa", "ba", " "])) if rng.random() < 0.3 else None
    check = (lambda text: text.count("a") % 3 == 1) if rng.random() < 0.3 else None
    fragments = [rng.choice(["", "", "a", "b"]) for _ in range(rng.choice([2, 2, 3]))]
    infilling = len(fragments) > 2 or rng.random() < 0.3
    fragments[-1] *= infilling
    length = rng.randint(0, 6 - 4 * (len(fragments) - 2) - infilling * (len(fragments) == 2) * 2)

    def is_valid(text):
        in_grammar = not pattern or (re.fullmatch(pattern, text) and not (late and len(text) % 2))
        return in_grammar and (not rule or rule.accepts(text)) and (not check or check(text))

    options = {
        "max_tokens": length,
        "steps": rng.choice([None, 1, 2]),
        "order": rng.choice(ORDERS),
        "temperature": rng.choice([0, 1]),
        "method": rng.choice(["adaptive", "adaptive", "joint", "splice"]),
        "max_passes": rng.choice([None, None, None, 3]),
    }
    options |= {"fragments": fragments} if infilling else {"prefix": fragments[0]}
    constraint = all_of((LATE if late else GRAMMARS).get(pattern), rule)
    try:
        events = list(random_model(rng).stream([], constraint, check=check, seed=seed, **options))
    except Unsatisfiable:
        assert not any(map(is_valid, texts_that_fit(fragments, length)))
        return "unsatisfiable"
    except LimitExceeded:
        assert rule or check or late
        solvable = any(map(is_valid, texts_that_fit(fragments, length)))
        return "missed" if solvable and not options["max_passes"] else "gave up"
    result = events[-1].result
    assert is_valid(result.text)
    assert len(result.tokens) <= length * (len(fragments) - 1)
    assert result.passes <= (options["max_passes"] or result.passes)
    fills = result.fills if infilling else [VOCABULARY.spell(result.tokens).decode()]
    assert result.text == "".join(map(str.__add__, fragments, [*fills, ""]))
    shown, settled = defaultdict(str), defaultdict(str)
    for event in events:
        if isinstance(event, Added | Settled):
            (shown if isinstance(event, Added) else settled)[event.hole] += event.text
        elif isinstance(event, Withdrawn):
            shown[event.hole] = shown[event.hole].removesuffix(event.text)
    for hole, text in enumerate(fills if infilling else [result.text]):
        assert shown[hole] == settled[hole] == text
    return "valid"


@pytest.mark.parametrize("start", range(0, 600, 200))
def test_a_result_is_valid_and_an_error_is_true(start):
    outcomes = [try_settings(seed) for seed in range(start, start + 200)]
    assert outcomes.count("valid") > 80
    assert outcomes.count("missed") <= 3
