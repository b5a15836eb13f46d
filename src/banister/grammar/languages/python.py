"""What python.lark cannot say: its list of indentations, and the interpreter's last word."""

import ast
import warnings

import numpy as np

from banister.errors import point_at

# The indentations that a block may have, in order of depth. Each is a copy of the block rules.
_SPACES = [" " * width for width in (*range(1, 41), *range(44, 81, 4))]
_TABS = ["\t" * width for width in range(1, 13)]

_FILENAME = "<banister>"
_DEEP = 100  # CPython takes 200 nested brackets.
_AS_STEPS = bytes.maketrans(b"([{)]}", b"\x01\x01\x01\xff\xff\xff")
_NO_BRACKET = bytes(set(range(256)) - set(b"([{)]}"))


def indentation_rules() -> str:
    """Lark rules for a block at each indentation or any deeper one: a chain, so of linear size."""
    rules = ["any_block: spaces_0 | tabs_0", "any_cases: spaces_cases_0 | tabs_cases_0"]
    for kind, indents in (("spaces", _SPACES), ("tabs", _TABS)):
        for depth, indent in enumerate(indents):
            blocks, cases = f"{kind}_{depth + 1}", f"{kind}_cases_{depth + 1}"
            rules += [
                f'{kind}_{depth}: block{{"{indent}", {blocks}, {cases}}} | {blocks}',
                f'{kind}_cases_{depth}: case_block{{"{indent}", {blocks}}} | {cases}',
            ]
        rules += [f"{kind}_{len(indents)}: NOTHING", f"{kind}_cases_{len(indents)}: NOTHING"]
    return "\n".join(rules)


def check_python(text: str) -> str | None:
    """What the grammar leaves open: an unknown name in \\N{...}, or too deep a nesting.

    This runs for every mask where the text may end, so `ast` sees only texts that could have one.
    """
    if "\\N{" not in text and _rough_depth(text) < _DEEP:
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


def _rough_depth(text: str) -> int:
    """The greatest rise in open brackets, counting those in strings and comments too."""
    steps = text.encode().translate(_AS_STEPS, _NO_BRACKET)
    if len(steps) < _DEEP:
        return 0
    depths = np.frombuffer(steps, np.int8).cumsum()
    return int(np.ptp(depths))
