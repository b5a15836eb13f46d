"""The ways to end a draft early, for `shorten` to choose from."""

from contextlib import suppress

from banister.decoding.diffusion.draft import Draft
from banister.decoding.diffusion.logits import Draw
from banister.decoding.diffusion.problem import Problem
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
            trial.place([Draw(at, token, 1.0) for at, token in zip(rest, tokens, strict=False)])
        text = self._problem.text_of(trial)
        return None if text is None else (trial, text)

    def obeys(self, finished: Draft) -> bool:
        return self._problem.valid_text(finished) is not None

    def _ending(self, known: bytes, text: str | None, room: int) -> list[int]:
        if self._layout.infilling or (text is None and self._problem.grammar is None):
            return []
        if text is not None:
            return self._layout.prompter.cut(text.encode().removeprefix(known))
        matcher = self._problem.start.fork()
        matcher.advance_bytes(known.removeprefix(self._layout.given[0]))
        return matcher.closing(room) or []
