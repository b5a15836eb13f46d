"""What python.lark cannot say: its list of indentations, and the interpreter's last word."""

import ast
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from banister.engine.vocabulary import Vocabulary
from banister.errors import point_at

# The indentations that a block may have, in order of depth. Each is a copy of the block rules.
_SPACES = [" " * width for width in (*range(1, 41), *range(44, 81, 4))]
_TABS = ["\t" * width for width in range(1, 13)]

_FILENAME = "<banister>"
_DEEP = 100  # CPython takes 200 nested brackets.
_NO_BRACKET = bytes(set(range(256)) - set(b"([{)]}"))


def indentation_rules() -> str:
    """Lark rules for a block at each indentation or any deeper one: a chain, so of linear size."""
    rules = ["any_block: spaces_0 | tabs_0", "any_cases: spaces_cases_0 | tabs_cases_0"]
    for kind, indents in (("spaces", _SPACES), ("tabs", _TABS)):
        for depth, indent in enumerate(indents):
            blocks, cases = f"{kind}_{depth + 1}", f"{kind}_cases_{depth + 1}"
            rules += [
                f'{kind}_{depth}: block{{INNER_NEWLINE, "{indent}", {blocks}, {cases}}}',
                f"    | {blocks}",
                f'{kind}_cases_{depth}: case_block{{"{indent}", {blocks}}} | {cases}',
            ]
        rules += [f"{kind}_{len(indents)}: NOTHING", f"{kind}_cases_{len(indents)}: NOTHING"]
    return "\n".join(rules)


def check_python(text: str) -> str | None:
    """What the grammar leaves open: an unknown name in \\N{...}, or too deep a nesting.

    `ast` sees only texts that could have one.
    """
    watch = PythonWatch()
    if watch.verdict(watch.after(watch.start, text.encode(errors="surrogatepass"))):
        return None
    # Warnings about the text, such as an odd escape, are not the host program's concern.
    warnings.filterwarnings("ignore", module=_FILENAME)
    source = text.removeprefix("\ufeff")
    try:
        ast.parse(source, _FILENAME)
    except SyntaxError as error:
        lines = source.split("\n")[: (error.lineno or 1) - 1]
        offset = sum(len(line) + 1 for line in lines) + max(error.offset or 1, 1) - 1
        return point_at(source, min(offset, len(source)), error.msg)
    except (RecursionError, MemoryError):
        return "the text is nested too deeply for Python's parser"
    return None


class PythonWatch:
    """Refuses nothing, but spares most masks a look at the whole text."""

    # The open brackets, counting those in strings and comments too; the fewest that there have
    # been; and the last two bytes. The empty position is for a text that `ast` has to see.
    start: tuple[Any, ...] = (0, 0, b"")

    def after(self, position: tuple[Any, ...], data: bytes) -> tuple[Any, ...]:
        if not position or b"\\N{" in (recent := position[2] + data):
            return ()
        depth, least, _ = position
        for bracket in data.translate(None, _NO_BRACKET):
            depth += 1 if bracket in b"([{" else -1
            least = min(least, depth)
            if depth - least >= _DEEP:
                return ()
        return depth, least, recent[-2:]

    def barrier(self, vocabulary: Vocabulary) -> Callable[[Any], Iterable[int]]:
        return lambda position: ()

    def verdict(self, position: tuple[Any, ...]) -> bool | None:
        return True if position else None
