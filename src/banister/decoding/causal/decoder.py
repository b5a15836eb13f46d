"""The left-to-right decoder: from a task to a plan, a tree and a walk, and on to a result."""

import random
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from banister.decoding.causal.backend import EMPTY, Backend, Contexts, Query
from banister.decoding.causal.infill.cutting import (
    SCORED_TOKENS,
    SMALL_VOCABULARY,
    CuttingWalk,
    EditorWalk,
)
from banister.decoding.causal.infill.editing import Editing
from banister.decoding.causal.infill.fim import find_format
from banister.decoding.causal.infill.holes import Holes
from banister.decoding.causal.infill.plans import FimPlan, PlainPlan
from banister.decoding.causal.methods.adaptive import AdaptiveWalk
from banister.decoding.causal.methods.adaptrack import AdapTrackWalk
from banister.decoding.causal.methods.exact import ExactWalk
from banister.decoding.causal.methods.mask import PASSES_PER_TOKEN, USUAL_TOKENS, Walk
from banister.decoding.causal.methods.mending import UNDER_RULES
from banister.decoding.causal.outcome import cut_at, valid_mass
from banister.decoding.causal.pieces import CausalWriter, EmbeddedPlan, MarkupPlan
from banister.decoding.causal.plan import AnswerPlan
from banister.decoding.causal.reader import OutOfPasses, Reader
from banister.decoding.causal.rows import Row
from banister.decoding.causal.tree import Tree
from banister.decoding.constraint import AllOf
from banister.decoding.fields.places import cut_fields
from banister.decoding.options import BadArgument, Options
from banister.decoding.prompts import Prompter
from banister.decoding.ranking import Tokens, score_answers
from banister.decoding.result import Done, Event, Result, Settled
from banister.decoding.sampling import log_sum
from banister.decoding.stops import cut_at_stops
from banister.decoding.task import UNLIMITED, Overrun, Steps, Task, Work, Writer, relay
from banister.errors import LimitExceeded, Unsatisfiable

METHODS: dict[str, type[Walk]] = {
    "adaptive": AdaptiveWalk,
    "exact": ExactWalk,
    "adaptrack": AdapTrackWalk,
    "mask": Walk,
}
# The budget of an answer by a model that states no context length.
_ANSWER_TOKENS = 1 << 15
_HOLE_TOKENS = 64
_RANK_PASSES = 20_000
_SCORED_IN_FULL = 64


@dataclass(frozen=True, kw_only=True)
class CausalOptions(Options):
    METHODS: ClassVar[tuple[str, ...]] = tuple(METHODS)

    max_backtrack: int | None = None
    lazy_mass: float | None = None
    lookahead: bool = True
    heal: bool | None = None
    editing: Editing | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_count("max_backtrack", least=0)
        self.require_number("lazy_mass", least=0, most=1)
        if not isinstance(self.editing, Editing | None):
            raise BadArgument(f"editing must be an Editing, not {type(self.editing).__name__}")
        if self.max_backtrack is not None and self.method != "adaptrack":
            raise BadArgument('max_backtrack goes with method="adaptrack"')
        if self.lazy_mass is not None and self.method == "exact":
            raise BadArgument('lazy_mass drops valid tokens, so method="exact" cannot take it')

    def passes_for(self, tokens: int) -> int:
        """`max_passes`, or its default for a budget of `tokens`."""
        searches = self.method in ("exact", "adaptrack")
        usual = PASSES_PER_TOKEN * min(tokens, self.max_tokens or USUAL_TOKENS)
        return self.max_passes or usual + (8192 if searches else 2304)


class CausalDecoder:
    options_type: type[Options] = CausalOptions

    def __init__(self, backend: Backend, prompter: Prompter) -> None:
        self.backend = backend
        self.prompter = prompter
        self.vocabulary = prompter.vocabulary
        self.fim = find_format(prompter)
        self._ended: deque[Contexts] = deque()
        self._using_backend = threading.Lock()

    def forward(self, queries: Sequence[Query]) -> list[list[Row]]:
        for query in queries:
            self._room(max(query.contexts.lengths[context] for context in query.wanted))
        try:
            with self._using_backend:
                return self.backend.rows(self.backend.trimmed(queries))
        finally:
            self._release_ended()

    def decode(self, task: Task[CausalOptions]) -> Steps:
        with self._reading(task) as reader:
            yield from self._decode(task, reader)

    @contextmanager
    def writer(self, task: Task[CausalOptions]) -> Iterator[Writer]:
        with self._reading(task) as reader:
            yield CausalWriter(
                partial(self._decode, reader=reader), reader, self.backend.max_length
            )

    def _decode(self, task: Task[CausalOptions], reader: Reader) -> Steps:
        rng = random.Random(None if task.options.seed is None else int(task.options.seed))
        if task.options.editing and len(task.fragments or ()) != 2:
            raise BadArgument("editing goes with infill and one hole")
        if task.fragments is None:
            yield from self._answer(task, reader, rng)
        elif len(task.fragments) > 1:
            yield from self._fill(task, task.fragments, reader, rng)
        elif task.constraint.accepts(text := task.fragments[0]):
            result = Result(text=text, tokens=[], parsed=task.parse(text))
            yield from [Done(result)] * task.draws
        else:
            raise Unsatisfiable("the text has no hole and is not valid")

    def score(self, task: Task[CausalOptions], answers: Sequence[str]) -> Work[list[float]]:
        prompter = self._prompter(task.options)
        tokens, healable = self._given(task, prompter)
        read = len(tokens) - prompter.unfinished(tokens[len(tokens) - healable :])
        pending = prompter.vocabulary.spell(tokens[read:])
        self._room(read + max(len(prompter.encode_text(answer)) for answer in answers) + 3)
        with self._reading(task) as reader:
            reader.limit = task.options.max_passes or _RANK_PASSES
            reader.open(prompt := reader.contexts.extend(EMPTY, tokens[:read]))
            score = partial(_score, reader, prompter, prompt)
            texts = [pending + answer.encode() for answer in answers]
            try:
                return (yield from score_answers(texts, prompter, score))
            except OutOfPasses:
                raise LimitExceeded(f"ranking needs more than max_passes={reader.limit}") from None

    def _answer(self, task: Task[CausalOptions], reader: Reader, rng: random.Random) -> Steps:
        tree = self._answer_tree(task, reader)
        for _ in range(task.draws):
            passes = reader.passes
            walk = self._walk(tree, task, rng, task.options.prefix)
            yield from walk.run()
            if isinstance(tree.plan, EmbeddedPlan):
                yield Overrun(tree.plan.overrun(walk.path))
            yield Done(_result(walk, task, reader.passes - passes))

    def _answer_tree(self, task: Task[CausalOptions], reader: Reader) -> Tree:
        options, prompter = task.options, self._prompter(task.options)
        tokens, healable = self._given(task, prompter)
        room = self._room(len(tokens))
        # Healed text may come back in more tokens than it had, which needs room to spare.
        spare = 32 * bool(healable)
        usable = max(room - spare, room // 2) if self.backend.max_length else _ANSWER_TOKENS
        wanted = options.budget(usable)
        healable *= room >= wanted + spare or options.heal is True
        parts = task.constraint, prompter, reader.contexts
        plan: AnswerPlan
        if options.stops:
            plan = MarkupPlan(*parts, options.stops, task.spelled)
        else:
            plan = EmbeddedPlan(*parts) if task.embedded else AnswerPlan(*parts)
        # The error for a budget that is too small names what set it.
        limit = "max_tokens" if wanted == options.max_tokens else "token_limit"
        if wanted > room or wanted not in (options.max_tokens, options.token_limit):
            limit = "room in the context after the prompt"
        plan.start(tokens, options.prefix, min(wanted, room), healable, limit)
        return Tree(plan, reader, options.lazy_mass, options.allow_cut)

    def _given(self, task: Task[CausalOptions], prompter: Prompter) -> tuple[list[int], int]:
        """The prompt with the prefix, and how many of its last tokens may be written again."""
        options = task.options
        prefix = prompter.encode_text(options.prefix) if options.prefix else []
        tokens = task.prompt + prefix
        healable = len(tokens) if task.open_ended else len(prefix)
        if self.backend.start:  # Such a model needs one token to read.
            tokens = tokens or list(self.backend.start)
            healable = min(healable, len(tokens) - 1)
        last = prompter.vocabulary.spell(tokens[-1:])[-1:]
        mid_word = last.isalnum() or last in (b" ", b"_") or not last.isascii()
        return tokens, healable * (mid_word if options.heal is None else options.heal)

    def _fill(
        self,
        task: Task[CausalOptions],
        fragments: Sequence[str],
        reader: Reader,
        rng: random.Random,
    ) -> Steps:
        options, head = task.options, task.prompt or self.prompter.encode("", raw=True)
        holes = Holes(
            fragments, options.budget(_HOLE_TOKENS), head, fragments, fragments, options.stops
        )
        if not options.editing:
            return self._fill_holes(holes, reader, rng, task)
        holes, constraint = holes.at_cursor(
            options.editing, task.constraint, self.prompter, self.backend.max_length
        )
        # The whole text may be broken elsewhere, so only here is it known where a fill may stop.
        fill = partial(self._fill_holes, holes, reader, rng)
        return cut_at_stops(
            fill, replace(task, constraint=constraint), self.vocabulary, holes.checked
        )

    def _fill_holes(
        self, holes: Holes, reader: Reader, rng: random.Random, task: Task[CausalOptions]
    ) -> Steps:
        tree = self._infill_tree(task, holes, reader)
        for _ in range(task.draws):
            passes = reader.passes
            walk = None
            if isinstance(tree.plan, PlainPlan) and task.options.temperature == 0:
                walk = yield from self._free_fill(task, holes, reader, rng)
            if walk is None:
                walk = self._walk(tree, task, rng)
                walk.max_passes -= reader.passes - passes
                yield from walk.run()
            yield Done(_result(walk, task, reader.passes - passes))

    def _free_fill(
        self, task: Task[CausalOptions], holes: Holes, reader: Reader, rng: random.Random
    ) -> Work[Walk | None]:
        """The unconstrained fill, if it is valid.

        A plain model's holes are cut with hindsight, so text that a constraint changes beyond the
        cut could move it. The rows stay cached for the constrained walk. A stream shows it, but
        settles none of it until it is known to be valid.
        """
        if task.constraint == AllOf():
            return None
        free = replace(task, constraint=AllOf())
        walk = self._walk(self._infill_tree(free, holes, reader), free, rng)
        settled: list[Event] = []

        def unsettled(event: Event) -> list[Event]:
            if not isinstance(event, Settled):
                return [event]
            settled.append(event)
            return []

        with suppress(Unsatisfiable, LimitExceeded):
            yield from relay(walk.run(), unsettled)
        if walk.path[-1].cursor.done:
            fills = [walk.plan.vocabulary.spell(each) for each in walk.plan.written(walk.path)]
            if task.constraint.accepts(holes.checked_text(fills)):
                yield from settled
                return walk
        if task.streams:
            yield from walk.transcript.update(walk.path[:1], 0)
        return None

    def _infill_tree(self, task: Task[CausalOptions], holes: Holes, reader: Reader) -> Tree:
        options = task.options
        plan: FimPlan | PlainPlan
        if self.fim is None:
            plan = PlainPlan(task.constraint, self._prompter(options), reader, self.backend, holes)
            scored = SCORED_TOKENS if self._cuts(options) else _SCORED_IN_FULL
            plan.start(scored, heal=options.heal is not False)
        else:
            prompter = self._with_ends((*options.end_tokens, *self.fim.enders, *self.fim.markers))
            plan = FimPlan(task.constraint, prompter, reader, self.backend, holes)
            plan.start(self.fim)
        return Tree(plan, reader, options.lazy_mass, options.allow_cut)

    def _cuts(self, options: CausalOptions) -> bool:
        """Whether a plain model's holes are cut with hindsight rather than by rejection."""
        if options.method in (None, "adaptive"):
            return len(self.vocabulary) > SMALL_VOCABULARY or options.editing is not None
        return options.method == "mask"

    def _walk(
        self, tree: Tree, task: Task[CausalOptions], rng: random.Random, lead: str = ""
    ) -> Walk:
        options = task.options
        kind = METHODS[options.method or "adaptive"]
        if tree.plan.constraint.rules:
            kind = UNDER_RULES.get(kind, kind)
        if isinstance(tree.plan, PlainPlan) and self._cuts(options):
            kind = EditorWalk if options.editing else CuttingWalk
        return kind(tree, task, rng, options.passes_for(tree.plan.budget), lead)

    @contextmanager
    def _reading(self, task: Task[CausalOptions]) -> Iterator[Reader]:
        reader = Reader(self.backend, self.vocabulary, task)
        try:
            yield reader
        finally:
            self.release(reader.contexts)

    def release(self, contexts: Contexts) -> None:
        self._ended.append(contexts)
        self._release_ended()

    def _release_ended(self) -> None:
        """A call may end on any thread. If a pass is running, that does this afterwards."""
        # Only `with` leaves a lock whatever interrupts it, so the lock is looked at first.
        while self._ended and not self._using_backend.locked():
            with self._using_backend:
                while self._ended:
                    self.backend.release(self._ended.popleft())

    def _prompter(self, options: CausalOptions) -> Prompter:
        return self._with_ends(options.end_tokens)

    def _with_ends(self, ends: Sequence[int]) -> Prompter:
        return self.prompter.over(self.vocabulary.with_ends(ends))

    def _room(self, used: int) -> int:
        """How many more tokens the model can read."""
        most = self.backend.max_length
        if most is not None and used > most:
            raise LimitExceeded(
                f"the prompt takes {used} tokens and the model reads at most {most}; shorten it"
            )
        return UNLIMITED if most is None else most - used


def _score(
    reader: Reader,
    prompter: Prompter,
    prompt: int,
    asked: list[tuple[Tokens, list[int]]],
) -> Work[list[list[float]]]:
    contexts = [reader.contexts.extend(prompt, start) for start, _ in asked]
    ends, scores = prompter.vocabulary.end_tokens, []
    for context, (_, tokens) in zip(contexts, asked, strict=True):
        reader.expect(context, tokens)
    for index, (_, tokens) in enumerate(asked):
        reader.require_time()
        row = yield from reader.row(contexts[index], contexts[index : index + reader.width].copy)
        scores.append([*row.logprobs(tokens), log_sum(row.logprobs(ends)) if ends else 0.0])
    return scores


def _result(walk: Walk, task: Task[CausalOptions], passes: int) -> Result:
    plan, path = walk.plan, walk.path
    text, holes = plan.data(path).decode(), plan.written(path)
    fills = [plan.vocabulary.spell(hole).decode() for hole in holes] if task.fragments else []
    offset = cut_at(plan, path)
    shortened = offset is not None or (
        walk.shortened and not (plan.is_json and walk.path[-1].is_forced)
    )
    # A limit that stops some draws leaves the others biased toward what is quick to write.
    options = task.options
    limited = options.timeout is not None or (
        options.method != "exact"
        and walk.max_passes <= 2 * plan.budget
        and bool(options.max_passes)
    )
    cut = cut_fields(text.encode(), offset or 0) if shortened and plan.is_json else []
    return Result(
        text=text,
        tokens=[token for hole in holes for token in hole],
        parsed=task.parse(text, cut),
        passes=passes,
        backtracks=walk.transcript.backtracks,
        exact=walk.exact and walk.tree.complete and plan.faithful and not limited,
        shortened=shortened,
        cut=cut,
        fills=fills,
        confidence=walk.confidence(),
        valid_mass=valid_mass(path) if walk.valid_mass is None else walk.valid_mass,
        logprobs=[each for node in path for each in node.reported or ()],
        prompt_tokens=plan.contexts.lengths[plan.root.context]
        if task.fragments
        else len(task.prompt),
        cached_tokens=plan.contexts.reused,
        prompt_seconds=walk.tree.reader.prompt_read_at - walk.tree.reader.started,
    )
