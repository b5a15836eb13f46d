"""Judge JSON Schema support on real schemas, on the official test suite, and by random walks.

python -m benchmarks.conformance.schemas --data FOLDER [--part real|suite|walks|sizes] [--show]
"""

import argparse
import json
import random
import resource
import time
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import jsonschema
import numpy as np

from banister import BanisterError, Grammar, LimitExceeded, Vocabulary

END = 256
BYTES = Vocabulary([bytes([byte]) for byte in range(256)] + [None], [END])
Show = Callable[..., None]


def share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / max(whole, 1):.1%})"


def real_schemas(data: Path, count: int | None) -> list[dict[str, Any]]:
    lines = (data / "schemas.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines[:count]]


def judge_real(data: Path, count: int | None, show: Show) -> None:
    rows, seen = real_schemas(data, count), Counter[str]()
    for row in rows:
        try:
            grammar = Grammar.from_json_schema(row["schema"])
        except BanisterError as error:
            show(row["name"], "refused:", error)
            seen["refused"] += 1
            continue
        right = True
        for test in row["tests"]:
            text = json.dumps(test["data"], ensure_ascii=False)
            if grammar.accepts(text) != test["valid"]:
                right = False
                seen["valid refused" if test["valid"] else "invalid accepted"] += 1
                show(row["name"], grammar.explain(text) or f"invalid, yet accepted: {text:.300}")
            if not test["valid"]:
                seen["invalid"] += 1
                early = not grammar.matcher(BYTES).advance_bytes(text.encode())
                seen["early"] += early
                if not early:
                    show(row["name"], "late:", grammar.explain(text))
        seen["right"] += right
    print(f"real schemas wholly right: {share(seen['right'], len(rows))}")
    print(f"  schemas refused: {seen['refused']}; valid instances refused: {seen['valid refused']}")
    print(f"  invalid instances accepted: {seen['invalid accepted']}")
    print(f"  stopped before the end token: {share(seen['early'], seen['invalid'])}")


def judge_suite(data: Path, count: int | None, show: Show) -> None:
    seen = Counter[str]()
    for file in sorted((data / "json-schema-test-suite").glob("draft*/*.json"))[:count]:
        for group in json.loads(file.read_text(encoding="utf-8")):
            try:
                grammar = Grammar.from_json_schema(group["schema"], formats=False)
            except BanisterError as error:
                remote = "nothing is fetched" in str(error)
                seen["remote" if remote else "tests"] += len(group["tests"])
                if not remote:
                    show(file.name, group["description"], "refused:", error)
                continue
            for test in group["tests"]:
                passed = grammar.accepts(json.dumps(test["data"])) == test["valid"]
                seen.update(tests=1, passed=passed, unsound=not (passed or test["valid"]))
                if not passed:
                    show(file.name, group["description"], "/", test["description"])
    print(f"test suite: {share(seen['passed'], seen['tests'])} pass")
    print(f"  invalid instances accepted: {seen['unsound']}")
    print(f"  left out, since they need a remote schema: {seen['remote']}")


def random_walk(grammar: Grammar, rng: random.Random, free_steps: int = 300) -> tuple[bytes, bool]:
    """Random bytes from the masks, then the shortest ending; and whether the text could end."""
    matcher, mask = grammar.matcher(BYTES), np.zeros(BYTES.mask_words, np.int32)
    text = bytearray()
    for _ in range(free_steps):
        matcher.fill_mask(mask)
        allowed = np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little")).tolist()
        if not allowed or END in allowed:
            return bytes(text), bool(allowed)
        weights = [12 if byte in b'",' else 0.1 if byte in b" \t\r\n" else 1 for byte in allowed]
        text += bytes(rng.choices(allowed, weights))
        assert matcher.advance(text[-1])
    try:
        ending = matcher.closing()
    except LimitExceeded:
        ending = None
    return bytes(text) + bytes(ending or ()), ending is not None


def judge_walks(data: Path, count: int | None, show: Show) -> None:
    rng, seen = random.Random(0), Counter[str]()
    for row in real_schemas(data, count):
        grammar = Grammar.from_json_schema(row["schema"])
        schema = json.loads(json.dumps(row["schema"]), parse_float=Decimal)
        validator = jsonschema.validators.validator_for(schema)(schema)
        for _ in range(2):
            text, ended = random_walk(grammar, rng)
            if ended:
                valid = validator.is_valid(json.loads(text, parse_float=Decimal))
                outcome = "valid" if valid else "INVALID"
            else:
                outcome = why_stuck(grammar, text)
            seen[outcome] += 1
            if outcome != "valid":
                show(row["name"], outcome, text[-200:])
    print("random walks:", ", ".join(f"{name}: {n:,}" for name, n in seen.most_common()))


def why_stuck(grammar: Grammar, text: bytes) -> str:
    matcher = Grammar(replace(grammar.rules, check=None)).matcher(BYTES)
    if not matcher.advance_bytes(text) or (ending := matcher.closing()) is None:
        return "DEAD END" if text else "no text is valid"
    problem = grammar.explain((text + bytes(ending)).decode())
    if problem is None:
        return "DEAD END"
    return "stopped by a repeated key" if "stands twice" in problem else "stopped by a late rule"


def time_sizes(data: Path, count: int | None, show: Show) -> None:
    nested: dict[str, Any] = {"type": "integer"}
    for _ in range(50):
        nested = {"type": "object", "properties": {"a": nested}, "required": ["a"]}
    schemas = {
        "100,000 enum values": {"enum": [f"value-{n * 7919:09}" for n in range(100_000)]},
        "100,000 numbers": {"enum": list(range(0, 700_000, 7))},
        "maxLength 1,000,000": {"type": "string", "maxLength": 1_000_000},
        "200 optional keys": {"properties": {f"key{n}": {"type": "string"} for n in range(200)}},
        "50 nested levels": nested,
        "(a|b)*a(a|b){40}": {"type": "string", "pattern": "^(a|b)*a(a|b){40}$"},
    }
    mask = np.zeros(BYTES.mask_words, np.int32)
    Grammar.from_json_schema(True).matcher(BYTES).fill_mask(mask)
    for name, schema in schemas.items():
        started = time.process_time()
        Grammar.from_json_schema(schema).matcher(BYTES).fill_mask(mask)
        print(f"{name}: {time.process_time() - started:.3f} CPU s to the first mask")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")


PARTS = {"sizes": time_sizes, "real": judge_real, "suite": judge_suite, "walks": judge_walks}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--part", choices=PARTS, action="append")
    parser.add_argument("--count", type=int, help="take only this many schemas or files")
    parser.add_argument("--show", action="store_true", help="print each miss")
    options = parser.parse_args()
    warnings.filterwarnings("always" if options.show else "ignore", "schema at")
    for part in options.part or PARTS:
        PARTS[part](options.data, options.count, print if options.show else lambda *_: None)


if __name__ == "__main__":
    main()
