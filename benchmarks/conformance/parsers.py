"""The real parser of each built-in language, and valid texts to try on it.

For TypeScript, SQL and Rust, every file of the language under the data folder is a sample too.
"""

import ast
import html
import json
import os
import re
import sqlite3
import subprocess
import sysconfig
import tempfile
import tokenize
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Language:
    """`samples` reads texts from the data folder. `verdicts` asks the real parser about texts.

    A verdict is True for a text that parses, False for a syntax error and None for another error.
    """

    samples: Callable[[Path], list[str]]
    verdicts: Callable[[list[str]], list[bool | None]]


# g++ has no code for a syntax error, so its first message decides.
_CPP_SYNTAX_ERROR = re.compile(
    r"expected|missing terminating|stray|unterminated|invalid (suffix|digit|preprocessing)"
    r"|#include expects|empty character|without a previous|too many decimal|exponent has no"
)
_CPP_HEADERS = "algorithm cmath cstdio cstdlib iostream map numeric set string vector"


def cpp_samples(data: Path) -> list[str]:
    lines = (data / "humaneval_x_cpp.jsonl").read_text(encoding="utf-8").splitlines()
    problems = map(json.loads, lines)
    return [row["prompt"] + row["canonical_solution"] + row["test"] for row in problems]


def cpp_verdicts(texts: list[str]) -> list[bool | None]:
    with tempfile.TemporaryDirectory() as folder:
        header = Path(folder, "common.h")
        header.write_text("".join(f"#include <{name}>\n" for name in _CPP_HEADERS.split()))
        compiler = ["g++", "-std=c++20", "-w"]
        subprocess.run([*compiler, "-x", "c++-header", header], check=True)
        compiler += ["-fsyntax-only", "-fmax-errors=1", "-include", str(header), "-x", "c++", "-"]
        return [_cpp_verdict(compiler, text) for text in texts]


def _cpp_verdict(command: list[str], text: str) -> bool | None:
    environment = {**os.environ, "LC_ALL": "C"}
    run = subprocess.run(command, input=text.encode(), capture_output=True, env=environment)
    if run.returncode == 0:
        return True
    message = run.stderr.decode(errors="replace").partition("error: ")[2].partition("\n")[0]
    return False if _CPP_SYNTAX_ERROR.search(message) else None


def python_samples(_: Path) -> list[str]:
    """The standard library of this interpreter, with its tests where they are installed."""
    library = Path(sysconfig.get_path("stdlib"))
    texts = []
    for path in sorted(library.rglob("*.py")):
        if "site-packages" not in path.relative_to(library).parts:
            # Some of the library's test files have a bad encoding on purpose.
            with suppress(SyntaxError, UnicodeError), tokenize.open(path) as file:
                texts.append(file.read())
    return texts


def python_verdict(text: str) -> bool:
    with warnings.catch_warnings(action="ignore"):
        try:
            ast.parse(text)
        except (SyntaxError, ValueError):
            return False
    return True


def smiles_samples(data: Path) -> list[str]:
    return (data / "chembl_drugs.smi").read_text(encoding="utf-8").split()


def smiles_verdict(text: str) -> bool:
    from rdkit import Chem, rdBase

    with rdBase.BlockLogs():
        return Chem.MolFromSmiles(text, sanitize=False) is not None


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
    "cpp": Language(cpp_samples, cpp_verdicts),
    "python": Language(python_samples, lambda texts: [python_verdict(text) for text in texts]),
    "smiles": Language(smiles_samples, lambda texts: [smiles_verdict(text) for text in texts]),
    "typescript": Language(typescript_samples, typescript_verdicts),
    "sql": Language(sql_samples, sql_verdicts),
    "rust": Language(rust_samples, rust_verdicts),
}
