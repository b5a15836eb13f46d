"""What the rules about code share: a verdict is the first fault, with its place."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from banister.code.worker import EXCERPT
from banister.decoding.constraint import AllOf
from banister.errors import point_at
from banister.grammar.grammar import Grammar


class Fault(NamedTuple):
    offset: int | None
    """In characters, where the tool names a place."""
    problem: str


class CodeRule(ABC):
    """A `Constraint` that can say where and why a finished text fails."""

    @abstractmethod
    def fault(self, text: str) -> Fault | None: ...

    def can_continue(self, prefix: str) -> bool:
        return True

    def accepts(self, text: str) -> bool:
        return self.fault(text) is None

    def rejected_at(self, text: str) -> int | None:
        fault = self._known_fault(text)
        return None if fault is None else fault.offset

    def why_rejected(self, text: str) -> str | None:
        fault = self._known_fault(text)
        return None if fault is None else fault.problem[:EXCERPT]

    def _known_fault(self, text: str) -> Fault | None:
        """The fault of a text that was just refused, which a slow rule may remember."""
        return self.fault(text)

    def explain(self, text: str) -> str | None:
        """Why the finished `text` fails, or None if it is valid."""
        fault = self.fault(text)
        if fault is None:
            return None
        offset, problem = fault
        return problem if offset is None else point_at(text, offset, problem)


@dataclass(frozen=True)
class CodeConstraint(AllOf):
    """A language's grammar together with a rule about meaning."""

    rules: tuple[CodeRule, ...] = ()

    @classmethod
    def of(cls, language: str, rule: CodeRule) -> "CodeConstraint":
        return cls((Grammar.builtin(language),), (rule,))

    def explain(self, text: str) -> str | None:
        """Why the finished `text` fails, or None if it is valid."""
        parts: list[Grammar | CodeRule] = [*self.grammars, *self.rules]
        return next(filter(None, (part.explain(text) for part in parts)), None)
