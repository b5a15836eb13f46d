"""Seeded random regexes, and every short text to try them on."""

import re
from itertools import product
from random import Random

ATOMS = ["a", "a", "b", "b", " ", "é", "[ab]", "[^a]", ".", r"\n", ""]
ANCHORS = ["^", "$", r"\Z", r"(?a:\b)", r"(?a:\B)", "(?m:^)", "(?m:$)"]
LOOKBEHINDS = ["(?<=a)", "(?<!a)", "(?<![ab])", "(?<=ab)", "(?<!a.)", "(?<=a(?!b))", "(?<=^a)"]
QUANTIFIERS = ["*", "+", "?", "{2}", "{0,2}", "{1,3}", "{2,}"]


def texts(alphabet: str, longest: int) -> list[str]:
    return ["".join(each) for size in range(longest + 1) for each in product(alphabet, repeat=size)]


def random_pattern(random: Random, depth: int, features: str = "") -> str:
    """`features` may name "anchor", "ahead", "behind" and "atomic"."""

    def inner() -> str:
        return random_pattern(random, depth - 1, features)

    if depth == 0:
        return random.choice(ATOMS)
    match random.choice(["atom", "or", "or", *["then", "repeat"] * 3, *features.split()]):
        case "or":
            return f"(?:{inner()}|{inner()})"
        case "then":
            return inner() + inner() + random.choice(ATOMS)
        case "repeat":
            modes = ["", "", "?", "+"] if "atomic" in features else ["", "", "?"]
            return f"(?:{inner()}){random.choice(QUANTIFIERS)}{random.choice(modes)}"
        case "anchor":
            return "".join(random.sample([random.choice(ANCHORS), inner()], 2))
        case "ahead":
            return "".join(random.sample([f"(?{random.choice('=!')}{inner()})", inner()], 2))
        case "behind":
            return inner() + random.choice(LOOKBEHINDS)
        case "atomic":
            return f"(?>{inner()})"
    return random.choice(ATOMS)


def match_end(pattern: str, text: str) -> int | None:
    """The byte at which `re.match` ends."""
    found = re.match(pattern, text)
    return found and len(found[0].encode())


def all_ends(pattern: str, text: str) -> set[int]:
    """The bytes at which some match ends, whichever `re` prefers."""
    return {
        len(text[:end].encode())
        for end in range(len(text) + 1)
        if re.match(f"(?:{pattern})(?s:(?=.{{{len(text) - end}}}\\Z))", text)
    }
