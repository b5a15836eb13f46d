"""The rule of SMILES that no context-free grammar can express: rings close.

A lookahead could track the open rings, but a hole would then reach thousands of its states.
"""

import re
from collections.abc import Iterator

from banister.errors import point_at

_TOKEN = re.compile(
    r"(?P<atom>\[[^]]*]|Br|Cl|[A-Za-z*])|(?P<ring>[0-9]|%[0-9]{2}|%\([0-9]+\))|[().]"
)


def check_rings(text: str) -> str | None:
    for label, problem in _faults(text):
        return point_at(text, label.start(), f"ring {label[0]} {problem}")
    return None


def ring_hints(text: str) -> list[str]:
    """For each faulty ring: its label, atoms that part its ends, and the label between atoms."""
    return [hint for label, _ in _faults(text) for hint in (label[0], "C", "CC", f"CC{label[0]}CC")]


def _faults(text: str) -> Iterator[tuple[re.Match[str], str]]:
    """The labels at fault in a text that smiles.lark derives. An atom is known by its offset."""
    bonds: set[frozenset[int]] = set()
    open_rings: dict[int, tuple[int, re.Match[str]]] = {}
    branches: list[int] = []
    atom = -1
    for token in _TOKEN.finditer(text):
        if token["atom"]:
            bonds.add(frozenset((atom, token.start())))
            atom = token.start()
        elif token["ring"]:
            number = int(token[0].strip("%()"))
            if number not in open_rings:
                open_rings[number] = atom, token
                continue
            bond = frozenset((open_rings.pop(number)[0], atom))
            if len(bond) == 1:
                yield token, "bonds an atom to itself"
            elif bond in bonds:
                yield token, "repeats a bond"
            bonds.add(bond)
        elif token[0] == "(":
            branches.append(atom)
        else:
            atom = branches.pop() if token[0] == ")" else -1
    for _, label in open_rings.values():
        yield label, "is never closed"
