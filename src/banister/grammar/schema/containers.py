"""Intersection and difference of array cases and of object cases.

An intersection is None only where it is known to be empty. A difference is a list of cases that
may overlap; it is None where no such list can say it.
"""

from collections.abc import Iterable
from typing import Protocol

from banister.grammar.schema.normal_form import (
    ANY_VALUE,
    NO_VALUE,
    Arrays,
    Members,
    Node,
    Objects,
    Tally,
)
from banister.grammar.schema.scalars.sets import ALL_STRINGS, Strings, counts_outside, tighter
from banister.grammar.schema.scalars.traits import Trait


class Logic(Protocol):
    def both(self, left: Node, right: Node) -> Node: ...

    def negation(self, node: Node) -> Node: ...

    def is_empty(self, node: Node) -> bool:
        """True only if that is certain."""


def meet_arrays(logic: Logic, left: Arrays, right: Arrays) -> Arrays | None:
    least, most = max(left.least, right.least), tighter(left.most, right.most)
    length = max(len(left.prefix), len(right.prefix))
    items = [logic.both(left.item(index), right.item(index)) for index in range(length + 1)]
    for index, item in enumerate(items):
        if item is NO_VALUE or (index < least and logic.is_empty(item)):
            most = tighter(most, index)
            break
    if most is not None and least > most:
        return None
    return Arrays(
        tuple(items[:-1]),
        items[-1],
        least,
        most,
        tuple(dict.fromkeys(left.tallies + right.tallies)),
        left.unique or right.unique,
        None if left.seen is None or right.seen is None else max(left.seen, right.seen),
        left.seen_by + right.seen_by,
        left.loose or right.loose,
    )


def subtract_arrays(logic: Logic, left: Arrays, right: Arrays) -> list[Arrays] | None:
    if right.unique and not left.unique and tighter(left.most, 2) == 2:
        return None
    faults = [Arrays(least=a, most=b) for a, b in counts_outside(right.least, right.most)]
    length = max(len(left.prefix), len(right.prefix))
    for index in range(length + 1):
        wrong = logic.negation(right.item(index))
        if logic.is_empty(logic.both(left.item(index), wrong)):
            continue
        if index < length:
            faults.append(Arrays((*[ANY_VALUE] * index, wrong), least=index + 1))
        else:
            faults.append(Arrays(least=index + 1, tallies=(Tally(wrong, start=index),)))
    for node, least, most, start in right.tallies:
        faults += [Arrays(tallies=(Tally(node, *n, start),)) for n in counts_outside(least, most)]
    return [case for fault in faults if (case := meet_arrays(logic, left, fault))]


def value_of(logic: Logic, case: Objects, name: str) -> Node:
    """What the member `name` may be."""
    if name in case.properties:
        return case.properties[name]
    value = ANY_VALUE
    for names, node in case.rules:
        if names is ALL_STRINGS or names.admits(name):
            value = logic.both(value, node)
    return value


def meet_objects(logic: Logic, left: Objects, right: Objects) -> Objects | None:
    required, most = left.required | right.required, tighter(left.most, right.most)
    least = max(left.least, right.least)
    if most is not None and max(least, len(required)) > most:
        return None
    properties = {**left.properties, **right.properties}
    for name in properties if left.rules or right.rules else _shared(left, right):
        properties[name] = logic.both(value_of(logic, left, name), value_of(logic, right, name))
    # Only what this intersection changes can have become empty.
    doubtful = [
        node
        for name, node in properties.items()
        if name in required
        and not (name in left.required and node is left.properties[name])
        and not (name in right.required and node is right.properties[name])
    ]
    if NO_VALUE in doubtful or any(map(logic.is_empty, doubtful)):
        return None
    return Objects(
        properties,
        required,
        tuple(dict.fromkeys(left.rules + right.rules)),
        least,
        most,
        tuple(dict.fromkeys(left.demands + right.demands)),
        None if left.seen is None or right.seen is None else left.seen | right.seen,
        left.seen_by + right.seen_by,
        left.loose or right.loose,
        left.declares or right.declares,
        None if left.invites is None or right.invites is None else left.invites + right.invites,
        left.aliases + right.aliases,
    )


def lacking(patterns: Iterable[Trait]) -> Strings:
    traits = tuple((pattern, False) for pattern in dict.fromkeys(patterns))
    return Strings(traits=traits) if traits else ALL_STRINGS


def _shared(left: Objects, right: Objects) -> list[str]:
    return [name for name in right.properties if name in left.properties]


def subtract_objects(logic: Logic, left: Objects, right: Objects) -> list[Objects]:
    faults = [Objects(least=a, most=b) for a, b in counts_outside(right.least, right.most)]
    faults += [Objects(rules=((names, logic.negation(node)),)) for names, node in right.demands]
    declared = {**left.properties, **right.properties}
    for names, node in right.rules:
        others, wrong = names.meet(Strings(excluded=frozenset(declared))), logic.negation(node)
        if others and any(
            own.meet(others) and not logic.is_empty(logic.both(value, wrong))
            for own, value in regions(logic, left.rules) or [(ALL_STRINGS, ANY_VALUE)]
        ):
            faults.append(Objects(demands=((others, wrong),)))
    for name in declared:
        if name in right.required and name not in left.required:
            faults.append(Objects({name: NO_VALUE}))
        wrong = logic.negation(value_of(logic, right, name))
        if not logic.is_empty(logic.both(value_of(logic, left, name), wrong)):
            faults.append(Objects({name: wrong}, frozenset((name,))))
    return [case for fault in faults if (case := meet_objects(logic, left, fault))]


# Patterns that may overlap cut the names into exponentially many regions.
_MAX_REGIONS = 17


def regions(logic: Logic, rules: tuple[Members, ...]) -> list[Members] | None:
    """All names, in sets within which the same rules hold. None if there are too many sets."""
    found = [(ALL_STRINGS, ANY_VALUE)]
    for names, node in rules:
        finer = []
        for region, value in found:
            if value is not NO_VALUE and (inside := region.meet(names)):
                finer.append((inside, logic.both(value, node)))
                finer += [(part, value) for part in outside(region, names)]
            else:
                finer.append((region, value))
        if sum(value is not NO_VALUE for _, value in finer) > _MAX_REGIONS:
            return None
        found = finer
    return found


def outside(region: Strings, names: Strings) -> list[Strings]:
    return [part for opposite in names.opposites() if (part := region.meet(opposite))]


# An object's declared members and required names, and the undeclared members that it must have.
Layout = tuple[dict[str, Node], frozenset[str], tuple[Members, ...]]
_MAX_LAYOUTS = 32


def layouts(logic: Logic, case: Objects) -> list[Layout] | None:
    """The ways to pick a member for each demand. None if there are too many."""
    found: list[Layout] = [(dict(case.properties), case.required, ())]
    for names, node in case.demands:
        picked: list[Layout] = []
        for properties, required, extra in found:
            for name in filter(names.admits, properties):
                value = logic.both(properties[name], node)
                if not logic.is_empty(value):
                    picked.append(({**properties, name: value}, required | {name}, extra))
            if names.values is not None:
                continue
            picked.append((properties, required, (*extra, (names, node))))
            for index, (own, value) in enumerate(extra):
                if shared := own.meet(names):
                    merged = (
                        *extra[:index],
                        (shared, logic.both(value, node)),
                        *extra[index + 1 :],
                    )
                    picked.append((properties, required, merged))
        if len(picked) > _MAX_LAYOUTS:
            return None
        found = picked
    return found
