"""Free reasoning before the constrained answer."""

import random
from collections.abc import Hashable, Sequence
from typing import Any

from banister.decoding.budget import Refusal
from banister.decoding.causal.cursors import END, Cursor
from banister.decoding.causal.methods.mask import Walk
from banister.decoding.causal.plan import AnswerPlan
from banister.decoding.causal.reader import Reader
from banister.decoding.causal.tree import Tree
from banister.decoding.constraint import AllOf
from banister.decoding.prompts import Prompter
from banister.decoding.result import Added, Settled, TextEvent
from banister.decoding.task import Task, Work, relay
from banister.engine.masks.token_sets import TokenSet
from banister.engine.vocabulary import Vocabulary


def opens_reasoning(prompter: Prompter, prompt: Sequence[int], marker: str) -> bool:
    """Whether the last thing in the prompt, blanks aside, is the opening `marker`."""
    tokens = list(prompt[-len(marker) - 8 :])
    if prompter.vocabulary.spell(tokens).rstrip().endswith(marker.encode()):
        return True
    while tokens and prompter.vocabulary.spell(tokens[-1:]).isspace():
        tokens.pop()
    special = bool(tokens) and prompter.vocabulary.tokens[tokens[-1]] is None
    return special and tokens[-1] == prompter.marker(marker)


def marker_tokens(prompter: Prompter, marker: str) -> list[int]:
    token = prompter.marker(marker)
    return prompter.encode_text(marker) if token is None else [token]


class _ReasoningCursor(Cursor):
    """Free text that ends with the marker, which may be a special token or several plain ones."""

    def __init__(
        self, inner: Cursor, vocabulary: Vocabulary, marker: bytes, special: int | None, tail: bytes
    ) -> None:
        self._inner = inner
        self._vocabulary = vocabulary
        self._marker = marker
        self._special = special
        self._tail = tail
        self.written, self.left, self.done = inner.written, inner.left, inner.done

    @property
    def key(self) -> Hashable:
        return self._inner.key

    def allowed(self) -> TokenSet:
        mask = self._inner.allowed()
        if self._special is not None:
            mask.add([self._special])
        return mask

    def step(self, token: int) -> Cursor | Refusal:
        inner = self._inner.step(END if token == self._special else token)
        if isinstance(inner, Refusal):
            return inner
        text = self._tail + self._vocabulary.spell(inner.written)
        _, found, beyond = text.partition(self._marker)
        if beyond.strip():  # The answer would start where no constraint sees it.
            return Refusal.INVALID
        tail = text[-len(self._marker) :]
        after = _ReasoningCursor(inner, self._vocabulary, self._marker, self._special, tail)
        after.done |= bool(found)
        return after

    def closing(self) -> list[int]:
        return self._inner.closing()


def reason(
    task: Task[Any],
    prompt: list[int],
    budget: int,
    prompter: Prompter,
    reader: Reader,
    rng: random.Random,
) -> Work[tuple[str, list[int]]]:
    """The reasoning, and the prompt for the answer: with the reasoning and its closing marker."""
    marker: str = task.options.reasoning_end
    plan = AnswerPlan(AllOf(), prompter, reader.contexts)
    plan.start(prompt, "", budget, healable=0)
    special = prompter.marker(marker)
    plan.root.cursor = _ReasoningCursor(
        plan.root.cursor, prompter.vocabulary, marker.encode(), special, b""
    )
    passes = (task.options.max_passes or 4 * budget + 4) // 2
    walk = Walk(Tree(plan, reader), task, rng, passes)
    held = ""

    def without_marker(event: TextEvent) -> list[TextEvent]:
        """Holds back text that may turn out to be the marker."""
        nonlocal held
        held += event.text if isinstance(event, Settled) else ""
        end = held.find(marker) if marker in held else max(0, len(held) - len(marker))
        final, held = held[:end], held[end:]
        return _report(final)

    yield from relay(walk.run(), without_marker)
    yield from _report(held.partition(marker)[0])
    text, closed, _ = plan.data(walk.path).decode().partition(marker)
    tokens = prompt + plan.written(walk.path)[0]
    return text, tokens if closed else tokens + marker_tokens(prompter, marker)


def _report(text: str) -> list[TextEvent]:
    return [Added(text, reasoning=True), Settled(text, reasoning=True)] if text else []
