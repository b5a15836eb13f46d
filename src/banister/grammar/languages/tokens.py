"""The terminals of a language file, with longest match written into them.

The engine has no lexer, so each keyword and operator carries the lookahead that a lexer would
apply. Equal terminals and equal lookaheads are one object, which keeps the automaton small.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import groupby

from banister.engine import regex
from banister.engine.regex import Regex
from banister.grammar.languages.syntax import (
    Alternatives,
    Definition,
    Name,
    Node,
    Pattern,
    Quoted,
    Repeated,
    Series,
)
from banister.grammar.pattern import compile_terminal

# The Unicode blocks that names may use: Latin to Tibetan, Georgian, Vietnamese, kana, Han and
# Hangul. All of Unicode would add hundreds of states to every name that a hole may hold.
_SCRIPTS = (
    (0x80, 0xFFF),
    (0x10A0, 0x10FF),
    (0x1E00, 0x1EFF),
    (0x3000, 0x30FF),
    (0x3400, 0x9FFF),
    (0xAC00, 0xD7FF),
)


@cache
def _foreign(after: str) -> Regex:
    """A character beyond ASCII that may stand in an identifier after the text `after`."""
    ranges = []
    for low, high in _SCRIPTS:
        runs = groupby(range(low, high + 1), lambda point: (after + chr(point)).isidentifier())
        allowed = [list(run) for is_allowed, run in runs if is_allowed]
        ranges += [(run[0], run[-1]) for run in allowed]
    return regex.characters(tuple(ranges))


_BUILT_IN: dict[str, Callable[..., Regex]] = {
    "EMPTY": lambda: regex.EMPTY,
    "NOTHING": lambda: regex.NOTHING,
    "HIGH_BYTE": lambda: regex.byte_range(0x80, 0xFF),
    "FOREIGN_LETTER": lambda: _foreign(after=""),
    "FOREIGN_MARK": lambda: _foreign(after="a"),
    "without": regex.without,
    "both": lambda *parts: regex.Intersection(parts),
    "longest": regex.Longest,
    "followed_by": regex.followed_by,
    "not_followed_by": regex.not_followed_by,
}


class Tokens:
    def __init__(self, definitions: Mapping[str, Definition]) -> None:
        self._definitions = definitions
        self._regexes: dict[Node, Regex] = {}
        self._terminals: dict[tuple[Regex, frozenset[Node], Regex], Regex] = {}
        self._punctuators = self._quoted(Name("PUNCTUATORS")) or []

    @staticmethod
    def is_token(node: Node) -> bool:
        if isinstance(node, Name):
            return node.name.isupper() or node.name in _BUILT_IN or node.name == "token"
        return isinstance(node, Quoted | Pattern)

    def terminal(self, lead: str, options: Iterable[Node], gap: str) -> Regex:
        """One of the tokens in `options`, between the terminals named `lead` and `gap`."""
        parts = [part for option in options for part in self._listed(option)]
        before, after = self._regex(Name(lead)), self._regex(Name(gap))
        key = before, frozenset(parts), after
        if key not in self._terminals:
            kept = [each for each in (before, self._token(parts), after) if each is not regex.EMPTY]
            self._terminals[key] = kept[0] if len(kept) == 1 else regex.Concat(kept)
        return self._terminals[key]

    def _token(self, options: Iterable[Node]) -> Regex:
        parts = []
        by_extension: dict[Node | None, list[Quoted]] = {}
        for option in options:
            if isinstance(option, Quoted):
                by_extension.setdefault(self._extension(option.text), []).append(option)
            else:
                parts.append(self._regex(option))
        for extension, group in by_extension.items():
            part = self._regex(Alternatives(tuple(group)))
            if extension:
                part = regex.Concat((part, self._regex(Name("not_followed_by", (extension,)))))
            parts.append(part)
        return _union(parts)

    def _extension(self, text: str) -> Node | None:
        """What would make `text` the start of a longer token."""
        if text[-1].isalnum() or text[-1] == "_":
            return Name("WORD_PART")
        rests = {
            longer.text[len(text) :] for longer in self._punctuators if longer.text.startswith(text)
        } - {""}
        shortest = [rest for rest in rests if not rest.startswith(tuple(rests - {rest}))]
        return Alternatives(tuple(map(Quoted, sorted(shortest)))) if shortest else None

    def _listed(self, node: Node) -> Sequence[Node]:
        return self._quoted(node) or (node,)

    def _quoted(self, node: Node) -> list[Quoted] | None:
        """The strings that `node` lists, or None if it is more than a list of strings."""
        match node:
            case Quoted():
                return [node]
            case Name(name, ()) if name in self._definitions:
                return self._quoted(self._definitions[name].body)
            case Alternatives(parts):
                found = []
                for part in parts:
                    if (strings := self._quoted(part)) is None:
                        return None
                    found += strings
                return found
        return None

    def _regex(self, node: Node) -> Regex:
        if node not in self._regexes:
            self._regexes[node] = self._compile(node)
        return self._regexes[node]

    def _compile(self, node: Node) -> Regex:
        match node:
            case Quoted(text, any_case=False):
                return regex.Literal(text.encode())
            case Quoted(text):
                cases = zip(text.encode().lower(), text.encode().upper(), strict=True)
                return regex.Concat([regex.ByteSet(1 << low | 1 << up) for low, up in cases])
            case Pattern(source):
                return compile_terminal(source, "")
            case Series(parts):
                return regex.Concat([self._regex(part) for part in parts])
            case Alternatives(parts):
                return _union([self._regex(part) for part in parts])
            case Repeated(body, least, most):
                return regex.Repeat(self._regex(body), least, most)
            case Name("token", (listed,)):
                return self._token(self._listed(listed))
            case Name(name, arguments) if name in _BUILT_IN:
                return _BUILT_IN[name](*map(self._regex, arguments))
            case Name(name, arguments):
                return self._regex(self._definitions[name].applied_to(arguments))


def _union(parts: list[Regex]) -> Regex:
    """The union, with its literals in one trie."""
    literals = [part.data for part in parts if isinstance(part, regex.Literal)]
    if len(literals) > 1:
        others = [part for part in parts if not isinstance(part, regex.Literal)]
        parts = [regex.one_of(literals), *others]
    return parts[0] if len(parts) == 1 else regex.Union(parts)
