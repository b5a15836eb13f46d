"""Left-to-right infilling of HumanEval-X solutions, with and without the C++ grammar.

python -m benchmarks.answers.infill --data FOLDER --problems 20 [--run-tests]

Holes are spans of 5 to 25 characters, cut anywhere in the solution. --run-tests compiles the
model's code with g++ and runs it.
"""

import argparse
import json
import random
import re
from collections import Counter
from pathlib import Path

import banister
from benchmarks.common.cases import cut
from benchmarks.common.running import cpp_passes

COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)


def hides_given_code(fragments: list[str], result: banister.Result) -> bool:
    """Whether a comment that starts in a fill runs on over given text."""
    fills, position = [], 0
    for fragment, fill in zip(fragments, result.fills, strict=False):
        position += len(fragment) + len(fill)
        fills.append(range(position - len(fill), position))
    return any(
        match[0][0] == "/"
        and match.start() in fill
        and result.text[fill.stop : match.end()].strip()
        for match in COMMENT_OR_STRING.finditer(result.text)
        for fill in fills
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype")
    parser.add_argument("--problems", type=int, default=10)
    parser.add_argument("--holes", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--max-tokens", type=int, default=24)
    parser.add_argument("--run-tests", action="store_true")
    parser.add_argument("--show", action="store_true", help="print each hole and its fill")
    arguments = parser.parse_args()
    lines = (arguments.data / "humaneval_x_cpp.jsonl").read_text(encoding="utf-8").splitlines()
    model, cpp = (
        banister.load(arguments.model, dtype=arguments.dtype),
        banister.Grammar.builtin("cpp"),
    )
    for holes in arguments.holes:
        rng = random.Random(holes)
        counts = {"free": Counter(), "constrained": Counter()}
        for problem in map(json.loads, rng.sample(lines, arguments.problems)):
            fragments, verdicts = cut(problem, holes, rng), {}
            for name, count in counts.items():
                constraint = cpp if name == "constrained" else None
                try:
                    result = model.infill(fragments, constraint, max_tokens=arguments.max_tokens)
                except banister.BanisterError as error:
                    count[type(error).__name__] += 1
                    continue
                valid = cpp.accepts(result.text)
                if arguments.run_tests and result.text not in verdicts:
                    source = problem["declaration"].rpartition(";\n")[0] + ";\n" + result.text
                    verdicts[result.text] = valid and cpp_passes(source + problem["test"])
                count.update(
                    valid=valid,
                    passed=verdicts.get(result.text, False),
                    all_empty=not "".join(result.fills).strip(),
                    hide_code=hides_given_code(fragments, result),
                    passes=result.passes,
                )
                if arguments.show:
                    for index, fill in enumerate(result.fills):
                        around = fragments[index][-25:], fill, fragments[index + 1][:25]
                        print(name, valid, result.passes, *map(repr, around), flush=True)
        for name, count in counts.items():
            figures = ", ".join(f"{key} {int(value)}" for key, value in count.items())
            print(f"{holes} holes, {name}, of {arguments.problems}: {figures}", flush=True)


if __name__ == "__main__":
    main()
