"""A question about a database, answered by a query. It is right if it gives the gold rows."""

import sqlite3
from collections import Counter
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

from llguidance import LLMatcher

import banister
from benchmarks.answers.tasks.peer import masked
from benchmarks.answers.tasks.task import Task, own_arms
from benchmarks.common.harness import read_lines
from benchmarks.speed.llguidance_grammars import export

MAX_TOKENS = 160
# A query is stopped after this many million steps of SQLite's machine.
_MOST_STEPS = 50


class Case(NamedTuple):
    question: str
    gold: str
    script: Path


def cases(data):
    return [
        Case(row["question"], row["gold"], data / "databases" / f"{row['database']}.sql")
        for row in read_lines(data / "queries.jsonl")
    ]


@cache
def database(script):
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    connection.executescript(script.read_text(encoding="utf-8"))
    connection.execute("PRAGMA query_only = 1")
    return connection


@cache
def any_query():
    return LLMatcher.grammar_from_lark(export("sql", 'start: select ";"?'))


def peer(model, case):
    listing = database(case.script).execute("SELECT sql FROM sqlite_master WHERE type = 'table'")
    tables = "\n".join(f"{definition};" for (definition,) in listing)
    prompt = f"{tables}\n\nAnswer with one SQLite query on these tables.\n\n{case.question}"
    return masked(model, prompt, any_query(), MAX_TOKENS)


@cache
def constraint(script):
    return banister.code.sqlite(database(script))


def ask(model, case, **options):
    if options.get("method") == "mask":
        # In a query that is doomed it would wander for minutes. It gets as many passes as the peer.
        options["max_passes"] = MAX_TOKENS
    return model.generate(case.question, constraint(case.script), max_tokens=MAX_TOKENS, **options)


def rows_of(script, query):
    connection, steps = database(script), count()
    connection.set_progress_handler(lambda: next(steps) > _MOST_STEPS, 10**6)
    try:
        return connection.execute(query).fetchall() if query else None
    except sqlite3.Error:
        return None
    finally:
        connection.set_progress_handler(None, 0)


def scores(case, answer):
    """The order of the columns is free, and so is that of the rows unless the gold query sorts."""
    found, gold = (rows_of(case.script, query) for query in (answer["text"], case.gold))
    collect = list if "order by" in case.gold.lower() else Counter

    def form(rows):
        return collect(tuple(sorted(row, key=repr)) for row in rows)

    return {"right": found is not None and form(found) == form(gold), "runs": found is not None}


def remarks(cases, _):
    accepted = sum(constraint(case.script).accepts(case.gold) for case in cases)
    return [f"{accepted} of {len(cases)} gold queries are accepted."]


QUERIES = Task(cases, {"peer": peer} | own_arms(ask), scores, remarks, lambda case: case.script)
