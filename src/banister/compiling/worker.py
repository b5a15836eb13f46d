"""The program of a compiling process: pickled sources in, and grammars or errors out."""

import os
import pickle
import sys
from contextlib import suppress

from banister.compiling.sources import Source
from banister.grammar.schema.options import Layout


def _answer(source: Source, layout: Layout) -> bytes:
    try:
        return pickle.dumps(source.compile(layout))
    except (MemoryError, RecursionError):
        sys.exit()  # The server reports a process that ends as a constraint that is too large.
    except Exception as error:
        return pickle.dumps(error)


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(5)  # The model's passes come first.
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    with suppress(EOFError, BrokenPipeError):  # The server has gone.
        while True:
            answers.write(_answer(*pickle.load(sys.stdin.buffer)))
            answers.flush()
