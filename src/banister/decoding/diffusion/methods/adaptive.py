"""Commits a step's draws, and deals with those that do not fit.

Until the first refusal this does just what a free run does. A refused draw's turn goes to the
first mask, because there the text to the left is known: the grammar's mask and its successor
states then find the model's likeliest fitting token in a few checks.
"""

from collections.abc import Collection, Iterator
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from banister.decoding.diffusion.draft import Draft
from banister.decoding.diffusion.logits import Draw, Ids, Prediction
from banister.decoding.diffusion.methods.joint import JointSolver
from banister.decoding.diffusion.problem import Problem
from banister.decoding.diffusion.schedule import Quota
from banister.engine.matcher import Matcher

# A refused token that holds more than this share of its row means that the valid mass collapsed.
_COLLAPSE = 0.5
# How many tokens one slot may try before the grammar supplies one, or the search goes back.
_TRIES = 256


class Fit(Enum):
    """Whether a token went in, and if not, what kept it out."""

    PLACED = auto()
    CANVAS = auto()
    UNDECIDED = auto()
    RULE = auto()


class AdaptiveUnmasker:
    """The default method's `Unmasker`. With `joint`, that first revises each step's draws."""

    def __init__(
        self, problem: Problem, draft: Draft, random: np.random.Generator, joint: JointSolver | None
    ) -> None:
        self.problem = problem
        self.draft = draft
        self.random = random
        self.refused: set[tuple[int, int]] = set()
        self.remaskings = 0
        self.exhaustive = True
        """No dead end came from a limit on tries."""
        self.in_order = False
        """Commit only at the first mask, where rules about prefixes can judge a token."""
        self.bars_comments = self.guides = False
        self._joint = joint
        self._ends = problem.layout.kinds.ends
        self._read: tuple[bytes, Matcher] | None = None

    def commit(self, prediction: Prediction, quota: Quota) -> bool:
        if self._joint is not None and not (self.draft.checks_late or self.in_order):
            self._joint.revise(self.draft, prediction, self.random)
        left = quota.most
        if not self.in_order:
            left -= self._commit_ahead(self._chosen(prediction, left), not quota.final)
        while left > 0 and self.draft.frontier() in prediction.draws:
            if not self.fill_first(prediction):
                return False
            left -= 1
        return True

    def firm(self) -> int:
        return len(self.draft.slots)

    def _chosen(self, prediction: Prediction, count: int) -> list[Draw]:
        return [draw for draw in prediction.ranked() if draw[:2] not in self.refused][:count]

    def _commit_ahead(self, draws: list[Draw], may_remask: bool) -> int:
        """Places those of `draws` that fit, wherever they lie, and counts them."""
        trial = self.draft.fork()
        refused = trial.place_most(draws)
        if trial.frontier() == self.draft.frontier() or self.problem.rules_allow(trial):
            self.draft.adopt(trial)
        else:
            # Any token that joined the known text may be at fault, so now they come singly.
            self.in_order, refused = True, draws
            self.draft.clear_text(self.draft.frontier())
        self.refused.update(draw[:2] for draw in refused)
        made_room = refused and may_remask and not self.in_order and self._make_room(refused[0])
        return len(draws) - len(refused) + bool(made_room)

    def fill_first(self, prediction: Prediction, barred: Collection[int] = ()) -> bool:
        """Fills the first mask with a draw from its row, given that the token fits.

        False at a dead end: nothing fits, or a rule blames an earlier token.
        """
        return self._fill_first(prediction, barred) and self.problem.rules_allow(self.draft)

    def _fill_first(self, prediction: Prediction, barred: Collection[int]) -> bool:
        position = self.draft.frontier()
        own = prediction.draws[position]
        if own.token not in barred:
            if self._try(own) is Fit.PLACED:
                return True
            self.refused.add(own[:2])
        allowed = self._allowed(position)
        allowed[[own.token, *barred]] = False
        for tokens in self._by_preference(own, allowed):
            if self._search(position, tokens, prediction):
                return True
        if self.problem.layout.infilling and self._has_text_after(position):
            # The canvas lets any slot of a hole stay empty, but here only the last ones can.
            self.draft.clear(self._rest_of_hole(position))
            return self._fill_first(prediction, barred)
        return self._force(position, barred)

    def _make_room(self, draw: Draw) -> bool:
        """Remasks the less probable tokens that keep a confident `draw` out."""
        draft = self.draft
        if (
            draw.probability <= _COLLAPSE
            or draft.slots[draw.position] is not None
            or draft.checks_late
        ):
            return False
        weaker = [
            each
            for each in draft.drawn(draft.pinned)
            if each.probability < draw.probability and each.token not in self._ends
        ]
        if not weaker:
            return False
        trial = draft.fork()
        trial.clear(each.position for each in weaker)
        if not trial.place([draw]):
            return False
        trial.place_most(sorted(weaker, key=lambda each: -each.probability))
        if not self.problem.rules_allow(trial):
            return False
        draft.adopt(trial)
        self.remaskings += 1
        return True

    def _search(self, position: int, tokens: Ids, prediction: Prediction) -> bool:
        """Places the first of `tokens` that fits, in the order of a draw."""
        untried, shares = prediction.redraws(position, tokens, self.random)
        # Tokens that lead to one parser state fit or fail together, unless a late rule reads them.
        last = self.draft.masks() == [position]
        alike = not (last and self.problem.has_late_rule)
        tries, states = _TRIES, None
        while len(untried):
            fit = self._try(Draw(position, int(untried[0]), float(shares[0])))
            if fit is Fit.PLACED:
                return True
            # A rule may be asked about every token, but not about every finished text.
            tries -= _TRIES // 4 if fit is Fit.UNDECIDED else fit is Fit.CANVAS or last
            if tries <= 0 or self.problem.task.out_of_time():
                self.exhaustive = False
                break
            kept: slice | NDArray[np.bool_] = slice(1, None)
            if alike and fit in (Fit.CANVAS, Fit.UNDECIDED):
                states = self._matcher().successors() if states is None else states
                kept = states[untried] != states[untried[0]]
            untried, shares = untried[kept], shares[kept]
        return False

    def _force(self, position: int, barred: Collection[int]) -> bool:
        """Places the token of the grammar's own filling."""
        witness = self.draft.witness()
        token = None if witness is None else self.problem.layout.packed(witness)[position]
        if not isinstance(token, int) or token in barred:
            return False
        return self._try(Draw(position, token, 1.0, made_up=True)) is Fit.PLACED

    def _try(self, draw: Draw) -> Fit:
        if self._opens_barred_comment(draw.token):
            return Fit.RULE
        trial = self.draft.fork()
        if not trial.place([draw]):
            self.exhaustive &= not trial.undecided
            return Fit.UNDECIDED if trial.undecided else Fit.CANVAS
        if not self.problem.rules_allow(trial):
            if not self.in_order:
                self.in_order = True
                self.draft.clear_text(draw.position)
                return self._try(draw)
            # Where the fault lies further back, no other token helps: the run has to go back.
            if (blamed := self.problem.blamed_position(trial)) is None or blamed >= draw.position:
                return Fit.RULE
        self.draft.adopt(trial)
        return Fit.PLACED

    def _allowed(self, position: int) -> NDArray[np.bool_]:
        """The tokens worth trying at the first mask."""
        layout = self.problem.layout
        kinds = layout.kinds
        allowed: NDArray[np.bool_] = kinds.drawable.copy()
        if self.problem.grammar is not None:
            words = np.zeros(kinds.vocabulary.mask_words, dtype=np.int32)
            self._matcher().fill_mask(words)
            bits = np.unpackbits(words.view(np.uint8), count=kinds.width, bitorder="little")
            allowed = bits.view(np.bool_)
            if layout.infilling:
                allowed |= kinds.is_end
        # Only the model's own choice of an end token may drop text that it has written.
        if self._has_text_after(position):
            allowed &= ~kinds.is_end
        return allowed

    def _by_preference(self, refused: Draw, allowed: NDArray[np.bool_]) -> Iterator[Ids]:
        """The allowed tokens, with those last that would buy validity with emptiness or waste."""
        layout, slots = self.problem.layout, self.draft.slots
        is_end, is_blank = layout.kinds.is_end, layout.kinds.is_blank
        position = refused.position
        last: NDArray[np.bool_] | None = None
        if not any(layout.spell(slots[at]).strip() for at in layout.hole_at(position)):
            last = is_end if self._rest_of_hole(position) else is_blank
        elif not layout.conventions.writes_ends and not (allowed & ~is_blank).any():
            last = ~is_end
        if not is_blank[refused.token] and self.draft.known_bytes()[-1:].isspace():
            # The model wants to say something. One more blank would only put off the question.
            last = (is_blank & ~is_end) | (False if last is None else last)
        groups = [allowed] if last is None else [allowed & ~last, allowed & last]
        if layout.owes_space(position):
            unspaced = layout.kinds.is_unspaced
            groups = [*(group & ~unspaced for group in groups), allowed & unspaced]
        return (tokens for tokens in map(np.flatnonzero, groups) if len(tokens))

    def _rest_of_hole(self, position: int) -> range:
        layout = self.problem.layout
        return range(position + 1, layout.used(self.draft.slots, layout.hole_at(position)).stop)

    def _has_text_after(self, position: int) -> bool:
        return any(self.draft.slots[at] is not None for at in self._rest_of_hole(position))

    def _opens_barred_comment(self, token: int) -> bool:
        if not self.bars_comments:
            return False
        after = self._matcher().fork()
        data = self.problem.layout.spell(token)
        return after.advance_bytes(data) and after.in_comment() and not self._matcher().in_comment()

    def _matcher(self, stop: int | None = None) -> Matcher:
        """The matcher after the text up to the first mask, or up to the slot `stop` before it."""
        known = self.draft.known_bytes(stop)
        if self._read is None or not known.startswith(self._read[0]):
            self._read = self.problem.layout.given[0], self.problem.start.fork()
        read, matcher = self._read
        if len(known) > len(read) and matcher.advance_bytes(known[len(read) :]):
            self._read = known, matcher
        return matcher
