"""Translates a syntax tree node for node, so that counts stay counts."""

from itertools import groupby

from banister.engine import regex as rx
from banister.engine.regex import Regex
from banister.grammar.pattern import tree
from banister.grammar.pattern.encoding import Encode


def translate(node: tree.Node, encode: Encode = rx.characters) -> Regex:
    """Every match of a tree without lookbehind or atomic groups. Lookahead becomes `Rest`."""
    match node:
        case tree.Character(ranges):
            return encode(ranges)
        case tree.Compiled(regex):
            return regex
        case tree.Sequence(parts):
            pieces: list[Regex] = []
            for fixed, run in groupby(
                parts, lambda p: encode is rx.characters and _fixed_text(p) != ""
            ):
                if fixed:
                    pieces.append(rx.Literal("".join(map(_fixed_text, run)).encode()))
                else:
                    pieces += [translate(part, encode) for part in run]
            return concat(*pieces)
        case tree.Alternatives(parts):
            return union(*[translate(part, encode) for part in parts])
        case tree.Repetition(body, least, most):
            return rx.Repeat(translate(body, encode), least, most)
        case tree.Ahead() if node is tree.END:
            return rx.Rest(rx.EMPTY)
        case tree.Ahead(body, positive):
            return (rx.followed_by if positive else rx.not_followed_by)(translate(body, encode))
    raise TypeError(f"{type(node).__name__} has no direct translation")


def concat(*parts: Regex) -> Regex:
    kept = [part for part in parts if part is not rx.EMPTY]
    if rx.NOTHING in kept:
        return rx.NOTHING
    return rx.Concat(kept) if len(kept) > 1 else kept[0] if kept else rx.EMPTY


def union(*parts: Regex) -> Regex:
    kept = [part for part in dict.fromkeys(parts) if part is not rx.NOTHING]
    return rx.Union(kept) if len(kept) > 1 else kept[0] if kept else rx.NOTHING


def _fixed_text(node: tree.Node) -> str:
    match node:
        case tree.Character([(low, high)]) if low == high and not 0xD800 <= low <= 0xDFFF:
            return chr(low)
    return ""
