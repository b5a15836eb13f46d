"""Reading files as editors save them, and writing text back the same way."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from banister.decoding.options import BadArgument

STANDARD_STREAM = "-"
_BYTE_ORDER_MARK = "\ufeff"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def display_name(path: str) -> str:
    return "standard input" if path == STANDARD_STREAM else path


def read_text(path: str, *, verbatim: bool = False) -> str:
    """Unless `verbatim`, there is no byte-order mark and every line ends in a line feed."""
    piped = path == STANDARD_STREAM
    try:
        with open(
            sys.stdin.fileno() if piped else path,
            encoding="utf-8" if verbatim else "utf-8-sig",
            newline="" if verbatim else None,
            closefd=not piped,
        ) as file:
            return file.read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadArgument(
            f"{display_name(path)}: line {line} is not UTF-8 text; save the file as UTF-8"
        ) from None


def printable(text: str) -> str:
    """A model's or a file's text must not steer the terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def write_text(text: str) -> None:
    """Exactly `text` to standard output, unless that is a terminal."""
    if sys.stdout.isatty():
        text = printable(text).removesuffix("\n") + "\n"
    sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()


@dataclass(frozen=True)
class Template:
    """A file's text around its holes, apart from what its editor added."""

    fragments: tuple[str, ...]
    opening: str = ""
    ending: str = ""
    line_break: str = "\n"

    @classmethod
    def read(
        cls, text: str, hole: str, fits: Callable[[Sequence[str]], bool], *, exact: bool = False
    ) -> "Template":
        """The first reading of `text` that `fits`, or else the plainest one."""
        if not hole:
            raise BadArgument("--hole must not be empty")
        if exact:
            return cls(tuple(text.split(hole)))
        readings = list(cls._readings(text, hole))
        return next((each for each in readings if fits(each.fragments)), readings[0])

    @classmethod
    def _readings(cls, text: str, hole: str) -> Iterator["Template"]:
        """Line endings and the last line break are the editor's, unless the grammar wants them."""
        body = text.removeprefix(_BYTE_ORDER_MARK)
        opening = text[: len(text) - len(body)]
        forms = [(body, "\n")]
        if 0 < body.count("\r\n") == body.count("\n"):
            forms.insert(0, (body.replace("\r\n", "\n"), "\r\n"))
        for form, line_break in forms:
            template = cls(tuple(form.split(hole)), opening, "", line_break)
            *given, last = template.fragments
            ending = "\r\n" if "\r\n" in form else "\n"
            yield template
            if last.endswith(ending):
                trimmed = (*given, last.removesuffix(ending))
                yield replace(template, fragments=trimmed, ending=ending)
            elif last:
                yield replace(template, fragments=(*given, last + ending))

    def filled(self, fills: Sequence[str]) -> str:
        """The file with its holes filled, saved the way it came."""
        text = self.opening + interleave(self.fragments, fills) + self.ending
        return text if self.line_break == "\n" else re.sub(r"\r?\n", self.line_break, text)


def interleave(fragments: Sequence[str], fills: Sequence[str]) -> str:
    return "".join(given + fill for given, fill in zip(fragments, [*fills, ""], strict=True))
