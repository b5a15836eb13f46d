"""Commits a step's draws, and deals with those that do not fit.

Until the first refusal this does just what a free run does. A refused draw's turn goes to the
first mask, because there the text to the left is known: the grammar's mask and its successor
states then find the model's likeliest fitting token in a few checks.
"""

from collections.abc import Collection, Iterator
from enum import Enum, auto
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from banister.decoding.comments import in_comment
from banister.decoding.diffusion.board import DOUBTS_AT_ONCE, Board
from banister.decoding.diffusion.job import Job
from banister.decoding.diffusion.methods.joint import Joint
from banister.decoding.diffusion.rows import Candidates, Draw, Ids, Prediction

if TYPE_CHECKING:
    from banister.engine.matcher import Matcher

# A refused token that holds more than this share of its row means that the valid mass collapsed.
_COLLAPSE = 0.5
# How many tokens one slot may try before the grammar supplies one, or the search goes back.
_CANVAS_TRIES = 256
_ENDING_TRIES = 64
_DOUBTS = 48


class Verdict(Enum):
    FITS = auto()
    CANVAS = auto()
    RULE = auto()
    ENDING = auto()


class Steering:
    def __init__(
        self, job: Job, board: Board, random: np.random.Generator, joint: Joint | None
    ) -> None:
        self.job = job
        self.board = board
        self.random = random
        self.refused: set[tuple[int, int]] = set()
        self.remaskings = 0
        self.forced = False
        """The grammar supplied a token that the model's ranking did not reach."""
        self.cramped = False
        """The grammar would have taken a token, but the slots left were too few."""
        self.exhaustive = True
        """No dead end came from a limit on tries."""
        self.in_order = False
        """Commit only at the first mask, where rules about prefixes can judge a token."""
        self.bars_comments = False
        self._joint = joint
        self._ends = job.layout.alphabet.ends
        self._read: tuple[bytes, Matcher] | None = None

    def commit(self, prediction: Prediction, quota: int, may_remask: bool) -> bool:
        """Fills up to `quota` masks. False at a dead end."""
        board = self.board
        if self._joint is not None and not (board.careful or self.in_order):
            self._joint.revise(board, prediction, self.random)
        if self.refused and self._first_draw_is_hopeless(prediction):
            if not self.fill_first(prediction):
                return False
            quota -= 1
        if not self.in_order and quota:
            chosen = [
                draw
                for draw in prediction.ranked()
                if board.slots[draw.position] is None and draw[:2] not in self.refused
            ][:quota]
            refused = self._place_most(chosen)
            quota -= len(chosen) - len(refused)
            self.refused.update((draw.position, draw.token) for draw in refused)
            if refused and may_remask and not self.in_order and self._make_room(refused[0]):
                quota -= 1
        while quota > 0 and board.frontier() in prediction.draws and not self.is_weary():
            if not self.fill_first(prediction):
                return False
            quota -= 1
        return not self.is_weary()

    def is_weary(self) -> bool:
        """Whether so many checks were undecided that the grammar should finish the text."""
        return self.board.doubts[0] >= _DOUBTS

    def fill_first(self, prediction: Prediction, barred: Collection[int] = ()) -> bool:
        """Fills the first mask with a draw from its row, given that the token fits."""
        position = self.board.frontier()
        own = prediction.draws[position]
        if own.token not in barred:
            if not self._first_draw_is_hopeless(prediction):
                verdict = self._try(own)
                if verdict is Verdict.FITS or (verdict is not Verdict.CANVAS and self._grow(own)):
                    return True
                self.cramped |= verdict is Verdict.CANVAS and own.token not in self._ends
            self.refused.add((position, own.token))
        allowed = self._allowed(position)
        allowed[[own.token, *barred]] = False
        for tokens in self._by_preference(own, allowed):
            if self._search(position, tokens, prediction):
                return True
        if self.job.layout.infilling and self._has_text_after(position):
            # The canvas lets any slot of a hole stay empty, but here only the last ones can.
            self.board.clear(self._rest_of_hole(position))
            return self.fill_first(prediction, barred)
        self.exhaustive &= not self.board.doubts[0]
        return not self.exhaustive and self._force(position, barred)

    def _grow(self, draw: Draw) -> bool:
        """Lengthens a hole by one slot, where a rule takes `draw` but not as the hole's last."""
        hole, after = self.job.layout.hole_at(draw.position), draw.position + 1
        trial = self.board.fork()
        if after not in hole or not self.job.rules or self._rest_of_hole(draw.position):
            return False
        ending = [
            each._replace(position=after + 1) for each in trial.drawn() if each.position == after
        ]
        trial.clear([after])
        if not trial.place([draw, *ending] if after + 1 in hole else [draw]):
            return False
        if self._ask_rules(trial) is not Verdict.FITS or self._opens_barred_comment(draw.token):
            return False
        self.board.adopt(trial)
        return True

    def _place_most(self, draws: list[Draw]) -> list[Draw]:
        board = self.board
        if not self.job.rules:
            return board.place_most(draws)
        trial = board.fork()
        refused = trial.place_most(draws)
        if trial.frontier() == board.frontier() or self._ask_rules(trial) is Verdict.FITS:
            board.adopt(trial)
            return refused
        # Any token that joined the known text may be at fault, so from here on they come singly.
        self.in_order = True
        board.clear_text(board.frontier())
        return draws

    def _make_room(self, draw: Draw) -> bool:
        """Remasks the less probable tokens that keep a confident `draw` out."""
        board = self.board
        if draw.chance <= _COLLAPSE or board.slots[draw.position] is not None or board.careful:
            return False
        weaker = [
            each
            for each in board.drawn(board.pinned)
            if each.chance < draw.chance * 0.99 and each.token not in self._ends
        ]
        if not weaker:
            return False
        trial = board.fork()
        trial.clear(each.position for each in weaker)
        if not trial.place([draw]):
            return False
        trial.place_most(sorted(weaker, key=lambda each: -each.chance))
        if self.job.rules and self._ask_rules(trial) is not Verdict.FITS:
            return False
        board.adopt(trial)
        self.remaskings += 1
        return True

    def _search(self, position: int, tokens: Ids, prediction: Prediction) -> bool:
        """Places the first of `tokens` that fits, in the order of a draw."""
        is_end, doubts = self.job.layout.alphabet.is_end, self.board.doubts
        candidates = Candidates(prediction.scores(position, tokens), prediction, self.random)
        tries = {Verdict.CANVAS: _CANVAS_TRIES, Verdict.ENDING: _ENDING_TRIES, Verdict.RULE: -1}
        states, enough = None, doubts[0] + DOUBTS_AT_ONCE
        for index, chance in candidates:
            verdict = self._try(Draw(position, int(tokens[index]), chance))
            if verdict is Verdict.FITS:
                return True
            tries[verdict] -= 1
            if not tries[verdict] or doubts[0] >= enough or self.job.task.out_of_time():
                self.exhaustive = False
                break
            if verdict is Verdict.CANVAS:
                # Tokens that lead to one parser state fit or fail together.
                if states is None:
                    states = np.where(is_end[tokens], -1, self._matcher().successors()[tokens])
                if not self._broke_late_rule(position, int(states[index])):
                    candidates.drop(states == states[index])
        return False

    def _broke_late_rule(self, position: int, state: int) -> bool:
        """Whether the rules alone would have taken a token that leads to `state` as the last."""
        rest = self.job.layout.pieces(self.board.slots)[position + 2 :]
        if not self.job.has_late_rule or state < 0 or None in rest:
            return False
        matcher = self._matcher().moved_to(state)
        return matcher.advance_bytes(b"".join(rest)) and matcher.is_valid()

    def _force(self, position: int, barred: Collection[int]) -> bool:
        witness = self.board.witness()
        if witness is None:
            return False
        token = self.job.layout.packed(witness)[position]
        if not isinstance(token, int) or token in barred:
            return False
        # A careful board might not find this filling again, but it is known.
        careful, self.board.careful = self.board.careful, False
        fits = self._try(Draw(position, token, 1.0)) is Verdict.FITS
        self.board.careful = careful
        self.forced |= fits
        return fits

    def _try(self, draw: Draw) -> Verdict:
        board = self.board
        if self._opens_barred_comment(draw.token):
            return Verdict.RULE
        if not self.job.rules:
            return Verdict.FITS if board.place([draw]) else Verdict.CANVAS
        trial = board.fork()
        if not trial.place([draw]):
            return Verdict.CANVAS
        verdict = self._ask_rules(trial)
        if verdict is Verdict.FITS:
            board.adopt(trial)
        elif not self.in_order:
            self.in_order = True
            board.clear_text(draw.position)
            return self._try(draw)
        return verdict

    def _ask_rules(self, board: Board) -> Verdict:
        text = board.known_text()
        if text is None or not all(rule.can_continue(text) for rule in self.job.rules):
            return Verdict.RULE
        if board.is_open() or self.job.prefix_rules_accept(text):
            return Verdict.FITS
        # Where the fault lies further back, no other last token helps: the run has to go back.
        return Verdict.ENDING if self.job.blamed_position(board) is None else Verdict.FITS

    def _allowed(self, position: int) -> NDArray[np.bool_]:
        """The tokens worth trying at the first mask."""
        layout = self.job.layout
        alphabet = layout.alphabet
        allowed: NDArray[np.bool_] = alphabet.drawable.copy()
        if self.job.grammar is not None:
            words = np.zeros(alphabet.vocabulary.mask_words, dtype=np.int32)
            self._matcher().fill_mask(words)
            bits = np.unpackbits(words.view(np.uint8), count=alphabet.width, bitorder="little")
            allowed = bits.view(np.bool_)
            if layout.infilling:
                allowed |= alphabet.is_end
        # Only the model's own choice of an end token may drop text that it has written.
        if self._has_text_after(position):
            allowed &= ~alphabet.is_end
        return allowed

    def _by_preference(self, refused: Draw, allowed: NDArray[np.bool_]) -> Iterator[Ids]:
        """The allowed tokens, with those last that would buy validity with emptiness or waste."""
        layout, slots = self.job.layout, self.board.slots
        is_end, is_hollow = layout.alphabet.is_end, layout.alphabet.is_hollow
        position = refused.position
        last: NDArray[np.bool_] | None = None
        if not any(layout.spell(slots[at]).strip() for at in layout.hole_at(position)):
            last = is_end if self._rest_of_hole(position) else is_hollow
        elif not layout.habits.writes_ends and not (allowed & ~is_hollow).any():
            last = ~is_end
        if not is_hollow[refused.token] and self.board.known_bytes()[-1:].isspace():
            # The model wants to say something. One more blank would only put off the question.
            last = (is_hollow & ~is_end) | (False if last is None else last)
        groups = [allowed] if last is None else [allowed & ~last, allowed & last]
        if layout.owes_space(position):
            unspaced = layout.alphabet.is_unspaced
            groups = [*(group & ~unspaced for group in groups), allowed & unspaced]
        return (tokens for tokens in map(np.flatnonzero, groups) if len(tokens))

    def _rest_of_hole(self, position: int) -> range:
        layout = self.job.layout
        return range(position + 1, layout.used(self.board.slots, layout.hole_at(position)).stop)

    def _has_text_after(self, position: int) -> bool:
        return any(self.board.slots[at] is not None for at in self._rest_of_hole(position))

    def _first_draw_is_hopeless(self, prediction: Prediction) -> bool:
        draw = prediction.draws.get(self.board.frontier())
        if draw is None or self.job.grammar is None:
            return False
        if self.job.layout.infilling and draw.token in self._ends:
            return False
        return not self._matcher().allows(draw.token)

    def _opens_barred_comment(self, token: int) -> bool:
        if not self.bars_comments:
            return False
        after = self._matcher().fork()
        data = self.job.layout.spell(token)
        return after.advance_bytes(data) and in_comment(after) and not in_comment(self._matcher())

    def _matcher(self) -> "Matcher":
        """The matcher after the text up to the first mask."""
        known = self.board.known_bytes()
        if self._read is None or not known.startswith(self._read[0]):
            self._read = self.job.layout.given[0], self.job.start.fork()
        read, matcher = self._read
        if len(known) > len(read) and matcher.advance_bytes(known[len(read) :]):
            self._read = known, matcher
        return matcher
