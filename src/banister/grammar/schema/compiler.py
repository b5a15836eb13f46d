"""From a schema to its rules, in any layout."""

import threading
from dataclasses import replace
from decimal import Decimal
from functools import cache
from typing import Any

from banister.engine.regex import one_of
from banister.engine.rules import Bag, Call, Chain, Choice, Rules
from banister.errors import GrammarError
from banister.grammar import limits
from banister.grammar.lazy import lazy
from banister.grammar.schema.algebra import Algebra
from banister.grammar.schema.document import Document
from banister.grammar.schema.keywords import Normaliser
from banister.grammar.schema.late_check import LateCheck, modernise
from banister.grammar.schema.loading import load
from banister.grammar.schema.lowering import Lowering, enclosed, punctuation
from banister.grammar.schema.normal_form import Circular, Node
from banister.grammar.schema.options import Layout
from banister.grammar.schema.repeats.watch import RepeatWatch
from banister.grammar.schema.scalars.numerals import NUMBER_WITH_ANY_EXPONENT
from banister.grammar.schema.scalars.sets import ALL_CONSTANTS
from banister.grammar.schema.scalars.strings import STRING_WITH_LONE_SURROGATES


class SchemaCompiler:
    """Keeps a schema's normal form, so that a second layout costs only its lowering."""

    def __init__(self, source: Any, formats: bool) -> None:
        self.schema, self.parser = load(source, Decimal)
        self.formats = formats
        # The normal form is worked out as it is asked for, so one thread at a time may use it.
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("schema", "parser", "formats")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    @lazy
    def document(self) -> Document:
        return Document(self.schema)

    @lazy
    def _normal_form(self) -> tuple[Algebra, Node]:
        algebra = Algebra()
        return algebra, Normaliser(algebra, self.formats).target(self.document.root)

    @lazy
    def _definitions(self) -> dict[str, Any]:
        return modernise(Document(self.schema).root, self.formats)

    def rules(self, layout: Layout, for_decoders: bool) -> Rules:
        """For decoders, the late check runs none of the user's code."""
        with self._lock, limits.bounded_depth("the schema"):
            algebra, root = self._normal_form
            lowering = Lowering(algebra, layout)
            try:
                start = lowering.document(root)
            except Circular as circle:
                problem = "this refers to itself without entering an array or object"
                raise (circle.place or self.document.root).error(problem) from None
            definitions = None if lowering.exact else self._definitions
        if for_decoders and (error := self.document.bar_to_writing):
            raise GrammarError(str(error), path=error.path)
        parser = self.parser
        objection = parser.objection if parser and not (for_decoders and parser.has_code) else None
        outlines = lowering.outlines
        may_repeat = lowering.has_free_keys or any(each.unique for each in outlines.values())
        watch = RepeatWatch(outlines) if may_repeat else None
        if not (definitions or objection or watch):
            return Rules(start, lowering.bodies, separable=True)
        check = LateCheck(definitions, self.document.draft, objection)
        hints, twins = (watch.hints, watch.twins) if watch else (None, None)
        return Rules(
            start, lowering.bodies, check, separable=True, watch=watch, hints=hints, twins=twins
        )


def bare_value(rules: Rules) -> Rules:
    """The rules of a JSON text, without the blanks around its value."""
    assert isinstance(rules.start, Chain)
    return replace(rules, start=rules.start.parts[1])


@cache
def json_rules() -> Rules:
    """Every JSON text of RFC 8259, which bounds no blanks and lets keys repeat."""
    marks, value = punctuation(None), Call("value")
    member = Chain((STRING_WITH_LONE_SURROGATES, marks.colon, value))
    kinds = (
        enclosed(marks.curly, Bag(marks.comma, other=member)),
        enclosed(marks.square, Bag(marks.comma, other=value)),
        STRING_WITH_LONE_SURROGATES,
        NUMBER_WITH_ANY_EXPONENT,
        one_of(ALL_CONSTANTS.values),
    )
    start = Chain((marks.blanks, value, marks.blanks))
    return Rules(start, {"value": Choice(kinds)}, separable=True)
