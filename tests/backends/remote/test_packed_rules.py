import json
import random

import numpy as np
import pytest

from banister import Grammar, GrammarError
from banister.backends.remote.packed_rules import pack_rules, unpack_rules
from benchmarks.common.reciter import BYTES

BAG = {"properties": {"a": {"maxLength": 3}, "b": {"minimum": 7.5}}, "required": ["b"]}
GRAMMARS = {
    "bag": lambda: Grammar.from_json_schema(BAG, extra_keys=False),
    "lookahead": lambda: Grammar.from_regex(r"(?!ab)[a-cé]{2,9}x?"),
    "automaton": lambda: Grammar.from_choices(["", "one", "only", "two"]),
    "recursion": lambda: Grammar.from_lark('start: "(" start* ")" | NAME\nNAME: /[a-c]+/'),
}


def masks_along_a_walk(grammar, seed):
    rng, matcher, masks = random.Random(seed), grammar.matcher(BYTES), []
    while len(masks) < 30 and len(allowed := np.flatnonzero(matcher.successors())):
        masks.append((allowed.tolist(), matcher.is_valid()))
        matcher.advance(rng.choice(masks[-1][0]))
    return masks


@pytest.mark.parametrize("kind", GRAMMARS)
def test_unpacked_rules_give_the_same_masks(kind):
    grammar = GRAMMARS[kind]()
    twin = Grammar(unpack_rules(pack_rules(grammar.rules)))
    for seed in range(3):
        assert masks_along_a_walk(twin, seed) == masks_along_a_walk(grammar, seed) != []


@pytest.mark.parametrize(
    "table",
    [
        [["eval", "1"]],
        [["Call", 0]],
        [["Concat", [0]]],
        [["Literal", "61"], ["Concat", [-1]]],
        [["Literal", "61"], ["Repeat", 0, -1, None]],
        [["Chain", []], ["Complement", 0]],
        [["ByteSet", "1" + "0" * 64]],
        [["Automaton", [0, 97, 97, 2], [0, 1]]],
        [["Automaton", [0, 97, 256, 1], [0, 1]]],
        [["Automaton", [0, 97, 99, 1, 0, 98, 98, 1], [0, 1]]],
        [["Automaton", [], []]],
        [["Literal", "61"], *(["Complement", place] for place in range(2000))],
    ],
)
def test_malformed_rules_are_refused(table):
    with pytest.raises(GrammarError, match="malformed"):
        unpack_rules(json.dumps([table, len(table) - 1, [], True]))
