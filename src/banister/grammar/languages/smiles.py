"""The rule of SMILES that no context-free grammar can express: rings close.

A lookahead could track the open rings, but a hole would then reach thousands of its states.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from rpds import HashTrieSet

from banister.engine.vocabulary import Vocabulary
from banister.errors import point_at

_TOKEN = re.compile(
    r"(?P<atom>\[[^]]*]|Br|Cl|[A-Za-z*])|(?P<ring>[0-9]|%[0-9]{2}|%\([0-9]+\))|[().]"
)
_UNFINISHED = re.compile(r"(?:\[[^]]*|[BC]|%[0-9]?|%\([0-9]*)\Z")

_Atom = tuple[int, int]  # Its number, and that of the atom from which its chain came.
_Fault = tuple[re.Match[str], str]
_NO_ATOM = 0, 0


class _Rings(NamedTuple):
    atoms: int = 0
    atom: _Atom = _NO_ATOM
    branches: Any = None  # The atom at which the innermost one began, and the branches around.
    unclosed: Mapping[int, tuple[_Atom, re.Match[str]]] = {}
    bonds: "HashTrieSet[tuple[int, int]]" = HashTrieSet()  # Those that close rings.


def check_rings(text: str) -> str | None:
    for label, problem in _faults(text):
        return point_at(text, label.start(), f"ring {label[0]} {problem}")
    return None


def ring_hints(text: str) -> list[str]:
    """For each faulty ring: its label, atoms that part its ends, and the label between atoms."""
    return [hint for label, _ in _faults(text) for hint in (label[0], "C", "CC", f"CC{label[0]}CC")]


def has_faulty_ring(start: bytes) -> bool:
    """Whether a ring has been closed wrongly, which nothing after it can mend."""
    return not RingWatch().after(RingWatch.start, start)[1]


class RingWatch:
    """Refuses nothing, but knows after each token whether the molecule may end."""

    # The rings so far, whether none was faulty, and a last token that may go on.
    start = _Rings(), True, ""

    def after(self, position: tuple[_Rings, bool, str], data: bytes) -> tuple[_Rings, bool, str]:
        rings, is_sound, text = position[0], position[1], position[2] + data.decode("latin-1")
        cut = found.start() if (found := _UNFINISHED.search(text)) else len(text)
        rings, faults = _read(rings, text[:cut])
        return rings, is_sound and not faults, text[cut:]

    def barrier(self, vocabulary: Vocabulary) -> Callable[[Any], Iterable[int]]:
        return lambda position: ()

    def verdict(self, position: tuple[_Rings, bool, str]) -> bool:
        rings, is_sound, _ = self.after(position, b"\n")
        return is_sound and not rings.unclosed


def _faults(text: str) -> list[_Fault]:
    """The labels at fault in a text that smiles.lark derives."""
    rings, faults = _read(_Rings(), text)
    return faults + [(label, "is never closed") for _, label in rings.unclosed.values()]


def _read(rings: _Rings, text: str) -> tuple[_Rings, list[_Fault]]:
    count, atom, branches, unclosed, bonds = rings
    unclosed, faults = dict(unclosed), []
    for token in _TOKEN.finditer(text):
        if token["atom"]:
            count += 1
            atom = count, atom[0]
        elif token["ring"]:
            number = int(token[0].strip("%()"))
            if number not in unclosed:
                unclosed[number] = atom, token
                continue
            (low, _), (high, linked) = sorted((unclosed.pop(number)[0], atom))
            if low == high:
                faults.append((token, "bonds an atom to itself"))
            elif low == linked or (low, high) in bonds:
                faults.append((token, "repeats a bond"))
            bonds = bonds.insert((low, high))
        elif token[0] == "(":
            branches = atom, branches
        else:
            atom, branches = branches if token[0] == ")" else (_NO_ATOM, branches)
    return _Rings(count, atom, branches, unclosed, bonds), faults
