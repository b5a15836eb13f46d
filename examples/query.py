"""A question as a query that the database can run.

Usage: python examples/query.py [MODEL]
"""

import sqlite3
import sys
from contextlib import closing

import banister

SINGERS = """
CREATE TABLE singer (name TEXT, country TEXT, age INT);
INSERT INTO singer VALUES ('Ama', 'Ghana', 31), ('Iris', 'France', 52), ('Remy', 'France', 25);
"""
QUESTION = "What are the names of the singers from France?"


def write(model: banister.Model) -> str:
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(SINGERS)
        query = model.generate(QUESTION, banister.code.sqlite(database), max_tokens=64).text
        return f"{query}\n{database.execute(query).fetchall()}"


if __name__ == "__main__":
    print(write(banister.load(*sys.argv[1:] or ["HuggingFaceTB/SmolLM2-360M-Instruct"])))
