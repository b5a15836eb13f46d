"""JSON numbers as regexes: all of them, those past a bound, and the multiples of a step.

Comparing `0.001e7` with a bound takes counting, so a bounded number is written as a plain decimal
or in normalised scientific notation. The comparisons are right on those two forms only.
"""

from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

import numpy as np

from banister.engine.regex import (
    ANYTHING,
    EMPTY,
    Automaton,
    Complement,
    Concat,
    Intersection,
    Literal,
    Regex,
    Repeat,
    Union,
    byte_range,
    without,
)
from banister.grammar.schema.scalars.strings import byte_set

Number = int | Decimal

# A step that needs more states than this is left to the late check.
_MAX_REMAINDER_STATES = 10_000

_ZERO, _POINT, _MINUS, _E = Literal(b"0"), Literal(b"."), Literal(b"-"), byte_set("eE")
_DIGIT, _NONZERO = byte_set("0123456789"), byte_set("123456789")
_DIGITS, _ZEROS = Repeat(_DIGIT, 1), Repeat(_ZERO)
_MAYBE_MINUS, _MAYBE_POINT = Repeat(_MINUS, 0, 1), Repeat(_POINT, 0, 1)
_MAYBE_PLUS, _MAYBE_SIGN = Repeat(Literal(b"+"), 0, 1), Repeat(byte_set("+-"), 0, 1)
_FRACTION = Repeat(Concat((_POINT, _DIGITS)), 0, 1)
_ZERO_FRACTION = Repeat(Concat((_POINT, _ZERO, _ZEROS)), 0, 1)
_MANTISSA = Concat((_NONZERO, _FRACTION))
_EXPONENT = Concat((_E, _MAYBE_SIGN, Repeat(_DIGIT, 1, 3)))
_SOME_NONZERO = Concat((Repeat(byte_set("0.")), _NONZERO, ANYTHING))

INTEGER = Concat((_MAYBE_MINUS, Union((_ZERO, Concat((_NONZERO, Repeat(_DIGIT)))))))
DECIMAL = Concat((INTEGER, _FRACTION))
COMPARABLE = Union((DECIMAL, Concat((_MAYBE_MINUS, _MANTISSA, _EXPONENT))))
NUMBER = Concat((DECIMAL, Repeat(_EXPONENT, 0, 1)))
NUMBER_WITH_ANY_EXPONENT = Concat((DECIMAL, Repeat(Concat((_E, _MAYBE_SIGN, _DIGITS)), 0, 1)))
ZERO_WITH_EXPONENT = Concat((_MAYBE_MINUS, _ZERO, _EXPONENT))
UNSIGNED = Concat((_DIGIT, ANYTHING))


def scientific(places: int) -> Regex:
    fraction = Repeat(Concat((_POINT, Repeat(_DIGIT, 1, places))), 0, 1) if places else EMPTY
    return Concat((_MAYBE_MINUS, _NONZERO, fraction, _EXPONENT))


def written_forms(value: Number, integer: bool) -> set[bytes]:
    """The ways in which JSON writers put `value`."""
    if isinstance(value, int) and abs(value) < 10**15:
        return {b"%d" % value} if integer else {b"%d" % value, b"%d.0" % value}
    plain = format(Decimal(value), "f")
    plain = plain.rstrip("0").rstrip(".") if "." in plain else plain
    if integer:
        return {plain.encode()}
    forms = {plain, plain if "." in plain else f"{plain}.0"}
    if Decimal(shortest := repr(float(plain))) == value:
        forms |= {shortest, shortest.replace("e-0", "e-").replace("e+", "e")}
    return {form.encode() for form in forms}


@lru_cache(maxsize=1024)
def above(bound: Number, inclusive: bool) -> Regex:
    size = Decimal(bound).copy_abs()
    if bound > 0 or (bound == 0 and not inclusive):
        return _larger(size, inclusive)
    return Union((UNSIGNED, Concat((_MINUS, Complement(_larger(size, not inclusive))))))


def below(bound: Number, inclusive: bool) -> Regex:
    return Complement(above(bound, not inclusive))


def _larger(bound: Decimal, inclusive: bool) -> Regex:
    """The unsigned numbers past `bound`; no signed one matches."""
    if not bound:
        return UNSIGNED if inclusive else _SOME_NONZERO
    power = bound.adjusted()
    digits = _later_digits("".join(map(str, bound.as_tuple().digits)).rstrip("0"), inclusive)
    scientific = (
        Concat((_MANTISSA, _E, _exponent_from(power + 1))),
        Concat((Intersection((_MANTISSA, digits)), _E, _exponent_from(power))),
    )
    longer = Concat((_NONZERO, Repeat(_DIGIT, max(power + 1, 0)), _FRACTION))
    if power >= 0:
        as_long = Concat((_NONZERO, Repeat(_DIGIT, power, power), _FRACTION))
        return Union((*scientific, longer, Intersection((as_long, digits))))
    zeros = -power - 1
    fractions: list[Regex] = [
        Concat((Repeat(_ZERO, zeros, zeros), Intersection((_DIGITS, digits))))
    ]
    if zeros:
        fractions.append(Concat((Repeat(_ZERO, 0, zeros - 1), _NONZERO, Repeat(_DIGIT))))
    return Union((*scientific, longer, Concat((Literal(b"0."), Union(fractions)))))


def _later_digits(digits: str, inclusive: bool) -> Regex:
    """Digits that sort after these, once both are padded with zeros. A point is passed over."""
    later: Regex = ANYTHING if inclusive else _SOME_NONZERO
    for digit in reversed(digits.encode()):
        options = [Concat((byte_range(digit, digit), later))]
        if digit < ord("9"):
            options.append(Concat((byte_range(digit + 1, ord("9")), ANYTHING)))
        later = Concat((_MAYBE_POINT, Union(options)))
    return later


@lru_cache(maxsize=256)
def _exponent_from(least: int) -> Regex:
    size = str(least if least > 0 else 1 - least)
    rest = len(size) - 1
    as_long = Concat((_NONZERO, Repeat(_DIGIT, rest, rest)))
    longer = Concat((_NONZERO, Repeat(_DIGIT, rest + 1)))
    from_size = Concat(
        (_ZEROS, Union((longer, Intersection((as_long, _later_digits(size, True))))))
    )
    if least > 0:
        return Concat((_MAYBE_PLUS, from_size))
    return Union((Concat((_MAYBE_PLUS, _DIGITS)), Concat((_MINUS, without(_DIGITS, from_size)))))


@lru_cache(maxsize=256)
def multiples(step: Fraction) -> Regex | None:
    """Among plain decimals, the multiples of `step`. None if that takes too many states."""
    places = zeros = 0
    while step.denominator > 1:
        step, places = step * 10, places + 1
    modulus = step.numerator
    while not modulus % 10:
        modulus, zeros = modulus // 10, zeros + 1
    if modulus * (places + 2) > _MAX_REMAINDER_STATES:
        return None
    size: Regex = _remainders(modulus, places)
    if not places:
        padding = Repeat(_ZERO, zeros, zeros) if zeros else EMPTY
        size = Concat((Union((_ZERO, Concat((size, padding)))), _ZERO_FRACTION))
    return Concat((_MAYBE_MINUS, size))


def _remainders(modulus: int, places: int) -> Automaton:
    """Digits that, with the point moved `places` to the right, make a multiple of `modulus`."""
    # A state is a remainder and the number of places still open, which is None before the point.
    states: list[tuple[int, int | None]] = [(0, None)]
    numbers = {states[0]: 0}
    edges, final = [], []
    for source, (remainder, left) in enumerate(states):
        final.append(remainder * 10 ** (places if left is None else left) % modulus == 0)
        moves: list[tuple[int, tuple[int, int | None]]] = []
        if left is None and places:
            moves.append((ord("."), (remainder, places)))
        if left == 0:
            moves.append((ord("0"), (remainder, 0)))
        else:
            after = None if left is None else left - 1
            moves += [(ord("0") + d, ((remainder * 10 + d) % modulus, after)) for d in range(10)]
        for byte, target in moves:
            reached, room = target
            if room is None or -reached * 10**room % modulus < 10**room:
                if target not in numbers:
                    numbers[target] = len(states)
                    states.append(target)
                edges.append((source, byte, byte, numbers[target]))
    return Automaton(np.array(edges, np.int32), np.array(final, np.bool_))
