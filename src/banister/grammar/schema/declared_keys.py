"""Narrows objects to the keys that their schema names, where that leaves them a valid value.

Given the chance, a model spends its answer on keys of its own. Most schemas allow those only
because their authors left out `additionalProperties`.
"""

from banister.grammar.schema.algebra import Algebra
from banister.grammar.schema.containers import lacking
from banister.grammar.schema.normal_form import NO_VALUE, Arrays, Case, Objects, Shape
from banister.grammar.schema.scalars.sets import ALL_NUMBERS, ALL_STRINGS, INTEGERS

# The parser follows the cases side by side, and n of them have up to 2**n intersections.
_MAX_JOINED = 4


def closed(case: Objects) -> Objects:
    """`case` with only its own names and patterns, unless it has none or needs others."""
    if not case.declares or case.invites is None or case.demands:
        return case
    if case.least and case.least > sum(bool(node.shape()) for node in case.properties.values()):
        return case
    rule = lacking(case.invites), NO_VALUE
    return case._replace(rules=(*case.rules, rule) if case.invites else (rule,))


def may_close(case: Arrays | Objects) -> bool:
    """False where a rule that is checked late might need other keys, here or further in."""
    if case.loose:
        return False
    if isinstance(case, Objects):
        return not case.demands
    items = (*case.prefix, case.rest) if case.unique and case.least > 1 else ()
    return all(any(map(_has_endless_values, item.shape())) for item in items)


def _has_endless_values(case: Case) -> bool:
    """Whether that is plain to see, even with only the declared keys."""
    members = case.properties.values() if isinstance(case, Objects) and case.most is None else ()
    cases = [case, *(each for node in members for each in node.shape())]
    return any(each in (ALL_STRINGS, ALL_NUMBERS, INTEGERS) for each in cases)


def joint_cases(algebra: Algebra, shape: Shape) -> Shape:
    """An object that meets several branches of an anyOf may have the keys of them all."""
    cases = [each for each in shape if isinstance(each, Objects) and closed(each) is not each]
    joint: list[Objects] = []
    for index, case in enumerate(cases if len(cases) <= _MAX_JOINED else ()):
        for other in (*cases[:index], *joint):
            if case.properties.keys() != other.properties.keys():
                met = algebra.meet((other,), (case,))
                joint += [each for each in met if isinstance(each, Objects) and not each.loose]
    return tuple(joint)
