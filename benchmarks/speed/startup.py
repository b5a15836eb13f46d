"""Start-up in fresh processes: the one-time compile, import to first mask, and the command."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from banister import Grammar, Vocabulary
from benchmarks.speed.inputs import Table, large_vocabulary

FIRST_MASK = """
import numpy, banister
vocabulary = banister.Vocabulary([bytes([byte]) for byte in range(256)] + [None], [256])
grammar = banister.Grammar.from_json_schema({"properties": {"name": {"type": "string"}}})
grammar.matcher(vocabulary).fill_mask(numpy.zeros(9, numpy.int32))
"""


def seconds_for(arguments, repeats=5, **environment):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        command = [sys.executable, *arguments]
        subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def startup(settings):
    tokens, grammar = large_vocabulary()[0].tokens, Grammar.from_regex("a")
    grammar.accepts("a")
    start = time.perf_counter()
    grammar.matcher(Vocabulary(tokens, [2]))
    preparing = time.perf_counter() - start
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "program.cpp")
        source.write_text(settings.cpp_programs[0].replace("return", "<|hole|>"), encoding="utf-8")
        check = ["-m", "banister.app", "check", str(source), "--language", "cpp"]
        rows = [
            ["The one-time compile", seconds_for(["-c", FIRST_MASK], 1, NUMBA_CACHE_DIR=folder)],
            ["Import to first mask", seconds_for(["-c", FIRST_MASK])],
            ["`banister check` on a C++ file with holes", seconds_for(check)],
            ["Preparing 131,072 tokens", preparing],
        ]
    return [Table("Start-up (s)", ["What", "Time"], rows)]
