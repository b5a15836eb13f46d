"""The sampler on models with known answers, on hostile ones, and on a very long answer.

python -m benchmarks.conformance.distributions distance --draws 2000
python -m benchmarks.conformance.distributions story --draws 1000
python -m benchmarks.conformance.distributions hostile --runs 1000
python -m benchmarks.conformance.distributions long
"""

import argparse
import json
import random
import re
import time
import tracemalloc
from collections import Counter

import jsonschema
import numpy as np

from banister import BanisterError, Grammar, Model, Vocabulary
from benchmarks.common import toy_models as toys

METHODS = "mask", "adaptrack", "exact", "adaptive"
PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "tags": {"type": "array"},
        "age": {"type": "integer"},
    },
    "required": ["name", "age"],
}


def late_dead_end(length: int, first: float):
    """The model starts with a, writes some bits, and only then shows that it will not write x."""

    def rows(context):
        if not context:
            return toys.logs([first, 1 - first, 0, 0, 0, 0, 0])
        if len(context) <= length:
            return toys.logs([0, 0, 1, 1, 0, 0, 0])
        return toys.logs(
            [0, 0, 0, 0, 0.01, 0.99, 0] if len(context) == length + 1 else [0] * 6 + [1]
        )

    pattern = f"a[01]{{{length}}}x|b[01]{{{length}}}y"
    return rows, toys.vocabulary_of("ab01xy"), pattern, length + 2


def families():
    """Name, model, vocabulary, pattern, token budget, and what is compared of each text."""
    pieces = toys.vocabulary_of(["a", "b", "c", "ab"])
    for seed, pattern in enumerate(["a[ab]c|b[ab]a", "(ab|c)+", "a*b", "[ab]{4}c|cc[ab]{3}"]):
        yield pattern, toys.random_rows(5, seed, spread=1.5), pieces, pattern, 5, str
    bits = toys.vocabulary_of("01")
    yield "binary", toys.random_rows(3, 9, spread=0.3), bits, "00000|1[01]{4}", 5, str
    for length, first in (3, 0.9), (10, 0.99):
        yield f"dead end after {length}", *late_dead_end(length, first), lambda text: text[0]


def distance(arguments):
    print("family | noise (99%) | " + " | ".join(f"{method} (passes)" for method in METHODS))
    for name, rows, vocabulary, pattern, budget, view in families():
        target = Counter()
        for text, share in toys.conditional(rows, vocabulary, pattern, budget).items():
            target[view(text)] += share
        model, grammar = Model.from_causal(rows, vocabulary), Grammar.from_regex(pattern)
        cells = [name, f"{toys.noise(target, arguments.draws, 0.99):.3f}"]
        for method in METHODS:
            results = toys.fresh_draws(
                model, grammar, arguments.draws, method=method, max_tokens=budget
            )
            found = toys.frequencies(view(result.text) for result in results)
            passes = np.mean([result.passes for result in results])
            cells.append(f"{toys.distance(found, target):.3f} ({passes:.1f})")
        print(" | ".join(cells), flush=True)


def story(arguments):
    model, schema, target = toys.story(length=100, slip=0.02)
    grammar = Grammar.from_json_schema(schema)
    print(f"P(bear | valid) = {target['bear']:.3f}")
    for method in "mask", "adaptive":
        results = toys.fresh_draws(model, grammar, arguments.draws, method=method)
        bear = np.mean([result.value["kind"] == "bear" for result in results])
        passes = np.mean([result.passes for result in results])
        print(f"{method}: {bear:.3f}, {passes:.1f} passes for {len(results[0].tokens)} tokens")


def hostile(arguments):
    pattern = r"\[+[a-z ]*\]{3}|x[0-9]{4}"
    cases = [
        (
            Grammar.from_json_schema(PERSON),
            19,
            lambda t: not jsonschema.validate(json.loads(t), PERSON),
        ),
        (Grammar.builtin("json"), 1, lambda text: [json.loads(text)]),
        (Grammar.from_regex(pattern), 4, lambda text: re.fullmatch(pattern, text)),
    ]
    outcomes, slowest = Counter(), 0.0
    for seed in range(arguments.runs):
        rng = random.Random(seed)
        grammar, least, judge = rng.choice(cases)
        model = toys.hostile(rng.choice(toys.HOSTILE_KINDS), toys.BYTES, seed)
        budget, method = least + rng.randint(-1, 12), rng.choice([*METHODS, "adaptive"])
        options = {"method": method, "temperature": rng.choice([0, 1]), "seed": seed}
        options["max_passes"] = rng.choice([10, 200])
        started = time.process_time()
        try:
            result = model.generate([], grammar, max_tokens=budget, **options)
            valid = judge(result.text) and len(result.tokens) <= budget
            outcomes["valid" if valid else "INVALID"] += 1
        except BanisterError as error:
            outcomes[type(error).__name__] += 1
        slowest = max(slowest, time.process_time() - started)
    print(dict(outcomes), f"slowest run: {slowest:.2f} s of CPU")


def long(arguments):
    rng = np.random.default_rng(0)
    letters = rng.integers(97, 123, (131_072 - 257, 6), np.uint8)
    vocabulary = Vocabulary([*toys.BYTES.tokens, *map(bytes, letters)], [256])
    rows = 4 * rng.standard_normal((8, len(vocabulary)), np.float32)
    rows[:, ord('"')] = -30
    times = []

    def next_logprobs(context):
        times.append(time.process_time())
        return rows[len(context) % 8]

    model, grammar = Model.from_causal(next_logprobs, vocabulary), Grammar.builtin("json")
    options = {"prefix": '{"text": "', "temperature": 1, "seed": 0}
    model.generate([], grammar, max_tokens=20, **options)
    times.clear()
    result = model.generate([], grammar, max_tokens=4000, **options)
    quarters = [f"{np.median(part) * 1e3:.2f}" for part in np.array_split(np.diff(times), 4)]
    print(f"{len(result.tokens)} tokens; median ms of CPU a token, by quarter:", *quarters)
    tracemalloc.start()
    model.generate([], grammar, max_tokens=4000, **options)
    print(f"peak memory: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")


def main():
    commands = {each.__name__: each for each in (distance, story, hostile, long)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=1000)
    arguments = parser.parse_args()
    commands[arguments.command](arguments)


if __name__ == "__main__":
    main()
