"""One draw, from a blank canvas to a valid text."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from banister.decoding.comments import first_swallowing
from banister.decoding.diffusion.board import Board
from banister.decoding.diffusion.denoiser import Passes
from banister.decoding.diffusion.job import Job
from banister.decoding.diffusion.lengths import LengthSearch, narrow
from banister.decoding.diffusion.methods.backtracking import Backtracker, Branch
from banister.decoding.diffusion.methods.joint import Joint
from banister.decoding.diffusion.methods.published import (
    MAX_REFUSALS,
    ProposeAndReject,
    UnboundedCanvas,
)
from banister.decoding.diffusion.methods.steering import Steering
from banister.decoding.diffusion.rows import Draw
from banister.decoding.diffusion.stepper import Stepper
from banister.decoding.result import Result
from banister.errors import LimitExceeded, Unsatisfiable


@dataclass(frozen=True, kw_only=True)
class DiffusionResult(Result):
    refusals: int = 0
    """How many of the model's proposals did not fit."""
    forced: bool = False
    """The grammar, not the model, supplied some of the tokens."""


class Run:
    def __init__(
        self, job: Job, seed: np.random.SeedSequence, joint_of: Callable[[Job], Joint]
    ) -> None:
        # Refusals draw from a stream of their own, so the model's draws match a free run's.
        draws, self._repairs = map(np.random.default_rng, seed.spawn(2))
        self.stepper = Stepper(job, draws)
        self._joint_of = joint_of
        self._backtracks = 0
        self._begin(job)

    def work(self) -> Passes[DiffusionResult]:
        if any(self.job.layout.borrows):
            # The canvas does not know that a borrowed space is owed, and may leave it no room.
            with suppress(Unsatisfiable):
                text = yield from self._write()
                if self.job.layout.repays(self.board.slots):
                    return self._result(text)
            self._begin(self.job.unhealed)
        return self._result((yield from self._write()))

    def _begin(self, job: Job) -> None:
        self.job = self.stepper.job = job
        self.board = job.board()
        joint = job.options.method == "joint" and job.grammar is not None
        self._joint = self._joint_of(job) if joint else None
        self._steering = Steering(job, self.board, self._repairs, self._joint)
        self._lengths: list[list[int]] = []
        self._published_refusals = 0
        self._cut_short = self._mended = False

    def _write(self) -> Passes[str]:
        job, layout, as_wished = self.job, self.job.layout, True
        if layout.infilling and layout.holes:
            self._lengths = yield from LengthSearch(self.stepper).run()
            as_wished = narrow(self.board, self._lengths)
            self.stepper.masks = max(1, len(self.board.masks()))
        if job.options.method in ("reject", "splice") and job.grammar is not None:
            yield from self._propose_and_reject(UnboundedCanvas(job.grammar, layout))
        else:
            yield from self.stepper.denoise(self._steering, layout.habits.redraws)
        text = yield from self._make_valid()
        if layout.infilling and (self._steering.refused or self._backtracks or not as_wished):
            text = yield from self._spare_given_code(text)
        return text

    def _propose_and_reject(self, unbounded: UnboundedCanvas) -> Passes[None]:
        exact = self.board
        self.board = loose = Board(self.job.layout, unbounded)
        loose.place(exact.drawn())
        loop = ProposeAndReject(loose, self._repairs)
        yield from self.stepper.denoise(loop, self.job.layout.habits.redraws)
        self.board, self._published_refusals = exact, loop.refusals
        valid = self.job.text_of(loose) is not None
        if not valid and self.job.options.method == "reject":
            raise LimitExceeded(
                f'method="reject" stopped with no valid text, after {loop.refusals} of at most '
                f"{MAX_REFUSALS} refusals: use the default method, which always finishes"
            )
        # The splice has to fit the canvas too, so it drops the tokens that leave it no room.
        if not exact.place(loose.drawn()):
            exact.wary = True
            exact.place_most(loose.drawn())
        if not valid:
            self._finish_by_grammar()

    def _make_valid(self) -> Passes[str]:
        job, board = self.job, self.board
        backtracker = Backtracker(self._repairs, job.options.temperature == 0)
        while True:
            text = job.text_of(board)
            if text is not None and job.rules_accept(text):
                return text
            if self._is_spent() or (board.careful and not job.rules):
                return self._close()
            if text is not None or not self._mend():
                if (text := self._shorten_for_rules()) is not None:
                    return text
                yield from self._go_back(backtracker)
            self._backtracks += 1
            yield from self.stepper.denoise(self._steering)

    def _mend(self) -> bool:
        """After a late rule or an undecided check let a wrong token through, goes on with care.

        False, with nothing changed, if the grammar cannot find a valid filling to go on from.
        """
        board = self.board
        if board.canvas is None or self._mended or (board.is_open() and self._steering.in_order):
            return False
        self._mended, trial = True, board.fork()
        if trial.retreat() is None:
            return False
        board.adopt(trial)
        board.careful, self._steering.exhaustive = True, False
        return True

    def _go_back(self, backtracker: Backtracker) -> Passes[None]:
        """Moves to an untried branch and takes its first token, unless time or passes run out."""
        board = self.board
        backtracker.reject(board)
        blamed = self.job.blamed_position(board)
        # A dead end may be down to tokens after it, or to the lengths of the holes.
        rest = board.slots[board.frontier() :]
        self._steering.exhaustive &= not any(isinstance(slot, int) for slot in rest)
        # At a dead end the fault is often in the last tokens, but not always.
        deepest = board.is_open() and self._backtracks % 2 == 0
        while not self._is_spent():
            branch = backtracker.take(deepest, blamed)
            if branch is None:
                if self._steering.exhaustive:
                    raise Unsatisfiable("no text within max_tokens satisfies the constraint")
                raise LimitExceeded("the search for a valid text gave up: raise max_tokens")
            if (yield from self._enter(branch)):
                return

    def _enter(self, branch: Branch) -> Passes[bool]:
        board = self.board
        board.adopt(self.job.board())
        if not board.place(branch.path[: branch.depth]):
            return False
        if self._lengths:
            narrow(board, self._lengths, start=branch.position + 1)
        prediction = yield from self.stepper.predict(board, [branch.position])
        board.pinned = branch.position + 1
        return self._steering.fill_first(prediction, branch.barred)

    def _shorten_for_rules(self) -> str | None:
        """Cuts an answer that ran out of slots, which a user's rule cannot foresee."""
        job, board = self.job, self.board
        ran_out = board.frontier() >= len(board.slots) - 1
        if job.layout.infilling or not job.prefix_rules or not ran_out:
            return None
        if set(board.slots) & job.layout.alphabet.ends or job.blamed_position(board) is not None:
            return None
        return self._cut(shortest=1)

    def _cut(self, shortest: int) -> str | None:
        """Ends the last hole after its longest start that makes a valid text."""
        job, layout = self.job, self.job.layout
        if not layout.holes or not layout.alphabet.ends:
            return None
        end, hole = layout.alphabet.vocabulary.end_tokens[0], layout.holes[-1]
        for position in reversed(hole[shortest : len(layout.fills(self.board.slots)[-1]) + 1]):
            trial = self.board.fork()
            if (
                trial.place([Draw(position, end, 1.0)])
                and (text := job.valid_text(trial)) is not None
            ):
                self.board.adopt(trial)
                self._cut_short = True
                return text
        return None

    def _close(self) -> str:
        """Ends the text without the model."""
        job, board = self.job, self.board
        self._cut_short = True
        if board.canvas is None:
            board.cut_at_masks()
        else:
            self._finish_by_grammar()
        if (text := job.valid_text(board)) is not None:
            return text
        if job.prefix_rules and (text := self._cut(shortest=0)) is not None:
            return text
        if job.task.out_of_time():
            raise LimitExceeded("no text passed the constraint within the timeout: raise timeout")
        if self._steering.is_weary():
            raise LimitExceeded("too many checks were undecided: raise BANISTER_WORK_LIMIT")
        raise LimitExceeded(
            f"no text passed the constraint in {self.stepper.max_passes} passes: raise max_passes"
        )

    def _finish_by_grammar(self) -> None:
        board = self.board
        board.pinned = board.settled
        witness = board.retreat()
        # With nothing left to take back, a second search raises what stopped the first.
        assert board.canvas is not None
        if witness is None and (witness := board.canvas.finish()) is None:
            raise Unsatisfiable("no valid text fits in max_tokens")
        board.careful = board.wary = False
        pairs = enumerate(zip(self.job.layout.packed(witness), board.slots, strict=True))
        board.place(
            [Draw(at, new, 1.0) for at, (new, old) in pairs if isinstance(new, int) and new != old]
        )
        self._steering.forced = True

    def _spare_given_code(self, text: str) -> Passes[str]:
        """Fills again, with no comments, from a hole whose comment has swallowed given code."""
        job, board, layout = self.job, self.board, self.job.layout
        if job.grammar is None or self._is_spent():
            return text
        fills = [layout.alphabet.vocabulary.spell(each) for each in layout.fills(board.slots)]
        hole = first_swallowing(job.start, fills, layout.given[1:])
        if hole is None:
            return text
        first = board.fork()
        board.clear_text(layout.holes[hole].start)
        self._steering.in_order = self._steering.bars_comments = True
        self._backtracks += 1
        yield from self.stepper.denoise(self._steering)
        if (second := job.valid_text(board)) is not None:
            return second
        board.adopt(first)
        return text

    def _is_spent(self) -> bool:
        return self.stepper.is_spent() or self._steering.is_weary()

    def _result(self, text: str) -> DiffusionResult:
        job, layout, steering = self.job, self.job.layout, self._steering
        fills = layout.fills(self.board.slots)
        full = any(len(fill) == layout.length for fill in fills)
        shortened = steering.forced or self._cut_short or (full and steering.cramped)
        joint = self._joint is not None and not self._joint.pruned and job.options.temperature > 0
        return DiffusionResult(
            text=text,
            tokens=[token for fill in fills for token in fill],
            value=job.task.constraint.value_of(text),
            passes=self.stepper.passes,
            backtracks=self._backtracks + steering.remaskings,
            exact=joint and self.stepper.passes == 1 and not (steering.refused or shortened),
            shortened=shortened,
            fills=layout.texts(fills, final=True) if layout.infilling else [],
            prompt_tokens=len(job.task.prompt),
            refusals=len(steering.refused) + self._published_refusals,
            forced=steering.forced,
        )
