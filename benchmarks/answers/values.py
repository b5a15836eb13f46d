"""How often amounts, counts, dates, times and units come back right, by masking and by default."""

import argparse
import json
from collections import Counter
from datetime import datetime
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

import banister
from benchmarks.answers.records import plain_schema, records

METHODS = "mask", "adaptive"


def is_right(record, name, text):
    gold = getattr(record.gold, name)
    try:
        value = TypeAdapter(type(gold)).validate_python(json.loads(text)[name])
    except ValidationError:
        return False
    # A plain schema's date-time must name a zone, which the records do not give.
    return (value.replace(tzinfo=None) if isinstance(value, datetime) else value) == gold


def answers(model, count, seed, methods):
    """Each record under a class or a plain schema, by turns."""
    cases = list(enumerate(records(count, seed)))
    kinds = dict.fromkeys(type(record.gold) for _, record in cases)
    for turn, kind in enumerate(kinds):
        own = [record for _, record in cases if type(record.gold) is kind]
        for style, constraint in enumerate([kind, plain_schema(kind)]):
            group = own[(style + turn) % 2 :: 2]
            prompts = [f"Extract: {record.text}" for record in group]
            texts = [
                [
                    each.text
                    for each in model.generate_many(
                        prompts, constraint, method=method, max_tokens=96
                    )
                ]
                for method in methods
            ]
            for record, *found in zip(group, *texts, strict=True):
                yield ("class", "schema")[style], record, dict(zip(methods, found, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--records", type=int, default=204)
    parser.add_argument("--seed", type=int, default=2, help="0 and 1 were used for tuning")
    parser.add_argument("--method", action="append", choices=METHODS)
    parser.add_argument("--threads", type=int, help="for a GGUF file")
    parser.add_argument("--errors", type=Path, help="a file for the default's wrong answers")
    options = parser.parse_args()
    methods = options.method or METHODS
    model = banister.load(options.model, **{"threads": options.threads} if options.threads else {})
    tally, errors = Counter(), []
    for style, record, texts in answers(model, options.records, options.seed, methods):
        for name in record.scored:
            right = {method: is_right(record, name, text) for method, text in texts.items()}
            for group in "all", style, type(getattr(record.gold, name)).__name__:
                tally.update([(group, "values"), *((group, m) for m in methods if right[m])])
                tally[group, "lost"] += right.get("mask", False) and not right["adaptive"]
            if not right["adaptive"]:
                errors.append(f"{style} {name} {right}: {record.text} -> {texts['adaptive']!r}\n")
    columns = "values", *methods, "lost"
    print("group", *columns, sep=" | ")
    for group in dict.fromkeys(group for group, _ in tally):
        print(group, *(tally[group, column] for column in columns), sep=" | ")
    if options.errors:
        options.errors.write_text("".join(errors), "utf-8")


if __name__ == "__main__":
    main()
