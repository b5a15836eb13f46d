"""The words of a text, in a form that lets two spellings of one word meet."""

import re

_STEM = 5
_UNSPACED = r"\u0e00-\u0eff\u2e80-\ud7ff"
# Scripts that have no blanks are taken letter by letter, and camelCase word by word.
_WORD = re.compile(rf"[{_UNSPACED}]|\d+|[A-Z]?[^\W\dA-Z_{_UNSPACED}]+|[A-Z]+")


def stems(text: str) -> list[str]:
    return [word.casefold().lstrip("0")[:_STEM] for word in _WORD.findall(text)]
