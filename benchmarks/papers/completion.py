"""Completing a name from a fixed list: exact match at 1 (greedy) and at k (sampled)."""

import argparse
import importlib
import importlib.util
import inspect
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from banister import Grammar, Model
from benchmarks.common.harness import Experiment
from benchmarks.common.tables import Scores
from benchmarks.papers.samplers import Samplers, add_sampling_options

_WRAPPER = '''import tensorflow as tf

def {function}(*args, **kwargs):
    """A wrapper of the TensorFlow API {api}."""
    return tf'''
_CONTEXT_LINES = 12


class Task(NamedTuple):
    prompt: str
    names: Grammar
    right: set[str]
    end_marks: bytes
    """A token that starts with one of these ends the name."""

    @property
    def size(self) -> int:
        return len(self.prompt)


def tensorflow_tasks(data: Path, version: str) -> dict[str, Task]:
    """APIs that version 2 dropped. There, one is right under its new name or under compat.v1."""

    def read(name: str):
        return json.loads((data / "tensorflow" / f"{name}.json").read_text(encoding="utf-8-sig"))

    def moved(name: str) -> str:
        return name if version == "v1" else name.replace("tf.", "tf.compat.v1.", 1)

    renames = {} if version == "v1" else read("renames_v1_to_v2")
    names = [*map(moved, read("v1_symbols")), *([] if version == "v1" else read("v2_symbols"))]
    grammar = Grammar.from_choices(name.removeprefix("tf") for name in names)
    return {
        target: Task(
            _WRAPPER.format(function=target.rpartition(".")[2], api=target.removeprefix("tf.")),
            grammar,
            {
                name.removeprefix("tf")
                for name in (moved(target), renames.get(target, moved(target)))
            },
            b"(\n",
        )
        for target in read("tfv1_targets")
    }


def public_names(module, lead: str = "") -> Iterator[str]:
    """Such as ".linalg.norm": the attributes of a module and of the modules inside it."""
    for name in getattr(module, "__all__", None) or dir(module):
        if not name.startswith("_"):
            yield f"{lead}.{name}"
            inner = getattr(module, name, None)
            if inspect.ismodule(inner) and inner.__name__ == f"{module.__name__}.{name}":
                yield from public_names(inner, f"{lead}.{name}")


def call_sites(package: str, library: str, alias: str) -> dict[str, Task]:
    """The first call of each of `library`'s functions in each file of an installed package."""
    names = set(public_names(importlib.import_module(library)))
    grammar = Grammar.from_choices(names)
    folder = Path(importlib.util.find_spec(package).origin).parent
    tasks: dict[str, Task] = {}
    for path in sorted(folder.rglob("*.py")):
        source = path.read_text(encoding="utf-8", errors="replace")
        for call in re.finditer(rf"(?<![\w.]){re.escape(alias)}((?:\.\w+)+)\(", source):
            site = f"{path.relative_to(folder).as_posix()} {call[1]}"
            if call[1] in names and site not in tasks:
                lines = source[: call.start(1)].rsplit("\n", _CONTEXT_LINES)[-_CONTEXT_LINES:]
                prompt = "\n".join([f"import {library} as {alias}", "", *lines])
                tasks[site] = Task(prompt, grammar, {call[1]}, b"(\n")
    return tasks


def state_tasks() -> dict[str, Task]:
    """Labels that share their first tokens, as New York and New Mexico do."""
    capitals = json.loads(Path(__file__).with_name("capitals.json").read_text(encoding="utf-8"))
    grammar = Grammar.from_choices(f" {state}" for state in capitals)
    return {
        state: Task(f"The US state whose capital is {city} is", grammar, {f" {state}"}, b".,\n")
        for state, city in capitals.items()
    }


def cases(setting: str, options: argparse.Namespace) -> dict[str, Task]:
    if setting == "calls":
        return call_sites(options.package, options.library, options.alias)
    return state_tasks() if setting == "labels" else tensorflow_tasks(options.data, setting)


def measure(
    model: Model, task: Task, methods: list[str], seed: int, options: argparse.Namespace
) -> Iterator[Scores]:
    starting_with = model.prompter.starting_with
    ends = [token for mark in task.end_marks for token in starting_with(bytes([mark]))]
    samplers = Samplers(model, task.prompt, ends, options)
    for method in methods:
        [greedy] = samplers.draw(method, task.names, temperature=0) or [None]
        scores: Scores = {"match@1": bool(greedy) and greedy.text in task.right}
        if options.draws > 1:
            drawn = samplers.draw(method, task.names, n=options.draws, seed=seed) or []
            scores[f"match@{options.draws}"] = any(each.text in task.right for each in drawn)
        yield scores | {"passes@1": greedy and greedy.passes, "text": greedy.text if greedy else ""}


EXPERIMENT = Experiment(
    "completion",
    settings=("v1", "v2", "calls", "labels"),
    methods=("free", "mask", *(f"adaptrack-{n}" for n in (1, 2, 4, 8)), "adaptrack", "default"),
    cases=cases,
    measure=measure,
)


def main(arguments: Sequence[str] | None = None):
    parser = EXPERIMENT.parser(__doc__, max_tokens=32)
    add_sampling_options(parser, draws=20)
    parser.add_argument("--package", default="numba", help="where the call sites come from")
    parser.add_argument("--library", default="numpy", help="what they call")
    parser.add_argument("--alias", default="np", help="the library's name at those sites")
    return EXPERIMENT.run(parser.parse_args(arguments))


if __name__ == "__main__":
    main()
