"""The default method for an answer, once its grammar has refused a draw or forced some text.

A pass draws all its slots at once, each blind to the others. Left alone, the guesses further out
go in wherever the grammar can make room for them, most easily inside a string. So from here on a
step starts at the first mask, which has all its context, and stops at the first doubtful draw.
Only sure draws go in further ahead, and they give way later if they must. Forced text is laid out
without the model, which pays for the steps that stop early.
"""

from typing import Any

import numpy as np

from banister.decoding.diffusion.logits import Draw, Prediction
from banister.decoding.diffusion.methods.adaptive import AdaptiveUnmasker, Fit
from banister.decoding.diffusion.methods.forced import first_token, forced_text
from banister.decoding.diffusion.methods.members import DoubtfulMembers
from banister.decoding.diffusion.schedule import Quota
from banister.decoding.fields.places import Place

# A draw is taken right after another of its pass if it is likely. If it is sure it may go in
# anywhere, and the row after a run of draws that is sure as a whole counts as having seen them.
_LIKELY, _SURE = 0.7, 0.85
# With less of its row behind it, a value is in doubt.
_SUPPORTED = 1 / 3
_STRUCTURE = frozenset(b'{}[]"')


class GuidedUnmasker(AdaptiveUnmasker):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.doubts = DoubtfulMembers(self.problem, self.draft)
        self._blind: set[int] = set()
        self._place = b"", Place()

    def commit(self, prediction: Prediction, quota: Quota) -> bool:
        draft, may_remask = self.draft, not quota.final
        first, masks, left = draft.frontier(), len(draft.masks()), quota.most
        self._blind = self._blind.union(prediction.draws) - {first}
        if not (self.guides or self.in_order or self.refused or self._forced_text()):
            left -= self._commit_ahead(self._chosen(prediction, left), may_remask)
            if not (self.refused or self._forced_text()):
                return True
        self.guides = True
        # The probability of this pass's draws so far. After any other token its rows are stale.
        trust = 1.0 if draft.frontier() == first else _LIKELY
        while (quota.final or not self._remask_stray()) and draft.is_open():
            position = draft.frontier()
            own = prediction.draws.get(position)
            fresh = own if trust else None
            likely = fresh is not None and (
                trust >= _SURE or (fresh.probability >= _LIKELY and self._allows(fresh))
            )
            if fresh and not self._allows(fresh):
                self._note_null(fresh)
            if not self._lay_out_forced(fresh, may_remask):
                due = masks - len(draft.masks()) < quota.least
                if own is None or not (due or (likely and left > 0)):
                    break
                self._weigh_value(position, prediction)
                if not self._put_first(own, may_remask) and not self.fill_first(prediction):
                    return False
                left -= 1
            trust *= own.probability if own and draft.slots[position] == own.token else 0
            if not self.problem.rules_allow(draft):
                return False
        if trust and may_remask and left > 0 and not self.in_order:
            chosen = self._chosen(prediction, len(prediction.draws))
            sure = [each for each in chosen if each.probability >= _SURE]
            self._commit_ahead([e for e in sure if e.position > draft.frontier()][:left], False)
        return True

    def firm(self) -> int:
        place = self._json_place() if self.guides else None
        return len(self.draft.slots) if place is None else self.doubts.earliest(place)

    def _lay_out_forced(self, own: Draw | None, may_remask: bool) -> bool:
        """Fills the first mask if it holds no choice: with `own` if that says the same."""
        layout, position = self.problem.layout, self.draft.frontier()
        matcher, place, text = self._matcher(), self._json_place(), self._forced_text()
        token = first_token(text, matcher, place, layout.prompter) if text else None
        if matcher.is_valid() and layout.kinds.ends:
            no_choice = layout.kinds.is_blank if place else layout.kinds.is_end
            if not (self._allowed(position) & ~no_choice).any():
                token = layout.kinds.vocabulary.end_tokens[0]
        draws = [] if token is None else [Draw(position, token, 1.0)]
        if own is not None and text and self._allows(own):
            data = layout.spell(own.token)
            data, text = (place.without_blanks(each) if place else each for each in (data, text))
            draws = [own, *draws] if text.startswith(data) else []
        if placed := any(self._put_first(draw, may_remask) for draw in draws):
            self._blind.discard(position)
        return placed

    def _put_first(self, draw: Draw, may_remask: bool) -> bool:
        """Places a draw at the first mask, and remasks the later ones if they keep it out."""
        draft = self.draft
        fit = self._try(draw) if self._allows(draw) else None
        if fit is not Fit.CANVAS or not may_remask or not draft.drawn(draw.position):
            return fit is Fit.PLACED
        before = draft.fork()
        draft.clear(range(draw.position, len(draft.slots)))
        if self._try(draw) is not Fit.PLACED:
            draft.adopt(before)
            return False
        self.remaskings += 1
        return True

    def _remask_stray(self) -> bool:
        """Remasks from a bracket or quote that was drawn blind, and has ended up as mere text."""
        draft = self.draft
        for position in sorted(self._blind.intersection(range(draft.frontier()))):
            self._blind.remove(position)
            suspect = _STRUCTURE.intersection(draft.layout.spell(draft.slots[position]))
            around = (self._matcher(stop).fork() for stop in (position, position + 1))
            if suspect and position >= draft.pinned and all(m.advance_bytes(b"`)") for m in around):
                draft.clear(range(position, len(draft.slots)))
                self.remaskings += 1
                return True
        return False

    def _note_null(self, refused: Draw) -> None:
        place, wanted = self._json_place(), self.problem.layout.spell(refused.token)
        if place and wanted.strip() == b"null" and self._follows_colon(place):
            self.doubts.add(place)

    def _weigh_value(self, position: int, prediction: Prediction) -> None:
        """Doubts a member whose value starts here, if the model has none for it.

        A model that cannot end its answer is pushed on by the spare masks. It shows that only by a
        row that is spread thin, or that lies outside the grammar.
        """
        place = self._json_place()
        if self.problem.layout.conventions.writes_ends or not place or not place.in_object:
            return
        if self._follows_colon(place) or (place.letters == 0 and not place.at_key):
            allowed = self._allowed(position)
            (logs,) = prediction.rows.logs([prediction.positions.index(position)])
            row, is_free_text = np.exp(logs[allowed]), allowed.mean() > 0.5
            if (row.max() if is_free_text else row.sum()) < _SUPPORTED:
                self.doubts.add(place)

    def _follows_colon(self, place: Place) -> bool:
        return place.letters < 0 and self.draft.known_bytes().rstrip().endswith(b":")

    def _allows(self, draw: Draw) -> bool:
        return self._matcher().allows(draw.token)

    def _forced_text(self) -> bytes:
        return forced_text(self._matcher(), self.draft.known_bytes(), self._json_place())

    def _json_place(self) -> Place | None:
        if not self.problem.is_json:
            return None
        known = self.draft.known_bytes()
        read, place = self._place if known.startswith(self._place[0]) else (b"", Place())
        self._place = known, place.after(known[len(read) :])
        return self._place[1]
