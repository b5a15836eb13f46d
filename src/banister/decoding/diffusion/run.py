"""One draw, from a blank canvas to a valid text."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from banister.decoding.constraint import AllOf
from banister.decoding.diffusion.draft import Draft
from banister.decoding.diffusion.endings import Cut, Endings, find_cut
from banister.decoding.diffusion.lengths import narrow, rank_lengths
from banister.decoding.diffusion.loop import DenoisingLoop
from banister.decoding.diffusion.methods.adaptive import AdaptiveUnmasker
from banister.decoding.diffusion.methods.backtracking import Backtracker, Branch
from banister.decoding.diffusion.methods.guided import GuidedUnmasker
from banister.decoding.diffusion.methods.joint import JointSolver
from banister.decoding.diffusion.methods.members import DoubtfulMembers, confidence_of, source_of
from banister.decoding.diffusion.methods.published import (
    MAX_REFUSALS,
    ProposeAndReject,
    UnboundedCanvas,
)
from banister.decoding.diffusion.problem import Problem
from banister.decoding.fields.guesses import weighed
from banister.decoding.result import Result, cut_short
from banister.decoding.shortening import shorten
from banister.decoding.task import Work
from banister.engine.canvas.board import Slot
from banister.errors import CutShort, LimitExceeded, Unsatisfiable


@dataclass(frozen=True, kw_only=True)
class DiffusionResult(Result):
    refusals: int = 0
    """How many of the model's proposals did not fit."""
    forced: bool = False
    """The grammar, not the model, supplied some of the tokens."""


class Run:
    """Denoises a draft, and then goes back, shortens or closes it until all the rules hold."""

    def __init__(
        self,
        problem: Problem,
        seed: np.random.SeedSequence,
        joint_of: Callable[[Problem], JointSolver],
    ) -> None:
        # Refusals draw from a stream of their own, so the model's draws match a free run's.
        draws, self._repairs = map(np.random.default_rng, seed.spawn(2))
        self.loop = DenoisingLoop(problem, draws)
        self._joint_of = joint_of
        self._backtracks = 0
        self._begin(problem)

    def work(self) -> Work[DiffusionResult]:
        if any(self.problem.layout.borrows):
            # The canvas does not know that a borrowed space is owed, and may leave it no room.
            with suppress(Unsatisfiable):
                text = yield from self._write()
                if self.problem.layout.repays(self.draft.slots):
                    return self._result(text)
            self._begin(self.problem.unhealed)
        return self._result((yield from self._write()))

    def _begin(self, problem: Problem) -> None:
        self.problem = self.loop.problem = problem
        self.draft = problem.draft()
        joint = problem.options.method == "joint" and problem.grammar is not None
        self._joint = self._joint_of(problem) if joint else None
        layout = problem.layout
        plain = problem.options.method not in (None, "adaptive") or problem.grammar is None
        plain |= layout.infilling or layout.conventions.redraws
        kind = AdaptiveUnmasker if plain else GuidedUnmasker
        self._unmasker = kind(problem, self.draft, self._repairs, self._joint)
        self._lengths: list[list[int]] = []
        self._published_refusals = 0
        self._confidence: dict[str, float] = {}
        """Of the values as the model wrote them, where a rewrite has replaced their tokens."""
        self._hopeless: set[str] = set()
        self.loop.wishes.clear()

    def _write(self) -> Work[str]:
        problem, layout = self.problem, self.problem.layout
        if layout.infilling and layout.holes:
            self._lengths = yield from rank_lengths(self.loop)
            narrow(self.draft, self._lengths)
            self.loop.masks = max(1, len(self.draft.masks()))
        if problem.options.method in ("reject", "splice") and problem.grammar is not None:
            yield from self._propose_and_reject(UnboundedCanvas(problem.grammar, layout))
        else:
            yield from self.loop.denoise(self._unmasker, layout.conventions.redraws)
        if isinstance(self._unmasker, GuidedUnmasker) and problem.is_json:
            self._leave_out(self._unmasker.doubts)
        text = yield from self._make_valid()
        return (yield from self._spare_given_code(text)) if layout.infilling else text

    def _leave_out(self, doubts: DoubtfulMembers) -> None:
        # A text that was cut stays as it is, so that the result can say where.
        if not self.problem.text_of(self.draft) or self._cut():
            return
        before = confidence_of(self.draft)
        if doubts.leave_out():
            self._confidence = before
            self.loop.wishes.clear()
            self._unmasker.exhaustive = False

    def _cut(self) -> Cut | None:
        return find_cut(self.problem, self.draft, self.loop.wishes)

    def _judged(self) -> str | None:
        """The draft's text if it is valid. Users' functions see only what the model wrote."""
        task = self.problem.task
        if not task.may_close and self.problem.text_of(self.draft) is not None:
            if (cut := self._cut()) and cut.made_up:
                raise CutShort(
                    f"the model finished no valid text {self._limit()}, or pass allow_cut=True to "
                    "let the check judge a text that the grammar has closed"
                )
            if cut and task.constraint.has_validators:
                raise cut_short(cut.fields)
        return self.problem.valid_text(self.draft)

    def _limit(self) -> str:
        within, option = "within max_tokens", "max_tokens"
        if self.problem.task.out_of_time():
            within, option = "within the timeout", "timeout"
        elif self.loop.is_spent():
            within, option = f"in {self.loop.max_passes} passes", "max_passes"
        return f"{within}{self.problem.last_refusal()}: raise {option}"

    def _propose_and_reject(self, unbounded: UnboundedCanvas) -> Work[None]:
        exact = self.draft
        self.draft = loose = Draft(self.problem.layout, unbounded)
        loose.place(exact.drawn())
        loop = ProposeAndReject(loose, self._repairs)
        yield from self.loop.denoise(loop, self.problem.layout.conventions.redraws)
        self.draft, self._published_refusals = exact, loop.refusals
        valid = self.problem.text_of(loose) is not None
        if not valid and self.problem.options.method == "reject":
            raise LimitExceeded(
                f'method="reject" stopped with no valid text, after {loop.refusals} of at most '
                f"{MAX_REFUSALS} refusals: use the default method, which always finishes"
            )
        # The splice has to fit the canvas too, so it drops the tokens that leave it no room.
        exact.place_most(loose.drawn())
        if not valid:
            self._finish_by_grammar()

    def _make_valid(self) -> Work[str]:
        problem, draft = self.problem, self.draft
        backtracker = Backtracker(self._repairs, problem.options.temperature == 0)
        while (text := self._judged()) is None:
            searches = problem.has_rules or (problem.has_late_rule and not draft.checks_late)
            if self.loop.is_spent() or not searches:
                return self._close()
            if not self._heed_late_rule():
                if self._ran_out_of_slots() and (text := self._shorten()) is not None:
                    return text
                yield from self._go_back(backtracker)
            self._backtracks += 1
            yield from self.loop.denoise(self._unmasker)
        return text

    def _heed_late_rule(self) -> bool:
        """At the first dead end under a late rule, goes back to where a valid filling is known."""
        draft, trial = self.draft, self.draft.fork()
        if not self.problem.has_late_rule or draft.checks_late or not draft.is_open():
            return False
        if self._unmasker.in_order or trial.remask_for_late_rule() is None:
            return False
        draft.adopt(trial)
        draft.checks_late, self._unmasker.exhaustive = True, False
        return True

    def _go_back(self, backtracker: Backtracker) -> Work[None]:
        """Moves to an untried branch and takes its first token, unless time or passes run out."""
        draft = self.draft
        backtracker.reject(draft)
        blamed = self.problem.blamed_position(draft)
        # A dead end may be down to tokens after it, or to the lengths of the holes.
        rest = draft.slots[draft.frontier() :]
        self._unmasker.exhaustive &= not any(isinstance(slot, int) for slot in rest)
        while not self.loop.is_spent():
            branch = backtracker.take(blamed)
            if branch is None:
                if self._unmasker.exhaustive:
                    why = self.problem.last_refusal()
                    raise Unsatisfiable(f"no text within max_tokens satisfies the constraint{why}")
                raise LimitExceeded(f"the search found no valid text {self._limit()}")
            if (yield from self._enter(branch)):
                return

    def _enter(self, branch: Branch) -> Work[bool]:
        draft = self.draft
        draft.adopt(self.problem.draft())
        if not draft.place(branch.path[: branch.depth]):
            self._unmasker.exhaustive &= not draft.undecided
            return False
        if self._lengths:
            narrow(draft, self._lengths, start=branch.position + 1)
        prediction = yield from self.loop.predict(draft, [branch.position])
        draft.pinned = branch.position + 1
        return self._unmasker.fill_first(prediction, branch.barred)

    def _ran_out_of_slots(self) -> bool:
        """Whether the fault is only the canvas's end, which a user's rule cannot foresee."""
        problem, draft = self.problem, self.draft
        if problem.layout.infilling:
            return False
        if draft.frontier() < len(draft.slots) - 1 or set(draft.slots) & problem.layout.kinds.ends:
            return False
        return problem.prefix_rules.mends or problem.blamed_position(draft) is None

    def _shorten(self) -> str | None:
        problem, draft = self.problem, self.draft
        if not problem.task.may_close or problem.prefix_rules == AllOf():
            return None
        endings = Endings(problem, draft)
        closed = shorten(endings, endings.length, problem.task.constraint, self._hopeless)
        if closed is None:
            return None
        draft.adopt(closed)
        return problem.valid_text(draft)

    def _close(self) -> str:
        """Ends the text without the model."""
        problem, draft = self.problem, self.draft
        if draft.canvas is not None:
            self._finish_by_grammar()
        while draft.is_open():
            draft.supply([(draft.frontier(), problem.layout.kinds.vocabulary.end_tokens[0])])
        if (text := self._judged()) is not None or (text := self._shorten()) is not None:
            return text
        raise LimitExceeded(f"no text passed the constraint {self._limit()}")

    def _finish_by_grammar(self) -> None:
        draft = self.draft
        draft.pinned = draft.settled
        witness = draft.remask_for_late_rule()
        # With nothing left to take back, a second search raises what stopped the first.
        assert draft.canvas is not None
        if witness is None and (witness := draft.canvas.finish()) is None:
            raise Unsatisfiable("no valid text fits in max_tokens")
        draft.checks_late = False
        pairs = enumerate(zip(self.problem.layout.packed(witness), draft.slots, strict=True))
        draft.supply((at, new) for at, (new, old) in pairs if isinstance(new, int) and new != old)

    def _spare_given_code(self, text: str) -> Work[str]:
        """Fills again from a hole whose comment has swallowed given code, if another fill exists.

        The model tries at its own lengths, and then with the room that the grammar's fills need.
        """
        draft, layout = self.draft, self.problem.layout
        if (hole := self._swallowing()) is None:
            return text
        first, later = draft.fork(), range(layout.holes[hole].start, len(draft.slots))
        self._unmasker.in_order = self._unmasker.bars_comments = True
        draft.pinned, draft.checks_late = 0, False
        spare = self._filled_by_grammar(hole)
        for slots, by_model in (first.slots, True), (spare, True), (spare, False):
            self._backtracks += 1
            draft.clear(later)
            if by_model:
                narrow(draft, [[len(fill)] for fill in layout.fills(slots)], later.start)
                yield from self.loop.denoise(self._unmasker)
            else:
                draft.supply((at, token) for at in later if isinstance(token := slots[at], int))
            if self._swallowing() is None and (second := self._judged()) is not None:
                return second
        draft.adopt(first)
        return text

    def _filled_by_grammar(self, start: int) -> list[Slot]:
        """The draft's slots, with the grammar's own fills from the hole `start` on."""
        layout, slots = self.problem.layout, list(self.draft.slots)
        vocabulary, holes = layout.kinds.vocabulary, layout.holes[start:]
        fragments = [layout.start(slots, holes[0].start), *layout.fragments[start + 1 :]]
        assert self.problem.grammar is not None
        with suppress(LimitExceeded, Unsatisfiable):
            infiller = self.problem.grammar.infiller(vocabulary, fragments, layout.length)
            for hole in holes:
                tokens = infiller.closing()
                if not (all(map(infiller.advance, tokens)) and infiller.close()):
                    break
                ends = vocabulary.end_tokens[:1] * (len(hole) - len(tokens))
                slots[hole.start : hole.stop] = [*tokens, *ends]
        return slots

    def _swallowing(self) -> int | None:
        layout = self.problem.layout
        if self.problem.grammar is None or self.draft.is_open():
            return None
        fills = [layout.kinds.vocabulary.join(each) for each in layout.fills(self.draft.slots)]
        return min(self.problem.start.hiding_holes(fills, layout.given[1:]), default=None)

    def _result(self, text: str) -> DiffusionResult:
        problem, layout, unmasker = self.problem, self.problem.layout, self._unmasker
        fills, cut = layout.fills(self.draft.slots), self._cut()
        fields = cut.fields if cut else []
        confidence = confidence_of(self.draft) if problem.is_json else {}
        confidence = {at: self._confidence.get(at, own) for at, own in confidence.items()}
        if len(confidence) > 1 and isinstance(unmasker, GuidedUnmasker):
            confidence = weighed(text.encode(), confidence, source_of(problem))
        return DiffusionResult(
            text=text,
            tokens=[token for fill in fills for token in fill],
            parsed=problem.task.parse(text, fields),
            passes=self.loop.passes,
            backtracks=self._backtracks + unmasker.remaskings,
            exact=self._is_exact() and not (cut and cut.made_up),
            shortened=cut is not None,
            cut=fields,
            confidence=confidence,
            fills=layout.texts(fills, final=True) if layout.infilling else [],
            prompt_tokens=len(problem.task.prompt),
            refusals=len(unmasker.refused) + self._published_refusals,
            forced=cut is not None and cut.made_up,
        )

    def _is_exact(self) -> bool:
        """Whether one sampled joint step was planned and taken. Draws that happen to need only one
        step, or to beat a timeout, are no fair sample."""
        options, layout = self.problem.options, self.problem.layout
        if self._joint is None or self._joint.pruned or self._unmasker.refused or layout.infilling:
            return False
        one_step = (options.steps == 1 or layout.length == 1) and self.loop.passes == 1
        return one_step and options.temperature > 0 and options.timeout is None
