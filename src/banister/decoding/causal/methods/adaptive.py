"""The default method: `LocalWalk`'s search, with respelling, and an eye on the input.

An unsure null gives way to a value that the input has. Guesses are known only when their object
closes. The path is then rewritten without them, while the model goes on from its own text.
"""

import math
from bisect import bisect_right
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from typing import Any

from banister.decoding.causal.methods.nulls import value_for_null
from banister.decoding.causal.methods.spelling.respelling import NoRoom, spelling_nodes
from banister.decoding.causal.methods.spelling.walk import RespellingWalk
from banister.decoding.causal.node import Node
from banister.decoding.causal.outcome import value_confidence
from banister.decoding.causal.plan import AnswerPlan
from banister.decoding.fields.guesses import Source, guesses_in, may_omit, weighed, without
from banister.decoding.fields.places import Container, spans
from banister.decoding.task import Work

# A value with a token under this share may be a guess, so a stream holds it back.
_DOUBT = math.log(0.95)
# A text of more bytes is streamed, which settles the guesses before it.
_LONG_TEXT = 128


class AdaptiveWalk(RespellingWalk):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._spell = self.plan.vocabulary.spell
        self._omits = (
            self.greedy
            and isinstance(self.plan, AnswerPlan)
            and not (self.task.options.keep_guesses or self.plan.given[0])
            and may_omit(self.plan.constraint.schema)
        )
        self._doubts: dict[Container, int] = {}
        """For some open objects, the depth before the first member that may be a guess."""
        self._judged: set[tuple[int, int]] = set()
        """Each object's start and last context. If a rule sends the walk back, its guesses stay."""

    @cached_property
    def _input(self) -> Source:
        prompt = self.task.source or self._respeller.prompt
        if self.plan.given[0]:  # The model has read the prefix too, which is part of the answer.
            prompt = self.task.source or self._spell(self.task.prompt).decode(errors="ignore")
        return Source(prompt, self.plan.constraint.schema)

    def _source(self) -> Source:
        """The input, which also mentions the valid spellings of what the model has copied."""
        while self._respeller.respellings:
            self._input.add_spelling(*self._respeller.respellings.pop())
        return self._input

    def confidence(self) -> dict[str, float]:
        own = super().confidence()
        is_record = len(own) > 1 and isinstance(self.plan, AnswerPlan)
        return weighed(self.plan.data(self.path), own, self._source()) if is_record else own

    def choose(self, node: Node) -> Work[int | None]:
        index = yield from super().choose(node)
        depth = len(self.path) - 1
        if index is not None and self._doubts_nulls():
            nodes = yield from value_for_null(self.tree, self.path, self.trail, index, self._source)
            if nodes:
                self.rewrite(depth + 1, nodes)
                return None
        return index

    def _doubts_nulls(self) -> bool:
        """Not late in the allowance, nor after a rule has refused a text: it may want the null."""
        return self._omits and 2 * self.passes < self.max_passes and self.tree.last_refused is None

    def unsettled_from(self) -> int:
        return min([super().unsettled_from(), *self._doubts.values()])

    def _advance(self) -> Work[None]:
        yield from super()._advance()
        if not self._omits:
            return
        depth = len(self.path) - 1
        self._doubts = {record: at for record, at in self._doubts.items() if at < depth}
        if depth and self._departure is None:
            self._note_doubt()
            while self._doubts and self._has_closed(record := max(self._doubts)):
                self._omit_guesses(record, self._doubts.pop(record))

    def _note_doubt(self) -> None:
        depth, (parent, node) = len(self.path) - 1, self.path[-2:]
        before, place = self.trail[depth - 1].place, self.trail[depth].place
        assert before and place
        if place.scalar > _LONG_TEXT:
            self._doubts.clear()
        elif (place := place if place.scalar else before).scalar and place.in_object:
            start = self.trail.depth_at(place.size - place.member, depth)
            if place.container and start >= self.anchor and node.share_of_edge(parent) < _DOUBT:
                self._doubts.setdefault(place.container, start)

    def _has_closed(self, record: Container) -> bool:
        place = self.trail[len(self.path) - 1].place
        inner = place and place.container
        while inner and inner.start > record.start:
            inner = inner.outer
        return not inner or inner.start != record.start

    def _omit_guesses(self, record: Container, held: int) -> None:
        path, trail, last = self.path, self.trail, self.path[-1]
        if (record.start, last.context) in self._judged or held < self.anchor:
            return
        self._judged.add((record.start, last.context))
        if any(node.cramped for node in path[held:]):  # These nodes tell where the text was cut.
            return
        # Offsets count from the object's brace. The held member may start in a token before it.
        first = min(held, trail.depth_at(record.start, len(path) - 1))
        starts = [spot.size - record.start for spot in trail[first : len(path)]]
        data = self._spell(token for node in path[first + 1 :] for token in node.cursor.written)
        head, data = data[: -starts[0]], data[-starts[0] :]
        end = next((span.end for span in spans(data) if not span.pointer), None)
        if end is None:  # The walk has gone back to before the object.
            return
        own, tail, fixed = data[:end], data[end:], (head + data)[: starts[held - first] + len(head)]

        def takes(text: bytes) -> bool:
            whole = head + text + tail
            if not (whole.startswith(fixed) and path[held].cursor.reads(whole[len(fixed) :])):
                return False
            return not last.cursor.done or self._accepts_with(record.start, own, text)

        confidence = value_confidence(self.plan, path[first:], starts, own)
        guesses = guesses_in(own, confidence, self._source())
        if (text := without(own, guesses, takes)) == own:
            return
        # Where null stands for a guess, it has the rest of the probability.
        shares = weighed(own, confidence, self._source())
        confidence |= {each: 1 - shares[each] for each in guesses if _is_null(text, each)}
        with suppress(NoRoom):
            if nodes := spelling_nodes(self.plan, path[held], (head + text + tail)[len(fixed) :]):
                sizes = (len(self._spell([node.token])) for node in nodes)
                _credit(nodes, [*accumulate(sizes, initial=starts[held - first])], text, confidence)
                nodes[-1].context, nodes[-1].cursor.done = last.context, last.cursor.done
                nodes[-1].cursor.left = min(nodes[-1].cursor.left, last.cursor.left)
                self.rewrite(held + 1, nodes)

    def _accepts_with(self, start: int, own: bytes, text: bytes) -> bool:
        """Whether a text that has ended with its last brace is valid with `text` for `own`."""
        data = self.plan.data(self.path)
        return self.plan.constraint.accepts(
            (data[:start] + text + data[start + len(own) :]).decode()
        )


def _is_null(text: bytes, pointer: str) -> bool:
    return any(at == pointer and text[start:end] == b"null" for at, start, end, _ in spans(text))


def _credit(nodes: list[Node], starts: list[int], text: bytes, shares: dict[str, float]) -> None:
    """Lets the node at which each value starts stand for that value's confidence."""
    for pointer, start, _, _ in spans(text):
        if start >= starts[0] and shares.get(pointer):
            nodes[bisect_right(starts, start) - 1].credit += math.log(shares[pointer])
