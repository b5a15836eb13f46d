"""A row of token slots that fill in any order, and always stay completable."""

import copy
import operator
import random
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence

import numpy as np

from banister.deadlines import check_deadline
from banister.engine.canvas.board import Board, Slot, Witness
from banister.engine.canvas.patience import Patience
from banister.engine.canvas.repair import afresh, hinted, repair, solve, without_comments
from banister.engine.earley.states import NO_STATE
from banister.engine.matcher import Matcher
from banister.engine.parser import Parser
from banister.engine.search.effort import Effort, Verdict, out_of_work, work_limit
from banister.engine.vocabulary import Vocabulary
from banister.errors import LimitExceeded, Unsatisfiable

_FINISHING_ATTEMPTS = 60


class Canvas:
    """Each slot is a token, a mask (None) that takes exactly one token, or given bytes.

    The text is `prefix`, the slots before the first end token, and `suffix`; only end tokens
    follow an end token. With `optional`, an end token instead spells nothing, wherever it stands.
    """

    def __init__(
        self,
        parser: Parser,
        vocabulary: Vocabulary,
        slots: Sequence[Slot],
        prefix: bytes = b"",
        suffix: bytes = b"",
        optional: bool = False,
    ) -> None:
        if optional and not vocabulary.end_tokens:
            raise ValueError("optional slots need a vocabulary with an end token")
        self.vocabulary = vocabulary
        self._board = Board(parser, vocabulary, prefix, suffix, optional)
        plain = [slot if isinstance(slot, bytes | None) else operator.index(slot) for slot in slots]
        self._slots = self._board.slot_list(plain)
        found = solve(self._board, self._slots, work_limit() // 8)
        if found is Verdict.IMPOSSIBLE or self._fails_check(found):
            raise Unsatisfiable(f"no valid text fits these {len(slots)} slots")
        # A filling of the slots. It is None only while the given slots have proved too hard.
        self._witness = None if isinstance(found, Verdict) else found
        self._gave_up = False
        self._patience = Patience(is_rationed=False)
        self._finished: Witness | None = None  # What `finish` last gave for these very slots.

    @property
    def slots(self) -> list[Slot]:
        return list(self._slots)

    @property
    def undecided(self) -> bool:
        """Whether the last placement was refused only because its search reached the work limit.

        It is also true of a new canvas for as long as no filling of the given slots is known.
        """
        return self._gave_up or self._witness is None

    def fork(self) -> "Canvas":
        fork = copy.copy(self)
        fork._slots = self._slots.copy()
        return fork

    def rationed(self) -> "Canvas":
        """A fork for a decoder, whose refusals together take bounded work: more are undecided."""
        fork = self.fork()
        fork._patience = Patience(is_rationed=True)
        return fork

    def place(self, position: int, token: int) -> bool:
        """Put a token in a slot. Unless a filling is found with it, return False and leave it."""
        return self.place_all({position: token})

    def place_all(self, tokens: Mapping[int, int]) -> bool:
        """Put each token at its position, or none of them."""
        slots, placed, parser = self._slots, False, self._board.parser
        work_before = parser.work_done
        before = {position: self._token_at(position) for position in tokens}
        try:
            for position, token in tokens.items():
                slots.put(position, operator.index(token))
            found = self._prove(self._witness, sorted(tokens))
            is_packing = found is Verdict.UNDECIDED and parser.has_bags
            if is_packing and (work := self._patience.packing_work(slots)):
                found = afresh(self._board, slots, Effort(work, swallow_price=0))
            self._gave_up = found is Verdict.UNDECIDED
            if isinstance(found, Witness) and not self._fails_check(found):
                self._witness, self._finished, placed = found, None, True
            else:
                self._patience.wasted += parser.work_done - work_before
        finally:
            for position in () if placed else before:
                slots.put(position, before[position])
        return placed

    def clear(self, position: int) -> None:
        """Make the slot a mask again."""
        self._token_at(position)
        self._slots.put(position, None)
        self._gave_up, self._finished = False, None

    def finish(self) -> list[int] | None:
        """A token for every slot, spelling a valid text; None if there is none.

        A slot of given bytes comes back as it is. The masks comment out no other slot if a filling
        without that is found.
        """
        board = self._board
        witness = self._witness or solve(board, self._slots, work_limit())
        if witness is Verdict.UNDECIDED:
            raise out_of_work("whether the canvas can be filled")
        if isinstance(witness, Verdict):
            return None
        if witness is not self._finished:
            plain = without_comments(board, self._slots, witness, work_limit() // 8)
            try:
                witness = self._passing_check(plain)
            except LimitExceeded:
                if board.objection(witness) is not None:
                    raise
        self._witness = self._finished = witness
        return board.filled(witness)  # type: ignore[return-value]

    def _token_at(self, position: int) -> int | None:
        """What a slot holds, if it is one that can change."""
        if not 0 <= position < len(self._slots):
            raise IndexError(f"position {position} is outside the {len(self._slots)} slots")
        slot = self._slots[position]
        if isinstance(slot, bytes):
            raise ValueError(f"slot {position} holds given text, which cannot change")
        return slot

    def _prove(self, witness: Witness | None, changed: list[int]) -> Witness | Verdict:
        """A witness for the slots, repaired from the old one a changed slot at a time."""
        board, slots = self._board, self._slots
        work = self._patience.work(slots)
        if witness is None:
            return solve(board, slots, work)
        if not board.is_well_formed(slots, changed):
            return Verdict.IMPOSSIBLE
        if len(changed) == 1:
            return repair(board, slots, witness, changed[0], work)
        proved = slots.copy()
        for position in changed:
            proved.put(position, None)
        for position in changed:
            check_deadline()
            proved.put(position, slots.ids[position])
            found = repair(board, proved, witness, position, work)
            if isinstance(found, Verdict):
                # Tokens that are hard to fit one by one may be easy together.
                return found if found is Verdict.IMPOSSIBLE else solve(board, slots, work)
            witness = found
        return witness

    def _fails_check(self, found: Witness | Verdict) -> bool:
        """Whether no mask can change the text, and the late check refuses it."""
        board = self._board
        if board.parser.check is None or isinstance(found, Verdict):
            return False
        return not self._slots.has_mask_in_text() and board.objection(found) is not None

    def _passing_check(self, witness: Witness) -> Witness:
        """Vary the masks' tokens at random until the late check passes too."""
        if self._board.objection(witness) is None:
            return witness
        board, rng, slots = self._board, random.Random(0), self._slots
        masks = [at for at, slot in enumerate(slots[: slots.length]) if slot is None]
        for attempt in range(_FINISHING_ATTEMPTS if masks else 0):
            if attempt % 8 == 0:
                witness = hinted(board, slots, witness, work_limit() // 100)
                if board.objection(witness) is None:
                    return witness
            witness = self._reworded(witness, masks, rng)
            if board.objection(witness) is None:
                return witness
            witness = self._restructured(witness, masks, rng)
            if board.objection(witness) is None:
                return witness
        raise LimitExceeded(
            f"none of {2 * _FINISHING_ATTEMPTS} fillings met a rule that no grammar can express "
            f"({board.objection(witness)}); fill or clear some slots and try again"
        )

    def _reworded(self, witness: Witness, masks: list[int], rng: random.Random) -> Witness:
        """The witness with random tokens in the masks, wherever they lead to the same state."""
        tokens, states, read = witness.ids[:], witness.states, self._board.parser.read
        for at in masks[: bisect_left(masks, witness.length)]:
            for token in rng.choices(range(len(self.vocabulary)), k=8):
                text = self._board.text_of(token)
                if text and text.isascii() and read(states[at], text) == states[at + 1]:
                    tokens[at] = token
                    break
        return witness._replace(ids=tokens)

    def _restructured(self, witness: Witness, masks: list[int], rng: random.Random) -> Witness:
        """The witness, repaired around a mask's token that leads to another state."""
        board, slots = self._board, self._slots.copy()
        at = rng.choice(masks[: bisect_right(masks, witness.length)] or masks)
        after = Matcher(board.parser, self.vocabulary).moved_to(witness.states[at]).successors()
        states, tokens = np.unique(after, return_index=True)
        options = tokens[states != NO_STATE].tolist()
        if not options:
            return witness
        slots.put(at, rng.choice(options))
        found = repair(board, slots, witness, at, work_limit() // 100)
        return witness if isinstance(found, Verdict) else found
