"""Dates and times as people write them, in ISO 8601, with only as much as the text gives."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import takewhile
from operator import eq

from dateutil import parser, tz

_NAMED_CLOCKS = {"noon": "12:00", "midnight": "00:00"}
_NAMES = parser.parserinfo.MONTHS + parser.parserinfo.WEEKDAYS
WORDS = [name.lower() for names in _NAMES for name in names] + list(_NAMED_CLOCKS)
# Hours from UTC, for names that only one zone has.
_ZONES = {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PDT": -7, "CET": 1, "CEST": 2, "JST": 9}
# Two defaults that share no field, which shows the fields that a text gives.
_DEFAULTS = datetime(2000, 1, 1, 1), datetime(2004, 3, 2, 2)

_HALF = r" ?[ap]\.?m\b"
_CLOCK = re.compile(rf"\d+(?::\d\d)+(?:\.\d+)?(?:{_HALF})?|\d+{_HALF}", re.I)
# After a time with no seconds, a minus starts the end of a range.
_OFFSET = re.compile(r"(?:\+|(?<= )-|(?<=:\d\d:\d\d)-|(?<=\.\d{3})-)\d\d?(?::?\d\d)?$")
_WORD = rf"\d(?:[\d:/.+TZ-]*[\dZ])?(?:st|nd|rd|th|{_HALF})?\b|(?:{'|'.join(WORDS)})\b\.?"
_ZONE = r"(?-i:\.? (?:UTC|[A-Z]{2,3}T)\b)?(?: ?[+-]\d\d?(?::\d\d)?\b)?"
_MENTION = re.compile(
    rf"\b(?:{_WORD})(?:(?:\.?,)? (?:at |on |of )?(?:{_WORD}){_ZONE})*{_ZONE}", re.I
)


def moments(text: str) -> list[str]:
    """The moment, its day and its time. Seconds are added, and last of all UTC, if need be."""
    if (parsed := _parsed(text)) is None:
        return []
    days, clocks = parsed
    day = days[:1] if len(set(days)) == 1 else []
    return (
        [f"{each}{joiner}{clock}" for each in day for clock in clocks for joiner in "T "]
        + day
        + clocks
    )


def moment_starts(text: str) -> Iterator[str]:
    """What is sure of a moment that the model has yet to give a zone, a time or an order."""
    days, clocks = _parsed(text) or ([], [])
    if len(set(days)) > 1:
        yield "".join(a for a, _ in takewhile(lambda pair: eq(*pair), zip(*days, strict=True)))
    elif days:
        yield from (f"{days[0]}T{clock}" for clock in [*clocks[:1], ""])
    else:
        yield from clocks[:1]


def whole_mention(text: str, source: str) -> str | None:
    """The one date or time in `source` that `text` is a part of, in its words or in others.

    A model that copies "March 3" or "4:45" means the source's "March 3, 2025 at 4:45 pm".
    """
    if not text or text.isdigit():
        return None
    part, own = re.compile(rf"(?<!\w){re.escape(text)}(?!\d)", re.I), moments(text)[:1]
    if not (own or part.search(source)):
        return None
    mentions = [each for each in dict.fromkeys(_MENTION.findall(source)) if " " in each]
    wholes = [each for each in mentions if part.search(each)]
    wholes = wholes or [each for each in mentions[-32:] if set(own) & set(moments(each))]
    return wholes[0] if len(wholes) == 1 and any(moment_starts(wholes[0])) else None


def _parsed(text: str) -> tuple[list[str], list[str]] | None:
    """The day with the month first and with the day first, if given, and the time's spellings."""
    text = re.sub("|".join(_NAMED_CLOCKS), lambda w: _NAMED_CLOCKS[w[0].lower()], text, flags=re.I)
    text = re.sub(rf"(?<=\d)\.(?=\d\d{_HALF})", ":", text, flags=re.I)
    text = re.sub(r"(?<=[\d ][ap])\.m\b\.?", "m", text, flags=re.I)
    # dateutil reads GMT+3 as POSIX does, as three hours west.
    text = re.sub(r" ?(?:UTC|GMT) ?(?=[-+]\d)", " ", text)
    dated, clock_count = _CLOCK.subn(" ", _OFFSET.sub("", text))
    zones, year_first = [], re.search(r"\d{4}[-/.]\d", text)

    def zone(name: str | None, offset: int | None) -> tz.tzoffset | None:
        zones.append(name)
        if offset is None and name in _ZONES:
            offset = 3600 * _ZONES[name]
        return None if offset is None else tz.tzoffset(name, offset)

    def parse(default: datetime, dayfirst: bool = False) -> datetime:
        return parser.parse(text, default=default, dayfirst=dayfirst, tzinfos=zone)

    try:
        first, second = map(parse, _DEFAULTS)
        swapped = parse(_DEFAULTS[0], dayfirst=not year_first)
        zoned = first.timetz().isoformat()
    except (ValueError, OverflowError):
        return None
    numbers = re.findall(r"\d+", dated)
    has_day = first.date() == second.date() and f"{first.year:04}" in numbers and numbers[1:]
    clocks = []
    if clock_count and first.hour == second.hour:
        clocks = [zoned, first.time().isoformat()]
        clocks += [] if first.second else [first.time().isoformat("minutes")]
        clocks += [] if any(zones) or first.tzinfo else [f"{zoned}Z"]
    days = [each.date().isoformat() for each in (first, swapped)] if has_day else []
    return None if clock_count > 1 else (days, clocks)
