"""Puts every kind of question to a grammar, and holds the answers against each other."""

import random
from collections.abc import Callable, Iterable
from contextlib import suppress

from banister import BanisterError, Grammar, TokenSet, Vocabulary
from banister.deadlines import Deadline

_PIECES = [*map(str.encode, ["ab", "a b", "10", '",', '":', "é", "]}"])]
VOCABULARY = Vocabulary([*(bytes([byte]) for byte in range(256)), *_PIECES, None], [256 + 7])
_WALK = 12
_SECONDS = 0.25  # Of processor time, for one grammar.

# Whether a text is valid; None where it cannot tell.
Oracle = Callable[[str], bool | None]


def examine(
    build: Callable[[], Grammar], texts: Iterable[str] = (), oracle: Oracle = lambda text: None
) -> None:
    """A loop that never looks at the deadline shows up as a hang."""
    with suppress(BanisterError):
        Deadline(0, grace=_SECONDS).run(lambda: _ask(build(), texts, oracle))


def _ask(grammar: Grammar, texts: Iterable[str], oracle: Oracle) -> None:
    for text in texts:
        accepted = grammar.accepts(text)
        assert oracle(text) in (None, accepted), f"accepts({text!r}) is {accepted}"
        assert (grammar.explain(text) is None) == accepted, f"explain({text!r}) differs"
        assert not accepted or grammar.completable([text[:1], text[2:]]), f"a hole in {text!r}"
    for text in (*(grammar.complete(["", ""]) or ()), *_walk(grammar)):
        assert grammar.accepts(text), f"{text!r} was written, and is not accepted"
        assert oracle(text) is not False, f"{text!r} was written, and is invalid"


def _walk(grammar: Grammar) -> list[str]:
    """A few tokens from the masks and then a closing, if there is one."""
    rng, matcher, mask = random.Random(0), grammar.matcher(VOCABULARY), TokenSet(len(VOCABULARY))
    tokens = []
    for _ in range(_WALK):
        matcher.fill_mask(mask.words)
        probe = rng.randrange(len(VOCABULARY))
        assert matcher.allows(probe) == (probe in mask), f"token {probe} after {tokens}"
        if not (allowed := mask.flags()[:-1].nonzero()[0].tolist()):
            break
        tokens.append(rng.choice(allowed))
        assert matcher.advance(tokens[-1]), f"the mask held the last of {tokens}"
    closing = matcher.closing()
    assert closing is not None or not tokens or grammar.rules.check, f"{tokens} cannot end"
    return [] if closing is None else [VOCABULARY.spell(tokens + closing).decode()]
