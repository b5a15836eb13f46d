"""Users' own rules, and several constraints at once."""

import inspect
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol, TypeVar, runtime_checkable

from banister.decoding.options import BadArgument, Options, require_plain
from banister.engine.vocabulary import Vocabulary
from banister.errors import Unsatisfiable, point_at
from banister.grammar.grammar import Grammar

T = TypeVar("T")
_LOOSENINGS: list[dict[str, Any]] = [{}, {"ordered": False}, {"ordered": False, "extra_keys": True}]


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

    def require_start(self, text: str, name: str) -> None:
        """Raises if given `text` breaks a rule before the model has written anything."""
        if not text or all(rule.can_continue(text) for rule in self.rules):
            return
        offset = self.doomed_at(text)
        if offset is None:
            ends = range(1, len(text))
            offset = bisect_left(
                ends, True, key=lambda end: not all(r.can_continue(text[:end]) for r in self.rules)
            )
        raise Unsatisfiable(point_at(text, offset, f"{name} already breaks a rule"))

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
        name = question.__name__
        for rule in self.rules:
            owners = (rule, rule.function) if isinstance(rule, Check) else (rule,)
            method = next(filter(None, (getattr(each, name, None) for each in owners)), None)
            if method is not None and getattr(method, "__func__", None) is not question:
                yield method

    @property
    def schema(self) -> Any:
        """The first JSON Schema among the grammars, or None."""
        return next((each.schema for each in self.grammars if each.schema is not None), None)

    @property
    def shown(self) -> list[str]:
        """What the rules want the model to be told."""
        return [text for rule in self.rules if (text := getattr(rule, "shown", ""))]

    @property
    def is_json(self) -> bool:
        return any(each.schema is not None or each.language == "json" for each in self.grammars)

    @property
    def has_validators(self) -> bool:
        return any(isinstance(rule, Validators) for rule in self.rules)

    @property
    def runs_functions(self) -> bool:
        """Whether a user's function judges the text. Those are written for the model's answers."""
        return any(
            isinstance(rule, Check) and not isinstance(rule.function, Constraint)
            for rule in self.rules
        )

    def for_writing(
        self, options: Options, given: Sequence[str] | None, vocabulary: Vocabulary
    ) -> "AllOf":
        """The narrower constraint that decoders write to, around the `given` fragments.

        The user's validators leave the grammars, whose searches try texts of their own making.
        """
        asked: dict[str, Any] = {
            name: value
            for name in ("ordered", "extra_keys", "max_blanks")
            if (value := getattr(options, name)) is not None
        }
        grammars = []
        for grammar in self.grammars:
            # The defaults give way to given text, and to another grammar that may need the room.
            loosenings = _LOOSENINGS if len(self.grammars) == 1 else _LOOSENINGS[-1:]
            for looser in loosenings:
                narrow = grammar.for_writing(**looser | asked)
                has_layout = grammar.schema is not None or narrow is not grammar
                if given is None or not has_layout or narrow.completable(given):
                    break
            grammars.append(narrow.bound_to(vocabulary))
        validators = [Validators(each) for each in grammars if each.has_validators]
        return AllOf(tuple(grammars), (*validators, *self.rules))

    def vocabulary_for(self, vocabulary: Vocabulary) -> Vocabulary:
        """The variant of `vocabulary` in which the tokens that the grammars name are reserved."""
        for grammar in self.grammars:
            vocabulary = grammar.vocabulary_for(vocabulary)
        return vocabulary

    def value_of(self, text: str) -> Any:
        """The parsed JSON or Pydantic object of a valid `text`, or None."""
        values = (grammar.value_of(text) for grammar in self.grammars)
        return next((value for value in values if value is not None), None)


@dataclass
class Check:
    """A function of the finished text, as a constraint."""

    function: Callable[[str], object]

    def can_continue(self, prefix: str) -> bool:
        return True

    def accepts(self, text: str) -> bool:
        verdict = self.function(text)
        if inspect.isawaitable(verdict) or inspect.isgenerator(verdict):
            getattr(verdict, "close", bool)()
            raise BadArgument(f"check must return True or False, not a {type(verdict).__name__}")
        return bool(verdict)


class Validators(Check):
    """The validators of a Python type."""

    def __init__(self, grammar: Grammar) -> None:
        self.why_rejected = lru_cache(maxsize=1)(grammar.validation_error)
        super().__init__(lambda text: self.why_rejected(text) is None)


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
            require_plain("a rule", constraint.can_continue, constraint.accepts)
            rules.append(constraint)
        elif isinstance(constraint, str | bytes | list | tuple | set):
            raise BadArgument(
                f"a {type(constraint).__name__} is not a constraint: say what it is with "
                "Grammar.from_regex, from_choices, from_json_schema, from_gbnf or from_lark"
            )
        else:
            grammars.append(Grammar.from_json_schema(constraint))
    return AllOf(tuple(grammars), tuple(rules))
