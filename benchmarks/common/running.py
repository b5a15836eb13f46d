"""Runs generated programs in a scratch folder, with limits on time, memory and file size.

This contains accidents, not attacks: a program still has the user's rights.
"""

from functools import cache
from pathlib import Path

import banister

TYPESCRIPT = Path(__file__).parents[2] / "node_modules" / "typescript"
CPU_SECONDS = 10
MEMORY_KB = 1 << 20
# A program that sleeps uses no CPU time.
WALL_SECONDS = 120

_TRANSPILE = """
const [, compiler, file] = process.argv, fs = require("fs"), ts = require(compiler);
const source = fs.readFileSync(file, "utf8");
fs.writeFileSync("program.cjs", ts.transpile(source, { target: "es2022", module: "commonjs" }));
"""


def _limited(suffix: str, build: str, run: str, *words: str) -> banister.code.Command:
    """`build` reads the program from "$1" and `words` from "$2" on."""
    limits = f"ulimit -d {MEMORY_KB} -f 65536 -c 0"
    script = (
        f'cd "$0" && {limits} && {build} && ulimit -t {CPU_SECONDS} && env -i PATH="$PATH" {run}'
    )
    command = ["bash", "-c", script, "{dir}", "{}", *words]
    return banister.code.command(command, suffix=suffix, timeout=WALL_SECONDS, tolerant=True)


@cache
def cpp_passes(source: str) -> bool:
    return _limited(".cpp", 'g++ -w -o program "$1"', "./program").accepts(source)


@cache
def typescript_passes(source: str) -> bool:
    """Types are not checked here."""
    build = 'node -e "$2" "$3" "$1"'
    return _limited(".ts", build, "node program.cjs", _TRANSPILE, str(TYPESCRIPT)).accepts(source)
