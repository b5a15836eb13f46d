"""The real parsers of C++, Python and SMILES, and valid texts to try on them."""

import ast
import json
import os
import re
import subprocess
import sysconfig
import tempfile
import tokenize
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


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


LANGUAGES = {
    "cpp": Language(cpp_samples, cpp_verdicts),
    "python": Language(python_samples, lambda texts: [python_verdict(text) for text in texts]),
    "smiles": Language(smiles_samples, lambda texts: [smiles_verdict(text) for text in texts]),
}
