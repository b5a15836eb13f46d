"""Gives each keyword its meaning as a normal form."""

from collections.abc import Callable, Iterable
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any

from banister.engine.regex import Union
from banister.errors import GrammarError
from banister.grammar.schema.algebra import MAX_CASES, Algebra, union
from banister.grammar.schema.containers import lacking, value_of
from banister.grammar.schema.document import Place
from banister.grammar.schema.drafts import (
    ALIASES_KEYWORD,
    NUMBER_KEYWORD,
    PASSAGE_KEYWORD,
    REFERENCES,
)
from banister.grammar.schema.mistakes import Slip, Stops, suggestion
from banister.grammar.schema.normal_form import (
    ALL_ARRAYS,
    ALL_OBJECTS,
    ANY_VALUE,
    EVERYTHING,
    NO_VALUE,
    Arrays,
    Case,
    Circular,
    Node,
    Objects,
    Shape,
    Tally,
    loosened,
)
from banister.grammar.schema.scalars.sets import (
    ALL_CONSTANTS,
    ALL_NUMBERS,
    ALL_STRINGS,
    INTEGERS,
    Bound,
    Constants,
    Numbers,
    Strings,
    tighter,
)
from banister.grammar.schema.scalars.traits import (
    Trait,
    format_trait,
    passage_trait,
    pattern_trait,
)

_TYPES: dict[str, Shape] = {
    "null": (Constants(frozenset([b"null"])),),
    "boolean": (Constants(ALL_CONSTANTS.values - {b"null"}),),
    "integer": (INTEGERS,),
    "number": (ALL_NUMBERS,),
    "string": (ALL_STRINGS,),
    "array": (ALL_ARRAYS,),
    "object": (ALL_OBJECTS,),
}
_CONSTANTS = {None: b"null", True: b"true", False: b"false"}
_NUMBER_KEYWORDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_STRING_KEYWORDS = {
    *("minLength", "maxLength", "pattern", "format"),
    *("contentSchema", PASSAGE_KEYWORD, NUMBER_KEYWORD),
}
_ARRAY_KEYWORDS = {"prefixItems", "items", "minItems", "maxItems", "contains", "uniqueItems"}
_OBJECT_KEYWORDS = {
    *("properties", "patternProperties", "additionalProperties", "propertyNames"),
    *("required", "minProperties", "maxProperties"),
}
_INVITING_KEYWORDS = {"additionalProperties", "propertyNames"}
_LOCAL_KEYWORDS = (
    {"type"} | _NUMBER_KEYWORDS | _STRING_KEYWORDS | _ARRAY_KEYWORDS | _OBJECT_KEYWORDS
)
# The engine counts in 32 bits, and no text is this long.
_MAX_COUNT = 2**30


class Normaliser:
    """Reads one document.

    Under `annotate`, cases also record which members their keywords evaluated, for an
    unevaluatedItems or unevaluatedProperties that applies to the same value.
    """

    def __init__(self, algebra: Algebra, formats: bool) -> None:
        self.algebra = algebra
        self.formats = formats
        self._targets: dict[tuple[Place, bool], Node] = {}

    def node(self, place: Place, annotate: bool = False) -> Node:
        self.algebra.note_subschema()
        keywords = place.keywords
        if not keywords:
            return NO_VALUE if place.schema is False else ANY_VALUE
        if len(keywords) == 1:
            if isinstance(keywords.get("type"), str):
                return Node(_TYPES[keywords["type"]])
            if "$ref" in keywords:
                return self.target(place.follow("$ref"), annotate)
        return Node(lambda: self._shape(place, annotate))

    def target(self, place: Place, annotate: bool = False) -> Node:
        """The one node for a place that references can lead to."""

        def build() -> Shape:
            try:
                return self._shape(place, annotate)
            except Circular as circle:
                circle.place = circle.place or place
                raise

        if (place, annotate) not in self._targets:
            self._targets[place, annotate] = Node(build)
        return self._targets[place, annotate]

    def _child(self, place: Place, keyword: str) -> Node:
        return self.node(place.child(keyword)) if keyword in place.keywords else ANY_VALUE

    def _shape(self, place: Place, annotate: bool) -> Shape:
        keywords = place.keywords
        if not keywords:
            return self.node(place).shape()
        closes = "unevaluatedItems" in keywords or "unevaluatedProperties" in keywords
        annotate = annotate or closes
        types = keywords.get("type")
        if isinstance(types, str):
            kinds = _TYPES[types]
        else:
            kinds = EVERYTHING if types is None else union(_TYPES[name] for name in types)
        shape = tuple(case for kind in kinds if (case := self._narrow(kind, place, annotate)))
        if keywords.keys() <= _LOCAL_KEYWORDS:
            return shape
        if "enum" in keywords:
            shape = self.algebra.meet(shape, self._listed(place, "enum", keywords["enum"]))
        if "const" in keywords:
            shape = self.algebra.meet(shape, self._listed(place, "const", [keywords["const"]]))
        shape = self._combine(shape, place, annotate)
        if closes:
            shape = union(self._close(case, place) for case in shape)
        return union((shape, _TYPES["null"])) if "nullable" in keywords else shape

    def _combine(self, shape: Shape, place: Place, annotate: bool) -> Shape:
        """Apply the subschemas that speak of the same value."""
        algebra, keywords = self.algebra, place.keywords

        def within(outer: Shape, *steps: Any) -> Shape:
            if steps[0] not in keywords:
                return outer
            return algebra.meet(outer, self.node(place.child(*steps), annotate).shape())

        def branches(keyword: str) -> list[Shape]:
            return [within(shape, keyword, index) for index in range(len(keywords[keyword]))]

        for keyword in REFERENCES:
            if keyword in keywords:
                shape = algebra.meet(shape, self.target(place.follow(keyword), annotate).shape())
        for index in range(len(keywords.get("allOf", ()))):
            shape = within(shape, "allOf", index)
        if "anyOf" in keywords:
            shape = self._any_subset(branches("anyOf")) if annotate else union(branches("anyOf"))
        if "oneOf" in keywords:
            shape = algebra.exactly_one(branches("oneOf"))
        if "not" in keywords:
            shape = algebra.subtract(shape, self._child(place, "not").shape())
        if "if" in keywords and (annotate or "then" in keywords or "else" in keywords):
            condition = self.node(place.child("if"), annotate).shape()
            passed = algebra.meet(shape, condition)
            failed = algebra.subtract(shape, condition)
            shape = _either(shape, within(passed, "then"), within(failed, "else"))
        for name, needs in place.dependencies():
            absent = (*EVERYTHING[:-1], Objects({name: NO_VALUE}))
            present = algebra.meet(shape, (Objects({name: ANY_VALUE}, frozenset([name])),))
            met = algebra.meet(present, self.node(needs, annotate).shape())
            shape = _either(shape, algebra.meet(shape, absent), met)
        return shape

    def _any_subset(self, branches: list[Shape]) -> Shape:
        """Every branch that passes evaluates members, so each set of them is a case."""
        shape: Shape = ()
        for branch in branches:
            shape = union((shape, branch, self.algebra.meet(shape, branch)))
            if len(shape) > MAX_CASES + len(branches):
                return loosened(union(branches))
        return shape

    def _close(self, case: Case, place: Place) -> Shape:
        """Apply unevaluatedItems or unevaluatedProperties. A loose case has lost annotations."""
        if case.loose or not isinstance(case, Arrays | Objects) or case.seen is None:
            return (case,)
        rest: Case
        if isinstance(case, Arrays) and "unevaluatedItems" in place.keywords:
            allowed = [self._child(place, "unevaluatedItems"), *case.seen_by]
            item = Node(lambda: union(node.shape() for node in allowed))
            rest = Arrays((ANY_VALUE,) * case.seen, item if case.seen_by else allowed[0], seen=None)
        elif isinstance(case, Objects) and "unevaluatedProperties" in place.keywords:
            rule = lacking(case.seen_by), self._child(place, "unevaluatedProperties")
            rest = Objects(
                dict.fromkeys(sorted(case.seen), ANY_VALUE), rules=(rule,), seen=None, invites=None
            )
        else:
            return (case,)
        return self.algebra.meet((case,), (rest,))

    def _narrow(self, kind: Case, place: Place, annotate: bool) -> Case | None:
        """Apply the keywords for one kind of value."""
        keywords = place.keywords
        if kind is ALL_STRINGS and not _STRING_KEYWORDS.isdisjoint(keywords):
            return self._strings(place)
        if kind is ALL_OBJECTS and not _OBJECT_KEYWORDS.isdisjoint(keywords):
            return self._objects(place, annotate)
        if kind is ALL_ARRAYS and not _ARRAY_KEYWORDS.isdisjoint(keywords):
            return self._arrays(place, annotate)
        if isinstance(kind, Numbers) and not _NUMBER_KEYWORDS.isdisjoint(keywords):
            return kind.meet(_numbers(place))
        return kind

    def _strings(self, place: Place) -> Strings | None:
        keywords = place.keywords
        least, most = _counts(place, "minLength", "maxLength")
        makers: dict[str, Callable[[str], Trait]] = {
            "pattern": partial(pattern_trait, dialect=place.dialect),
            PASSAGE_KEYWORD: passage_trait,
        }
        traits = [
            _trait(makers[keyword], keywords[keyword], place, keyword)
            for keyword in makers
            if keyword in keywords
        ]
        if self.formats and (form := place.format):
            traits.append(format_trait(form))
            most = tighter(most, form.longest)
        if NUMBER_KEYWORD in keywords:
            numbers = self._child(place, NUMBER_KEYWORD).shape()
            traits.append(Trait(Union([n.as_text() for n in numbers if isinstance(n, Numbers)])))
        if most is not None and least > most:
            return None
        content = self._child(place, "contentSchema") if "contentSchema" in keywords else None
        return Strings(None, least, most, tuple((each, True) for each in traits), content=content)

    def _arrays(self, place: Place, annotate: bool) -> Arrays | None:
        keywords = place.keywords
        first, rest = place.item_keywords()
        prefix = tuple(
            self.node(place.child(first, i)) for i in range(len(keywords.get(first, ())))
        )
        least, most = _counts(place, "minItems", "maxItems")
        tallies: tuple[Tally, ...] = ()
        if "contains" in keywords:
            counts = _counts(place, "minContains", "maxContains", least=1)
            tallies = (Tally(self._child(place, "contains"), *counts),)
        if most is not None and least > most:
            return None
        unique = keywords.get("uniqueItems", False)
        case = Arrays(prefix, self._child(place, rest), least, most, tallies, unique)
        if not annotate:
            return case
        seen_by = tuple(tally.node for tally in tallies)
        return case._replace(seen=None if rest in keywords else len(prefix), seen_by=seen_by)

    def _objects(self, place: Place, annotate: bool) -> Objects | None:
        algebra, keywords = self.algebra, place.keywords
        least, most = _counts(place, "minProperties", "maxProperties")
        properties = {
            name: self.node(place.child("properties", name))
            for name in keywords.get("properties", ())
        }
        rules, patterns, loose = [], [], False
        for pattern in keywords.get("patternProperties", ()):
            patterns.append(_trait(pattern_trait, pattern, place, "patternProperties", pattern))
            value = self.node(place.child("patternProperties", pattern))
            rules.append((Strings(traits=((patterns[-1], True),)), value))
        if "propertyNames" in keywords:
            names = algebra.peek(self._child(place, "propertyNames"))
            barred = algebra.subtract(
                (ALL_STRINGS,), loosened(EVERYTHING) if names is None else names
            )
            loose = any(case.loose for case in barred)
            rules += [(c, NO_VALUE) for c in barred if isinstance(c, Strings) and not c.loose]
        if rules:
            ruled = Objects(rules=tuple(rules))
            for name, node in properties.items():
                properties[name] = algebra.both(node, value_of(algebra, ruled, name))
        seen = frozenset(properties if annotate else ())
        rules.append((lacking(patterns), self._child(place, "additionalProperties")))
        required = keywords.get("required", ())
        case = Objects(
            properties,
            frozenset(required),
            tuple(rule for rule in rules if rule[1] is not ANY_VALUE),
            least,
            most,
            (),
            None if annotate and "additionalProperties" in keywords else seen,
            tuple(patterns if annotate else ()),
            loose,
            bool(patterns) or any(node is not NO_VALUE for node in properties.values()),
            tuple(patterns) if _INVITING_KEYWORDS.isdisjoint(keywords) else None,
            tuple(
                (name, each)
                for name, keys in keywords.get(ALIASES_KEYWORD, {}).items()
                for each in keys
            ),
        )
        for name in required:
            if name not in properties:
                _report_undeclared(place, name, value_of(algebra, case, name) is NO_VALUE)
            properties[name] = value_of(algebra, case, name)
        return None if most is not None and max(least, len(case.required)) > most else case

    def _listed(self, place: Place, keyword: str, values: Iterable[Any]) -> Shape:
        """Just these values. Arrays and objects become cases that allow nothing else."""

        def only(value: Any) -> Node:
            return Node(self._listed(place, keyword, [value]))

        texts, numbers, constants = [], [], []
        cases: list[Case] = []
        for value in values:
            if isinstance(value, str):
                texts.append(value)
            elif value is None or isinstance(value, bool):
                constants.append(_CONSTANTS[value])
            elif isinstance(value, int | float | Decimal):
                numbers.append(place.number(value, keyword))
            elif isinstance(value, list | tuple):
                cases.append(Arrays(tuple(map(only, value)), NO_VALUE, len(value), len(value)))
            elif isinstance(value, dict) and all(isinstance(name, str) for name in value):
                members = {name: only(member) for name, member in value.items()}
                cases.append(Objects(members, frozenset(value), ((ALL_STRINGS, NO_VALUE),)))
            else:
                raise place.error(f"expected a JSON value, found {value!r:.60}", keyword)
        scalars = (
            Strings(frozenset(texts)),
            Numbers(frozenset(numbers)),
            Constants(frozenset(constants)),
        )
        return (*(case for case in scalars if case.values), *cases)


def _either(outer: Shape, first: Shape, second: Shape) -> Shape:
    """Two parts of `outer`, or `outer` itself where they are too many."""
    shape = union((first, second))
    return shape if len(shape) <= max(MAX_CASES, len(outer)) else loosened(outer)


def _report_undeclared(place: Place, name: str, is_barred: bool) -> None:
    """Point out a required name that is not among the properties, if that looks like a slip."""
    keywords = place.keywords
    optional = [each for each in keywords.get("properties", ()) if each not in keywords["required"]]
    hint = suggestion(name, optional, 0.6 if is_barred else 0.75)
    if is_barred:
        problem = f"{name!r} is required, but the object allows no such key"
        stops = Stops.EVERYTHING if hint or _is_needed(place) else Stops.NOTHING
        place.report(Slip("required", problem + (hint or '; add it to "properties"'), stops))
    elif hint:
        place.report(
            Slip("required", f"{name!r} is required but not declared{hint}", Stops.NOTHING)
        )


def _is_needed(place: Place) -> bool:
    """Whether every valid value holds an object that meets this subschema."""
    if place.keywords.get("type") != "object" or not (parent := place.parent):
        return place.keywords.get("type") == "object" and place is place.document.root
    is_required = place.steps[-1] in parent.keywords.get("required", ())
    return place.steps[0] == "properties" and is_required and _is_needed(parent)


def _counts(place: Place, low: str, high: str, least: int = 0) -> tuple[int, int | None]:
    most = place.keywords.get(high, _MAX_COUNT)
    least = place.keywords.get(low, least)
    return int(min(least, _MAX_COUNT)), int(most) if most < _MAX_COUNT else None


def _numbers(place: Place) -> Numbers:
    lows = [Bound(*bound) for bound in place.bound("minimum", "exclusiveMinimum")]
    highs = [Bound(*bound) for bound in place.bound("maximum", "exclusiveMaximum")]
    step = place.keywords.get("multipleOf")
    return Numbers(
        low=max(lows, key=Bound.flipped, default=None),
        high=min(highs, default=None),
        step=Fraction(place.number(step, "multipleOf")) if step else None,
    )


def _trait(make: Callable[[str], Trait], source: str, place: Place, *steps: str) -> Trait:
    try:
        return make(source)
    except GrammarError as error:
        raise place.error(str(error), *steps) from None
