"""From an outline to whole rules."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Protocol

from banister.deadlines import check_deadline
from banister.engine import regex as rx
from banister.engine.rules import Rules
from banister.errors import GrammarError
from banister.grammar.composition.late_rules import LateRules, stand_in
from banister.grammar.composition.tokens import Reference
from banister.grammar.embedding import Renamer
from banister.grammar.folding import calls


class Inner(Hashable, Protocol):
    """A grammar that stands within another."""

    @property
    def inner_rules(self) -> Rules: ...


def undefined_rules(outline: Rules) -> list[Hashable]:
    """The references and grammars that an outline calls."""
    called = (rule for body in (outline.start, *outline.bodies.values()) for rule in calls(body))
    return [rule for rule in dict.fromkeys(called) if rule not in outline.bodies]


def _unbound(reference: Reference) -> rx.Regex:
    try:
        return reference.unbound()
    except UnicodeEncodeError as error:
        raise GrammarError(f"a lone surrogate is no text: {error.object!r}") from None


def assemble(outline: Rules, inner: Mapping[Hashable, Rules]) -> Rules:
    """The outline with the `inner` rules for its grammars, and with its references unbound."""
    bodies = dict(outline.bodies)
    bodies |= {
        each: _unbound(each) for each in undefined_rules(outline) if isinstance(each, Reference)
    }
    outer, late = dict(bodies), list[Rules]()
    for number, (name, rules) in enumerate(inner.items()):
        check_deadline()
        copier = _Copier(("inner", number))
        copy = {copier.name(rule): copier.body(body) for rule, body in rules.bodies.items()}
        copy[name] = copier.body(rules.start)
        bodies |= copy
        outer |= {name: rx.Literal(stand_in(len(late)))} if rules.check else copy
        late += [rules] if rules.check else []
    whole = replace(outline, bodies=bodies)
    return LateRules(replace(whole, bodies=outer), late).imposed_on(whole) if late else whole


class _Copier(Renamer):
    def name(self, rule: Hashable) -> Hashable:
        return rule if isinstance(rule, Reference) else super().name(rule)
