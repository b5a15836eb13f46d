"""Times compiling each notation and its first mask, and loads the public grammars.

python -m benchmarks.conformance.notations --data FOLDER

The vocabulary is single bytes and pairs of letters. Times are CPU seconds, after a warm-up.
"""

import argparse
import json
import resource
import string
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from banister import Grammar, LimitExceeded, Vocabulary

MEMORY_CAP = 2 << 30
PAIRS = ["".join(pair).encode() for pair in product(string.ascii_letters + " ", repeat=2)]
TOKENS = [*(bytes([byte]) for byte in range(256)), *PAIRS, None]
VOCABULARY = Vocabulary(TOKENS, [len(TOKENS) - 1])

Job = tuple[str, Callable[[], Grammar]]


def public_jobs(data: Path) -> Iterator[Job]:
    for path in sorted((data / "gbnf").glob("*.gbnf")):
        yield path.name, partial(Grammar.from_gbnf, path.read_text("utf-8"))
    problems = map(json.loads, (data / "gad" / "problems.jsonl").read_text("utf-8").splitlines())
    largest = max((problem["grammar"] for problem in problems), key=len)
    yield "the largest GAD grammar", partial(Grammar.from_gbnf, largest, undefined="empty")
    lists = sorted((data / "tensorflow").glob("v?_symbols.json"))
    names = [name for path in lists for name in json.loads(path.read_text("utf-8"))]
    yield f"{len(names):,} TensorFlow names", partial(Grammar.from_names, names)


def hard_jobs() -> Iterator[Job]:
    codes = [f"{number * 7919 % 10**8:08}" for number in range(100_000)]
    yield "100,000 choices", partial(Grammar.from_choices, codes)
    for pattern in ["(a|b)*a(a|b){40}", r"\w{1,1000000}", "((?!c)[ab])*a[ab]{40}"]:
        yield pattern, partial(Grammar.from_regex, pattern)
    yield "5,000 nested groups", partial(Grammar.from_regex, "(" * 5000 + "a" + ")" * 5000)
    yield "an endless template", partial(Grammar.from_lark, 'start: t{"a"}\nt{x}: x | t{t{x}}')


def measure(name: str, make: Callable[[], Grammar]) -> None:
    start = time.process_time()
    try:
        grammar = make()
    except LimitExceeded:
        print(f"{name:28} refused after {time.process_time() - start:.4f}")
        return
    compiled = time.process_time()
    mask = np.zeros(VOCABULARY.mask_words, np.int32)
    grammar.matcher(VOCABULARY).fill_mask(mask)
    assert mask.any(), name
    print(f"{name:28} compile {compiled - start:.4f}  mask {time.process_time() - compiled:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="holds gbnf/, gad/ and tensorflow/")
    data = parser.parse_args().data
    measure("warm-up", partial(Grammar.from_gbnf, 'root ::= "(" root ")" | [a-z]+'))
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    for job in [*(public_jobs(data) if data else ()), *hard_jobs()]:
        measure(*job)


if __name__ == "__main__":
    main()
