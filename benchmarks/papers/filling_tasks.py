"""The C++, JSON and SMILES tasks of infilling and diffusion, and how their answers are judged."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import jsonschema

from banister import Grammar
from benchmarks.common.cases import SCHEMA, cut, records
from benchmarks.common.harness import read_lines
from benchmarks.common.running import cpp_passes
from benchmarks.common.tables import Scores


@dataclass(frozen=True)
class Task:
    """Holes lie between the fragments. With only one, it is the start of the answer."""

    instruction: str
    fragments: list[str]
    language: str | dict[str, Any]
    """A built-in language or a schema."""
    judge: Callable[[str], Scores]
    hidden: list[str] | None = None
    """What the holes held, where a diffusion model is told their lengths."""

    @property
    def size(self) -> int:
        return len(self.instruction) + sum(map(len, self.fragments))

    def grammar(self) -> Grammar:
        if isinstance(self.language, str):
            return Grammar.builtin(self.language)
        return Grammar.from_json_schema(self.language)

    def grammar_text(self) -> str:
        if isinstance(self.language, str):
            file = files("banister.grammar.languages") / f"{self.language}.lark"
            return file.read_text(encoding="utf-8")
        return json.dumps(self.language)


def judge_cpp(problem: dict[str, str], text: str) -> Scores:
    valid = bool(text) and Grammar.builtin("cpp").accepts(text)
    # Some tests need headers that only the declaration includes.
    headers = [line for line in problem["declaration"].splitlines() if line.startswith("#include")]
    source = "\n".join([*headers, text, problem["test"]])
    return {"valid": valid, "correct": valid and cpp_passes(source)}


def cpp_tasks(data: Path, holes: int, seed: int) -> dict[str, Task]:
    """Spans cut from HumanEval-X's solutions; with no holes, the whole body is to be written."""
    tasks = {}
    for problem in read_lines(data / "humaneval_x_cpp.jsonl"):
        rng = random.Random(f"{seed} {problem['task_id']}")
        fragments = cut(problem, holes, rng) if holes else [problem["prompt"]]
        tasks[problem["task_id"]] = Task("", fragments, "cpp", partial(judge_cpp, problem))
    return tasks


def judge_json(schema: dict[str, Any], expected: dict[str, Any], text: str) -> Scores:
    try:
        value = json.loads(text)
        jsonschema.validate(value, schema)
    except (ValueError, jsonschema.ValidationError):
        return {"valid": False, "correct": False, "fields right": 0.0}
    found = value if isinstance(value, dict) else {}
    right = [key in found and found[key] == field for key, field in expected.items()]
    return {"valid": True, "correct": value == expected, "fields right": sum(right) / len(right)}


def _extraction(instruction: str, schema: dict[str, Any], expected: dict[str, Any]) -> Task:
    return Task(f"{instruction}\n\nJSON:\n", [""], schema, partial(judge_json, schema, expected))


def json_tasks(data: Path) -> dict[str, Task]:
    """There are no gold answers: `passing_output` is a model's answer that was marked correct."""
    return {
        row["instance_id"]: _extraction(row["input"], row["schema"], row["passing_output"])
        for row in read_lines(data / "json_mode_eval_extended.jsonl")
        if isinstance(row.get("passing_output"), dict) and row["passing_output"]
    }


def record_tasks(seed: int) -> dict[str, Task]:
    """Generated records with the text that states them, after one worked example."""
    (text, example), *others = records(201, seed)
    shot = f"{text}\n\nJSON:\n{json.dumps(example)}\n\n"
    return {
        f"record {number}": _extraction(shot + text, SCHEMA, record)
        for number, (text, record) in enumerate(others)
    }


def judge_smiles(original: str, text: str) -> Scores:
    from rdkit import Chem, rdBase

    # RDKit would take whatever follows a blank for the molecule's name.
    whole = text.split() == [text]
    with rdBase.BlockLogs():
        valid = whole and Chem.MolFromSmiles(text, sanitize=False) is not None
        molecule = valid and Chem.MolFromSmiles(text) is not None
        correct = molecule and Chem.CanonSmiles(text) == Chem.CanonSmiles(original)
    return {"valid": valid, "molecule": molecule, "correct": correct}


def smiles_tasks(data: Path, seed: int) -> dict[str, Task]:
    """Each half of a molecule loses a span of a tenth of the whole."""
    tasks = {}
    for smiles in (data / "chembl_drugs.smi").read_text(encoding="utf-8-sig").split():
        rng, half, span = random.Random(f"{seed} {smiles}"), len(smiles) // 2, len(smiles) // 10
        if span:
            first, second = rng.randrange(half - span), half + rng.randrange(half - span)
            fragments = [smiles[:first], smiles[first + span : second], smiles[second + span :]]
            hidden = [smiles[start : start + span] for start in (first, second)]
            judge = partial(judge_smiles, smiles)
            tasks[smiles] = Task("SMILES:\n", fragments, "smiles", judge, hidden)
    return tasks
