"""The key watch against the JSON parser's own view of repeated keys."""

import json
import random

from banister import Vocabulary
from banister.grammar.schema.key_watch import KeyWatch

KEYS = ["", "a", "ab", 'q"', "\\", "é", "{,"]
WATCH = KeyWatch(frozenset())


def random_text(rng: random.Random, depth: int) -> str:
    kind = rng.randrange(4) if depth else 0
    if kind == 0:
        return json.dumps(rng.choice([1, *KEYS]))
    values = [random_text(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 1:
        return f"[{','.join(values)}]"
    keys = [json.dumps(rng.choice(KEYS), ensure_ascii=rng.random() < 0.5) for _ in values]
    return "{" + ", ".join(map(":".join, zip(keys, values, strict=True))) + "}"


def has_repeats(text: str) -> bool:
    objects: list[list[tuple[str, None]]] = []
    json.loads(text, object_pairs_hook=objects.append)
    return any(len(dict(pairs)) < len(pairs) for pairs in objects)


def test_repeats_are_found_however_the_text_is_cut_and_barred_tokens_agree() -> None:
    rng, outcomes = random.Random(0), set()
    for _ in range(300):
        text = random_text(rng, 3)
        data, pieces = text.encode(), []
        while data:
            cut = rng.choice([1, 1, 2, 3, 5, 12])
            pieces.append(data[:cut])
            data = data[cut:]
        vocabulary = Vocabulary([*pieces, None], [len(pieces)])
        position = WATCH.start
        for token, piece in enumerate(pieces):
            barred = token in WATCH.barrier(vocabulary)(position)
            position = WATCH.after(position, piece)
            assert barred == (position is None), (text, piece)
            if barred:
                break
        assert (position is None) == has_repeats(text), text
        outcomes.add(position is None)
    assert outcomes == {True, False}
