"""Where given text and holes lie on a canvas, and what the model reads of it."""

import codecs
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banister.decoding.diffusion.denoiser import Conventions
from banister.decoding.diffusion.logits import SlotLogits
from banister.decoding.prompts import Prompter
from banister.decoding.sampling import Sampling
from banister.engine.canvas.board import Slot
from banister.engine.vocabulary import Vocabulary
from banister.errors import LimitExceeded

_MAX_SLOTS = 2**16


class TokenKinds:
    """A vocabulary, with flags for the kinds of token that a step tells apart."""

    def __init__(self, vocabulary: Vocabulary, width: int) -> None:
        self.vocabulary = vocabulary
        self.width = width
        """How many of the tokens the model scores."""
        self.ends = frozenset(vocabulary.end_tokens)
        self.is_end = np.zeros(width, dtype=bool)
        self.is_end[[token for token in self.ends if token < width]] = True
        self.drawable = self.is_end | np.array([bool(t) for t in vocabulary.tokens[:width]])
        self.special = np.flatnonzero(~self.drawable)
        """Tokens that spell nothing and end nothing, such as the mask. They are never drawn."""

    @cached_property
    def spellings(self) -> dict[Slot, bytes]:
        return {token: data or b"" for token, data in enumerate(self.vocabulary.tokens)}

    @cached_property
    def is_unspaced(self) -> NDArray[np.bool_]:
        """The tokens that do not start with a space."""
        tokens = self.vocabulary.tokens[: self.width]
        return np.array([not (data or b"").startswith(b" ") for data in tokens])

    @cached_property
    def is_blank(self) -> NDArray[np.bool_]:
        """The tokens that spell nothing but blanks."""
        return np.array(
            [not (data or b"").strip() for data in self.vocabulary.tokens[: self.width]]
        )


@dataclass(eq=False)
class Layout:
    """Holes of `length` slots between `fragments`. An answer is one hole after its prefix.

    A hole spells the tokens before its first end token, and only end tokens follow that one.

    A model has seldom seen a space apart from the word after it. With `heals`, a fragment that
    ends in such a space lends it to the next hole, whose first token then has to start with one.
    """

    prompt: list[int]
    kinds: TokenKinds
    prompter: Prompter
    conventions: Conventions
    fragments: Sequence[str]
    infilling: bool
    length: int
    heals: bool

    def __post_init__(self) -> None:
        fragments, length, prompter = self.fragments, self.length, self.prompter
        if length * (len(fragments) - 1) > _MAX_SLOTS:
            raise LimitExceeded(f"a canvas has at most {_MAX_SLOTS} slots: lower max_tokens")
        self.borrows = [self.heals and _space_joins_word(each, prompter) for each in fragments[:-1]]
        lenders = zip(fragments, [*self.borrows, False], strict=True)
        self.fragments = fragments = [each[:-1] if lends else each for each, lends in lenders]
        self.given = [fragment.encode() for fragment in fragments]
        self.holes = [
            range(index * (length + 1), index * (length + 1) + length)
            for index in range(len(fragments) - 1)
        ]
        self._given_tokens = [prompter.encode_text(fragment) for fragment in fragments]
        self._shows_ends = self.conventions.writes_ends and not self.infilling

    def blank(self) -> list[Slot]:
        slots: list[Slot] = [None] * self.length if self.holes else []
        for data in self.given[1:-1]:
            slots += [data, *[None] * self.length]
        return slots

    def hole_at(self, position: int) -> range:
        return self.holes[position // (self.length + 1)]

    def shown(self, slots: Sequence[Slot], hole: range) -> range:
        """The positions of `hole` that the model reads."""
        return hole if self._shows_ends else self.used(slots, hole)

    def used(self, slots: Sequence[Slot], hole: range) -> range:
        """The positions of `hole` before its first end token."""
        part = slots[hole.start : hole.stop]
        return hole[: min(map(part.index, self.kinds.ends.intersection(part)), default=None)]

    def view(self, slots: Sequence[Slot], wanted: list[int]) -> tuple[list[int | None], list[int]]:
        """The model's input, and the index in it of each `wanted` position."""
        middle: list[Any] = []
        shifts = []
        for index, hole in enumerate(self.holes):
            if index:
                middle += self._given_tokens[index]
            shifts.append(len(middle) - hole.start)
            middle += slots[hole.start : self.shown(slots, hole).stop]
        before, after = self._surroundings(len(middle))
        start = len(self.prompt) + len(before)
        places = [start + at + shifts[at // (self.length + 1)] for at in wanted]
        return [*self.prompt, *before, *middle, *after], places

    def fills(self, slots: Sequence[Slot]) -> list[list[int]]:
        """The tokens of each hole, up to its first end token or mask."""
        fills: list[Any] = []
        for hole in self.holes:
            part = slots[hole.start : self.used(slots, hole).stop]
            fills.append(part[: part.index(None) if None in part else None])
        return fills

    def packed(self, slots: Sequence[Slot]) -> list[Slot]:
        """The same text, with each hole's end tokens moved behind its other tokens."""
        packed = list(slots)
        for hole in self.holes:
            part = slice(hole.start, hole.stop)
            packed[part] = sorted(packed[part], key=lambda slot: slot in self.kinds.ends)
        return packed

    def owes_space(self, position: int) -> bool:
        hole, offset = divmod(position, self.length + 1)
        return not offset and self.borrows[hole]

    def prepare(self, rows: SlotLogits, positions: list[int], sampling: Sampling) -> None:
        """Readies the rows of `positions`. A hole that borrowed a space has to start with it."""
        for hole in compress(self.holes, self.borrows):
            if hole.start in positions:
                rows.bar(positions.index(hole.start), np.flatnonzero(self.kinds.is_unspaced))
        rows.prepare(sampling, self.kinds.special)

    def repays(self, slots: Sequence[Slot]) -> bool:
        """Whether each hole that borrowed a space starts with one."""
        spelled = map(self.kinds.vocabulary.spell, self.fills(slots))
        return all(data.startswith(b" ") for data in compress(spelled, self.borrows))

    def texts(self, fills: Sequence[Sequence[int]], final: bool) -> list[str]:
        """The text of each fill. A character that spans two adjacent holes goes to the second."""
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        texts = []
        for hole, tokens in enumerate(fills):
            data = self.kinds.vocabulary.spell(tokens)[self.borrows[hole] :]
            runs_on = hole + 1 < len(fills) and not self.given[hole + 1]
            texts.append(decoder.decode(data, final and not runs_on))
            if not final:
                decoder.reset()
        return texts

    def spell(self, slot: Slot) -> bytes:
        return slot if isinstance(slot, bytes) else self.kinds.spellings.get(slot, b"")

    def pieces(self, slots: Sequence[Slot]) -> list[Any]:
        """The bytes of the first fragment, of each slot (None for a mask) and of the last one."""
        spelled = map(self.kinds.spellings.get, slots, slots)
        return [self.given[0], *spelled, self.given[-1] if self.holes else b""]

    def start(self, slots: Sequence[Slot], length: int) -> str:
        """The whole characters up to the end of the first `length` slots, which hold no mask."""
        return b"".join(self.pieces(slots[:length])[:-1]).decode(errors="ignore")

    def _surroundings(self, middle: int) -> tuple[list[int], list[int]]:
        """The outer fragments, less their far ends where a file is longer than the model reads."""
        before, after = self._given_tokens[0], self._given_tokens[-1]
        if (context := self.conventions.context) is None:
            return before, after
        needed = len(self.prompt) + middle + (0 if self.infilling else len(before))
        room = context - needed
        if room < 0:
            raise LimitExceeded(
                f"the prompt and the canvas take {needed} tokens, but the model reads at most "
                f"{context}: shorten the prompt, lower max_tokens or fill fewer holes"
            )
        if not self.infilling:
            return before, after
        kept = min(len(before), max(room // 2, room - len(after)))
        return before[len(before) - kept :], after[: room - kept]


# From the length of a hole, and whether to heal.
LayOut = Callable[[int, bool], Layout]


def _space_joins_word(fragment: str, prompter: Prompter) -> bool:
    if prompter.tokenizer is None or not fragment.endswith(" "):
        return False
    return prompter.vocabulary.spell(prompter.encode_text(fragment[-64:] + "a")[-1:]) == b" a"
