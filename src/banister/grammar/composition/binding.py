"""Gives a grammar's references to tokens their meaning in one vocabulary.

The tokens that it names are reserved in a variant of the vocabulary, where they have spellings that
no text has. So the engine needs to know nothing of them.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from banister.engine.rules import Body, Call, Chain, Choice, Loop, Rules
from banister.engine.vocabulary import Vocabulary
from banister.errors import GrammarError
from banister.grammar.composition.late_rules import LateRules
from banister.grammar.composition.tokens import Reference, Spell
from banister.grammar.folding import Bodies


class Binding(NamedTuple):
    vocabulary: Vocabulary
    """The variant in which the named tokens are reserved."""
    rules: Rules
    """For the tokens of that variant."""
    shown: Rules
    """For the text that those tokens show."""


_BINDINGS: "WeakKeyDictionary[Rules, dict[Vocabulary, Binding]]" = WeakKeyDictionary()


def references(rules: Rules) -> list[Reference]:
    return [rule for rule in rules.bodies if isinstance(rule, Reference)]


def bind(rules: Rules, vocabulary: Vocabulary) -> Binding:
    known = _BINDINGS.setdefault(rules, {})
    if vocabulary not in known:
        binding = _bind(rules, vocabulary)
        known.setdefault(binding.vocabulary, binding)
        known.setdefault(vocabulary, binding)
    return known[vocabulary]


def _bind(rules: Rules, vocabulary: Vocabulary) -> Binding:
    used, followed = references(rules), _followed(rules)
    named = {each: each.named(vocabulary) for each in used}
    # An end token in last place only says that the text ends there. Elsewhere it cannot end one.
    inner = {
        t for each in used for t in (named[each] if each in followed else each.inner(vocabulary))
    }
    ends = set(vocabulary.end_tokens) - inner
    if vocabulary.end_tokens and not ends:
        name = vocabulary.name(vocabulary.end_tokens[0]).decode()
        raise GrammarError(f"{name} ends the model's text, so the grammar cannot go on after it")
    variant = vocabulary.reserving(set().union(*named.values()) - ends)

    def bound(spell: Spell) -> Rules:
        return substituted(rules, {each: each.bound(variant, spell) for each in used})

    marked = bound(lambda token: variant.join([token]))
    return Binding(variant, marked, bound(lambda token: variant.spell([token])))


def substituted(rules: Rules, meanings: Mapping[Reference, Body]) -> Rules:
    """`rules`, with other terminals for their references."""
    terminals: Bodies = {each: meanings[each] for each in references(rules)}
    if not terminals:
        return rules
    rules = replace(rules, bodies={**rules.bodies, **terminals})
    if isinstance(late := rules.check, LateRules):
        parts = [substituted(part, meanings) for part in late.parts]
        return LateRules(substituted(late.outer, meanings), parts).imposed_on(rules)
    return rules


def _followed(rules: Rules) -> set[Hashable]:
    """The rules after which something may be written. Only JSON has bags, and it names no token."""
    seen: set[tuple[Hashable, bool]] = set()
    pending = [(rules.start, False)]
    while pending:
        body, more = pending.pop()
        match body:
            case Call(rule) if (rule, more) not in seen:
                seen.add((rule, more))
                pending.append((rules.bodies[rule], more))
            case Chain(parts):
                pending += [(part, more or at < len(parts)) for at, part in enumerate(parts, 1)]
            case Choice(parts):
                pending += [(part, more) for part in parts]
            case Loop(inner, _, most):
                pending.append((inner, more or most != 1))
    return {rule for rule, more in seen if more}
