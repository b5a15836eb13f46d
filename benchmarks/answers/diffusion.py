"""A masked model writing JSON, C++ and SMILES: freely, by the published loop, and by default.

python -m benchmarks.answers.diffusion --data FOLDER --problems 10

JSON is extracted from generated records after two examples. C++ is the body of a HumanEval-X
function. SMILES follows three ChEMBL molecules. Valid means that jsonschema, the C++ grammar or
the SMILES grammar accepts the text; an error or a time-out is a failure.
"""

import argparse
import json
import random
import time
from collections import Counter
from pathlib import Path

import jsonschema

import banister
from benchmarks.common.cases import SCHEMA, records


def json_tasks(_: Path, count: int):
    texts = [(prompt.splitlines()[-1], answer) for prompt, answer in records(count + 2)]
    examples = "".join(f"Text: {text}\nJSON: {json.dumps(answer)}\n" for text, answer in texts[:2])
    for text, _ in texts[2:]:
        yield {"prompt": f"{examples}Text: {text}\nJSON:", "max_tokens": 36}


def cpp_tasks(data: Path, count: int):
    lines = (data / "humaneval_x_cpp.jsonl").read_text(encoding="utf-8").splitlines()
    for problem in map(json.loads, random.Random(0).sample(lines, count)):
        yield {"prompt": "", "prefix": problem["declaration"], "max_tokens": 32}


def smiles_tasks(data: Path, count: int):
    lines = (data / "chembl_drugs.smi").read_text(encoding="utf-8").splitlines()
    short, rng = [line.split()[0] for line in lines if len(line) < 40], random.Random(0)
    for _ in range(count):
        yield {"prompt": "\n".join(["SMILES:", *rng.sample(short, 3), ""]), "max_tokens": 16}


TASKS = {"json": json_tasks, "cpp": cpp_tasks, "smiles": smiles_tasks}


def is_valid_json(text: str) -> bool:
    try:
        jsonschema.validate(json.loads(text), SCHEMA)
    except (ValueError, jsonschema.ValidationError):
        return False
    return True


def grammar_of(language: str) -> banister.Grammar:
    if language == "json":
        return banister.Grammar.from_json_schema(SCHEMA)
    return banister.Grammar.builtin(language)


def common_options(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", default="answerdotai/ModernBERT-base")
    parser.add_argument("--dtype")
    parser.add_argument("--problems", type=int, default=10)
    parser.add_argument("--timeout", type=float, default=120)
    parser.add_argument("--show", action="store_true", help="print what the model wrote")
    return parser


def main():
    parser = common_options(__doc__)
    parser.add_argument("--languages", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--methods", nargs="+", default=["free", "splice", "adaptive"])
    parser.add_argument("--steps", type=int)
    arguments = parser.parse_args()
    model = banister.load(arguments.model, dtype=arguments.dtype)
    for language in arguments.languages:
        grammar = grammar_of(language)
        is_valid = is_valid_json if language == "json" else grammar.accepts
        for method in arguments.methods:
            counts = Counter()
            options = {"steps": arguments.steps, "timeout": arguments.timeout}
            if method != "free":
                options |= {"constraint": grammar, "method": method}
            for task in TASKS[language](arguments.data, arguments.problems):
                started = time.monotonic()
                try:
                    result = model.generate(**task, **options)
                except banister.BanisterError as error:
                    counts[type(error).__name__] += 1
                    continue
                written = result.text.removeprefix(task.get("prefix", ""))
                counts.update(
                    valid=is_valid(result.text) and time.monotonic() - started < arguments.timeout,
                    empty=not written.strip(),
                    forced=result.forced,
                    shortened=result.shortened,
                    passes=result.passes,
                )
                if arguments.show:
                    print(f"  {written!r}", flush=True)
            figures = ", ".join(f"{name} {int(value)}" for name, value in counts.items())
            print(f"{language}, {method}, of {arguments.problems}: {figures}", flush=True)


if __name__ == "__main__":
    main()
