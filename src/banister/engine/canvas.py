"""A row of token slots that fill in any order, and always stay completable."""

import copy
import operator
import random
from collections.abc import Mapping, Sequence

import numpy as np

from banister.engine.matcher import Matcher
from banister.engine.parser import Parser
from banister.engine.repair import Board, Slot, Witness
from banister.engine.search import Verdict, out_of_work, work_limit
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
        self._slots = [
            slot if slot is None or isinstance(slot, bytes) else operator.index(slot)
            for slot in slots
        ]
        found = self._judge(self._slots, None, range(0))
        if found is Verdict.IMPOSSIBLE:
            raise Unsatisfiable(f"no valid text fits these {len(slots)} slots")
        # A full, valid filling that agrees with the slots, while one is known.
        self._witness = None if isinstance(found, Verdict) else found

    @property
    def slots(self) -> list[Slot]:
        return list(self._slots)

    @property
    def undecided(self) -> bool:
        """Whether the work limit was reached before a filling of these slots was found."""
        return self._witness is None

    def fork(self) -> "Canvas":
        return copy.copy(self)

    def place(self, position: int, token: int) -> bool:
        """Put a token in a slot. If no filling would be left, return False and change nothing."""
        return self.place_all({position: token})

    def place_all(self, tokens: Mapping[int, int]) -> bool:
        """Put each token at its position, or none of them."""
        slots, witness = list(self._slots), self._witness
        for position in tokens:
            slots[self._checked(position)] = None
        # One at a time, since the witness is mended locally. Without one, only the last counts.
        for count, (position, token) in enumerate(sorted(tokens.items()), 1):
            slots[position] = operator.index(token)
            if witness is not None or count == len(tokens):
                found = self._judge(slots, witness, range(position, position + 1))
                if found is Verdict.IMPOSSIBLE:
                    return False
                witness = None if isinstance(found, Verdict) else found
        self._slots, self._witness = slots, witness
        return True

    def clear(self, position: int) -> None:
        """Make the slot a mask again."""
        self._slots = list(self._slots)
        self._slots[self._checked(position)] = None

    def finish(self) -> list[int] | None:
        """A token for every slot, spelling a valid text; None if there is none.

        A slot of given bytes comes back as it is.
        """
        board = self._board
        witness = self._witness or board.solve(self._slots, work_limit())
        if witness is Verdict.UNDECIDED:
            raise out_of_work("whether the canvas can be filled")
        if isinstance(witness, Verdict):
            return None
        if board.objection(witness) is not None:
            witness = self._passing_check(witness)
        self._witness = witness
        return list(witness.tokens)  # type: ignore[arg-type]

    def _checked(self, position: int) -> int:
        if not 0 <= position < len(self._slots):
            raise IndexError(f"position {position} is outside the {len(self._slots)} slots")
        return position

    def _judge(self, slots: list[Slot], witness: Witness | None, at: range) -> Witness | Verdict:
        board = self._board
        if witness is None:
            found = board.solve(slots, work_limit() // 8)
        else:
            found = board.mend(slots, witness, at.start, work_limit() // 8)
        if not isinstance(found, Verdict) and board.is_settled(slots) and board.objection(found):
            return Verdict.IMPOSSIBLE
        return found

    def _passing_check(self, witness: Witness) -> Witness:
        """Vary the masks' tokens at random until the late check passes too."""
        board, rng = self._board, random.Random(0)
        matcher = Matcher(board.parser, self.vocabulary)
        masks = [position for position, slot in enumerate(self._slots) if slot is None]
        for _ in range(_FINISHING_ATTEMPTS if masks else 0):
            varied = board.reworded(witness, masks, rng)
            if board.objection(varied) is None:
                return varied
            position = rng.choice(masks)
            after = matcher.moved_to(witness.states[position]).successors()
            options = np.unique(after, return_index=True)[1].tolist()
            slots = list(self._slots)
            slots[position] = rng.choice(options)
            found = board.mend(slots, witness, position, work_limit() // 100)
            witness = witness if isinstance(found, Verdict) else found
            if board.objection(witness) is None:
                return witness
        raise LimitExceeded(
            f"none of {2 * _FINISHING_ATTEMPTS} fillings met a rule that no grammar can express "
            f"({board.objection(witness)}); fill or clear some slots and try again"
        )
