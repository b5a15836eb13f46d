"""Plans for filling holes from left to right."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from banister.decoding.budget import Refusal
from banister.decoding.causal.backend import EMPTY, Backend
from banister.decoding.causal.cursors import END, Cursor, HealingCursor, HoleCursor
from banister.decoding.causal.infill.fim import FimTokens
from banister.decoding.causal.infill.holes import Holes
from banister.decoding.causal.node import Node
from banister.decoding.causal.plan import Plan, whole_characters
from banister.decoding.causal.reader import LEAST_GIVEN, Reader
from banister.decoding.causal.rows import Listing, Row
from banister.decoding.constraint import AllOf
from banister.decoding.options import BadArgument
from banister.decoding.prompts import Prompter
from banister.decoding.sampling import NEVER, log_sum
from banister.decoding.task import Work
from banister.engine.masks.token_sets import TokenSet
from banister.errors import LimitExceeded

# A plain model that wants to end the text is done with the hole, though it foresaw no more text.
_ENDING = math.log(1e-4)


class InfillPlan(Plan):
    def __init__(
        self, constraint: AllOf, prompter: Prompter, reader: Reader, backend: Backend, holes: Holes
    ) -> None:
        super().__init__(constraint, prompter, reader.contexts)
        self.given = holes.fragments
        self.budget = holes.per_hole * (len(holes.fragments) - 1)
        self._reader = reader
        self._head, self._seen, self._editing = list(holes.head), holes.seen, holes.editing
        self._stops = holes.stops
        # In an editor, the fill up to each node.
        self._fills: dict[Node, bytes] = {}
        self._start = backend.start
        # How much of the given text the model can read and still write a whole fill.
        self._room = 1 << 60
        if backend.max_length is not None:
            self._room = backend.max_length - len(self._head) - holes.per_hole - 8
            if self._room < 8:
                raise LimitExceeded(
                    f"the model reads {backend.max_length} tokens, too few for the prompt, some "
                    f"given text and max_tokens={holes.per_hole}; lower max_tokens"
                )
        constraint.require_start(holes.fragments[0], "the text before the first hole")
        infillers = [
            grammar.infiller(self.vocabulary, list(holes.checked), holes.per_hole)
            for grammar in self.grammars
        ]
        self.root = Node(HoleCursor(infillers, self.vocabulary, holes.per_hole, holes.per_hole))

    def add_exits(self, node: Node, row: Row) -> None:
        """At an editor's limit, only the ways out of the hole stay open, if it can end there."""
        if self._editing is None or not (fill := self._fills.get(node)):
            return
        wanted = [token for token in node.tokens if token >= 0][:1]
        seconds = time.monotonic() - self._reader.prompt_read_at
        is_due = self._editing.is_due(fill, seconds, self._stops)
        if (is_due or self._oversteps(node, wanted)) and self._can_end(node):
            node.bounds = [NEVER if token >= 0 else 0.0 for token in node.tokens]
            node.add(Listing([], [], NEVER) if END in node.tokens else Listing([END], [0.0], NEVER))

    def enter(self, path: Sequence[Node], child: Node) -> Work[None]:
        if self._editing is not None:
            self._fills[child] = self._fill_after(path[-1], child.cursor.written)
        yield from super().enter(path, child)

    def step(self, node: Node, token: int) -> Cursor | Refusal:
        """Refuses a token after which the only known ending comments out the given code.

        The model may open a comment itself, if there is room to end it and then the hole.
        """
        before, after = node.cursor, node.cursor.step(token)
        if (
            isinstance(after, HoleCursor)
            and after.written
            and self.hides_code(after, after.closing())
            and not (self.hides_code(after, []) and after.left > len(before.closing()))
            and not self.hides_code(before, before.closing())
            and before.closing()[:1] != [token]
        ):
            return Refusal.TOO_LONG
        if isinstance(after, HoleCursor) and self._oversteps(node, after.written):
            return after if before.closing()[:1] == [token] else Refusal.INVALID
        return after

    def hides_code(self, cursor: Cursor, tokens: Sequence[int]) -> bool:
        """Whether the next fragment would start in a comment if the hole ended after `tokens`."""
        if not isinstance(cursor, HoleCursor):
            return False
        fragment = self.given[cursor.hole + 1].encode()
        blanks = fragment[: len(fragment) - len(fragment.lstrip())]
        matcher = cursor.matcher()
        matcher.advance_bytes(self.vocabulary.spell(tokens) + blanks)
        return blanks != fragment and matcher.in_comment()

    def _can_end(self, node: Node) -> bool:
        return not isinstance(node.cursor.step(END), Refusal)

    def _oversteps(self, node: Node, tokens: Sequence[int]) -> bool:
        if self._editing is None or not tokens:
            return False
        return self._editing.oversteps(self._fill_after(node, tokens))

    def _fill_after(self, node: Node, tokens: Sequence[int]) -> bytes:
        return self._fills.get(node, b"") + self.vocabulary.spell(tokens)


class FimPlan(InfillPlan):
    """Each hole has its own prompt: all before it as the prefix, the later fragments as suffix."""

    def start(self, fim: FimTokens) -> None:
        self._fim = fim
        # In an editor the line being typed opens the middle, so a keystroke changes only the
        # prompt's end. Elsewhere all the text before the hole is the prefix.
        text = self._seen[0]
        start = text.rfind("\n") + 1 if self._editing else len(text)
        if len(typed := self.prompter.encode_text(text[start:])) > self._room // 8:
            start, typed = len(text), []
        read, self.root.cursor = self._healed(typed, self.root.cursor, len(typed))
        self.root.context = self._context(text[:start], 0, typed[:read])

    def enter(self, path: Sequence[Node], child: Node) -> Work[None]:
        if child.cursor.hole == path[-1].cursor.hole or child.cursor.done:
            yield from super().enter(path, child)
        else:
            child.context = self._context(self.data([*path, child]).decode(), child.cursor.hole)

    def _context(self, text: str, hole: int, middle: Sequence[int] = ()) -> int:
        prefix = self.prompter.encode_text(self._fim.format.lead + text)
        suffix = self.prompter.encode_text("".join(self._seen[hole + 1 :]))
        room = self._room - len(middle)
        suffix = suffix[: max(room - len(prefix), room // 3)]
        prefix = prefix[-(room - len(suffix)) :]
        before, between, after = self._fim.markers
        prompt = [*self._head, before, *prefix, between, *suffix, after, *middle]
        return self.contexts.extend(EMPTY, prompt)


class _Exit(NamedTuple):
    """A way out of a hole: the fill's last tokens, and what the model reads from there on."""

    written: list[int]
    read: list[int]
    scored: list[int]


class PlainPlan(InfillPlan):
    """The model writes the whole text, and a hole ends where it writes the next fragment.

    Such an exit is an edge: `END` if the fragment starts a token, or `END - 1 - t` if token t holds
    both the end of the fill and the start of the fragment. Its weight is the probability of its
    first token, and its toll that of the fragment's next few.
    """

    def start(self, scored: int, heal: bool) -> None:
        self._scored = scored
        self._heal = heal
        self._room = max(8, self._room - scored - 8)
        self._encoded: dict[tuple[int, int], list[int]] = {}
        tokens = self._fragment(0)[-self._room :]
        read, self.root.cursor = self._healed(tokens, self.root.cursor, len(tokens) * heal)
        self.root.context = self.contexts.extend(EMPTY, self._head + tokens[:read] or self._start)

    def allowed(self, node: Node) -> TokenSet:
        mask = node.cursor.allowed()
        if not self._ends_text(node):
            mask.remove(self.vocabulary.end_tokens)
        return mask

    def add_exits(self, node: Node, row: Row) -> None:
        if not (self._ends_text(node) or isinstance(node.cursor, HealingCursor)):
            self._add_fragment_exits(node, row)
        super().add_exits(node, row)

    def _add_fragment_exits(self, node: Node, row: Row) -> None:
        first = self._fragment(node.cursor.hole + 1)[:1]
        ends = (logprob + _ENDING for logprob in row.logprobs(self.vocabulary.end_tokens))
        exits = [(END, log_sum([*row.logprobs(first), *ends, LEAST_GIVEN]) if first else 0.0)]
        for token, logprob in zip(node.tokens, node.logprobs, strict=True):
            if self._overlap(node, token):
                exits.append((END - 1 - token, logprob))
        for token, logprob in exits:
            if not isinstance(self.step(node, token), Refusal):
                # Ahead of the tokens, so that a tie goes to the exit.
                node.tokens.insert(0, token)
                node.logprobs.insert(0, logprob)
                node.bounds.insert(0, 0.0)
                # The same token as part of the fill would count that mass twice, if it were valid.
                twin = first[0] if token == END and first else END - 1 - token
                if twin in node.tokens[1:] and isinstance(node.cursor.step(twin), Refusal):
                    node.bounds[node.tokens.index(twin, 1)] = NEVER

    def step(self, node: Node, token: int) -> Cursor | Refusal:
        if token >= 0:
            return super().step(node, token)
        try:
            return node.cursor.follow([*self._exit(node, token).written, END])
        except BadArgument:  # The fill's share of the token cannot be spelled alone.
            return Refusal.INVALID

    def toll(self, node: Node, token: int) -> Work[float]:
        """The log-probability of the given text after an exit's first token."""
        scored = self._exit(node, token).scored
        return self._reader.score(self.contexts.extend(node.context, scored[:1]), scored[1:])

    def enter(self, path: Sequence[Node], child: Node) -> Work[None]:
        node = path[-1]
        if child.token >= 0:
            yield from super().enter(path, child)
            return
        child.toll = yield from self.toll(node, child.token)
        if child.cursor.done:
            return
        tokens = self._exit(node, child.token).read
        written, child.cursor.written = child.cursor.written, ()
        read, child.cursor = self._healed(tokens, child.cursor, self._healable(tokens))
        child.cursor.written = written
        child.context = self.contexts.extend(node.context, tokens[:read])
        if self.contexts.lengths[child.context] > len(self._head) + self._room:
            self.faithful = False
            recent = self.contexts.tokens(child.context, last=self._room * 3 // 4)
            child.context = self.contexts.extend(EMPTY, self._head + recent)

    def _exit(self, node: Node, token: int) -> _Exit:
        index = node.cursor.hole + 1
        written, read = [], self._fragment(index)
        if token != END:
            token = END - 1 - token
            overlap = self._overlap(node, token)
            written = self.prompter.cut(self.vocabulary.spell([token])[:-overlap])
            read = [token, *self._fragment(index, overlap)]
        if index == len(self.given) - 1:
            scored = [*read, *self.vocabulary.end_tokens[:1]]
        else:
            scored = read[: self._healed(read, node.cursor, self._healable(read))[0]]
        self.faithful &= len(scored) <= self._scored and bool(read)
        return _Exit(written, read, scored[: self._scored])

    def _healable(self, tokens: Sequence[int]) -> int:
        return max(0, len(tokens) - 1) * self._heal

    def _ends_text(self, node: Node) -> bool:
        """Whether the hole runs to the end, where the model's own end token closes it."""
        return node.cursor.hole == len(self.given) - 2 and not self.given[-1]

    def _overlap(self, node: Node, token: int) -> int:
        """How many of the token's last bytes, but not all, start the next fragment."""
        data = self.vocabulary.spell([token])
        fragment = self.given[node.cursor.hole + 1]
        for letters in range(min(len(data) - 1, len(fragment)), 0, -1):
            start = fragment[:letters].encode()
            if len(start) < len(data) and data.endswith(start):
                return len(start)
        return 0

    def _fragment(self, index: int, skip: int = 0) -> list[int]:
        """The tokens of a fragment, without its first `skip` bytes."""
        if (index, skip) not in self._encoded:
            text = whole_characters(self._seen[index].encode()[skip:])
            self._encoded[index, skip] = self.prompter.encode_text(text)
        return self._encoded[index, skip]
