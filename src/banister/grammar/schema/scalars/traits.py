"""What a schema can ask of a string's content: a pattern, a format, or to be a passage."""

import json
from collections.abc import Callable
from functools import cache, lru_cache

from banister.engine.parser import parser_for
from banister.engine.regex import Regex
from banister.engine.rules import Rules
from banister.grammar.passage import passages
from banister.grammar.pattern import compile_pattern
from banister.grammar.schema.scalars.formats import Format
from banister.grammar.schema.scalars.strings import every_encoding, usual_encoding, written_forms


class Trait:
    """A property of strings: their escaped content matches `regex`, and they pass `rule`.

    `negatable` says that `regex` tells all, and matches every way to write a string that has the
    trait in PLAIN_CHARACTERs.
    """

    def __init__(
        self, regex: Regex, rule: Callable[[str], bool] | None = None, negatable: bool = True
    ) -> None:
        self.regex, self.rule, self.negatable = regex, rule, negatable and rule is None
        self._rules = Rules(regex, {}, separable=True)

    def holds(self, text: str) -> bool:
        """The engine decides, so it takes linear time and agrees with the grammar."""
        parser = parser_for(self._rules)
        state = parser.read(parser.start, json.dumps(text)[1:-1].encode())
        return parser.is_accepting(state) and (self.rule is None or self.rule(text))


@lru_cache(maxsize=1024)
def pattern_trait(pattern: str, dialect: str = "ecma") -> Trait:
    return Trait(compile_pattern(pattern, dialect=dialect, search=True, encode=every_encoding))


@cache
def format_trait(form: Format) -> Trait:
    pattern, _, rule = form
    return Trait(compile_pattern(pattern, dialect="ecma", encode=usual_encoding), rule)


@lru_cache(maxsize=4)
def passage_trait(document: str) -> Trait:
    return Trait(passages(document, written_forms), negatable=False)
