"""Seeded random rules and vocabularies, with slow answers to every question about them.

Set BANISTER_TEST_SEEDS, for instance to 1000-3000, to try other cases than the usual ones.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from random import Random

from banister import Grammar, Vocabulary
from banister.engine import regex as rx
from banister.engine.rules import Bag, Body, Call, Chain, Choice, Loop, Rules
from banister.grammar.gbnf import gbnf_rules
from benchmarks.papers.published_check import PublishedCheck
from tests import reference
from tests.grammar.random_grammars import random_gbnf, random_lark

KINDS = ["plain", "bags", "guards", "gbnf", "lark"]
COUNTS = [(0, None), (0, None), (1, None), (0, 1), (2, 2), (1, 3), (2, None)]
LETTER = rx.characters(((ord("a"), ord("b")), (ord("é"), ord("ê"))))


def seeds(usual: int) -> range:
    first, _, last = os.environ.get("BANISTER_TEST_SEEDS", f"0-{usual}").partition("-")
    return range(int(first), int(last))


def random_word(random: Random, alphabet: str, least: int, most: int) -> str:
    return "".join(random.choices(alphabet, k=random.randint(least, most)))


def random_regex(random: Random, depth: int) -> rx.Regex:
    def inner() -> rx.Regex:
        return random_regex(random, depth - 1)

    match depth and random.randrange(9):
        case 1 | 2:
            return rx.Concat([inner(), inner()])
        case 3:
            return rx.Union([inner(), inner()])
        case 4 | 5:
            return rx.Repeat(inner(), *random.choice(COUNTS))
        case 6:
            return rx.without(rx.Repeat(LETTER, *random.choice(COUNTS)), inner())
        case 7:
            return rx.Intersection([inner(), rx.Concat([rx.ANYTHING, inner()])])
    words = [random_word(random, "aabbé", 1, 2).encode() for _ in range(3)]
    return random.choice([*map(rx.Literal, words), rx.one_of(words), LETTER])


def filled_regex(random: Random, depth: int) -> rx.Regex:
    return rx.Concat([random_regex(random, 0), random_regex(random, depth)][: random.randint(1, 2)])


def guarded_regex(random: Random) -> rx.Regex:
    body = filled_regex(random, 2)
    match random.randrange(5):
        case 0:
            return rx.Longest(body, body)
        case 1:
            return rx.Longest(body, rx.Union([body, random_regex(random, 2)]))
        case 2:
            return rx.Concat([body, rx.Rest(random_regex(random, 2))])
    look = random.choice([rx.followed_by, rx.not_followed_by])(filled_regex(random, 1))
    return rx.Concat([body, look, rx.Repeat(random_regex(random, 0), 0, random.randint(0, 1))])


def random_body(random: Random, kind: str, depth: int) -> Body:
    def inner() -> Body:
        return random_body(random, kind, depth - 1)

    def members() -> list[Body]:
        keys = [filled_regex(random, 1) for _ in range(random.randint(0, 2))]
        return [key if random.random() < 0.7 else Chain([key, inner()]) for key in keys]

    match depth and random.randrange(9 if kind == "bags" else 6):
        case 1 | 2:
            return Chain([inner() for _ in range(random.choice([0, 2, 2, 2, 3]))])
        case 3 | 4:
            return Choice([inner() for _ in range(random.choice([0, 2, 2, 2, 2, 3, 3]))])
        case 5:
            return Loop(inner(), *random.choice(COUNTS))
        case 6 | 7 | 8:
            other = random.choice([None, *members()])
            bounds = random.choice([(0, None), *COUNTS])
            return Bag(random_regex(random, 0), members(), members(), other, *bounds)
    if random.random() < 0.35:
        return Call(random.randrange(3))
    if kind == "guards" and random.random() < 0.6:
        return guarded_regex(random)
    return random_regex(random, random.randint(0, 2))


def random_rules(kind: str, seed: int) -> Rules:
    if kind == "gbnf":
        return gbnf_rules(random_gbnf(seed)[0])
    if kind == "lark":
        return Grammar.from_lark(random_lark(seed)).rules
    random = Random(f"{kind} {seed}")
    bodies = {
        rule: Choice([random_body(random, kind, 2), random_body(random, kind, depth)])
        for rule, depth in enumerate([2, 1, 0])
    }
    return Rules(Call(0), bodies)


def random_vocabulary(random: Random, alphabet: str) -> Vocabulary:
    """A few tokens that cut characters anywhere. Often some single byte is no token."""
    singles = [bytes([byte]) for byte in sorted(set(alphabet.encode()))]
    tokens: list[bytes | None] = [token for token in singles if random.random() < 0.8]
    while len(tokens) < 6:
        text = random_word(random, alphabet, 3, 3).encode()
        start = random.randint(0, 1)
        tokens.append(text[start : start + random.randint(2, 3)])
    tokens += [None, None]
    random.shuffle(tokens)
    return Vocabulary(tokens, [tokens.index(None)])


@dataclass
class Case:
    kind: str
    seed: int

    def __post_init__(self) -> None:
        self.random = Random(self.seed)
        self.alphabet = "aabb " if self.kind == "lark" else "aabbé"
        self.rules = random_rules(self.kind, self.seed)
        self.grammar = Grammar(self.rules)
        self.vocabulary = random_vocabulary(self.random, self.alphabet)
        [self.end] = self.vocabulary.end_tokens
        self.text_tokens = [id_ for id_, token in enumerate(self.vocabulary.tokens) if token]
        self.valid = cache(lambda data: reference.derives(self.rules, data))
        check = PublishedCheck(self.rules)
        self.completable = cache(lambda *fragments: check.completable(fragments))

    def fragments(self, count: int, longest: int = 2) -> list[str]:
        return [random_word(self.random, self.alphabet, 0, longest) for _ in range(count)]

    def sequences(self, most: int) -> list[tuple[int, ...]]:
        """All sequences of at most this many text tokens."""
        return [each for size in range(most + 1) for each in product(self.text_tokens, repeat=size)]


def cases(kind: str, usual: int) -> Iterator[Case]:
    return (Case(kind, seed) for seed in seeds(usual))
