"""Cuts off unfinished Python as soon as it writes a name that the API lacks.

This reads words, not syntax, so it follows an alias only while nothing might have rebound it.
What it lets through is judged by the scope rules once the text is finished.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from banister.code.python.api import Api
from banister.code.python.catalog import Name
from banister.code.python.guards import may_guard

# A string or comment that is still open runs to the end of the text.
_LEXEME = re.compile(
    r"""
      [ \t\f\ufeff]+ | \\(?:\r\n?|\n|\Z) | \#[^\r\n]*
    | (?P<lexeme>
        \r\n? | \n
      | (?i:[rbuft]{0,2}) (?:
          (?P<triple>'{3}|"{3}) (?:[^\\'"]+|\\.?|(?!(?P=triple)).)*+ (?P=triple)?
        | (?P<quote>['"]) (?:[^\\'"\r\n]+|\\\r\n|\\.?|(?!(?P=quote))['"])*+ (?P=quote)? )
      | [\w\x80-\U0010ffff]+ | \.\.\. | . )
    """,
    re.VERBOSE | re.DOTALL,
)
_OPEN = "\0"
"""Stands after the last word of a text if that word may still grow."""


class LineStart(NamedTuple):
    """What is known at the start of a logical line."""

    offset: int
    aliases: Mapping[str, Name]
    enclosing: tuple[tuple[int, Mapping[str, Name]], ...] = ()
    """For each open def or class, its indentation and the aliases outside it."""
    guard: int | None = None
    """The indentation of an open statement with a branch that may never be taken."""


def scan(api: Api, text: str, start: LineStart) -> tuple[bool, LineStart]:
    """Whether `text` can go on, and the start of its last line, from which to resume."""
    position = start
    for indent, words, end in _logical_lines(text, start.offset):
        _, aliases, enclosing, guard = position
        if words and (guard is None or _leaves(guard, indent, words[0])):
            guard = indent if may_guard(words) else None
        while words and enclosing and indent <= enclosing[-1][0]:
            (_, aliases), enclosing = enclosing[-1], enclosing[:-1]
        header = words[1:] if words[:1] == ["async"] else words
        if header[:1] in (["def"], ["class"]):
            aliases = {alias: name for alias, name in aliases.items() if [alias] != header[1:2]}
            enclosing = (*enclosing, (indent, aliases))
        line = _Line(api, words, aliases, finished=end is not None, guarded=guard is not None)
        if not line.is_allowed():
            return False, position
        if end is not None:
            position = LineStart(end, line.aliases, enclosing, guard)
    return True, position


def _leaves(statement: int, indent: int, word: str) -> bool:
    """Whether a line that starts with `word` lies after the statement at that indentation."""
    return indent < statement or (indent == statement and word not in ("elif", "else"))


def _logical_lines(text: str, start: int) -> Iterator[tuple[int, list[str], int | None]]:
    """Each line's indentation, its words and its end. The last line has no end."""
    words: list[str] = []
    depth = indent = last_end = 0
    for match in _LEXEME.finditer(text, start):
        if (word := match["lexeme"]) is None:
            continue
        if word[0] in "\r\n":
            if depth <= 0:
                yield indent, words, match.end()
                words, depth, start = [], 0, match.end()
            continue
        if not words:
            indent = len(text[start : match.start()].expandtabs())
        depth += (word in "([{") - (word in ")]}")
        words.append(word)
        last_end = match.end()
    if words and last_end == len(text) and words[-1].isidentifier():
        words.append(_OPEN)
    yield indent, words, None


class _Line:
    def __init__(
        self,
        api: Api,
        words: list[str],
        aliases: Mapping[str, Name],
        *,
        finished: bool,
        guarded: bool,
    ) -> None:
        self.api = api
        self.words = [*words, "\n" if finished else "", ""]
        self.aliases = dict(aliases)
        self.guarded = guarded
        self.at = 0

    def is_allowed(self) -> bool:
        words = self.words
        # A comprehension uses its variables before it binds them.
        is_target = False
        for word in words:
            is_target = word == "for" or (is_target and word != "in")
            if is_target:
                self.aliases.pop(word, None)
        while self.at < len(words) - 2:
            word, before = words[self.at], words[self.at - 1]
            if word in ("import", "from") and before in ("", ";", ":"):
                self.at += 1
                if not (self._import() if word == "import" else self._import_from()):
                    return False
            elif word in self.aliases and before != ".":
                parts, is_open = self._dotted()
                if len(parts) > 1:
                    root = self.aliases[word]
                    name = Name(root.module, (*root.attributes, *parts[1:]))
                    if not self._allows(name, is_open):
                        return False
                elif words[self.at] not in ("(", "["):
                    del self.aliases[word]
            else:
                self.at += 1
        return True

    def _import(self) -> bool:
        while True:
            parts, is_open = self._dotted()
            module = Name(".".join(parts))
            if not self._allows(module, is_open):
                return False
            if self._take("as"):
                self._bind(self._dotted()[0][0], module)
            else:
                self._bind(parts[0], Name(parts[0]))
            if not self._take(","):
                return True

    def _import_from(self) -> bool:
        parts, is_open = self._dotted()
        module = Name(".".join(parts))
        if not self._allows(module, is_open):
            return False
        # The names of a relative import are left to count as plain words.
        if not self._take("import") or self.words[self.at] in ("*", _OPEN):
            return True
        self._take("(")
        while self.words[self.at].isidentifier():
            parts, is_open = self._dotted()
            name = module.child(parts[0])
            if not self._allows(name, is_open):
                return False
            self._bind(self._dotted()[0][0] if self._take("as") else parts[0], name)
            if not self._take(","):
                break
        return True

    def _dotted(self) -> tuple[list[str], bool]:
        """Reads a dotted name, and says whether its last part may still grow."""
        parts = []
        while self.words[self.at].isidentifier():
            parts.append(self.words[self.at])
            self.at += 1
            if not self._take("."):
                return parts, self.words[self.at] == _OPEN
        return [*parts, ""], True

    def _take(self, word: str) -> bool:
        found = self.words[self.at] == word
        self.at += found
        return found

    def _allows(self, name: Name, is_open: bool) -> bool:
        if self.guarded or not self.api.watches(name.module):
            return True
        if len(name.steps()) == 1 or not str(name).isascii():
            return True
        return self.api.can_extend(name) if is_open else self.api.objection(name) is None

    def _bind(self, alias: str, name: Name) -> None:
        if self.api.watches(name.module) and not self.guarded:
            self.aliases[alias] = name
        else:
            self.aliases.pop(alias, None)
