"""The built-in languages in llguidance's dialect of Lark.

The rules are ours, with templates expanded. The terminals are recast for llguidance's lexer, which
is greedy, contextual and never backs up: lookaheads are dropped, and blanks become `%ignore`.
"""

import json
import re
from importlib.resources import files

from banister.engine import regex, rules
from banister.grammar import languages
from banister.grammar.languages.loader import read_language
from banister.grammar.languages.python import indentation_rules

# llguidance reads `%ignore` as characters even in a grammar of bytes, so it shares no terminal.
_BLOCK_COMMENT = r"\/\*([^*]|\*+[^*\/])*\*+\/"
_IGNORED = {
    "cpp": rf"([ \t\f\v]|\\?\r?\n)+|{_BLOCK_COMMENT}|(\/\/|#)([^\r\n]|\\\r?\n)*",
    "sql": rf"[ \t\r\n\f]+|{_BLOCK_COMMENT}|--[^\n]*",
    "python": r"([ \t\f]|\\\r?\n)+",
}

# Definitions that replace those of a language file.
# Spaces also stay in GAP, at the end of each terminal, where that makes llguidance faster.
_CHANGES = {
    "cpp": r"""
start: declaration*
GAP: / */
""",
    "sql": r"""
start: explained? (";" explained?)*
GAP: / */
""",
    # A greedy NEWLINE would take the next indentation for a blank line, so the two are one token.
    "python": r"""
start: LEADING (top_statement (LINE_START top_statement)*)? TRAILING
top_statement: statement{NEWLINE, LINE_START, any_block, any_cases}
LINE_START: LINE_END BLANK_LINES
indented{blanks}: LINE_START blanks
NEWLINE: EMPTY
INNER_NEWLINE: EMPTY
TRAILING: (LINE_START /[ \t\f]*/)? COMMENT?
GAP: EMPTY
BRACKET_GAP: (LINE_END /[ \t\f]*/)*
""",
}


def export(name, changes=""):
    """The text of a grammar for `llguidance.LLMatcher`. `changes` replaces some definitions."""
    source = files(languages).joinpath(f"{name}.lark").read_text(encoding="utf-8")
    source += _CHANGES[name] + changes
    if name == "python":
        source += re.sub(r'"\s+"', r"token{indented{\g<0>}}", indentation_rules())
    language, writer = read_language(source), _Writer()
    # The first option makes regexes match bytes, as ours do.
    options = {"allow_invalid_utf8": True, "allow_initial_skip": name != "python"}
    lines = [
        f"%llguidance {json.dumps(options)}",
        f"%ignore /{_IGNORED[name]}/",
        f"start: {writer.body(language.start)}",
        *(f"{_rule_name(rule)}: {writer.body(body)}" for rule, body in language.bodies.items()),
    ]
    return "\n".join([*lines, *(f"{name}: {text}" for text, name in writer.terminals.items())])


class _Writer:
    """Names each distinct regex once, so that equal terminals are one lexeme."""

    def __init__(self):
        self.terminals = {}
        self._names = {}

    def body(self, node):
        match node:
            case rules.Call(rule):
                return _rule_name(rule)
            case rules.Chain(parts):
                return self._joined(parts, " ") if parts else '""'
            case rules.Choice(parts):
                return self._joined(parts, " | ") if parts else self.body(regex.NOTHING)
            case rules.Loop(body, least, most):
                return f"({self.body(body)}){_count(least, most)}"
        if node not in self._names:
            text = self._regex(node)
            self._names[node] = self.terminals.setdefault(text, f"T{len(self.terminals)}")
        return self._names[node]

    def _regex(self, node):
        match node:
            case regex.Literal(b"") | regex.Concat([]) | regex.Rest():
                return '""'
            case regex.Literal(data):
                return _literal(data)
            case regex.ByteSet(bits):
                members = _escaped(byte for byte in range(256) if bits >> byte & 1)
                return f"/[{members}]/" if bits else r"/[^\x00-\xff]/"
            case regex.Concat(parts):
                return self._joined(parts, " ")
            case regex.Union(parts):
                return self._joined(parts, " | ")
            case regex.Intersection(parts):
                return self._joined(parts, " & ")
            case regex.Complement(body):
                return f"~{self.body(body)}"
            case regex.Repeat(body, least, most):
                return f"{self.body(body)}{_count(least, most)}"
            case regex.Automaton():
                return " | ".join(map(_literal, _words(node)))
        raise ValueError(f"cannot export a {type(node).__name__}")

    def _joined(self, parts, operator):
        return f"({operator.join(map(self.body, parts))})"


def _rule_name(rule):
    name, number = rule
    return f"{name}_{number}"


def _count(least, most):
    short = {(0, 1): "?", (0, None): "*", (1, None): "+"}
    return short.get((least, most), f"{{{least},{'' if most is None else most}}}")


def _escaped(data):
    return "".join(f"\\x{byte:02x}" for byte in data)


def _literal(data):
    return f"/{_escaped(data)}/"


def _words(trie, state=0, prefix=b""):
    """The strings of an automaton made by `regex.one_of`."""
    if trie.final[state]:
        yield prefix
    for _, byte, _, target in trie.edges[trie.edges[:, 0] == state].tolist():
        yield from _words(trie, target, prefix + bytes([byte]))
