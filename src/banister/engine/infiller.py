"""Filling the holes of a text in order, token by token.

The infiller always holds a witness: tokens for the rest of this hole and for each later one that
make the text valid. A new token is first tried with the witnesses at hand, then with a search that
sees only the start of the next fragment, and only then with a search of all the text.
"""

import copy
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from banister.engine.earley.states import NO_STATE
from banister.engine.infill.abridging import Fragment
from banister.engine.infill.comments import hiding_gaps, opens_comment, uncommented
from banister.engine.infill.hints import hinted_fills
from banister.engine.infill.holes import hastily, quick_work, tidily
from banister.engine.infill.slots import fill_slots
from banister.engine.masks.token_sets import signed_bit
from banister.engine.matcher import Matcher
from banister.engine.parser import Parser
from banister.engine.runtime.heap import FAR
from banister.engine.search.effort import Effort, Verdict, out_of_work, work_limit
from banister.engine.search.templates import HOLE, SlotRun, Template, refutes, shortest_ending
from banister.engine.vocabulary import Vocabulary
from banister.errors import Unsatisfiable

# Tokens for a hole and for each one after it.
_Witness = tuple[list[int], ...]
_TIGHT = 16  # Tokens left in a hole.
_WINDOW = 24  # Bytes of the next fragment that a local search sees.


class Infiller:
    """Writes one hole after another. Forks are independent, and share what they have learnt."""

    _witness: _Witness

    def __init__(
        self,
        parser: Parser,
        vocabulary: Vocabulary,
        fragments: Sequence[bytes],
        max_tokens: int | None = None,
    ) -> None:
        self.vocabulary = vocabulary
        self.hole = 0
        self._is_polished = False
        self._parser = parser
        self._trie = parser.trie(vocabulary)
        self._matcher = Matcher(parser, vocabulary)
        self._fragments = list(map(Fragment, fragments[1:]))
        self._room = self._max_tokens = FAR if max_tokens is None else max_tokens
        # The text before this hole, and what has been written into it.
        self._head, self._fill = fragments[0], b""
        self._parsed = self._hole_start = parser.read(parser.start, fragments[0])
        # What forks have learnt: the witness for a (hole, state); the most room known to be too
        # little for one; and the witness for later holes, at a (hole, state) after its fragment.
        self._witnesses: dict[tuple[int, int], _Witness] = {}
        self._too_little: dict[tuple[int, int], int] = {}
        self._onward: dict[tuple[int, int], _Witness] = {}
        # For a (hole, state), the most room with which its witness could not be rid of comments.
        self._must_hide: dict[tuple[int, int], int] = {}
        # Whether the holes can be filled without hiding given text in a comment or string.
        self._can_be_tidy = True
        witness = self._search(0, self._parsed, self._room, only_tidy=True)
        if witness is Verdict.UNDECIDED:
            self._can_be_tidy = False
            witness = self._search(0, self._parsed, self._room, work_limit())
        if witness is Verdict.UNDECIDED:
            raise out_of_work("whether the holes can be filled")
        if isinstance(witness, Verdict) or (self.done and parser.objection(self._head)):
            within = "" if max_tokens is None else f" within {max_tokens} tokens a hole"
            raise Unsatisfiable(f"no filling of the holes makes the text valid{within}")
        self._adopt(self._parsed, witness)

    @property
    def done(self) -> bool:
        return self.hole == len(self._fragments)

    @property
    def state(self) -> tuple[int, int]:
        """Equal for forks that the rules treat alike from here on, their budgets aside."""
        return self.hole, self._parsed

    def fork(self) -> "Infiller":
        return copy.copy(self)

    def matcher(self) -> Matcher:
        """A matcher after the text to the left. It knows neither the budget nor late rules."""
        return self._matcher.moved_to(self._parsed)

    def fill_mask(self, out: NDArray[np.int32]) -> None:
        """The tokens that the text to the left allows; `advance` takes only some of them."""
        state = NO_STATE if self.done or self._room == 0 else self._parsed
        self._matcher.moved_to(state).fill_mask(out)
        for end in self.vocabulary.end_tokens:
            out[end >> 5] &= ~signed_bit(end)

    def advance(self, token: int) -> bool:
        """Write a token into the hole, if a way to complete the text after it is found."""
        tokens = self.vocabulary.tokens
        spelling = tokens[token] if 0 <= token < len(tokens) else None
        if spelling is None or self.done or self._room == 0:
            return False
        state = self._parser.read(self._parsed, spelling)
        witness = None if state == NO_STATE else self._find(state, self._room - 1, token)
        if witness is None:
            return False
        self._fill += spelling
        self._room -= 1
        self._adopt(state, witness)
        return True

    def close(self) -> bool:
        """End the hole and move past the next fragment, if the text can then be completed."""
        if self.done:
            return False
        fragment = self._fragments[self.hole]
        state = fragment.read(self._parser, self._parsed)
        witness = self._follow(self._parsed, ([], *self._witness[1:]))
        later = witness[1:] if witness else self._search(self.hole + 1, state, self._max_tokens)
        if isinstance(later, Verdict):
            return False
        text = b"".join([self._head, self._fill, fragment])
        if not later and self._parser.objection(text):
            return False
        self.hole += 1
        self._head, self._fill = text, b""
        self._room, self._hole_start = self._max_tokens, state
        self._adopt(state, later)
        return True

    def closing(self) -> list[int]:
        """Tokens after which the rules let this hole close.

        If there is a way, they end any comment that this hole has opened over the given code.
        """
        if not self._is_polished and not self.done:
            self._adopt(self._parsed, self._uncommented())
            self._witness = self._hinted() if self._parser.has_hints else self._witness
            self._is_polished = True
        return list(self._witness[0]) if self._witness else []

    def _uncommented(self) -> _Witness:
        parser, state, filling = self._parser, self._parsed, list(self._witness)
        if self._room <= self._must_hide.get(self.state, -1):
            return self._witness
        in_new = opens_comment(parser, self._hole_start, state)
        template, spell = self._template(self.hole, self._room), self.vocabulary.join
        if hiding_gaps(parser, state, template, map(spell, filling), in_new):
            filler = partial(fill_slots, parser, self._trie, state)
            filling = uncommented(parser, state, template, filling, filler, spell, in_new)
            if hiding_gaps(parser, state, template, map(spell, filling), in_new):
                self._must_hide[self.state] = self._room
        return tuple(filling)

    def _template(self, hole: int, room: int) -> Template:
        return [
            piece
            for index, fragment in enumerate(self._fragments[hole:])
            for piece in (_gap(self._max_tokens if index else room), fragment)
        ]

    def _hinted(self) -> _Witness:
        parser, trie = self._parser, self._trie

        def fits(index: int, fill: bytes) -> bool:
            tokens = parser.tokenise(trie, fill)
            return tokens is not None and len(tokens) <= (self._max_tokens if index else self._room)

        old = [self.vocabulary.join(tokens) for tokens in self._witness]
        fragments = self._fragments[self.hole :]
        new = hinted_fills(parser, self._head + self._fill, self._parsed, fragments, old, fits)
        return tuple(
            tokens if fill == was else parser.tokenise(trie, fill) or []
            for tokens, was, fill in zip(self._witness, old, new, strict=True)
        )

    def _adopt(self, state: int, witness: _Witness) -> None:
        self._parsed, self._witness, self._is_polished = state, witness, False
        self._witnesses[self.hole, state] = witness

    def _find(self, state: int, room: int, token: int) -> _Witness | None:
        own, *later = self._witness
        known = self._witnesses.get((self.hole, state))
        if known is not None and len(known[0]) <= room:
            return known
        if own[:1] == [token]:
            return (own[1:], *later)
        if room <= self._too_little.get((self.hole, state), -1):
            return None
        for guess in self._guesses(state, room):
            witness = self._follow(state, (guess, *later)) if len(guess) <= room else None
            if witness is not None:
                return witness
        # Hiding given text is no way to make up for running out of room.
        found = self._search(self.hole, state, room, only_tidy=self._can_be_tidy and room < _TIGHT)
        if isinstance(found, Verdict):
            self._too_little[self.hole, state] = room
            return None
        return found

    def _guesses(self, state: int, room: int) -> Iterator[list[int]]:
        own = self._witness[0]
        yield own
        yield own[1:]
        # The rest of the text is stood in for by the shortest text that closes what is open there.
        window = self._fragments[self.hole][:_WINDOW]
        anchor = self._parser.read(self._parsed, self.vocabulary.join(own) + window)
        template = [_gap(room), window + (shortest_ending(self._parser, anchor) or b"")]
        found = fill_slots(self._parser, self._trie, state, template, tidily(quick_work(template)))
        if not isinstance(found, Verdict):
            yield found[0]

    def _follow(self, state: int, witness: _Witness) -> _Witness | None:
        """The witness if it works from `state`, read only until it meets one that is known to."""
        parser, passed = self._parser, []
        for hole, tokens in enumerate(witness, self.hole):
            state = parser.read(state, self.vocabulary.join(tokens))
            state = self._fragments[hole].read(parser, state)
            if state == NO_STATE:
                return None
            if (onward := self._onward.get((hole, state))) is not None:
                witness = (*witness[: hole - self.hole + 1], *onward)
                break
            passed.append((hole, state))
        else:
            if not parser.is_accepting(state):
                return None
        for place in passed:
            self._onward[place] = witness[place[0] - self.hole + 1 :]
        return witness

    def _search(
        self, hole: int, state: int, room: int, most_work: int = 0, only_tidy: bool = False
    ) -> _Witness | Verdict:
        parser, fragments = self._parser, self._fragments[hole:]
        if not fragments:
            return () if parser.is_accepting(state) else Verdict.IMPOSSIBLE
        template = self._template(hole, room)
        work = quick_work(template)
        found = fill_slots(parser, self._trie, state, template, tidily(4 * work))
        if found is Verdict.UNDECIDED and not only_tidy:
            found = fill_slots(parser, self._trie, state, template, hastily(work))
        if found is Verdict.UNDECIDED and not only_tidy:
            if refutes(parser, state, [HOLE, fragments[0], *[HOLE][: len(fragments) - 1]], work):
                return Verdict.IMPOSSIBLE
            effort = Effort(most_work or work_limit() // 8)
            found = fill_slots(parser, self._trie, state, template, effort)
        return found if isinstance(found, Verdict) else tuple(found)


def _gap(room: int) -> SlotRun | None:
    return HOLE if room > FAR // 2 else SlotRun(room, optional=True)
