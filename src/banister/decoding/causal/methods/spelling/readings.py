"""Other spellings of what a model wrote: `$1,499.99` as `1499.99`, `pounds` as `lb`.

Nothing here knows the constraint, which picks among the readings. Each says the same as the text;
what could mean two things, such as `300 K`, has no reading.
"""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal, getcontext

from banister.decoding.causal.methods.spelling import moments

_ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_TEENS = "fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBER_WORDS = {word: value for value, word in enumerate(f"{_ONES} {_TEENS}".split())}
_NUMBER_WORDS |= {word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "lakh": 10**5, "crore": 10**7}
_SCALES |= dict.fromkeys(["million", "mn", "mln", "mio"], 10**6)
_SCALES |= dict.fromkeys(["billion", "bn", "bln"], 10**9) | {"trillion": 10**12}
# These are scales after money, and as capitals right after the digits; elsewhere they are units.
_SHORT_SCALES = {"k": 10**3, "grand": 10**3, "m": 10**6, "mm": 10**6, "mil": 10**6, "b": 10**9}
_SHORT_SCALES |= {"bil": 10**9, "t": 10**12, "tn": 10**12}
# After a number, these make it a time, a fraction, a rank or a debt. A last "s" is left off.
_PARTS = "half halve quarter first third fourth fifth sixth seventh eighth ninth tenth"
_NO_UNITS = {"am", "pm", "and", "point", "below", "minu", "cr", "dr", *_PARTS.split()}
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
_TRUTHS = {"yes": "true", "no": "false", "true": "yes", "false": "no"}
NOTHING = {"", "n/a", "none", "not given", "not mentioned", "not specified", "null", "unknown"}
_WORDS = [*_NUMBER_WORDS, *_TRUTHS, *NOTHING, *moments.WORDS, *(f"{name}s" for name in _SYMBOLS)]

_CURRENCY = r"(?:[A-Z]{0,3} ?[$€£¥₹₩₽₺₪]|[A-Z]{3}|Rs\.?)"
_BEFORE_DIGITS = re.compile(rf"[-−+.]?(?:{_CURRENCY}|[A-Z]{{0,2}}) ?")
_QUANTITY = re.compile(
    rf"(?P<sign>[-−+]?)(?P<currency>{_CURRENCY}?) ?(?P<inner_sign>[-−]?)"
    r"(?P<digits>\d(?:[\d,.'_ \u00a0\u202f]*\d)?|\.\d+)(?P<exponent>[eE][-+]?\d\d?)?"
    r"(?P<unit>[^\d:]*)(?<![-−])",
    re.ASCII,
)
# Groups of three, or in India of two, and then a fraction after the other kind of separator. More
# than one digit after a leading zero is a code, not a number.
_DIGITS = re.compile(
    r"(?!0\d\d)(?P<whole>\d*|[1-9]\d{0,2}(?P<group>[,.'_ \u00a0\u202f])(?:\d{2,3}(?P=group))*\d{3})"
    r"(?:(?!(?P=group))(?:\.|,(?!\d{3}$)|(?<=^0),)(?P<fraction>\d+))?"
)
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
        yield f"{amount:f}"
        # In much of the world, 5.000 is five thousand.
        if amount.as_tuple().exponent != -3:
            yield f"{amount.normalize():f}"
            if amount == Decimal(cents := f"{amount:.2f}"):
                yield cents
    yield from moments.moments(text)
    if text.lower() in _TRUTHS:
        yield _TRUTHS[text.lower()]
    if found := re.fullmatch(r"(?:[\d.,]+ ?)?([A-Za-z]+)", text):
        word = found[1].lower()
        for name, symbol in _SYMBOLS.items():
            # A single letter takes no plural: "ms" is not metres.
            if word in (spellings := (symbol, symbol + "s" * (len(symbol) > 1), name, f"{name}s")):
                yield from spellings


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
    whole, fraction = re.sub(r"\D", "", digits["whole"]), digits["fraction"] or ""
    scale = _scale(parts["unit"], bool(parts["currency"]))
    if scale is None or len(whole + fraction) > getcontext().prec:
        return None
    amount = Decimal(f"{whole}.{fraction}{parts['exponent'] or ''}")
    amount = amount if scale == 1 else (amount * scale).normalize()
    return -amount if parts["sign"].strip("+") or parts["inner_sign"] else amount


def _scale(unit: str, is_money: bool) -> int | None:
    """What the text after a number multiplies it by; None if it may change it in another way."""
    if any(map(str.isnumeric, re.sub(r"(?<=[a-z])[²³]", "", unit))):
        return None
    words = [word.removesuffix("s") for word in re.findall(r"[^\W\d]+", unit.lower())]
    scale = 1
    if words and words[0] in _SHORT_SCALES:
        if is_money or re.match(r"[kKMB]\b", unit) or re.search(r"[$€£]", unit):
            scale = _SHORT_SCALES[words.pop(0)]
        elif not re.match(r" ?(m|mm|t)s?\b", unit):
            return None
    while words and words[0] in _SCALES:
        scale *= _SCALES[words.pop(0)]
    changes = _NO_UNITS | _NUMBER_WORDS.keys() | _SCALES.keys()
    return None if changes & {"".join(words), *words} else scale
