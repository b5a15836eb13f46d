"""The fields of a venue from its description. A text gives only some of them."""

import json
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np
from llguidance import LLMatcher

import banister
from benchmarks.answers.tasks.figures import separation
from benchmarks.answers.tasks.peer import masked
from benchmarks.answers.tasks.task import Task, own_arms
from benchmarks.common.harness import read_lines

INSTRUCTION = "Extract the venue's details from the text."


class Case(NamedTuple):
    text: str
    gold: dict
    schema: str


def cases(data):
    schema = json.loads((data / "venue_schema.json").read_text(encoding="utf-8"))
    shown = json.dumps(schema, ensure_ascii=False)
    return [Case(row["text"], row["gold"], shown) for row in read_lines(data / "venues.jsonl")]


def peer(model, case):
    prompt = f"Answer in JSON with this schema:\n{case.schema}\n\n{INSTRUCTION}\n\n{case.text}"
    return masked(model, prompt, LLMatcher.grammar_from_json_schema(case.schema))


compiled = cache(banister.Grammar.from_json_schema)


def ask(model, case, **options):
    prompt = f"{INSTRUCTION}\n\n{case.text}"
    return model.generate(prompt, compiled(case.schema), max_tokens=256, **options)


def fields_of(answer):
    with suppress(ValueError):
        return json.loads(answer["text"])
    return {}


def counts_of(fields, gold):
    """How many fields are right, written, wanted, and written though the text gives none."""
    right = sum(gold.get(key) == value for key, value in fields.items())
    return [right, len(fields), len(gold), len(fields.keys() - gold.keys())]


def f1(counts):
    right, written, wanted, _ = np.moveaxis(counts.sum(-2), -1, 0)
    return 2 * right / (written + wanted)


def scores(case, answer):
    right, written, _, invented = counts_of(fields_of(answer), case.gold)
    return {"right fields": right, "wrong": written - right - invented, "invented": invented}


def remarks(cases, answers):
    """F1 is over all pairs of a key and its value. Intervals are by a paired bootstrap."""
    counts = {
        arm: np.array([counts_of(fields_of(a), c.gold) for c, a in zip(cases, own, strict=True)])
        for arm, own in answers.items()
    }
    draws = np.random.default_rng(0).integers(len(cases), size=(2000, len(cases)))
    lines = []
    for arm, own in counts.items():
        right, written, wanted, invented = own.sum(0)
        line = (
            f"{arm}: F1 {f1(own):.3f}; {right} of {wanted} right, {invented} of {written} invented"
        )
        if arm != "peer" and "peer" in counts:
            ratios = (1 - f1(own[draws])) / (1 - f1(counts["peer"][draws]))
            low, high = np.quantile(ratios, [0.025, 0.975])
            ratio = (1 - f1(own)) / (1 - f1(counts["peer"]))
            line += f"; {ratio:.2f} ({low:.2f} to {high:.2f}) times the peer's errors"
        lines.append(f"{line}.")
    marks = [
        (answer["confidence"][f"/{key}"], case.gold.get(key) == value)
        for case, answer in zip(cases, answers.get("default", ()), strict=False)
        for key, value in fields_of(answer).items()
    ]
    return lines + [separation(marks)] * bool(marks)


VENUES = Task(cases, {"peer": peer} | own_arms(ask), scores, remarks)
