"""Infilling and diffusion: how often each method's answer is valid and correct, and its cost.

A left-to-right model takes the methods free, prompted, mask and default. A diffusion model takes
all but mask. "prompted" is free generation with the grammar in the prompt; "reject" and "splice"
are the published loop without and with its splice.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from typing import Any

from banister import Grammar, Model
from banister.decoding.diffusion.decoder import DiffusionDecoder
from banister.decoding.scheduler import Scheduler
from benchmarks.common.harness import Experiment, attempt, positive
from benchmarks.common.tables import Scores
from benchmarks.papers import filling_tasks
from benchmarks.papers.filling_tasks import Task

_UNCONSTRAINED = "free", "prompted"


class Meter:
    """Counts the CPU time that `model` spends outside its forward passes."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._start = time.process_time()
        model.scheduler = Scheduler(self._forward)

    def _forward(self, queries: Sequence[Any]) -> Sequence[Any]:
        before = time.process_time()
        answers = self._model.decoder.forward(queries)
        self._start += time.process_time() - before
        return answers

    def overhead(self) -> float:
        return time.process_time() - self._start


def cases(setting: str, options: argparse.Namespace) -> dict[str, Task]:
    match setting.split("-"):
        case ["cpp"]:
            return filling_tasks.cpp_tasks(options.data, 0, options.seed)
        case ["cpp", holes]:
            return filling_tasks.cpp_tasks(options.data, int(holes), options.seed)
        case ["json"]:
            return filling_tasks.json_tasks(options.data)
        case ["records"]:
            return filling_tasks.record_tasks(options.seed)
    return filling_tasks.smiles_tasks(options.data, options.seed)


def answer(model: Model, task: Task, method: str, **keywords: Any):
    grammar = None if method in _UNCONSTRAINED else task.grammar()
    if method not in (*_UNCONSTRAINED, "default"):
        keywords["method"] = method
    prompt = task.instruction
    if method == "prompted":
        prompt = f"The answer must follow this grammar.\n\n{task.grammar_text()}\n\n{prompt}"
    if len(task.fragments) > 1:
        return attempt(model.infill, task.fragments, grammar, prompt=prompt, **keywords)
    return attempt(model.generate, prompt or [], grammar, prefix=task.fragments[0], **keywords)


def _warm_up(model: Model, grammar: Grammar) -> None:
    """The first use of a grammar loads the compiled engine, which is no part of any method."""
    attempt(lambda: grammar.infiller(model.vocabulary, ["", ""]).closing())
    attempt(lambda: grammar.canvas(model.vocabulary, [None] * 64).finish())


def measure(
    model: Model, task: Task, methods: list[str], seed: int, options: argparse.Namespace
) -> Iterator[Scores]:
    keywords = {
        "max_tokens": options.hole_tokens if len(task.fragments) > 1 else options.max_tokens,
        "temperature": options.temperature,
        "seed": seed,
        "raw": not options.chat,
        "show_schema": False,
    }
    if isinstance(model.decoder, DiffusionDecoder):
        lengths = task.hidden and [len(model.prompter.encode_text(text)) for text in task.hidden]
        keywords |= {"steps": options.steps, "hole_lengths": lengths}
    _warm_up(model, task.grammar())
    for method in methods:
        meter = Meter(model)
        result = answer(model, task, method, **keywords)
        cost = {"passes": model.scheduler.passes, "overhead, s": meter.overhead()}
        text = result.text if result else ""
        yield task.judge(text) | cost | {"text": text}


def methods_of(model: Model) -> list[str]:
    """Those that this kind of model has."""
    known = *_UNCONSTRAINED, *model.options_type.METHODS, "default"
    return [method for method in EXPERIMENT.methods if method in known]


EXPERIMENT = Experiment(
    "filling",
    settings=("cpp-1", "cpp-2", "cpp-3", "cpp", "json", "records", "smiles"),
    methods=(*_UNCONSTRAINED, "mask", "reject", "splice", "joint", "default"),
    cases=cases,
    measure=measure,
    methods_of=methods_of,
)


def main(arguments: Sequence[str] | None = None):
    parser = EXPERIMENT.parser(__doc__, max_tokens=256)
    parser.add_argument("--hole-tokens", type=positive, default=32, help="the most for each hole")
    parser.add_argument("--steps", type=positive, default=32, help="denoising steps")
    parser.add_argument("--temperature", type=float, default=0.0)
    parser.add_argument("--chat", action="store_true", help="use the model's chat template")
    return EXPERIMENT.run(parser.parse_args(arguments))


if __name__ == "__main__":
    main()
