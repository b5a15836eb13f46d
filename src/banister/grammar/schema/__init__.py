"""JSON Schema, drafts 4 to 2020-12, compiled to rules.

`loading` takes what the user gives, and `document` finds its keywords. `keywords` turns them into
the `normal_form` with the help of `algebra`, and `lowering` makes rules of that. What the rules
allow beyond the schema, `late_check` refuses.
"""

from decimal import Decimal
from functools import cache
from typing import Any, Literal

from banister.engine.regex import one_of
from banister.engine.rules import Bag, Call, Chain, Choice, Rules
from banister.errors import GrammarError
from banister.grammar import limits
from banister.grammar.schema.algebra import Algebra
from banister.grammar.schema.document import Document
from banister.grammar.schema.key_watch import KeyWatch
from banister.grammar.schema.keywords import Normaliser
from banister.grammar.schema.late_check import LateCheck, modernise
from banister.grammar.schema.loading import TypedParser, load, parse_json
from banister.grammar.schema.lowering import Lowering, enclosed, punctuation
from banister.grammar.schema.normal_form import Circular
from banister.grammar.schema.scalars.numerals import NUMBER_WITH_ANY_EXPONENT
from banister.grammar.schema.scalars.sets import ALL_CONSTANTS
from banister.grammar.schema.scalars.strings import STRING_WITH_LONE_SURROGATES
from banister.grammar.schema.scalars.traits import PASSAGE_KEYWORD

__all__ = ["PASSAGE_KEYWORD", "compile_schema", "json_rules", "load", "parse_json"]

# The longest run of blanks around the whole value, and inside one, two, or more containers. It
# leaves room for indentation, yet a model that loves blanks cannot spend much on a flat answer.
_NATURAL_RUNS = (8, 12, 20, 256)


def compile_schema(
    schema: Any,
    *,
    formats: bool = True,
    ordered: bool = False,
    max_blanks: int | Literal["natural"] | None = "natural",
) -> Rules:
    """The JSON texts that `schema`, which is anything that `load` takes, allows.

    `ordered` holds keys to their declared order. `max_blanks` bounds each run of blanks between
    tokens: 0 gives compact JSON, and None lifts the bound.
    """
    if max_blanks not in ("natural", None) and not (
        isinstance(max_blanks, int) and max_blanks >= 0
    ):
        raise GrammarError(f'max_blanks must be 0 or more, "natural" or None, not {max_blanks!r}')
    runs = _NATURAL_RUNS if max_blanks == "natural" else (max_blanks,)
    plain, parser = load(schema, Decimal)
    algebra = Algebra()
    lowering = Lowering(algebra, [punctuation(run) for run in runs], ordered)
    with limits.bounded_depth("the schema"):
        document = Document(plain)
        try:
            start = lowering.document(Normaliser(algebra, formats).target(document.root))
        except Circular as circle:
            place = circle.place or document.root
            raise place.error("this refers to itself without entering an array or object") from None
        definitions = None if lowering.exact else modernise(Document(plain).root, formats)
    typed = parser if isinstance(parser, TypedParser) else None
    watch = KeyWatch(frozenset(lowering.keys)) if lowering.has_free_keys else None
    needs_check = definitions or typed or watch
    mends_items = lowering.needs_distinct_items
    check = LateCheck(definitions, document.draft, typed, mends_items) if needs_check else None
    hints = check.hints if check and (watch or check.mends_items) else None
    return Rules(start, lowering.bodies, check, separable=True, watch=watch, hints=hints)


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
