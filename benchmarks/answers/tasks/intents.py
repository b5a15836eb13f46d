"""One label for a request, after six examples as chat turns."""

import json
from functools import cache, partial
from typing import NamedTuple

from llguidance import LLMatcher

import banister
from benchmarks.answers.tasks.figures import separation
from benchmarks.answers.tasks.peer import masked
from benchmarks.answers.tasks.task import Task, own_arms
from benchmarks.common.harness import read_lines

INSTRUCTION = "Classify the intent of the user's message. Answer with the label only."
EXAMPLES = 6


class Case(NamedTuple):
    text: str
    label: str
    labels: tuple[str, ...]
    examples: list[dict]

    def chat(self, listed=False):
        instruction = INSTRUCTION + f" The labels are: {', '.join(self.labels)}." * listed
        turns = [("system", instruction)]
        for example in self.examples:
            turns += [("user", example["text"]), ("assistant", example["label"])]
        return [{"role": role, "content": text} for role, text in [*turns, ("user", self.text)]]


def cases(name, data):
    rows = read_lines(data / name)
    labels = tuple(sorted({row["label"] for row in rows}))
    return [Case(row["text"], row["label"], labels, rows[-EXAMPLES:]) for row in rows[:-EXAMPLES]]


def peer(model, case, listed):
    grammar = LLMatcher.grammar_from_lark(f"start: {' | '.join(map(json.dumps, case.labels))}")
    return masked(model, case.chat(listed), grammar)


choices = cache(banister.Grammar.from_choices)


def ask(model, case, **options):
    return model.generate(case.chat(), choices(case.labels), **options)


def remarks(cases, answers):
    pairs = zip(cases, answers.get("default", ()), strict=False)
    marks = [(each["confidence"].get("", 0), each["text"] == case.label) for case, each in pairs]
    return [separation(marks)] if marks else []


def intents(name):
    peers = {"peer": partial(peer, listed=False), "peer, listed": partial(peer, listed=True)}
    return Task(
        partial(cases, name),
        peers | own_arms(ask),
        lambda case, answer: {"right": answer["text"] == case.label},
        remarks,
    )
