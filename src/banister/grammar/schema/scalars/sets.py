"""Sets of constants, numbers and strings, closed under intersection and difference.

A case with `values` is just those values: every other condition has been applied to them. A
`loose` case holds more than the schema allows, and leaves the rest to the late check.
"""

from fractions import Fraction
from functools import lru_cache
from math import ceil, floor, gcd, lcm
from typing import Any, NamedTuple

from banister.engine.regex import Complement, Concat, Intersection, Regex, Repeat, Union, one_of
from banister.grammar.schema.scalars import numerals, strings
from banister.grammar.schema.scalars.numerals import Number
from banister.grammar.schema.scalars.traits import Trait


def tighter(most: int | None, other: int | None) -> int | None:
    return other if most is None else most if other is None else min(most, other)


def counts_outside(least: int, most: int | None) -> list[tuple[int, int | None]]:
    fewer: list[tuple[int, int | None]] = [(0, least - 1)] if least else []
    return fewer if most is None else [*fewer, (most + 1, None)]


def _all_of(parts: list[Regex]) -> Regex:
    return parts[0] if len(parts) == 1 else Intersection(parts)


class Constants(NamedTuple):
    """Some of null, true and false."""

    values: frozenset[bytes]
    loose: bool = False

    def meet(self, other: "Constants") -> "Constants | None":
        values = self.values & other.values
        return Constants(values, self.loose or other.loose) if values else None

    def opposites(self) -> "list[Constants]":
        return [Constants(ALL_CONSTANTS.values - self.values)]

    def terminal(self) -> tuple[Regex, bool]:
        """The regex for this case, and whether it is exact."""
        return _constants_terminal(self.values), True


ALL_CONSTANTS = Constants(frozenset((b"null", b"true", b"false")))
_constants_terminal = lru_cache(maxsize=8)(one_of)


class Bound(NamedTuple):
    value: Number
    inclusive: bool

    def flipped(self) -> "Bound":
        return Bound(self.value, not self.inclusive)


class Numbers(NamedTuple):
    """`integer` asks for digits alone; that the value is whole is said by `step`."""

    values: frozenset[Number] | None = None
    low: Bound | None = None
    high: Bound | None = None
    step: Fraction | None = None
    integer: bool = False
    barred_steps: tuple[Fraction, ...] = ()
    excluded: frozenset[Number] = frozenset()
    loose: bool = False

    def admits(self, value: Number) -> bool:
        if self.values is not None:
            return value in self.values
        low, high = self.low, self.high
        return (
            (not low or value > low.value or (low.inclusive and value == low.value))
            and (not high or value < high.value or (high.inclusive and value == high.value))
            and (not self.step or not Fraction(value) % self.step)
            and all(Fraction(value) % step for step in self.barred_steps)
            and value not in self.excluded
        )

    def meet(self, other: "Numbers") -> "Numbers | None":
        integer, loose = self.integer or other.integer, self.loose or other.loose
        for finite, rest in ((self, other), (other, self)):
            if finite.values is not None:
                values = frozenset(filter(rest.admits, finite.values))
                return Numbers(values, integer=integer, loose=loose) if values else None
        lows, highs = filter(None, (self.low, other.low)), filter(None, (self.high, other.high))
        step = self.step or other.step
        if self.step and other.step:
            step = Fraction(
                lcm(self.step.numerator, other.step.numerator),
                gcd(self.step.denominator, other.step.denominator),
            )
        met = Numbers(
            None,
            max(lows, key=Bound.flipped, default=None),
            min(highs, default=None),
            step,
            integer,
            tuple(dict.fromkeys(self.barred_steps + other.barred_steps)),
            self.excluded | other.excluded,
            loose,
        )
        return None if met._is_plainly_empty() else met

    def _is_plainly_empty(self) -> bool:
        low, high, step = self.low, self.high, self.step
        if step and any(not step % barred for barred in self.barred_steps):
            return True
        if not (low and high):
            return False
        if step:
            return ceil(Fraction(low.value) / step) > floor(Fraction(high.value) / step)
        return low.value >= high.value and not self.admits(low.value)

    def listed(self, most: int) -> "Numbers":
        """The same case with its values listed, if they are integers and at most `most`."""
        if not (self.integer and self.low and self.high):
            return self
        first, last = ceil(self.low.value), floor(self.high.value)
        if last - first >= most:
            return self
        values: frozenset[Number] = frozenset(filter(self.admits, range(first, last + 1)))
        return Numbers(values, integer=True, loose=self.loose)

    def opposites(self) -> "list[Numbers]":
        if self.values is not None:
            return [Numbers(excluded=self.values)]
        cases = [Numbers(step=step, integer=step == 1) for step in self.barred_steps]
        if self.low:
            cases.append(Numbers(high=self.low.flipped()))
        if self.high:
            cases.append(Numbers(low=self.high.flipped()))
        if self.step:
            cases.append(Numbers(barred_steps=(self.step,)))
        return [*cases, Numbers(self.excluded)] if self.excluded else cases

    def terminal(self) -> tuple[Regex, bool]:
        if self.values is None:
            return _numbers_terminal(self)
        forms = (numerals.written_forms(value, self.integer) for value in self.values)
        return one_of(form for each in forms for form in each), True

    def as_text(self) -> Regex:
        """The numbers as a string holds them, which `Decimal` may write with an exponent."""
        forms = [self.terminal()[0]]
        if self.admits(0) and not self.integer:
            sign = [numerals.UNSIGNED] if self.low and self.low.value >= 0 else []
            forms.append(_all_of([numerals.ZERO_WITH_EXPONENT, *sign]))
        if self.step and not self.integer:
            # The step is left to Pydantic, but no digit too many may lead into an exponent.
            scientific = numerals.scientific(len(str(self.step.denominator - 1).lstrip("0")))
            forms.append(Intersection((self._replace(step=None).terminal()[0], scientific)))
        return Union(forms)


ALL_NUMBERS = Numbers()
INTEGERS = Numbers(step=Fraction(1), integer=True)


@lru_cache(maxsize=1024)
def _numbers_terminal(case: Numbers) -> tuple[Regex, bool]:
    if case._replace(loose=False) == ALL_NUMBERS:
        return numerals.NUMBER, True
    stepped = case.step or case.barred_steps
    notation = numerals.DECIMAL if stepped else numerals.COMPARABLE
    parts: list[Regex] = [numerals.INTEGER if case.integer else notation]
    if case.low:
        # Without this, a model that wants a negative number would be let into "-0".
        parts += [numerals.UNSIGNED] * (case.low.value >= 0)
        parts += [numerals.above(*case.low)] * (case.low != (0, True))
    if case.high:
        parts.append(numerals.below(*case.high))
    for value in sorted(case.excluded):
        parts.append(Union((numerals.below(value, False), numerals.above(value, False))))
    exact = True
    steps = [(step, False) for step in case.barred_steps]
    if case.step and not (case.integer and case.step == 1):
        steps.append((case.step, True))
    for step, wanted in steps:
        if (multiples := numerals.multiples(step)) is None:
            exact = False
        else:
            parts.append(multiples if wanted else Complement(multiples))
    return _all_of(parts), exact


class Strings(NamedTuple):
    """`traits` pairs each trait with whether the string must have it or must lack it.

    `content` is the node of the JSON that a string holds. It only guides; Pydantic checks it.
    """

    values: frozenset[str] | None = None
    least: int = 0
    most: int | None = None
    traits: tuple[tuple[Trait, bool], ...] = ()
    excluded: frozenset[str] = frozenset()
    loose: bool = False
    content: Any = None

    def admits(self, text: str) -> bool:
        if self.values is not None:
            return text in self.values
        if len(text) < self.least or (self.most is not None and len(text) > self.most):
            return False
        for trait, wanted in self.traits:
            if trait.holds(text) != wanted:
                return False
        return text not in self.excluded

    def meet(self, other: "Strings") -> "Strings | None":
        loose = self.loose or other.loose
        if self.values is not None or other.values is not None:
            if self.values is None or other.values is None:
                rest = self if self.values is None else other
                values = frozenset(filter(rest.admits, self.values or other.values or ()))
            else:
                values = self.values & other.values
            return Strings(values, loose=loose) if values else None
        least, most = max(self.least, other.least), tighter(self.most, other.most)
        traits = tuple(dict.fromkeys(self.traits + other.traits))
        if (most is not None and least > most) or len(dict(traits)) < len(traits):
            return None
        excluded, content = self.excluded | other.excluded, self.content or other.content
        return Strings(None, least, most, traits, excluded, loose, content)

    def opposites(self) -> "list[Strings]":
        if self.values is not None:
            return [Strings(excluded=self.values)]
        cases = [Strings(None, *counts) for counts in counts_outside(self.least, self.most)]
        cases += [Strings(traits=((trait, not wanted),)) for trait, wanted in self.traits]
        return [*cases, Strings(self.excluded)] if self.excluded else cases

    def terminal(self) -> tuple[Regex, bool]:
        if self.values is not None:
            return strings.quoted(self.values), True
        if self == ALL_STRINGS:
            return strings.STRING, True
        parts = [trait.regex for trait, wanted in self.traits if wanted]
        barred = [trait.regex for trait, wanted in self.traits if trait.negatable and not wanted]
        if self.excluded:
            barred.append(strings.plain_forms(self.excluded))
        if barred or not parts or self.least or self.most is not None:
            character = strings.PLAIN_CHARACTER if barred else strings.CHARACTER
            parts.append(Repeat(character, self.least, self.most))
        content = _all_of(parts + [Complement(regex) for regex in barred])
        exact = all(each.negatable or (wanted and not each.rule) for each, wanted in self.traits)
        return Concat((strings.QUOTE, content, strings.QUOTE)), exact


ALL_STRINGS = Strings()
