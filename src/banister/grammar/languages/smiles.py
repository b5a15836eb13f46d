"""The rule of SMILES that no context-free grammar can express: rings close."""

import re

from banister.errors import point_at

_TOKEN = re.compile(
    r"(?P<atom>\[[^]]*]|Br|Cl|[A-Za-z*])|(?P<ring>[0-9]|%[0-9]{2}|%\([0-9]+\))|[().]"
)


def check_rings(text: str) -> str | None:
    """What is wrong with the ring bonds of `text`, which smiles.lark derives.

    An atom is known by its offset in the text.
    """
    bonds: set[frozenset[int]] = set()
    open_rings: dict[int, tuple[int, int]] = {}  # label -> the atom, and the label's offset
    branches: list[int] = []
    atom = -1
    for token in _TOKEN.finditer(text):
        if token["atom"]:
            bonds.add(frozenset((atom, token.start())))
            atom = token.start()
        elif token["ring"]:
            label = int(token[0].strip("%()"))
            if label not in open_rings:
                open_rings[label] = atom, token.start()
                continue
            bond = frozenset((open_rings.pop(label)[0], atom))
            if len(bond) == 1:
                return point_at(text, token.start(), f"ring {label} bonds an atom to itself")
            if bond in bonds:
                return point_at(text, token.start(), f"ring {label} repeats a bond")
            bonds.add(bond)
        elif token[0] == "(":
            branches.append(atom)
        else:
            atom = branches.pop() if token[0] == ")" else -1
    for label, (_, offset) in open_rings.items():
        return point_at(text, offset, f"ring {label} is never closed")
    return None
