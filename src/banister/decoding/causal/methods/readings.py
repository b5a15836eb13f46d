"""Other spellings of what a model wrote: `$1,499.99` as `1499.99`, `3pm` as `15:00:00`.

Nothing here knows the constraint, which picks among the readings. Each says the same as the text;
what could mean two things, such as `01/02/2024`, has no reading.
"""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from decimal import Decimal

from dateutil import parser, tz

_ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_TEENS = "fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBER_WORDS = {word: value for value, word in enumerate(f"{_ONES} {_TEENS}".split())}
_NUMBER_WORDS |= {word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)}
_SCALES = {"dozen": 12, "hundred": 100, "k": 10**3, "thousand": 10**3, "lakh": 10**5}
_SCALES |= {"million": 10**6, "mn": 10**6, "crore": 10**7, "billion": 10**9, "bn": 10**9}
_SCALES |= {"trillion": 10**12}
_MONEY_SCALES = {"m": 10**6, "mm": 10**6, "b": 10**9}
_TRUTHS = {"yes": "true", "no": "false", "true": "yes", "false": "no"}
_CLOCK = {"noon": "12:00", "midnight": "00:00"}
_SYMBOLS = dict(
    pair.split(":")
    for pair in [
        "gram:g",
        "kilogram:kg",
        "kilo:kg",
        "milligram:mg",
        "tonne:t",
        "pound:lb",
        "ounce:oz",
        "metre:m",
        "meter:m",
        "kilometre:km",
        "kilometer:km",
        "centimetre:cm",
        "centimeter:cm",
        "millimetre:mm",
        "millimeter:mm",
        "mile:mi",
        "yard:yd",
        "foot:ft",
        "feet:ft",
        "inch:in",
        "inches:in",
        "litre:l",
        "liter:l",
        "millilitre:ml",
        "milliliter:ml",
        "gallon:gal",
        "second:s",
        "minute:min",
        "hour:h",
        "celsius:c",
        "fahrenheit:f",
    ]
)
NOTHING = {"", "n/a", "none", "not given", "not mentioned", "not specified", "null", "unknown"}
_CALENDAR = [
    name for names in parser.parserinfo.MONTHS + parser.parserinfo.WEEKDAYS for name in names
]
_WORDS = [*_NUMBER_WORDS, *_TRUTHS, *_CLOCK, *NOTHING, *map(str.lower, _CALENDAR)]
_WORDS += [f"{name}s" for name in _SYMBOLS]

_CURRENCY = r"(?:[A-Z]{0,3} ?[$€£¥₹₩₽₺₪]|[A-Z]{3}|Rs\.?)"
_BEFORE_DIGITS = re.compile(rf"[-−+.]?(?:{_CURRENCY}|[A-Z]{{0,2}}) ?")
_QUANTITY = re.compile(
    rf"(?P<sign>[-−+]?)(?P<currency>{_CURRENCY}?) ?(?P<inner_sign>[-−]?)"
    r"(?P<digits>\d(?:[\d,.'_ \u00a0\u202f]*\d)?|\.\d+) ?(?P<unit>[^\d:]*)",
    re.ASCII,
)
# Groups of three, or in India of two, and then a fraction after the other kind of separator.
_DIGITS = re.compile(
    r"(?P<whole>\d*|[1-9]\d{0,2}(?P<group>[,.'_ \u00a0\u202f])(?:\d{2,3}(?P=group))*\d{3})"
    r"(?:(?!(?P=group))(?:\.|,(?!\d{3}$)|(?<=^0),)(?P<fraction>\d+))?"
)
# Two defaults that share no field, which shows the fields that a text gives.
_DEFAULTS = datetime(2000, 1, 1, 1), datetime(2004, 3, 2, 2)
_DATE_WORD = rf"(?:\d[\d:/.-]*(?:st|nd|rd|th| ?[ap]m)?|{'|'.join([*_CALENDAR, *_CLOCK])})\b"
_MOMENT = re.compile(rf"\b{_DATE_WORD}(?:[,.]? (?:at |on |of )?{_DATE_WORD})*", re.I)
_JOINERS = " _-"


def may_be_read(start: str) -> bool:
    """Whether more text after `start` could have a reading other than by `refolded`."""
    if any(map(str.isdigit, start)) or _BEFORE_DIGITS.fullmatch(start):
        return True
    start = start.lower()
    first = re.split(r"[ ,.-]", start)[0]
    return any(word.startswith(start) or (word == first and word not in _TRUTHS) for word in _WORDS)


def readings(text: str) -> Iterator[str]:
    """Usual spellings of the quantity, date, time, truth value or unit that `text` names."""
    if (amount := _quantity(text)) is not None:
        yield from (f"{amount:f}", f"{amount.normalize():f}")
        if amount == Decimal(cents := f"{amount:.2f}"):
            yield cents
    yield from _moments(text)
    if text.lower() in _TRUTHS:
        yield _TRUTHS[text.lower()]
    if word := re.fullmatch(r"(?:[\d.,]+ ?)?([A-Za-z]+)", text):
        singular = word[1].lower().removesuffix("s")
        for name, symbol in _SYMBOLS.items():
            # "ms" is no plural.
            if (
                singular == name
                or word[1].lower() in (name, symbol)
                or (singular == symbol and symbol[1:])
            ):
                yield from (symbol, f"{symbol}s" if symbol[1:] else symbol, name, f"{name}s")


def fuller_readings(text: str, source: str) -> Iterator[str]:
    """The readings of the one date or time in `source` that `text` is a part of, if there is one.

    A model that copies "March 3" or "4:45" means the source's "March 3, 2025 at 4:45 pm".
    """
    if not text or text.isdigit():
        return
    part, reading = re.compile(rf"(?<!\w){re.escape(text)}(?!\d)", re.I), next(_moments(text), None)
    if reading or part.search(source):
        mentions = [each for each in dict.fromkeys(_MOMENT.findall(source)) if " " in each]
        wholes = [each for each in mentions if part.search(each)]
        wholes = wholes or [each for each in mentions[-32:] if reading in _moments(each)]
        if len(wholes) == 1:
            yield from _moments(*wholes)


def refolded(text: str, fits: Callable[[str], bool]) -> Iterator[str]:
    """`text` in other cases and with other joiners between words, where `fits` each start."""
    stack = [(0, "")]
    for _ in range(64 * len(text) + 1):
        if not stack:
            return
        index, start = stack.pop()
        if index == len(text):
            yield start
            continue
        letter, around = text[index], text[index - 1 : index] + text[index + 1 : index + 2]
        choices = [letter, letter.swapcase()]
        # Between digits a joiner may be a minus, or part one number from the next.
        if letter in _JOINERS and index and not around.isdigit():
            choices += [*_JOINERS, ""]
        fitting = [start + each for each in dict.fromkeys(choices) if fits(start + each)]
        stack += [(index + 1, each) for each in reversed(fitting)]


def _quantity(text: str) -> Decimal | None:
    """A number with any separators, currency, scale and unit."""
    words = re.split(r"[ -]", text.lower())
    if words[0] in _NUMBER_WORDS:
        value = _NUMBER_WORDS[words.pop(0)]
        if value >= 20 and words and 0 < _NUMBER_WORDS.get(words[0], 0) < 10:
            value += _NUMBER_WORDS[words.pop(0)]
        text = " ".join([str(value), *words])
    parts = _QUANTITY.fullmatch(text)
    if parts is None or (digits := _DIGITS.fullmatch(parts["digits"])) is None:
        return None
    amount = Decimal(re.sub(r"\D", "", digits["whole"]) + "." + (digits["fraction"] or ""))
    scales = _SCALES | _MONEY_SCALES if parts["currency"] else _SCALES
    unit = re.findall(r"[^\W\d]+", parts["unit"].lower())
    while unit and unit[0] in scales:
        amount = (amount * scales[unit.pop(0)]).normalize()
    if {"am", "pm", "and", "half"} & {"".join(unit), *unit} or _NUMBER_WORDS.keys() & unit:
        return None
    return -amount if parts["sign"].strip("+") or parts["inner_sign"] else amount


def _moments(text: str) -> Iterator[str]:
    """ISO 8601, with only as much as the text gives, but for seconds and, last of all, UTC."""
    text = re.sub("|".join(_CLOCK), lambda word: _CLOCK[word[0].lower()], text, flags=re.I)
    # dateutil reads GMT+3 as POSIX does, as three hours west.
    text = re.sub(r"(?:UTC|GMT) ?(?=[-+]\d)", "", text)
    zones, year_first = [], re.search(r"\d{4}[-/.]\d", text)

    def zone(name: str | None, offset: int | None) -> tz.tzoffset | None:
        zones.append(name)
        return None if offset is None else tz.tzoffset(name, offset)

    try:
        first, second = (
            parser.parse(text, default=default, dayfirst=dayfirst and not year_first, tzinfos=zone)
            for default, dayfirst in zip(_DEFAULTS, (False, True), strict=True)
        )
    except (ValueError, OverflowError):
        return
    day = first.date().isoformat()
    has_day = first.date() == second.date() and day[:4] in text
    clocks = []
    if first.hour == second.hour and re.search(r"\d(?::\d| ?[ap]\.?m)", text, re.I):
        clocks = [first.timetz().isoformat(), first.time().isoformat()]
        clocks += [] if first.second else [first.time().isoformat("minutes")]
        clocks += [] if any(zones) or first.tzinfo else [f"{clocks[0]}Z"]
    if has_day:
        yield from (f"{day}{joiner}{clock}" for clock in clocks for joiner in "T ")
        yield day
    yield from clocks
