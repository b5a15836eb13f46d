"""The standard string formats, as ECMA-262 patterns written from the grammars of their RFCs.

The schema of a Python type has the formats that Pydantic gives it, with Pydantic's meaning.
"""

from collections.abc import Callable
from typing import NamedTuple

from banister.errors import GrammarError
from banister.grammar.pattern.dialects import Ecma
from banister.grammar.pattern.parsing import NOT_REGULAR


class Format(NamedTuple):
    """A string has the format if it matches all of `pattern`, fits `longest` and passes `rule`."""

    pattern: str
    longest: int | None = None
    rule: Callable[[str], bool] | None = None


_HEX = "[0-9A-Fa-f]"
_BEYOND_ASCII = r"\u{a0}-\u{10ffff}"

# RFC 3339, less the year 0000 and leap seconds, which date libraries refuse.
_YEAR = r"(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])"
_BY_FOUR = "(?:0[48]|[2468][048]|[13579][26])"
_LATE_DAY = "(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
_DAY = rf"(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|{_LATE_DAY})"
_DATE = rf"(?:{_YEAR}-{_DAY}|(?:\d\d{_BY_FOUR}|{_BY_FOUR}00)-02-29)"
_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d"
_LOCAL_TIME = rf"{_CLOCK}:[0-5]\d(?:\.\d+)?"
_TIME = f"{_LOCAL_TIME}(?:[Zz]|[+-]{_CLOCK})"
_HOURS = r"T(?:\d+H(?:\d+M(?:\d+S)?)?|\d+M(?:\d+S)?|\d+S)"
_DAYS = r"(?:\d+Y(?:\d+M(?:\d+D)?)?|\d+M(?:\d+D)?|\d+D)"

# RFC 3986.
_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = rf"{_OCTET}(?:\.{_OCTET}){{3}}"
_GROUP = f"{_HEX}{{1,4}}"
_LOW_BITS = f"(?:{_GROUP}:{_GROUP}|{_IPV4})"
_AFTER_GAP = [*(f"(?:{_GROUP}:){{{n}}}{_LOW_BITS}" for n in range(5, -1, -1)), _GROUP, ""]
_IPV6 = "(?:{})".format(
    "|".join(
        [f"(?:{_GROUP}:){{6}}{_LOW_BITS}", f"::{_AFTER_GAP[0]}"]
        + [f"(?:(?:{_GROUP}:){{0,{n}}}{_GROUP})?::{tail}" for n, tail in enumerate(_AFTER_GAP[1:])]
    )
)
_SAFE = r"\w\-.~!$&'()*+,;="
_PERCENT = f"%{_HEX}{_HEX}"

# RFC 3987.
_INTERNATIONAL = r"\u{a0}-\u{d7ff}\u{f900}-\u{fdcf}\u{fdf0}-\u{ffef}\u{e1000}-\u{efffd}" + "".join(
    rf"\u{{{plane:x}0000}}-\u{{{plane:x}fffd}}" for plane in range(1, 14)
)
_PRIVATE = r"\u{e000}-\u{f8ff}\u{f0000}-\u{ffffd}\u{100000}-\u{10fffd}"

# RFC 6570 and RFC 6901.
_NAME_PART = rf"(?:\w|{_PERCENT})+"
_VARIABLE = rf"{_NAME_PART}(?:\.{_NAME_PART})*(?::[1-9]\d{{0,3}}|\*)?"
_TEMPLATE_TEXT = rf"[!#$&-;=?-\[\]_a-z~{_INTERNATIONAL}{_PRIVATE}]"
_EXPRESSION = rf"\{{[+#./;?&=,!@|]?{_VARIABLE}(?:,{_VARIABLE})*\}}"
_POINTER = "(?:/(?:[^/~]|~[01])*)*"


def _uri(*, relative: bool, international: bool) -> Format:
    letters, private = (_INTERNATIONAL, _PRIVATE) if international else ("", "")

    def unit(more: str) -> str:
        return f"(?:[{_SAFE}{letters}{more}]|{_PERCENT})"

    host = rf"(?:\[(?:{_IPV6}|[Vv]{_HEX}+\.[{_SAFE}:]+)\]|{unit('')}*)"
    segments = f"(?:/{unit(':@')}*)*"
    rooted = rf"//(?:{unit(':')}*@)?{host}(?::\d*)?{segments}|/(?:{unit(':@')}+{segments})?"
    scheme = "[A-Za-z][A-Za-z0-9+.-]*:"
    start = f"{scheme}(?:{rooted}|{unit(':@')}+{segments})?"
    if relative:
        start = f"(?:{start}|{rooted}|{unit('@')}+{segments})?"
    return Format(rf"{start}(?:\?{unit(':@/?' + private)}*)?(?:#{unit(':@/?')}*)?")


def _domain(letters: str, middle: str) -> str:
    label = f"[A-Za-z0-9{letters}](?:[A-Za-z0-9{letters}-]{middle}[A-Za-z0-9{letters}])?"
    return rf"{label}(?:\.{label})*"


def _mailbox(letters: str) -> Format:
    """RFC 5321."""
    atom = rf"[\w!#$%&'*+/=?^`{{|}}~{letters}-]+"
    local = rf'(?:{atom}(?:\.{atom})*|"(?:[ !#-\[\]-~{letters}]|\\[ -~])*")'
    return Format(rf"{local}@(?:{_domain(letters, '*')}|\[(?:{_IPV4}|IPv6:{_IPV6})\])")


def _is_international_hostname(text: str) -> bool:
    import idna

    try:
        idna.encode(text)
    except UnicodeError:
        return False
    return True


def _is_pattern(text: str) -> bool:
    try:
        Ecma(text).parse()
    except GrammarError as error:
        return NOT_REGULAR in str(error)
    return True


FORMATS = {
    "date": Format(_DATE),
    "time": Format(_TIME),
    "date-time": Format(f"{_DATE}[Tt]{_TIME}"),
    "duration": Format(rf"P(?:{_DAYS}(?:{_HOURS})?|{_HOURS}|\d+W)"),
    "email": _mailbox(""),
    "idn-email": _mailbox(_BEYOND_ASCII),
    "hostname": Format(_domain("", "{0,61}"), longest=253),
    "idn-hostname": Format(_domain(_BEYOND_ASCII, "*"), 253, _is_international_hostname),
    "ipv4": Format(_IPV4),
    "ipv6": Format(_IPV6),
    "uri": _uri(relative=False, international=False),
    "uri-reference": _uri(relative=True, international=False),
    "iri": _uri(relative=False, international=True),
    "iri-reference": _uri(relative=True, international=True),
    "uri-template": Format(f"(?:{_TEMPLATE_TEXT}|{_PERCENT}|{_EXPRESSION})*"),
    "uuid": Format(f"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}"),
    "json-pointer": Format(_POINTER),
    "relative-json-pointer": Format(rf"(?:0|[1-9]\d*)(?:#|{_POINTER})"),
    "regex": Format("[^]*", rule=_is_pattern),
}

_SHORT_TIME = rf"{_CLOCK}(?::[0-5]\d(?:\.\d{{1,9}})?)?"
_ZONE = r"(?:[Zz]|[+-](?:[01]\d|2[0-3]):?[0-5]\d)"
_AMOUNT = r"\d{1,10}(?:\.\d{1,9})?"
_PERIOD = "[+-]?P(?=.){}(?:T(?=.){})?".format(
    *("".join(f"(?:{_AMOUNT}{unit})?" for unit in units) for units in ("YMWD", "HMS"))
)
_REAL = r"(?:\d+(?:\.\d+)?(?:[Ee][+-]?\d{1,3})?|inf|nan|NaN)"
_V4_PREFIX = rf"{_IPV4}(?:/(?:3[0-2]|[12]?\d|{_IPV4}))?"
_SCOPED = rf"{_IPV6}(?:%[\w.-]+)?"
_V6_PREFIX = rf"{_SCOPED}(?:/(?:12[0-8]|1[01]\d|[1-9]?\d))?"
_LABEL = rf"[A-Za-z0-9{_BEYOND_ASCII}]+(?:-+[A-Za-z0-9{_BEYOND_ASCII}]+)*"
_ATOM = rf"[\w!#$%&'*+/=?^`{{|}}~{_BEYOND_ASCII}-]+"
_EMAIL = rf"{_ATOM}(?:\.{_ATOM})*@{_LABEL}(?:\.{_LABEL})+"
_PORT = r"(?:\d{1,4}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])"
_HOST = rf"(?:[{_SAFE}%{_BEYOND_ASCII}]+|\[{_IPV6}\])(?::{_PORT})?"
_AUTHORITY = rf"(?:[^\0- /?#@]*@)?{_HOST}"


def _url(authority: str) -> Format:
    """The WHATWG's URL, under which the web's schemes need a host, and any scheme may."""
    web, tail = "(?:https?|wss?|ftp):", r"(?:[/?#][^\0- ]*)?"
    other = rf"[A-Za-z][A-Za-z0-9+.-]*:(?://(?:{authority})?{tail}|(?!//)[^\0-\x1f]*)"
    return Format(f"{web}//{authority}{tail}|(?!{web}){other}")


def _base64(letters: str, padding: str) -> Format:
    digit = rf"[A-Za-z0-9{letters}]"
    return Format(
        rf"(?:{digit}{{4}}\n?)*(?:{digit}{{2}}(?:==){padding}|{digit}{{3}}={padding})?\n?"
    )


PYDANTIC_FORMATS = {name: form for name, form in FORMATS.items() if name != "regex"} | {
    "time": Format(f"{_SHORT_TIME}{_ZONE}?"),
    "local-time": Format(_SHORT_TIME),
    "zoned-time": Format(_SHORT_TIME + _ZONE),
    # Pydantic takes a date alone for midnight, but a model that may stop there drops the time.
    "date-time": Format(f"{_DATE}[Tt ]{_SHORT_TIME}{_ZONE}?"),
    "local-date-time": Format(f"{_DATE}[Tt ]{_SHORT_TIME}"),
    "zoned-date-time": Format(f"{_DATE}[Tt ]{_SHORT_TIME}{_ZONE}"),
    "duration": Format(rf"{_PERIOD}|-?\d\d:[0-5]\d:[0-5]\d(?:\.\d{{1,9}})?"),
    "zoneinfo": Format(r"[A-Za-z][\w+/-]*"),
    "complex": Format(rf"-?{_REAL}(?:j|[+-]{_REAL}j)?"),
    "fraction": Format(r"-?\d+(?:\.\d+|/[1-9]\d*)?"),
    "ipv6": Format(_SCOPED),
    "ipvanyaddress": Format(f"{_IPV4}|{_SCOPED}"),
    **dict.fromkeys(("ipv4network", "ipv4interface"), Format(_V4_PREFIX)),
    **dict.fromkeys(("ipv6network", "ipv6interface"), Format(_V6_PREFIX)),
    **dict.fromkeys(("ipvanynetwork", "ipvanyinterface"), Format(f"{_V4_PREFIX}|{_V6_PREFIX}")),
    "email": Format(_EMAIL),
    "name-email": Format(rf"{_EMAIL}|[^<>\0-\x1f]*<{_EMAIL}>"),
    "uri": _url(_AUTHORITY),
    "multi-host-uri": _url(f"{_AUTHORITY}(?:,{_AUTHORITY})*"),
    "base64": _base64("+/", ""),
    "base64url": _base64("_-", "?"),
    "hex": Format(f"(?:{_HEX}{_HEX})*"),
}
