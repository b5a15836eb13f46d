"""Infilling of HumanEval-X solutions by a diffusion model, with and without the C++ grammar.

python -m benchmarks.answers.diffusion_infill --data FOLDER --problems 20

A hole hides one to five lexemes, and the model is not told its length. Valid texts are compiled
with g++ and run against the problem's tests. An error or a time-out counts as a failure.
"""

import copy
import json
import random
import re
import time
from collections import Counter, defaultdict
from functools import cache

import banister
from benchmarks.answers.diffusion import common_options
from benchmarks.answers.infill import hides_given_code
from benchmarks.common.running import cpp_passes


class Remembering:
    """A constrained run asks what the free run asked until its first refusal: that is run once."""

    def __init__(self, denoiser):
        self.denoiser = denoiser
        self.known = {}

    def predict(self, requests):
        keys = [(tuple(request.tokens), tuple(request.wanted)) for request in requests]
        new = {key: each for key, each in zip(keys, requests, strict=True) if key not in self.known}
        self.known.update(zip(new, self.denoiser.predict(list(new.values())), strict=True))
        return [copy.deepcopy(self.known[key]) for key in keys]


def cut_lexemes(problem: dict, holes: int, rng: random.Random) -> list[str]:
    body = problem["canonical_solution"]
    lexemes = list(re.finditer(r"\w+|\S", body))
    share, edges = len(lexemes) // holes, [0]
    for hole in range(holes):
        size = rng.randint(1, max(1, min(5, share - 1)))
        first = hole * share + rng.randrange(share - size + 1)
        edges += lexemes[first].start(), lexemes[first + size - 1].end()
    first, *rest = map(body.__getitem__, map(slice, edges[::2], [*edges[1::2], None]))
    return [problem["declaration"] + first, *rest]


def main():
    arguments = common_options(__doc__).parse_args()
    lines = (arguments.data / "humaneval_x_cpp.jsonl").read_text(encoding="utf-8").splitlines()
    model = banister.load(arguments.model, dtype=arguments.dtype)
    model.decoder.denoiser = memory = Remembering(model.decoder.denoiser)
    cpp, passes_tests = banister.Grammar.builtin("cpp"), cache(cpp_passes)
    for holes in 1, 2, 3:
        rng, counts = random.Random(holes), defaultdict(Counter)
        for problem in map(json.loads, rng.sample(lines, arguments.problems)):
            fragments = cut_lexemes(problem, holes, rng)
            memory.known.clear()
            for name, constraint in ("free", None), ("constrained", cpp):
                started = time.monotonic()
                try:
                    result = model.infill(fragments, constraint, timeout=arguments.timeout)
                except banister.BanisterError as error:
                    counts[name][type(error).__name__] += 1
                    continue
                valid = time.monotonic() - started < arguments.timeout and cpp.accepts(result.text)
                counts[name].update(
                    valid=valid,
                    passed=valid and passes_tests(result.text + problem["test"]),
                    with_an_empty_fill=not all(fill.strip() for fill in result.fills),
                    hiding_code=hides_given_code(fragments, result),
                    forced=result.forced,
                    passes=result.passes,
                )
                if arguments.show:
                    print(f"  {name}, valid={valid}: {result.fills}", flush=True)
        for name, count in counts.items():
            figures = ", ".join(f"{key} {value:d}" for key, value in count.items())
            print(f"{holes} holes, {name}, of {arguments.problems}: {figures}", flush=True)


if __name__ == "__main__":
    main()
