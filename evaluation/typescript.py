"""MultiPL-E's HumanEval and MBPP in TypeScript: compile rate, pass@1 (greedy) and pass@k."""

import argparse
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import banister
from evaluation.harness import Experiment, attempt, read_lines
from evaluation.running import TYPESCRIPT, typescript_passes
from evaluation.samplers import add_sampling_options, method_options
from evaluation.tables import Scores

_STOP_WORDS = "\nfunction ", "\n/*", "\n//", "\nclass"


class Problem(NamedTuple):
    prompt: str
    tests: str

    @property
    def size(self) -> int:
        return len(self.prompt)

    def program(self, text: str) -> str:
        """MultiPL-E's cut: an answer ends where the next declaration or comment starts."""
        start = len(self.prompt) - 1
        return text[: min((text + stop).index(stop, start) for stop in _STOP_WORDS)]


def cases(setting: str, options: argparse.Namespace) -> dict[str, Problem]:
    rows = read_lines(options.data / f"multipl_e_{setting}_ts.jsonl")
    return {row["name"]: Problem(row["prompt"], row["tests"]) for row in rows}


def measure(
    model: banister.Model,
    problem: Problem,
    methods: list[str],
    seed: int,
    options: argparse.Namespace,
) -> Iterator[Scores]:
    compiler = banister.code.typescript(package=TYPESCRIPT)

    def compiles(result: banister.Result | None) -> bool:
        return result is not None and compiler.accepts(problem.program(result.text))

    def passes(result: banister.Result | None) -> bool:
        return compiles(result) and typescript_passes(
            f"{problem.program(result.text)}\n{problem.tests}"
        )

    for method in methods:
        constraint = None if method == "free" else compiler
        keywords = {"prefix": problem.prompt, "max_tokens": options.max_tokens}
        keywords |= method_options(method, options)
        greedy = attempt(model.generate, [], constraint, **keywords)
        scores: Scores = {"compiles": compiles(greedy), "pass@1": passes(greedy)}
        if options.draws > 1:
            scores[f"pass@{options.draws}"] = any(
                passes(
                    attempt(model.generate, [], constraint, temperature=1, seed=each, **keywords)
                )
                for each in range(seed, seed + options.draws)
            )
        yield scores | {"passes@1": greedy and greedy.passes, "text": greedy.text if greedy else ""}


EXPERIMENT = Experiment(
    "typescript",
    settings=("humaneval", "mbpp"),
    methods=("free", "mask", "adaptrack", "default"),
    cases=cases,
    measure=measure,
)


def main(arguments: Sequence[str] | None = None):
    parser = EXPERIMENT.parser(__doc__, max_tokens=512)
    add_sampling_options(parser, draws=20)
    return EXPERIMENT.run(parser.parse_args(arguments))


if __name__ == "__main__":
    main()
