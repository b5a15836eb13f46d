"""Judge the built-in languages by their real parsers, in both directions.

python -m benchmarks.conformance.languages --data FOLDER [--language cpp] [--show]
"""

import argparse
import dataclasses
import random
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from banister import Grammar, LimitExceeded
from benchmarks.conformance.parsers import LANGUAGES, Language

# Corruptions and holes are tried on texts of up to this many characters.
SHORT = 4000

_PIECE = re.compile(r"\w+|\S")
_PUNCTUATION = "()[]{}<>;,.:=+-*/&|!?#%@\"'\\"


def corrupt(text: str, rng: random.Random) -> tuple[str, int]:
    """`text` with one small edit, and the offset of that edit."""
    pieces = list(_PIECE.finditer(text))
    index = rng.randrange(len(pieces))
    piece, following = pieces[index], pieces[min(index + 1, len(pieces) - 1)]
    offset = rng.randrange(len(text))
    mark = rng.choice(_PUNCTUATION)
    swapped = following[0] + text[piece.end() : following.start()] + piece[0]
    start, end, new = rng.choice(
        [
            (offset, offset + 1, ""),
            (offset, offset, mark),
            (offset, offset + 1, mark),
            (piece.start(), piece.end(), ""),
            (piece.end(), piece.end(), (" " if " " in text else "") + piece[0]),
            (piece.start(), following.end(), swapped),
        ]
    )
    return text[:start] + new + text[end:], start


def cut_holes(text: str, count: int, rng: random.Random) -> list[str]:
    """The fragments left when `count` stretches, cut at any character, are taken from `text`."""
    cuts = [0, *sorted(rng.choices(range(len(text) + 1), k=2 * count)), len(text)]
    return [text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)]


def saved_forms(text: str) -> list[str]:
    """`text` as editors save it."""
    clean = text.replace("\r\n", "\n").rstrip("\n")
    return ["\ufeff" + text, (clean + "\n").replace("\n", "\r\n"), clean]


def judge(name: str, language: Language, options: argparse.Namespace) -> None:
    rng = random.Random(options.seed)
    grammar = Grammar.builtin(name)
    without_check = Grammar(dataclasses.replace(grammar.rules, check=None))

    def report(what: str, cases: Iterable, holds: Callable, show: Callable = str) -> None:
        outcomes = [(case, holds(case)) for case in cases]
        passed = sum(held for _, held in outcomes)
        share = f"{passed / len(outcomes):.1%}" if outcomes else "none tried"
        print(f"{name}: {what}: {passed} of {len(outcomes)} ({share})", flush=True)
        for case, held in outcomes:
            if options.show and not held:
                print("   ", show(case))

    def completable(fragments: list[str]) -> bool:
        try:
            return grammar.completable(fragments)
        except LimitExceeded:
            return False

    def around(edit: tuple[str, int]) -> str:
        text, offset = edit
        return repr(text[max(offset - 40, 0) : offset] + "▸" + text[offset : offset + 30])

    texts = language.samples(options.data)
    texts = rng.sample(texts, min(len(texts), options.samples or len(texts)))
    verdicts = language.verdicts(texts)
    texts = [text for text, verdict in zip(texts, verdicts, strict=True) if verdict is not False]
    report("valid texts accepted", texts, grammar.accepts, grammar.explain)
    short = [text for text in texts if 0 < len(text.strip()) <= SHORT and grammar.accepts(text)]
    if not short:
        print(f"{name}: no samples to edit")
        return

    saved = [form for text in short[:200] for form in saved_forms(text)]
    if name == "json":  # RFC 8259 has no byte-order mark.
        saved = [form for form in saved if not form.startswith("\ufeff")]
    report("accepted with a BOM, CRLF or no final newline", saved, grammar.accepts, grammar.explain)

    edits = [corrupt(rng.choice(short), rng) for _ in range(options.edits)]
    judged = list(zip(edits, language.verdicts([text for text, _ in edits]), strict=True))
    broken = [edit for edit, verdict in judged if verdict is False]
    intact = [edit for edit, verdict in judged if verdict]
    report("syntax errors rejected", broken, lambda edit: not grammar.accepts(edit[0]), around)
    if grammar.rules.check:
        what = "syntax errors rejected without the late check"
        report(what, broken, lambda edit: not without_check.accepts(edit[0]), around)
    report("harmless edits accepted", intact, lambda edit: grammar.accepts(edit[0]), around)

    cuts = [cut_holes(rng.choice(short), 1 + trial % 30, rng) for trial in range(options.cuts)]
    report("completable with 1 to 30 holes", cuts, completable)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data")
    parser.add_argument("--language", choices=sorted(LANGUAGES), action="append")
    parser.add_argument("--samples", type=int, help="valid texts per language (default: all)")
    parser.add_argument("--edits", type=int, default=1000, help="small edits per language")
    parser.add_argument("--cuts", type=int, default=90, help="texts with holes per language")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print each disagreement")
    options = parser.parse_args()
    for name in options.language or LANGUAGES:
        judge(name, LANGUAGES[name], options)


if __name__ == "__main__":
    main()
