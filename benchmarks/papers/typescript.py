"""MultiPL-E's HumanEval and MBPP in TypeScript: compile rate, pass@1 (greedy) and pass@k."""

import argparse
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import banister
from banister.decoding.causal.decoder import CausalDecoder
from benchmarks.common.harness import Experiment, attempt, read_lines
from benchmarks.common.running import TYPESCRIPT, typescript_passes
from benchmarks.common.shared_rows import SharedRows
from benchmarks.common.tables import Scores
from benchmarks.papers.samplers import add_sampling_options, method_options

# MultiPL-E's stop words, and the call with which a model shows its function at work.
_STOPS = "\nfunction ", "\n/*", "\n//", "\nclass", "\nconsole"


class Problem(NamedTuple):
    prompt: str
    tests: str

    @property
    def size(self) -> int:
        return len(self.prompt)


def cases(setting: str, options: argparse.Namespace) -> dict[str, Problem]:
    rows = read_lines(options.data / f"multipl_e_{setting}_ts.jsonl")
    # Tokenizers join a line break to the indentation after it, so the model writes both.
    return {row["name"]: Problem(row["prompt"].rstrip(), row["tests"]) for row in rows}


def measure(
    model: banister.Model,
    problem: Problem,
    methods: list[str],
    seed: int,
    options: argparse.Namespace,
) -> Iterator[Scores]:
    compiler = banister.code.typescript(package=TYPESCRIPT)
    rows = SharedRows(model.decoder.backend, len(model.vocabulary))
    model = banister.Model(CausalDecoder(rows, model.prompter))

    def compiled(result: banister.Result | None) -> str | None:
        return result.text if result and compiler.accepts(result.text) else None

    def passes(result: banister.Result | None) -> bool:
        program = compiled(result)
        return program is not None and typescript_passes(f"{program}\n{problem.tests}")

    for method in methods:
        constraint = None if method == "free" else compiler
        keywords = {"prefix": problem.prompt, "max_tokens": options.max_tokens, "stop": _STOPS}
        keywords |= method_options(method, options)
        greedy = attempt(model.generate, [], constraint, **keywords)
        scores: Scores = {"compiles": compiled(greedy) is not None, "pass@1": passes(greedy)}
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
