"""One draw, from a blank canvas to a valid text."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from banister.decoding.comments import first_swallowing
from banister.decoding.constraint import AllOf
from banister.decoding.diffusion.draft import Draft
from banister.decoding.diffusion.endings import Endings
from banister.decoding.diffusion.lengths import narrow, rank_lengths
from banister.decoding.diffusion.logits import Draw
from banister.decoding.diffusion.loop import DenoisingLoop
from banister.decoding.diffusion.methods.adaptive import AdaptiveUnmasker
from banister.decoding.diffusion.methods.backtracking import Backtracker, Branch
from banister.decoding.diffusion.methods.joint import JointSolver
from banister.decoding.diffusion.methods.published import (
    MAX_REFUSALS,
    ProposeAndReject,
    UnboundedCanvas,
)
from banister.decoding.diffusion.problem import Problem
from banister.decoding.result import Result
from banister.decoding.shortening import shorten
from banister.decoding.task import Work
from banister.errors import LimitExceeded, Unsatisfiable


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
        self._unmasker = AdaptiveUnmasker(problem, self.draft, self._repairs, self._joint)
        self._lengths: list[list[int]] = []
        self._published_refusals = 0
        self._hopeless: set[str] = set()
        self._cut_short = False

    def _write(self) -> Work[str]:
        problem, layout, as_wished = self.problem, self.problem.layout, True
        if layout.infilling and layout.holes:
            self._lengths = yield from rank_lengths(self.loop)
            as_wished = narrow(self.draft, self._lengths)
            self.loop.masks = max(1, len(self.draft.masks()))
        if problem.options.method in ("reject", "splice") and problem.grammar is not None:
            yield from self._propose_and_reject(UnboundedCanvas(problem.grammar, layout))
        else:
            yield from self.loop.denoise(self._unmasker, layout.conventions.redraws)
        text = yield from self._make_valid()
        if layout.infilling and (self._unmasker.refused or self._backtracks or not as_wished):
            text = yield from self._spare_given_code(text)
        return text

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
        while (text := problem.valid_text(draft)) is None:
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
                    raise Unsatisfiable("no text within max_tokens satisfies the constraint")
                raise LimitExceeded("the search for a valid text gave up: raise max_tokens")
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
        if problem.layout.infilling or problem.prefix_rules == AllOf():
            return False
        if draft.frontier() < len(draft.slots) - 1 or set(draft.slots) & problem.layout.kinds.ends:
            return False
        return problem.prefix_rules.mends or problem.blamed_position(draft) is None

    def _shorten(self) -> str | None:
        problem, draft = self.problem, self.draft
        endings = Endings(problem, draft)
        closed = shorten(endings, endings.length, problem.task.constraint, self._hopeless)
        if closed is None:
            return None
        draft.adopt(closed)
        self._cut_short = True
        return problem.valid_text(draft)

    def _close(self) -> str:
        """Ends the text without the model."""
        problem, draft = self.problem, self.draft
        self._cut_short = True
        if draft.canvas is not None:
            self._finish_by_grammar()
        while draft.is_open():
            draft.place([Draw(draft.frontier(), problem.layout.kinds.vocabulary.end_tokens[0], 1)])
        if (text := problem.valid_text(draft)) is not None:
            return text
        if problem.prefix_rules != AllOf() and (text := self._shorten()) is not None:
            return text
        if problem.task.out_of_time():
            raise LimitExceeded("no text passed the constraint within the timeout: raise timeout")
        raise LimitExceeded(
            f"no text passed the constraint in {self.loop.max_passes} passes: raise max_passes"
        )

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
        draft.place(
            [Draw(at, new, 1.0) for at, (new, old) in pairs if isinstance(new, int) and new != old]
        )
        self._unmasker.forced = True

    def _spare_given_code(self, text: str) -> Work[str]:
        """Fills again, with no comments, from a hole whose comment has swallowed given code."""
        problem, draft, layout = self.problem, self.draft, self.problem.layout
        if problem.grammar is None or self.loop.is_spent():
            return text
        fills = [layout.kinds.vocabulary.spell(each) for each in layout.fills(draft.slots)]
        hole = first_swallowing(problem.start, fills, layout.given[1:])
        if hole is None:
            return text
        first = draft.fork()
        draft.clear_text(layout.holes[hole].start)
        self._unmasker.in_order = self._unmasker.bars_comments = True
        self._backtracks += 1
        yield from self.loop.denoise(self._unmasker)
        if (second := problem.valid_text(draft)) is not None:
            return second
        draft.adopt(first)
        return text

    def _result(self, text: str) -> DiffusionResult:
        problem, layout, unmasker = self.problem, self.problem.layout, self._unmasker
        fills = layout.fills(self.draft.slots)
        full = any(len(fill) == layout.length for fill in fills)
        shortened = unmasker.forced or self._cut_short or (full and unmasker.cramped)
        joint = (
            self._joint is not None and not self._joint.pruned and problem.options.temperature > 0
        )
        return DiffusionResult(
            text=text,
            tokens=[token for fill in fills for token in fill],
            value=problem.task.constraint.value_of(text),
            passes=self.loop.passes,
            backtracks=self._backtracks + unmasker.remaskings,
            exact=joint and self.loop.passes == 1 and not (unmasker.refused or shortened),
            shortened=shortened,
            fills=layout.texts(fills, final=True) if layout.infilling else [],
            prompt_tokens=len(problem.task.prompt),
            refusals=len(unmasker.refused) + self._published_refusals,
            forced=unmasker.forced,
        )
