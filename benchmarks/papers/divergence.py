"""How far each method's samples are from the model's own distribution, under a grammar.

The figure is KL(samples || model) over token sequences. It exceeds the divergence from the model
given validity by -log P(valid), which is the same for every method.
"""

import argparse
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from banister import Grammar, Model
from benchmarks.common.harness import Experiment, positive, read_lines
from benchmarks.common.tables import Scores
from benchmarks.papers.samplers import Samplers, add_sampling_options


class Problem(NamedTuple):
    prompt: str
    gbnf: str

    @property
    def size(self) -> int:
        return len(self.prompt)


def cases(setting: str, options: argparse.Namespace) -> dict[str, Problem]:
    return {
        f"{row['id']} #{repeat}": Problem(row["prompt"].rstrip("\n") + "\n", row["grammar"])
        for row in read_lines(options.data / "gad" / "problems.jsonl")
        if row["split"] == setting
        for repeat in range(options.repeats)
    }


def divergence(answers: Sequence[tuple[int, ...]], logprob: Callable[..., float]) -> float:
    shares = {answer: count / len(answers) for answer, count in Counter(answers).items()}
    return sum(share * (math.log(share) - logprob(answer)) for answer, share in shares.items())


def measure(
    model: Model, problem: Problem, methods: list[str], seed: int, options: argparse.Namespace
) -> Iterator[Scores]:
    grammar = Grammar.from_gbnf(problem.gbnf, undefined="empty")
    samplers = Samplers(model, problem.prompt, model.prompter.starting_with(b"\n"), options)
    size = options.per_call or options.draws
    for method in methods:
        calls = [
            samplers.draw(method, grammar, n=min(size, options.draws - start), seed=seed + start)
            for start in range(0, options.draws, size)
        ]
        # Leaving out only the failed calls would favour the answers that are cheap to find.
        results = None if None in calls else [result for call in calls for result in call]
        answers = results and [tuple(result.tokens) for result in results]
        yield {
            "KL": answers and divergence(answers, samplers.logprob),
            "passes a draw": results and fmean(result.passes for result in results),
        }


EXPERIMENT = Experiment(
    "divergence",
    settings=("binary", "CP", "INV-BV", "SLIA"),
    methods=("mask", "asap", "adaptrack", "exact", "default"),
    cases=cases,
    measure=measure,
)


def main(arguments: Sequence[str] | None = None):
    parser = EXPERIMENT.parser(__doc__, max_tokens=128)
    add_sampling_options(parser, draws=2000)
    parser.add_argument("--per-call", type=positive, help="draws that share a tree (default: all)")
    parser.add_argument("--repeats", type=positive, default=1, help="runs of each problem")
    return EXPERIMENT.run(parser.parse_args(arguments))


if __name__ == "__main__":
    main()
