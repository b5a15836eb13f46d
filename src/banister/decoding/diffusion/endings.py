"""Texts that end early: the ways to close a draft, and where a finished one was cut."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from banister.decoding.budget import Refusal, closing_after
from banister.decoding.diffusion.draft import Draft
from banister.decoding.diffusion.logits import Draw
from banister.decoding.diffusion.methods.forced import forced_text
from banister.decoding.diffusion.problem import Problem
from banister.decoding.fields.places import Place, cut_fields, spans
from banister.decoding.options import BadArgument
from banister.errors import LimitExceeded


class Endings:
    """The tokens of a draft's last hole, as `Unfinished`."""

    def __init__(self, problem: Problem, draft: Draft) -> None:
        self._problem, self._draft, self._layout = problem, draft, draft.layout
        self._hole = draft.layout.holes[-1] if draft.layout.holes else range(0)
        self.length = len(draft.layout.fills(draft.slots)[-1]) if self._hole else 0

    def start(self, length: int) -> str:
        return self._layout.start(self._draft.slots, self._hole.start + length)

    def closed(self, length: int, text: str | None = None) -> tuple[Draft, str] | None:
        trial, rest = self._draft.fork(), self._hole[length:]
        trial.clear(rest)
        # No closing may be found, or the vocabulary may not spell `text`.
        with suppress(LimitExceeded, BadArgument):
            tokens = self._ending(trial.known_bytes(), text, len(rest))
            tokens += self._layout.kinds.vocabulary.end_tokens[:1]
            trial.supply(zip(rest, tokens, strict=False))
        text = self._problem.text_of(trial)
        return None if text is None else (trial, text)

    def obeys(self, finished: Draft) -> bool:
        return self._problem.valid_text(finished) is not None

    def _ending(self, known: bytes, text: str | None, room: int) -> list[int]:
        if self._layout.infilling or (text is None and self._problem.grammar is None):
            return []
        if text is not None:
            return self._layout.prompter.cut(text.encode().removeprefix(known))
        return self._problem.matcher_after(known).closing(room) or []


class Cut(NamedTuple):
    """Where a text stops being what the model would have written with more room and time."""

    offset: int
    """In bytes."""
    made_up: bool
    """Some of it is the grammar's choice, and not merely the model's among what still fitted."""
    fields: list[str]


def find_cut(problem: Problem, draft: Draft, wishes: Mapping[int, Draw]) -> Cut | None:
    """Reads a full draft beside the model's own last draw for each slot."""
    layout, data = draft.layout, draft.known_bytes()
    starts = list(accumulate(map(len, layout.pieces(draft.slots))))
    made_up: list[int] = []
    crowded: list[int] = []
    for hole in layout.holes:
        used = layout.used(draft.slots, hole)
        for position in hole[: len(used) + 1]:
            token, wish, offset = draft.slots[position], wishes.get(position), starts[position]
            if position in draft.draws and draft.draws[position].made_up:
                if not made_up and not _is_fixed(problem, data, offset, layout.spell(token)):
                    made_up.append(offset)
            elif wish is not None and wish.token != token and not crowded:
                if layout.infilling:
                    crowded += [offset] * (used == hole)
                elif _crowded_out(problem, data[:offset], wish, layout.spell(token), hole.stop):
                    crowded.append(offset)
        if used == hole and not layout.infilling and not _is_fixed(problem, data, len(data), b""):
            crowded.append(len(data))
    if not (made_up or crowded):
        return None
    offset = min(made_up + crowded)
    if not problem.is_json:
        return Cut(offset, bool(made_up), [])
    fixed = {
        span.pointer
        for span in spans(data)
        if span.is_scalar
        and span.start >= offset
        and not data[span.end - 1 : span.end].isdigit()
        and _is_fixed(problem, data, span.start, data[span.start : span.end])
    }
    fields = [pointer for pointer in cut_fields(data, offset) if pointer not in fixed]
    return Cut(offset, bool(made_up), fields or [""])


def _is_fixed(problem: Problem, data: bytes, offset: int, piece: bytes) -> bool:
    """Whether the grammar leaves no choice about `piece` at `offset`. An empty one is the end."""
    if problem.grammar is None:
        return False
    matcher = problem.matcher_after(data[:offset])
    place = Place().after(data[:offset]) if problem.is_json else None
    if not piece:
        if place is not None and offset == len(data) and not data[-1:].isdigit():
            return True
        return not any(matcher.fork().advance_bytes(bytes([byte])) for byte in range(256))
    forced = forced_text(matcher, data[:offset], place, len(piece))
    if place is not None:
        forced, piece = place.without_blanks(forced), place.without_blanks(piece)
    return forced.startswith(piece)


def _crowded_out(problem: Problem, known: bytes, wish: Draw, written: bytes, stop: int) -> bool:
    """Whether the grammar takes `wish` after `known`, but cannot then close before slot `stop`."""
    wanted = problem.layout.spell(wish.token)
    if problem.grammar is None or not wanted:
        return False
    matcher = problem.matcher_after(known)
    if not matcher.advance_bytes(wanted):
        return False
    if problem.is_json:
        place = Place().after(known)
        if place.without_blanks(wanted) in (b"", place.without_blanks(written)):
            return False
    return isinstance(closing_after(matcher, wish.token, [], stop - wish.position - 1), Refusal)
