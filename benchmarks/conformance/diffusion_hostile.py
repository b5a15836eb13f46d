"""Hostile denoisers under four languages: validity, and forced finishes against splices.

python -m benchmarks.conformance.diffusion_hostile --runs 1000 [--workers 4] [--tokenizer NAME]

Each run has its own seed, canvas length, number of steps, block length, order and temperature.
A text counts as valid only if the grammar accepts it and, for JSON and Python, so do jsonschema
and ast. A run that takes longer than --timeout counts as a failure.
"""

import argparse
import ast
import json
import random
import time
import warnings
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import jsonschema

from banister import BanisterError, Grammar, Vocabulary
from banister.decoding.diffusion.options import ORDERS
from benchmarks.common import toy_denoisers as toys
from benchmarks.conformance.distributions import PERSON

LANGUAGES = "json", "cpp", "python", "smiles"
_SECOND_OPINIONS = {
    "json": lambda text: jsonschema.validate(json.loads(text), PERSON),
    "python": lambda text: ast.parse(text.removeprefix("\ufeff")),
}


@cache
def grammar_of(language: str) -> Grammar:
    return Grammar.from_json_schema(PERSON) if language == "json" else Grammar.builtin(language)


@cache
def vocabulary_of(tokenizer: str | None) -> Vocabulary:
    if tokenizer is None:
        return toys.PIECES
    from transformers import AutoTokenizer

    return Vocabulary.from_tokenizer(AutoTokenizer.from_pretrained(tokenizer))


def hostile_run(language, kind, vocabulary, seed, longest, method="adaptive", timeout=None):
    rng, grammar = random.Random(seed), grammar_of(language)
    length = rng.randint(12, longest)
    options = {
        "max_tokens": length,
        "steps": rng.choice([1, 4, length // 2, length]),
        "block_length": rng.choice([None, 8]),
        "order": rng.choice(ORDERS),
        "temperature": rng.choice([0, 1]),
    }
    model, started = toys.hostile(kind, vocabulary, seed), time.monotonic()
    try:
        result = model.generate([], grammar, seed=seed, method=method, timeout=timeout, **options)
    except BanisterError as error:
        return {"runs": 1, type(error).__name__: 1}
    seconds = time.monotonic() - started
    with warnings.catch_warnings(action="ignore"):
        _SECOND_OPINIONS.get(language, str)(result.text)
    late = timeout is not None and seconds >= timeout
    spelled = vocabulary.spell(result.tokens).decode() == result.text
    return {
        "runs": 1,
        "valid": grammar.accepts(result.text)
        and spelled
        and len(result.tokens) <= length
        and not late,
        "timed out": late,
        "forced": result.forced,
        "shortened": result.shortened,
        "empty": not result.text.strip(),
        "seconds": seconds,
    }


def _numbered_run(work):
    seed, method, arguments = work
    language = arguments.languages[seed % len(arguments.languages)]
    kind = toys.HOSTILE_KINDS[seed // len(arguments.languages) % len(toys.HOSTILE_KINDS)]
    vocabulary = vocabulary_of(arguments.tokenizer)
    counts = hostile_run(
        language, kind, vocabulary, seed, arguments.longest, method, arguments.timeout
    )
    if arguments.show or not counts.get("valid"):
        print(f"seed {seed}, {language}, {kind}, {method}: {counts}", flush=True)
    return language, counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--longest", type=int, default=64, help="the longest canvas")
    parser.add_argument("--methods", nargs="+", default=["adaptive", "splice"])
    parser.add_argument("--languages", nargs="+", default=LANGUAGES, choices=LANGUAGES)
    parser.add_argument("--tokenizer", help="use its vocabulary in place of a small one")
    parser.add_argument("--timeout", type=float, default=60)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--show", action="store_true", help="print every run")
    arguments = parser.parse_args()
    # Compiling once here spares each worker doing so.
    hostile_run("json", "noise", toys.PIECES, 0, 12)
    with ProcessPoolExecutor(arguments.workers) as pool:
        for method in arguments.methods:
            totals, slowest = defaultdict(Counter), Counter()
            work = [(seed, method, arguments) for seed in range(arguments.runs)]
            for language, counts in pool.map(_numbered_run, work):
                for key in language, "all":
                    totals[key].update(counts)
                    slowest[key] = max(slowest[key], counts.get("seconds", 0))
            for key in (*arguments.languages, "all"):
                figures = ", ".join(f"{name} {value:.0f}" for name, value in totals[key].items())
                print(f"{method}, {key}: {figures}, slowest {slowest[key]:.1f} s", flush=True)


if __name__ == "__main__":
    main()
