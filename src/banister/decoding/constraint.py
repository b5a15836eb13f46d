"""Users' own rules, and several constraints at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, runtime_checkable

from banister.decoding.options import BadArgument
from banister.grammar.grammar import Grammar

T = TypeVar("T")


@runtime_checkable
class Constraint(Protocol):
    """A rule about text. It may be slow: it is asked only about tokens that the model picks."""

    def can_continue(self, prefix: str) -> bool:
        """False only if no valid text starts with `prefix`. True is always safe."""

    def accepts(self, text: str) -> bool:
        """Whether the finished `text` is valid."""


class Rule(Constraint, Protocol):
    """All that a `Constraint` may say about a fault. It may have any of these, or none."""

    def rejected_at(self, text: str) -> int | None:
        """The character at which a refused finished text went wrong."""
        return None

    def doomed_at(self, prefix: str) -> int | None:
        """The character at which a refused prefix went wrong."""
        return None

    def mended(self, text: str) -> str | None:
        """A refused text, which the grammar closed early, with an ending that may be valid."""
        return None

    def why_rejected(self, text: str) -> str | None:
        """What is wrong with a refused finished text, for an error message."""
        return None


@dataclass(frozen=True)
class AllOf(Rule):
    """Valid is what all the grammars and all the rules accept. With none, any text."""

    grammars: tuple[Grammar, ...] = ()
    rules: tuple[Constraint, ...] = ()

    def can_continue(self, prefix: str) -> bool:
        return all(grammar.completable([prefix, ""]) for grammar in self.grammars) and all(
            rule.can_continue(prefix) for rule in self.rules
        )

    def accepts(self, text: str) -> bool:
        return all(part.accepts(text) for part in self.grammars) and all(
            rule.accepts(text) for rule in self.rules
        )

    def rejected_at(self, text: str) -> int | None:
        return self._ask(Rule.rejected_at, text)

    def doomed_at(self, prefix: str) -> int | None:
        return self._ask(Rule.doomed_at, prefix)

    def mended(self, text: str) -> str | None:
        return self._ask(Rule.mended, text)

    def why_rejected(self, text: str) -> str | None:
        return self._ask(Rule.why_rejected, text)

    @property
    def mends(self) -> bool:
        """Whether a rule has endings of its own."""
        return any(self._answerers(Rule.mended))

    def _ask(self, question: Callable[[Rule, str], T | None], text: str) -> T | None:
        """The first answer that a rule has."""
        answers = (method(text) for method in self._answerers(question))
        return next((answer for answer in answers if answer is not None), None)

    def _answerers(self, question: Callable[[Rule, str], T]) -> Iterator[Callable[[str], T]]:
        for rule in self.rules:
            method = getattr(
                rule.function if isinstance(rule, Check) else rule, question.__name__, None
            )
            if method is not None and getattr(method, "__func__", None) is not question:
                yield method

    @property
    def schema(self) -> Any:
        """The first JSON Schema among the grammars, or None."""
        return next((each.schema for each in self.grammars if each.schema is not None), None)

    def value_of(self, text: str) -> Any:
        """The parsed JSON or Pydantic object of a valid `text`, or None."""
        values = (grammar.value_of(text) for grammar in self.grammars)
        return next((value for value in values if value is not None), None)


@dataclass(frozen=True)
class Check:
    """A function of the finished text, as a constraint."""

    function: Callable[[str], object]

    def can_continue(self, prefix: str) -> bool:
        return True

    def accepts(self, text: str) -> bool:
        return bool(self.function(text))


def all_of(*constraints: Any) -> AllOf:
    """Requires all of these: grammars, schemas, types and `Constraint`s. Rules run in order."""
    grammars: list[Grammar] = []
    rules: list[Constraint] = []
    for constraint in constraints:
        if constraint is None:
            continue
        if isinstance(constraint, Grammar):
            grammars.append(constraint)
        elif isinstance(constraint, AllOf):
            grammars += constraint.grammars
            rules += constraint.rules
        elif isinstance(constraint, Constraint) and not isinstance(constraint, type):
            rules.append(constraint)
        elif isinstance(constraint, str | bytes | list | tuple | set):
            raise BadArgument(
                f"a {type(constraint).__name__} is not a constraint: say what it is with "
                "Grammar.from_regex, from_choices, from_json_schema, from_gbnf or from_lark"
            )
        else:
            grammars.append(Grammar.from_json_schema(constraint))
    return AllOf(tuple(grammars), tuple(rules))
