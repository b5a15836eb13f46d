"""How characters and whole strings are written in JSON."""

import json
import re
from collections.abc import Collection
from functools import lru_cache

from banister.engine.regex import (
    MAX_CODE_POINT,
    ByteSet,
    Concat,
    Literal,
    Ranges,
    Regex,
    Repeat,
    Union,
    characters,
    one_of,
)
from banister.grammar import limits
from banister.grammar.pattern import classes

_PRINTABLE: Ranges = ((0x20, 0x7E),)
_NEVER_RAW = classes.merged(((0, 0x1F), *classes.listed('"\\')))
_SHORT_ESCAPES = dict(zip('"\\/\b\f\n\r\t', '"\\/bfnrt', strict=True))
_ESCAPE = re.compile(r"\\(?:u(....)|.)")
_write_raw = json.JSONEncoder(ensure_ascii=False).encode
_write_ascii = json.JSONEncoder().encode


def byte_set(members: str) -> ByteSet:
    return ByteSet(sum(1 << ord(member) for member in set(members)))


def _by_head(ranges: Ranges, size: int) -> dict[Ranges, list[int]]:
    """Cut the numbers into blocks of `size`, and group the blocks that hold the same offsets."""
    offsets: dict[int, list[tuple[int, int]]] = {}
    for low, high in ranges:
        for head in range(low // size, high // size + 1):
            span = max(low - head * size, 0), min(high - head * size, size - 1)
            offsets.setdefault(head, []).append(span)
    heads: dict[Ranges, list[int]] = {}
    for head, tail in offsets.items():
        heads.setdefault(tuple(tail), []).append(head)
    return heads


@lru_cache(maxsize=4096)
def _hexadecimal(ranges: Ranges, width: int = 4) -> Regex:
    options: list[Regex] = []
    for tail, heads in _by_head(ranges, 16 ** (width - 1)).items():
        digit = byte_set("".join(f"{head:x}{head:X}" for head in heads))
        options.append(Concat((digit, _hexadecimal(tail, width - 1))) if width > 1 else digit)
    return options[0] if len(options) == 1 else Union(options)


def _code_units(ranges: Ranges) -> list[Regex]:
    """What follows `\\u`. A surrogate stands only in a pair, so no encoding starts another."""
    basic = classes.minus(ranges, (*classes.SURROGATES, (0x10000, MAX_CODE_POINT)))
    options = [_hexadecimal(basic)] if basic else []
    for offsets, heads in _by_head(classes.minus(ranges, ((0, 0xFFFF),)), 0x400).items():
        leads = classes.merged((0xD7C0 + head, 0xD7C0 + head) for head in heads)
        trails = tuple((0xDC00 + low, 0xDC00 + high) for low, high in offsets)
        options.append(Concat((_hexadecimal(leads), Literal(b"\\u"), _hexadecimal(trails))))
    return options


def _encoding(ranges: Ranges, escaped: Ranges, numbered: Ranges) -> Regex:
    escapes: list[Regex] = []
    if short := "".join(
        letter
        for char, letter in _SHORT_ESCAPES.items()
        if any(low <= ord(char) <= high for low, high in escaped)
    ):
        escapes.append(byte_set(short))
    if units := _code_units(numbered):
        escapes.append(Concat((Literal(b"u"), Union(units))))
    raw = characters(classes.minus(ranges, _NEVER_RAW))
    return Union((raw, Concat((Literal(b"\\"), Union(escapes))))) if escapes else raw


@lru_cache(maxsize=4096)
def every_encoding(ranges: Ranges) -> Regex:
    """One character from `ranges`, raw or escaped in any way."""
    return _encoding(ranges, ranges, ranges)


@lru_cache(maxsize=4096)
def usual_encoding(ranges: Ranges) -> Regex:
    """As `every_encoding`, but without `\\u` for printable ASCII."""
    return _encoding(ranges, ranges, classes.minus(ranges, _PRINTABLE))


QUOTE = Literal(b'"')
CHARACTER = every_encoding(classes.EVERY)
# Printable ASCII has one encoding here, so a string is ruled out by ruling out that encoding.
PLAIN_CHARACTER = _encoding(classes.EVERY, _NEVER_RAW, classes.inverted(_PRINTABLE))
STRING = Concat((QUOTE, Repeat(CHARACTER), QUOTE))
_ANY_UNIT = Concat((Literal(b"\\u"), _hexadecimal(((0, 0xFFFF),))))
STRING_WITH_LONE_SURROGATES = Concat((QUOTE, Repeat(Union((CHARACTER, _ANY_UNIT))), QUOTE))


def written_forms(text: str) -> set[bytes]:
    """The ways in which JSON writers put `text` between quotes: raw, or escaped to ASCII."""
    escaped = _write_ascii(text)[1:-1]
    if "\\u" not in escaped:
        return {escaped.encode()}
    upper = _ESCAPE.sub(lambda found: f"\\u{found[1].upper()}" if found[1] else found[0], escaped)
    raw = _write_raw(text)[1:-1]
    return {raw.encode(errors="backslashreplace"), escaped.encode(), upper.encode()}


def quoted(texts: Collection[str]) -> Regex:
    """One of `texts` as a JSON string."""
    size = sum(map(len, texts))
    limits.enforce("MAX_CHOICES_LENGTH", size, "the enum has too many characters")
    forms = [b'"%b"' % form for text in texts for form in written_forms(text)]
    return Literal(forms[0]) if len(forms) == 1 else one_of(forms)


def plain_forms(texts: Collection[str]) -> Regex:
    """At least every way to write one of `texts` in PLAIN_CHARACTERs, without the quotes."""
    plain = {text for text in texts if text.isascii() and text.isprintable()}
    listed = one_of(_write_ascii(text)[1:-1].encode() for text in plain)
    others = [
        Concat([every_encoding(((code, code),)) for code in map(ord, text)])
        for text in sorted(set(texts) - plain)
    ]
    return Union([listed, *others]) if others else listed
