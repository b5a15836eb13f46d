"""What every experiment shares: its options, the choice of cases, resuming, and the table."""

import argparse
import hashlib
import json
import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import banister
from benchmarks.common.tables import Scores, table

# These only choose which trials to run or show, so a run that changes them resumes the same file.
_SELECTING = {"data", "out", "settings", "methods", "count", "longest", "against"}


@dataclass(frozen=True)
class Experiment:
    """`cases(setting, options)` names the inputs of one setting. Each has a `size` in characters.

    `measure(model, case, methods, seed, options)` yields the scores of each method in turn. Every
    method gets the same case and seed.
    """

    name: str
    settings: Sequence[str]
    methods: Sequence[str]
    cases: Callable[[str, argparse.Namespace], Mapping[str, Any]]
    measure: Callable[[banister.Model, Any, list[str], int, argparse.Namespace], Iterator[Scores]]
    methods_of: Callable[[banister.Model], Sequence[str]] | None = None
    """The methods to run unless some are named, where that depends on the model."""

    def parser(self, description: str, max_tokens: int) -> argparse.ArgumentParser:
        parser = argparse.ArgumentParser(description=description)
        add = parser.add_argument
        add("--model", required=True, help="a model's name or folder")
        add("--data", type=Path, required=True, help="the folder of public data")
        add("--out", type=Path, default=Path("build/benchmarks"), help="where scores are kept")
        add("--settings", nargs="+", choices=self.settings, default=self.settings)
        add("--methods", nargs="+", choices=self.methods)
        add("--count", type=positive, help="cases per setting, drawn by the seed (default: all)")
        add("--longest", type=positive, help="leave out cases of more characters than this")
        add("--against", choices=self.methods, help="also show each difference from this method")
        add("--max-tokens", type=positive, default=max_tokens)
        add("--seed", type=int, default=0)
        add("--device")
        add("--dtype")
        return parser

    def run(self, options: argparse.Namespace) -> dict[str, dict[str, list[Scores]]]:
        """Prints a table for each setting, and returns the scores by setting and method."""
        try:
            chosen = {setting: self._choose(setting, options) for setting in options.settings}
            model = banister.load(options.model, options.device, options.dtype)
            if options.methods is None:
                options.methods = self.methods_of(model) if self.methods_of else self.methods
            journal = Journal(options.out / f"{self.name}-{_fingerprint(options)}.jsonl")
            scores = {}
            for setting, cases in chosen.items():
                self._measure_missing(model, setting, cases, journal, options)
                scores[setting] = {
                    method: [journal.scores[setting, name, method] for name in cases]
                    for method in options.methods
                }
                print(f"\n{setting}: {len(cases)} cases, {options.model}\n")
                print(table(scores[setting], options.against), flush=True)
        except (banister.BanisterError, OSError) as error:
            sys.exit(f"error: {error}")
        return scores

    def _choose(self, setting: str, options: argparse.Namespace) -> dict[str, Any]:
        """A larger count keeps the cases of a smaller one."""
        cases = self.cases(setting, options)
        names = sorted(cases)
        random.Random(options.seed).shuffle(names)
        if options.longest:
            names = [name for name in names if cases[name].size <= options.longest]
        if not names:
            sys.exit(f"error: {setting} has no cases; check --data and --longest")
        return {name: cases[name] for name in names[: options.count]}

    def _measure_missing(self, model, setting, cases, journal, options) -> None:
        for number, (name, case) in enumerate(cases.items(), 1):
            done = journal.scores
            methods = [method for method in options.methods if (setting, name, method) not in done]
            if methods:
                print(f"{setting} {number}/{len(cases)}: {name}", file=sys.stderr, flush=True)
                seed = random.Random(f"{options.seed} {name}").getrandbits(32)
                measured = self.measure(model, case, methods, seed, options)
                for method, scores in zip(methods, measured, strict=True):
                    journal.add((setting, name, method), scores)


class Journal:
    """One line for each finished trial. A line that an interruption cut short is dropped."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            file.seek(0)
            file.truncate(file.read().rfind(b"\n") + 1)
        self._path = path
        self.scores = {tuple(line["trial"]): line["scores"] for line in read_lines(path)}

    def add(self, trial: tuple[str, str, str], scores: Scores) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"trial": trial, "scores": scores}) + "\n")
        self.scores[trial] = scores


def _fingerprint(options: argparse.Namespace) -> str:
    deciding = {name: value for name, value in vars(options).items() if name not in _SELECTING}
    return hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()[:12]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def read_lines(path: Path) -> list[Any]:
    with path.open(encoding="utf-8-sig") as file:
        return [json.loads(line) for line in file if line.strip()]


def attempt(call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """What `call` returns, or None if it finds no valid text. That counts as a wrong answer."""
    try:
        return call(*arguments, **options)
    except (banister.LimitExceeded, banister.Unsatisfiable) as error:
        print(f"  no answer: {error}", file=sys.stderr)
        return None
