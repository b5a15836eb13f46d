"""Takes optional members out of a JSON answer where the model had no value for them.

A key is written before the model finds that out. The member stays while the answer is written, so
that its key is not chosen again. It goes at the end, unless the input has its value or the text
needs it.
"""

from bisect import bisect_left, bisect_right
from contextlib import suppress
from itertools import accumulate

from banister.decoding.diffusion.draft import Draft
from banister.decoding.diffusion.logits import Draw
from banister.decoding.diffusion.problem import Problem
from banister.decoding.fields.guesses import (
    SURE,
    Source,
    guesses_in,
    may_omit,
    odds_factors,
    without,
)
from banister.decoding.fields.places import Place, spans
from banister.decoding.options import BadArgument


def confidence_of(draft: Draft) -> dict[str, float]:
    """For each scalar of a full JSON draft, the probability of its least sure token."""
    data, found = draft.known_bytes(), {}
    starts = list(accumulate(map(len, draft.layout.pieces(draft.slots))))
    for pointer, start, end, is_scalar in spans(data):
        quote = data.startswith(b'"', start) and end - start > 2
        slots = range(bisect_right(starts, start + quote) - 1, bisect_left(starts, end - quote))
        if is_scalar and (draws := [draft.draws[at] for at in slots if at in draft.draws]):
            found[pointer] = min(0.0 if each.made_up else each.probability for each in draws)
    return found


def source_of(problem: Problem) -> Source:
    task = problem.task
    prompt = problem.layout.kinds.vocabulary.spell(task.prompt).decode(errors="ignore")
    return Source(task.source or prompt, task.constraint.schema)


class DoubtfulMembers:
    def __init__(self, problem: Problem, draft: Draft) -> None:
        self._problem, self._draft = problem, draft
        # By its first byte: the slot that a member starts in, and the text up to its value.
        self._members: dict[int, tuple[int, bytes]] = {}
        task = problem.task
        self._omits_guesses = not (task.options.temperature or task.options.keep_guesses) and (
            may_omit(task.constraint.schema)
        )

    def add(self, place: Place) -> None:
        """Doubts the member whose value starts at the first mask, which is at `place`."""
        known = self._draft.known_bytes()
        self._members[len(known) - place.member] = self._first_slot(place), known

    def earliest(self, place: Place) -> int:
        """The first slot that may yet change, where the first mask is at `place`."""
        is_open = place.at_key or (place.in_object and place.letters < 1)
        open_one = self._first_slot(place) if is_open else len(self._draft.slots)
        slots = [open_one, *(slot for slot, _ in self._members.values())]
        if self._omits_guesses:
            # Guesses are known only at the end, and text that follows an unsure token may move.
            unsure = any(each.probability < SURE for each in self._draft.drawn())
            slots.append(self._draft.settled if unsure else self._first_slot(place))
        return min(slots)

    def leave_out(self) -> bool:
        """Removes those that the full draft can do without. Returns whether there were any."""
        draft = self._draft
        data, settled = draft.known_bytes(), draft.known_bytes(draft.settled)
        values = sorted(spans(data), key=lambda span: span.start)
        doubted = [
            next(span.pointer for span in values if span.start > start)
            for start, (_, lead) in self._members.items()
            if data.startswith(lead)
        ]
        if not (doubted or self._omits_guesses):
            return False
        evidence = data, confidence_of(draft), source_of(self._problem)
        factors = odds_factors(*evidence)
        pointers = [each for each in doubted if factors.get(each, 1) <= 1]
        if self._omits_guesses and data.lstrip().startswith(b"{"):
            pointers += guesses_in(*evidence)

        def takes(text: bytes) -> bool:
            return text.startswith(settled) and self._rewritten(text) is not None

        text = without(data, dict.fromkeys(pointers), takes)
        trial = None if text == data else self._rewritten(text)
        if trial is None or self._problem.valid_text(trial) is None:  # A check may want them.
            return False
        draft.adopt(trial)
        return True

    def _rewritten(self, text: bytes) -> Draft | None:
        """A draft that spells `text`, with as many of the present tokens as start it."""
        trial, layout = self._draft.fork(), self._draft.layout
        ends = range(1, len(trial.slots))
        slot = bisect_left(ends, True, key=lambda end: not text.startswith(trial.known_bytes(end)))
        rest = text[len(trial.known_bytes(slot)) :]
        trial.clear(later := range(slot, len(trial.slots)))
        with suppress(BadArgument, UnicodeDecodeError):
            tokens = layout.prompter.encode_text(rest.decode())
            tokens += layout.kinds.vocabulary.end_tokens[:1]
            trial.place([Draw(at, token, 1.0) for at, token in zip(later, tokens, strict=False)])
        return trial if self._problem.text_of(trial) and self._problem.rules_allow(trial) else None

    def _first_slot(self, place: Place) -> int:
        slot, size = self._draft.frontier(), 0
        while slot and size < place.member:
            slot -= 1
            size += len(self._draft.layout.spell(self._draft.slots[slot]))
        return slot
