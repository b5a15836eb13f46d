"""The real parsers of TypeScript, SQL and Rust, and real code in each.

Besides the sources named below, every file of the language under the data folder is a sample.
"""

import html
import json
import os
import re
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.conformance.judges import Language

ROOT = Path(__file__).parents[1]

_PARSE_TYPESCRIPT = """
const ts = require("typescript");
const parses = text =>
  ts.createSourceFile("a.ts", text, ts.ScriptTarget.Latest).parseDiagnostics.length === 0;
console.log(JSON.stringify(JSON.parse(require("fs").readFileSync(0, "utf8")).map(parses)));
"""
_SQL_SYNTAX_ERROR = re.compile(
    "syntax error|incomplete input|unrecognized token|should come after|unknown table option"
)


def _files(data: Path, pattern: str) -> list[str]:
    paths = sorted(path for path in data.rglob(pattern) if path.is_file())
    return [path.read_text(encoding="utf-8", errors="replace") for path in paths]


def typescript_samples(data: Path) -> list[str]:
    """MultiPL-E's prompts, closed with an empty body, and their tests."""
    tasks = [
        json.loads(line)
        for text in _files(data, "multipl_e_*_ts.jsonl")
        for line in text.splitlines()
    ]
    return [task["prompt"] + "}\n" + task["tests"] for task in tasks] + _files(data, "*.ts")


def typescript_verdicts(texts: list[str]) -> list[bool | None]:
    command = ["node", "-e", _PARSE_TYPESCRIPT]
    return json.loads(
        subprocess.check_output(command, input=json.dumps(texts), text=True, cwd=ROOT)
    )


def sql_samples(data: Path) -> list[str]:
    """The scripts that SQLite's own test files expect to succeed."""
    scripts = [
        script
        for text in _files(data, "*.test")
        for script in re.findall(r"(?:\bexecsql|do_execsql_test \S+) \{([^{}]+)\}", text)
    ]
    return list(dict.fromkeys(scripts)) + _files(data, "*.sql")


def _statements(script: str) -> Iterator[str]:
    start = 0
    for semicolon in re.finditer(";", script):
        if sqlite3.complete_statement(statement := script[start : semicolon.end()]):
            yield statement
            start = semicolon.end()
    yield script[start:]


def _sql_verdict(script: str) -> bool | None:
    """SQLite looks names up while it parses, so a missing table leaves the syntax undecided."""
    verdict: bool | None = True
    with closing(sqlite3.connect(":memory:")) as database:
        # An ignored action looks fewer names up, and an ignored pragma has no effect.
        database.set_authorizer(lambda *_: sqlite3.SQLITE_IGNORE)
        for statement in _statements(script):
            try:
                database(statement)  # Prepares the statement without running it.
            except sqlite3.Error as error:
                if _SQL_SYNTAX_ERROR.search(str(error)):
                    return False
                verdict = None
    return verdict


def sql_verdicts(texts: list[str]) -> list[bool | None]:
    return [_sql_verdict(text) for text in texts]


def rust_samples(data: Path) -> list[str]:
    """The programs in the books that rustup installs, unless they are marked as not compiling."""
    sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    programs = [
        html.unescape(re.sub("<[^>]*>", "", code))
        for book in ("book", "reference", "rust-by-example", "nomicon")
        for page in _files(Path(sysroot, "share/doc/rust/html", book), "print.html")
        for tags, code in re.findall(r'(?s)<code class="language-rust([^"]*)">(.*?)</code>', page)
        if not re.search("ignore|compile_fail|does_not_compile|edition201", tags)
    ]
    return programs + _files(data, "*.rs")


def rust_verdicts(texts: list[str]) -> list[bool | None]:
    command = ["rustc", "-Zparse-crate-root-only", "--edition=2021", "-"]
    unstable = {**os.environ, "RUSTC_BOOTSTRAP": "1"}
    return [
        subprocess.run(command, input=text.encode(), env=unstable, capture_output=True).returncode
        == 0
        for text in texts
    ]


LANGUAGES = {
    "typescript": Language(typescript_samples, typescript_verdicts),
    "sql": Language(sql_samples, sql_verdicts),
    "rust": Language(rust_samples, rust_verdicts),
}
