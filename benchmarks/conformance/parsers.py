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
from typing import NamedTuple

ROOT = Path(__file__).parents[2]


class Error(NamedTuple):
    message: str
    syntax: bool = True


@dataclass(frozen=True)
class Language:
    """`samples` reads texts from the data folder. `errors` gives the first error of each text."""

    samples: Callable[[Path], list[str]]
    errors: Callable[[list[str]], list[Error | None]]

    def verdicts(self, texts: list[str]) -> list[bool | None]:
        """True for a text that parses, False for a syntax error and None for another error."""
        return [error is None or (False if error.syntax else None) for error in self.errors(texts)]


def _first_errors(command: list[str], suffix: str, texts: list[str], form: str) -> list[str | None]:
    """Runs `command` once, on a file for each text. `form` finds a file's number and a message."""
    with tempfile.TemporaryDirectory() as folder:
        names = [f"text{number}{suffix}" for number in range(len(texts))]
        for name, text in zip(names, texts, strict=True):
            Path(folder, name).write_bytes(text.encode())
        environment = {**os.environ, "LC_ALL": "C"}
        run = subprocess.run([*command, *names], cwd=folder, env=environment, capture_output=True)
    found = list(re.finditer(form, run.stderr.decode(errors="replace"), re.MULTILINE))
    first = {int(each["number"]): each["message"] for each in reversed(found)}
    return [first.get(number) for number in range(len(texts))]


# g++ has no code for a syntax error, so its first message decides.
_CPP_SYNTAX_ERROR = re.compile(
    r"expected(?! pointer)|missing terminating|stray|unterminated|#include expects|empty character"
    r"|invalid (suffix|digit|preprocessing)|without a previous|too many decimal|exponent has no"
)
_CPP_HEADERS = "algorithm cmath cstdio cstdlib iostream map numeric set string vector"


def cpp_samples(data: Path) -> list[str]:
    lines = (data / "humaneval_x_cpp.jsonl").read_text(encoding="utf-8").splitlines()
    problems = map(json.loads, lines)
    return [row["prompt"] + row["canonical_solution"] + row["test"] for row in problems]


def cpp_errors(texts: list[str]) -> list[Error | None]:
    """The common headers are compiled once, if most of the texts include some."""
    form = r"^text(?P<number>\d+)\.cpp:[\d:]+ (?:fatal )?error: (?P<message>.*)"
    compiler = ["g++", "-std=c++20", "-w"]
    with tempfile.TemporaryDirectory() as folder:
        if 2 * sum("#include" in text for text in texts) > len(texts):
            header = Path(folder, "common.h")
            header.write_text("".join(f"#include <{name}>\n" for name in _CPP_HEADERS.split()))
            subprocess.run([*compiler, "-x", "c++-header", header], check=True)
            compiler += ["-include", str(header)]
        compiler += ["-fsyntax-only", "-fmax-errors=1", "-fno-diagnostics-show-caret"]
        messages = _first_errors(compiler, ".cpp", texts, form)
    return [each and Error(each, bool(_CPP_SYNTAX_ERROR.search(each))) for each in messages]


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


def python_error(text: str) -> Error | None:
    with warnings.catch_warnings(action="ignore"):
        try:
            ast.parse(text.removeprefix("\ufeff"))
        except (SyntaxError, ValueError) as error:
            return Error(str(error))
    return None


def json_samples(data: Path) -> list[str]:
    return (data / "json_mode_eval.jsonl").read_text(encoding="utf-8").splitlines()


def json_error(text: str) -> Error | None:
    try:
        json.loads(text)
    except ValueError as error:
        return Error(str(error))
    return None


def smiles_samples(data: Path) -> list[str]:
    return (data / "chembl_drugs.smi").read_text(encoding="utf-8").split()


def smiles_error(text: str) -> Error | None:
    from rdkit import Chem, rdBase

    with rdBase.BlockLogs():
        return None if Chem.MolFromSmiles(text, sanitize=False) else Error("RDKit cannot read it")


_PARSE_TYPESCRIPT = """
const ts = require("typescript");
const error = text => {
  const [first] = ts.createSourceFile("a.ts", text, ts.ScriptTarget.Latest).parseDiagnostics;
  return first && `${ts.flattenDiagnosticMessageText(first.messageText, " ")} at ${first.start}`;
};
console.log(JSON.stringify(JSON.parse(require("fs").readFileSync(0, "utf8")).map(error)));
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


def typescript_errors(texts: list[str]) -> list[Error | None]:
    command = ["node", "-e", _PARSE_TYPESCRIPT]
    output = subprocess.check_output(command, input=json.dumps(texts), text=True, cwd=ROOT)
    return [message and Error(message) for message in json.loads(output)]


def sql_samples(data: Path) -> list[str]:
    """The scripts that SQLite's own test files expect to succeed, and Spider's queries."""
    scripts = [
        script
        for text in _files(data, "*.test")
        for script in re.findall(r"(?:\bexecsql|do_execsql_test \S+) \{([^{}]+)\}", text)
    ]
    rows = [line for text in _files(data, "queries.jsonl") for line in text.splitlines()]
    scripts += [json.loads(row)["gold"] for row in rows]
    return list(dict.fromkeys(scripts)) + _files(data, "*.sql")


def _statements(script: str) -> Iterator[str]:
    start = 0
    for semicolon in re.finditer(";", script):
        if sqlite3.complete_statement(statement := script[start : semicolon.end()]):
            yield statement
            start = semicolon.end()
    yield script[start:]


def sql_error(script: str) -> Error | None:
    """SQLite looks names up while it parses, so a missing table leaves the syntax undecided."""
    if "\0" in script:
        return Error("SQLite stops reading at a null character")
    other = None
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE a (a, b)")
        # An ignored action looks fewer names up, and an ignored pragma has no effect.
        database.set_authorizer(lambda *_: sqlite3.SQLITE_IGNORE)
        for statement in _statements(script):
            try:
                database(statement)  # Prepares the statement without running it.
            except sqlite3.Error as error:
                if _SQL_SYNTAX_ERROR.search(str(error)):
                    return Error(str(error))
                other = other or Error(str(error), syntax=False)
    return other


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


def rust_errors(texts: list[str]) -> list[Error | None]:
    """rustfmt holds rustc's parser, and unlike rustc it takes many files."""
    command = [
        "rustfmt",
        "--edition=2021",
        "--check",
        "--color=never",
        "--config=skip_children=true",
    ]
    form = r"^error(?:\[E\d+\])?: (?P<message>.*)\n *--> .*?text(?P<number>\d+)\.rs"
    errors: list[Error | None] = []
    # Some errors end the run. The last file always has one, which shows how far the run got.
    while len(errors) <= len(texts):
        messages = _first_errors(command, ".rs", [*texts[len(errors) :], "1"], form)
        judged = max(number for number, each in enumerate(messages) if each) + 1
        errors += [each and Error(each) for each in messages[:judged]]
    return errors[:-1]


def _each(error: Callable[[str], Error | None]) -> Callable[[list[str]], list[Error | None]]:
    return lambda texts: list(map(error, texts))


LANGUAGES = {
    "cpp": Language(cpp_samples, cpp_errors),
    "json": Language(json_samples, _each(json_error)),
    "python": Language(python_samples, _each(python_error)),
    "rust": Language(rust_samples, rust_errors),
    "smiles": Language(smiles_samples, _each(smiles_error)),
    "sql": Language(sql_samples, _each(sql_error)),
    "typescript": Language(typescript_samples, typescript_errors),
}
