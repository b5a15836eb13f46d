"""The masks of one request, which keep it valid and within its budget without seeing any logits."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from banister.deadlines import Deadline
from banister.decoding.budget import Refusal, closing_after, first_closing
from banister.engine.masks.token_sets import TokenSet
from banister.engine.matcher import Matcher
from banister.engine.vocabulary import Vocabulary
from banister.grammar.composition.late_rules import LateRules
from banister.grammar.grammar import Grammar
from banister.grammar.schema.late_check import LateCheck
from banister.integrations.prefix import Prefix

# The most seconds that one step of one request may hold up an engine.
STEP_TIMEOUT = 5.0
# With this many tokens to spare, no single token is taken to lengthen the closing beyond them.
# In a programming language no token lengthens it by much, and each has many states to try.
_ROOMY, _ROOMY_IN_CODE = 256, 32
# With fewer to spare, what a late rule makes of each token matters to the budget.
_TIGHT = 16
# A late rule reads the whole text, so it is asked about only this many more tokens a step.
_VETTED = 32


class _Step(NamedTuple):
    matcher: Matcher
    closing: Sequence[int] | None
    """None if no closing is known to fit."""
    ended: bool = False


class Follower:
    """Raises only when it is made. A later fault is its `problem`, and leaves only end tokens.

    `room` gives the tokens that the answer may take. Reasoning uses some up, so it is asked until
    the answer has begun. The host ends a request at `stops` too.
    """

    def __init__(
        self,
        grammar: Grammar,
        vocabulary: Vocabulary,
        room: Callable[[], int],
        stops: Iterable[int] = (),
    ) -> None:
        start = Deadline(STEP_TIMEOUT).run(grammar.matcher, vocabulary)
        self._room = room
        self._budget = room()
        self._vocabulary = vocabulary = start.vocabulary
        self._stops = [token for token in stops if 0 <= token < len(vocabulary)]
        self._text_stops = [token for token in self._stops if vocabulary.is_text(token)]
        check = grammar.rules.check
        self._late = check is not None
        self._dooms = _can_doom(check)
        self._roomy = _ROOMY if grammar.language is None else _ROOMY_IN_CODE
        self._longest_closing: dict[int, float] = {}
        closing = Deadline(STEP_TIMEOUT).run(
            first_closing, start, self._budget, "max_tokens", self._late
        )
        self._steps = [_Step(start, closing)]
        self._fault: str | None = None

    @property
    def ended(self) -> bool:
        return self._steps[-1].ended

    @property
    def problem(self) -> str | None:
        """Why a text that has ended must not be given out."""
        if self._fault is None and self.ended and self._steps[-1].closing is None:
            return "the model wrote a text that a rule of the constraint refuses"
        return self._fault

    def accept(self, token: int) -> bool:
        """False, and no change, for a token that the grammar refuses. End tokens always end."""
        last = self._steps[-1]
        try:
            step = last if last.ended else Deadline(STEP_TIMEOUT).run(self._after, last, token)
        except Exception as error:
            self._fault, step = str(error), _Step(last.matcher, None, True)
        if step is not None:
            self._steps.append(step)
        return step is not None

    def rollback(self, count: int) -> None:
        del self._steps[max(1, len(self._steps) - count) :]

    def __len__(self) -> int:
        return len(self._steps) - 1

    def fill(self, out: NDArray[np.int32]) -> None:
        """Writes the mask into a host's row of words, which may be wider or narrower than ours."""
        mask = TokenSet(len(self._vocabulary))
        try:
            if self._fault is None:
                mask = Deadline(STEP_TIMEOUT).run(self._mask)
        except Exception as error:
            self._fault = str(error)
        # A host cannot draw from an empty mask.
        if not len(mask):
            mask.add(self._vocabulary.end_tokens)
        words = np.asarray(mask.words)[: len(out)]
        out[: len(words)], out[len(words) :] = words, 0

    def _after(self, last: _Step, token: int) -> _Step | None:
        if token in self._vocabulary.end_tokens or token in self._text_stops:
            return _Step(last.matcher, [] if last.matcher.is_valid() else None, True)
        matcher = last.matcher.fork()
        if not matcher.advance(token):
            ends = token in self._stops and matcher.is_valid()
            return _Step(matcher, [], True) if ends else None
        # The grammar may go on after a special token that it names, but the host does not.
        if token in self._stops:
            is_valid = last.matcher.is_valid() or matcher.is_valid()
            return _Step(matcher, [] if is_valid else None, True)
        left = self._budget - len(self) - 1
        closing = closing_after(matcher, token, last.closing or (), left, self._late)
        return _Step(matcher, None if isinstance(closing, Refusal) else closing)

    def _mask(self) -> TokenSet:
        matcher, closing, _ = self._steps[-1]
        if not len(self):
            self._budget = self._room()
        mask, left = TokenSet(len(self._vocabulary)), self._budget - len(self)
        matcher.fork().fill_mask(mask.words)
        if closing is not None and (spare := left - len(closing)) >= 0:
            kept = None
            if self._dooms or (self._late and spare < _TIGHT):
                kept = self._vetted(Prefix(matcher, closing), left)
            elif spare < self._roomy:
                kept = Prefix(matcher, closing, late=False).fitting(left, self._longest_closing)
            if kept is not None:
                kept[[*closing[:1], *self._vocabulary.end_tokens]] = True
                mask = TokenSet.from_flags(mask.flags() & kept)
        mask.remove(self._text_stops)
        if self._stops and matcher.is_valid():
            mask.add(self._stops)
        return mask

    def _vetted(self, prefix: Prefix, left: int) -> NDArray[np.bool_]:
        """The tokens after which a closing passes the late rule, as far as a few checks tell.

        The first token to each next state stands for the others, until they get a turn. The lowest
        come first, since tokenizers number by frequency.
        """
        successors = prefix.matcher.successors()
        tokens = np.flatnonzero(successors)
        tokens = tokens[np.argsort(successors[tokens], kind="stable")]
        groups = np.split(tokens, np.flatnonzero(np.diff(successors[tokens])) + 1)
        kept, turns = np.zeros(len(successors), np.bool_), list[tuple[int, int]]()
        for group in filter(len, groups):
            kept[group] = prefix.after(int(group[0]), left - 1) is not None
            if len(group) <= _VETTED or not kept[group[0]]:
                turns += enumerate(group[1:_VETTED].tolist())
        for _, token in sorted(turns)[:_VETTED]:
            kept[token] = prefix.after(token, left - 1) is not None
        return kept


def _can_doom(check: object) -> bool:
    """Whether a finished value can break a late rule for good.

    The other late rules are about repeated keys, which masks know of, or can be met further on.
    """
    if isinstance(check, LateRules):
        return any(_can_doom(part.check) for part in check.parts)
    return isinstance(check, LateCheck) and check.definitions is not None
