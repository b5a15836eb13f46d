"""What an editor says about a fill at its cursor: the files around it, and where it ends."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import PurePath

from banister.decoding.options import BadArgument, require_text

# SQL is left out: a file's name does not say that its dialect is the built-in one.
_EXTENSIONS = {
    "cpp": (".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx"),
    "json": (".json",),
    "python": (".py", ".pyi"),
    "rust": (".rs",),
    "typescript": (".cts", ".mts", ".ts"),
}
# An excerpt is from the edited file if they share this many lines in a row, and characters in them.
_SHARED_LINES = 3
_SHARED_CHARACTERS = 60


@dataclass(frozen=True, kw_only=True)
class Editing:
    """Makes one hole the cursor of an editor, which asks again at every keystroke.

    The model reads only the text near the hole. A built-in language holds for the widest block
    around it that can parse, since the text may be broken elsewhere or cut out of a longer file.
    """

    filename: str = ""
    excerpts: Sequence[tuple[str, str]] = ()
    """The names and texts of other parts of the repository. The first are dropped first."""
    min_indent: int = 0
    """The fill ends before a line with fewer leading blanks."""
    soft_timeout: float | None = None
    """The fill ends with a line once this many seconds have passed since the prompt was read."""

    def __post_init__(self) -> None:
        if not all(isinstance(each, tuple | list) and len(each) == 2 for each in self.excerpts):
            raise BadArgument("excerpts is a list of pairs: a file's name and a text")
        for text in self.filename, *(text for pair in self.excerpts for text in pair):
            require_text("each file name and excerpt", text)
        if not (isinstance(self.min_indent, Integral) and self.min_indent >= 0):
            raise BadArgument(f"min_indent must be a count of blanks, not {self.min_indent!r}")
        seconds = self.soft_timeout
        if not (seconds is None or (isinstance(seconds, Real) and seconds >= 0)):
            raise BadArgument(f"soft_timeout must be a number of seconds, not {seconds!r}")

    def language(self, text: str) -> str | None:
        """The built-in language of the edited `text`, by its name or that of an excerpt from it."""
        runs = _runs(text)
        names = (name for name, excerpt in reversed(self.excerpts) if runs & _runs(excerpt))
        extension = PurePath(self.filename or next(names, "")).suffix.lower()
        return next((name for name, known in _EXTENSIONS.items() if extension in known), None)

    def oversteps(self, fill: bytes) -> bool:
        """Whether a fill has reached a line with too little indent."""
        indents = (len(blanks) for blanks in re.findall(rb"\n([ \t]*)\S", fill))
        return any(indent < self.min_indent for indent in indents)

    def is_due(self, fill: bytes, seconds: float, stops: Sequence[bytes]) -> bool:
        """Whether a fill that has taken so long ends here. Past a stop string, all is wasted."""
        ends_line = bool(fill.strip()) and fill.rstrip(b" \t").endswith(b"\n")
        is_late = self.soft_timeout is not None and seconds >= self.soft_timeout
        return ends_line and (is_late or any(stop in fill for stop in stops))


def _runs(text: str) -> set[str]:
    lines = text.splitlines()
    runs = ("\n".join(lines[at : at + _SHARED_LINES]) for at in range(len(lines)))
    return {run for run in runs if len("".join(run.split())) >= _SHARED_CHARACTERS}
