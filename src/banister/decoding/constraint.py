"""Users' own rules, and several constraints at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from banister.decoding.options import BadArgument
from banister.grammar.grammar import Grammar


@runtime_checkable
class Constraint(Protocol):
    """A rule about text. It may be slow: it is asked only about tokens that the model picks."""

    def can_continue(self, prefix: str) -> bool:
        """False only if no valid text starts with `prefix`. True is always safe."""

    def accepts(self, text: str) -> bool:
        """Whether the finished `text` is valid."""


@dataclass(frozen=True)
class AllOf:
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

    def rejected_at(self, text: str) -> int | None:
        return rejected_at(self.function, text)


def rejected_at(rule: object, text: str) -> int | None:
    """The character at which `rule` says that a refused `text` went wrong, if it can say."""
    finder: Callable[[str], int | None] | None = getattr(rule, "rejected_at", None)
    return None if finder is None else finder(text)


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
