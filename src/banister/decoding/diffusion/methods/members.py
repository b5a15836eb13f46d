"""Takes optional members out of a JSON answer where the model had no value for them.

A key is written before the model finds that out. The member stays while the answer is written, so
that its key is not chosen again, and goes at the end if the text is valid without it.
"""

import re
from contextlib import suppress

from banister.decoding.diffusion.draft import Draft
from banister.decoding.diffusion.logits import Draw
from banister.decoding.diffusion.problem import Problem
from banister.decoding.fields.places import Place, spans
from banister.decoding.options import BadArgument


class DoubtfulMembers:
    def __init__(self, problem: Problem, draft: Draft) -> None:
        self._problem, self._draft = problem, draft
        # By its first byte: the slot that a member starts in, and the text up to its value.
        self._members: dict[int, tuple[int, bytes]] = {}

    def __len__(self) -> int:
        return len(self._members)

    def add(self, place: Place) -> None:
        """Doubts the member whose value starts at the first mask, which is at `place`."""
        known = self._draft.known_bytes()
        self._members[len(known) - place.member] = self._first_slot(place), known

    def earliest(self, place: Place) -> int:
        """The first slot that may yet change, where the first mask is at `place`."""
        is_open = place.at_key or (place.in_object and place.letters < 1)
        open_one = self._first_slot(place) if is_open else len(self._draft.slots)
        return min([open_one, *(slot for slot, _ in self._members.values())])

    def leave_out(self) -> bool:
        """Removes those that the full draft can do without. Returns whether there were any."""
        draft, layout, changed = self._draft, self._draft.layout, False
        for start, (slot, lead) in sorted(self._members.items(), reverse=True):
            data, kept = draft.known_bytes(), draft.known_bytes(slot)
            if not data.startswith(lead) or start < len(kept):
                continue
            _, end = min((span.start, span.end) for span in spans(data) if span.start > start)
            rest = data[end:]
            if not data[start:].lstrip().startswith(b","):
                rest = re.sub(rb"^\s*,\s*", b"", rest)
            trial = draft.fork()
            trial.clear(range(slot, len(draft.slots)))
            with suppress(BadArgument, UnicodeDecodeError):
                tokens = layout.prompter.encode_text((data[len(kept) : start] + rest).decode())
                tokens += layout.kinds.vocabulary.end_tokens[:1]
                pairs = zip(range(slot, len(draft.slots)), tokens, strict=False)
                trial.place([Draw(position, token, 1.0) for position, token in pairs])
            if self._problem.text_of(trial) and self._problem.rules_allow(trial):
                draft.adopt(trial)
                changed = True
        return changed

    def _first_slot(self, place: Place) -> int:
        slot, size = self._draft.frontier(), 0
        while slot and size < place.member:
            slot -= 1
            size += len(self._draft.layout.spell(self._draft.slots[slot]))
        return slot
