"""Cut up to 30 holes from a valid instance of each real schema, and complete it again.

python -m benchmarks.conformance.schema_holes --data FOLDER [--seed N ...] [--log FILE]

Each filling is judged by `jsonschema`. A run that is given its log again goes on where it stopped.
"""

import argparse
import json
import random
import time
import warnings
from decimal import Decimal
from itertools import chain
from pathlib import Path

import jsonschema

from banister import BanisterError, Grammar
from benchmarks.conformance.schemas import real_schemas

MOST_HOLES = 30
SECONDS = 2


def cut(text: str, rng: random.Random) -> list[str]:
    """Half the texts get all the holes. Half lose short spans, and the others about half of all."""
    holes = min(rng.choice([MOST_HOLES, rng.randint(1, MOST_HOLES)]), (len(text) + 1) // 2)
    cuts = [0, *sorted(rng.sample(range(len(text) + 1), 2 * holes)), len(text)]
    if rng.random() < 0.5:
        for end in range(2, len(cuts) - 1, 2):
            cuts[end] = min(cuts[end], cuts[end - 1] + rng.randint(1, 25))
    return [text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)]


def fragments_of(row: dict, seed: int) -> list[str]:
    """For a schema that comes with no valid instance, just one hole."""
    rng = random.Random(f"{row['name']} {seed}")
    instances = [test["data"] for test in row["tests"] if test["valid"]]
    return (
        cut(json.dumps(rng.choice(instances), ensure_ascii=False), rng) if instances else ["", ""]
    )


def trial(row: dict, seed: int) -> dict:
    """The time includes compiling the schema."""
    fragments, started = fragments_of(row, seed), time.process_time()
    try:
        fills, problem = Grammar.from_json_schema(row["schema"]).complete(fragments), None
    except BanisterError as error:
        fills, problem = None, str(error)
    seconds = time.process_time() - started
    if fills is None:
        problem = problem or "no filling was found"
    else:
        text = "".join(chain(*zip(fragments, [*fills, ""], strict=True)))
        schema = json.loads(json.dumps(row["schema"]), parse_float=Decimal)
        validator = jsonschema.validators.validator_for(schema)(schema)
        problem = None if validator.is_valid(json.loads(text, parse_float=Decimal)) else "INVALID"
    return {"name": row["name"], "seed": seed, "seconds": seconds, "problem": problem}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seed", type=int, action="append", help="default: 0")
    parser.add_argument("--name", action="append", help="take only these schemas")
    parser.add_argument("--log", type=Path, help="keeps each result, a line at a time")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "schema at")
    logged = options.log.read_text().splitlines() if options.log and options.log.exists() else []
    known = {(each["name"], each["seed"]): each for each in map(json.loads, logged)}
    rows = [
        r for r in real_schemas(options.data, None) if r["name"] in (options.name or [r["name"]])
    ]
    Grammar.from_json_schema({"type": "array", "uniqueItems": True}).complete(["[", "]"])
    results = []
    for seed in options.seed or [0]:
        for row in rows:
            results.append(result := known.get((row["name"], seed)) or trial(row, seed))
            if options.log and (row["name"], seed) not in known:
                with options.log.open("a") as log:
                    print(json.dumps(result), file=log)
            if result["problem"] or result["seconds"] > SECONDS:
                print(
                    "{name}, seed {seed}: {seconds:.1f} s, {problem}".format(**result), flush=True
                )
    good = sum(not each["problem"] and each["seconds"] <= SECONDS for each in results)
    times = sorted(each["seconds"] for each in results)
    print(f"completed within {SECONDS} CPU s: {good:,} of {len(results):,}")
    print(f"median {times[len(times) // 2]:.3f} s, longest {times[-1]:.2f} s")


if __name__ == "__main__":
    main()
