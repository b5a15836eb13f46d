"""One draw, from a blank canvas to a valid text."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np

from banister.decoding.comments import first_swallowing
from banister.decoding.diffusion.backtracking import Backtracker, Branch
from banister.decoding.diffusion.board import Board
from banister.decoding.diffusion.denoiser import Passes, Request
from banister.decoding.diffusion.job import Job
from banister.decoding.diffusion.joint import Joint
from banister.decoding.diffusion.lengths import LengthSearch, narrow
from banister.decoding.diffusion.published import MAX_REFUSALS, ProposeAndReject, UnboundedCanvas
from banister.decoding.diffusion.rows import Draw, Prediction
from banister.decoding.diffusion.schedule import Step, plan, quota
from banister.decoding.diffusion.steering import Steering
from banister.decoding.result import Result
from banister.errors import LimitExceeded, Unsatisfiable

# How far before the first mask a token can still be remasked. Text before that is final.
_REACH = 8
# By default `max_passes` allows this many whole attempts, and this many passes more.
_ATTEMPTS = 4
_SPARE_PASSES = 256


@dataclass(frozen=True, kw_only=True)
class DiffusionResult(Result):
    refusals: int = 0
    """How many of the model's proposals did not fit."""
    forced: bool = False
    """The grammar, not the model, supplied some of the tokens."""


class Run:
    def __init__(
        self, job: Job, seed: np.random.SeedSequence, joint: Callable[[Job], Joint]
    ) -> None:
        self.passes = 0
        # Refusals draw from a stream of their own, so the model's draws match a free run's.
        self._random, self._repairs = map(np.random.default_rng, seed.spawn(2))
        self._joint_of = joint
        self._backtracks = 0
        self._block_length = job.options.block_length or job.layout.habits.block_length
        self._begin(job)
        self._max_passes = job.options.max_passes or (
            _ATTEMPTS * self._steps_for(self._masks) + _SPARE_PASSES
        )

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
        self.job = job
        self.board = job.board()
        self._steering = Steering(job, self.board, self._repairs)
        joint = job.options.method == "joint" and job.grammar is not None
        self._joint = self._joint_of(job) if joint else None
        self._memo: dict[str, Any] = {}
        self._lengths: list[list[int]] = []
        self._published_refusals = 0
        self._cut_short = False
        self._masks = max(1, len(self.board.masks()))

    def _write(self) -> Passes[str]:
        job, layout = self.job, self.job.layout
        if layout.infilling and layout.holes:
            self._lengths = yield from self._counted(
                LengthSearch(job).run((self._max_passes - self.passes) // 2)
            )
            narrow(self.board, self._lengths)
            self._masks = max(1, len(self.board.masks()))
        if job.options.method in ("reject", "splice") and job.grammar is not None:
            yield from self._propose_and_reject(UnboundedCanvas(job.grammar, layout))
        else:
            yield from self._denoise(self._steering, layout.habits.redraws)
        text = yield from self._make_valid()
        if layout.infilling and self._steering.refused:
            text = yield from self._spare_given_code(text)
        return text

    def _denoise(self, committer: Steering | ProposeAndReject, redraws: bool) -> Passes[None]:
        """Fills the masks. Some are left at a dead end, or when time or passes run out."""
        board, layout = self.board, self.job.layout
        while masks := board.masks():
            if self._is_spent():
                return
            steps = min(self._steps_for(len(masks)), self._max_passes - self.passes)
            for step in plan(masks, steps, self._block_length):
                if not (wanted := board.masks(step.block.stop)):
                    continue
                if self._is_spent():
                    return
                if redraws:
                    shown = (layout.shown(board.slots, hole) for hole in layout.holes)
                    wanted = sorted(
                        {*wanted, *(at for part in shown for at in part if at in step.block)}
                    )
                prediction = yield from self._predict(wanted, step)
                if redraws:
                    board.clear_text(step.block.start)
                if self._joint is not None and not (board.careful or self._steering.in_order):
                    self._joint.revise(board, prediction, self._repairs)
                count = quota(layout.habits.pace, step, prediction)
                if not committer.commit(prediction, count, not step.final):
                    return
                self._pin(step.block.start if redraws else len(board.slots))

    def _propose_and_reject(self, unbounded: UnboundedCanvas) -> Passes[None]:
        exact = self.board
        self.board = Board(self.job.layout, unbounded)
        self.board.place(exact.drawn())
        loop = ProposeAndReject(self.board, self._repairs)
        yield from self._denoise(loop, self.job.layout.habits.redraws)
        self._published_refusals = loop.refusals
        loose, self.board = self.board, exact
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
            if self._is_spent():
                return self._close()
            if text is None and self._mend():
                pass
            elif not job.rules:
                return self._close()
            elif (text := self._shorten_for_rules()) is not None:
                return text
            else:
                yield from self._go_back(backtracker)
            self._backtracks += 1
            yield from self._denoise(self._steering, redraws=False)

    def _mend(self) -> bool:
        """After a late rule or an undecided check let a wrong token through, goes on with care."""
        board = self.board
        if board.canvas is None or board.careful or (board.is_open() and self._steering.in_order):
            return False
        board.careful = True
        self._steering.exhaustive = False
        return board.retreat() is not None

    def _go_back(self, backtracker: Backtracker) -> Passes[None]:
        """Moves to an untried branch and takes its first token, unless time or passes run out."""
        board = self.board
        backtracker.reject(board)
        blamed = self.job.blamed_position(board)
        # A dead end may be down to the lengths of the holes, which no branch before it changes.
        self._steering.exhaustive &= not (board.is_open() and self._lengths)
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
        self._steering.refused.clear()
        prediction = yield from self._predict([branch.position])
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
            if trial.place([Draw(position, end, 1.0)]):
                text = job.text_of(trial)
                if text is not None and job.rules_accept(text):
                    self.board.adopt(trial)
                    self._cut_short = True
                    return text
        return None

    def _close(self) -> str:
        """Ends the text without the model."""
        job, board = self.job, self.board
        self._cut_short = True
        if board.canvas is not None:
            self._finish_by_grammar()
        else:
            for hole, tokens in zip(job.layout.holes, job.layout.fills(board.slots), strict=True):
                board.slots[hole.start + len(tokens) : hole.stop] = [b""] * (
                    len(hole) - len(tokens)
                )
        text = job.text_of(board)
        if text is not None and job.rules_accept(text):
            return text
        if job.prefix_rules and (text := self._cut(shortest=0)) is not None:
            return text
        if job.task.out_of_time():
            raise LimitExceeded("no text passed the constraint within the timeout: raise timeout")
        if self._steering.is_weary():
            raise LimitExceeded("too many checks were undecided: raise BANISTER_WORK_LIMIT")
        raise LimitExceeded(
            f"no text passed the constraint within {self._max_passes} passes: raise max_passes"
        )

    def _finish_by_grammar(self) -> None:
        board = self.board
        assert board.canvas is not None
        # With nothing left to take back, a second search raises what stopped the first.
        witness = board.retreat() or board.canvas.finish()
        if witness is None and board.pinned > board.settled:
            board.pinned = board.settled
            witness = board.retreat()
        if witness is None:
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
        yield from self._denoise(self._steering, redraws=False)
        second = job.text_of(board)
        if second is not None and job.rules_accept(second):
            return second
        board.adopt(first)
        return text

    def _predict(self, wanted: list[int], step: Step | None = None) -> Passes[Prediction]:
        tokens, places = self.job.layout.view(self.board.slots, wanted)
        progress = step.done / step.steps if step else 0.0
        seed = int(self._random.integers(2**63))
        self.passes += 1
        (rows,) = yield [Request(tokens, places, progress, seed, self._memo)]
        self.job.layout.restrict(rows, wanted)
        return Prediction(rows, wanted, self.job.sampling, self._random)

    def _counted(self, work: Passes[list[list[int]]]) -> Passes[list[list[int]]]:
        try:
            requests = next(work)
            while True:
                self.passes += len(requests)
                requests = work.send((yield requests))
        except StopIteration as stop:
            lengths: list[list[int]] = stop.value
            return lengths

    def _pin(self, limit: int) -> None:
        """Makes text final once a valid way to go on from it is known."""
        job, board = self.job, self.board
        if job.rules or job.layout.infilling:
            return
        if board.canvas is None:
            board.settled = board.pinned = min(limit, board.frontier())
            return
        stop = min(limit, board.frontier() - _REACH)
        if stop <= board.pinned or board.canvas.undecided:
            return
        if not job.has_late_rule or (stop % _REACH == 0 and board.witness() is not None):
            board.settled = board.pinned = stop

    def _steps_for(self, masks: int) -> int:
        """The steps for `masks` masks, at the pace of the whole canvas."""
        per_block = self.job.layout.habits.steps_per_block
        if self.job.options.steps is not None:
            return ceil(self.job.options.steps * masks / self._masks)
        if per_block is None or self._steering.in_order:
            return masks
        return per_block * ceil(masks / (self._block_length or masks))

    def _is_spent(self) -> bool:
        return (
            self.job.task.out_of_time()
            or self.passes >= self._max_passes
            or self._steering.is_weary()
        )

    def _result(self, text: str) -> DiffusionResult:
        job, layout, steering = self.job, self.job.layout, self._steering
        fills = layout.fills(self.board.slots)
        joint = self._joint is not None and not self._joint.pruned and job.options.temperature > 0
        full = any(len(fill) == layout.length for fill in fills)
        shortened = steering.forced or self._cut_short or (full and steering.cramped)
        return DiffusionResult(
            text=text,
            tokens=[token for fill in fills for token in fill],
            value=job.task.constraint.value_of(text),
            passes=self.passes,
            backtracks=self._backtracks + steering.remaskings,
            exact=joint and self.passes == 1 and not (steering.refused or shortened),
            shortened=shortened,
            fills=layout.texts(fills, final=True) if layout.infilling else [],
            prompt_tokens=len(job.task.prompt),
            refusals=len(steering.refused) + self._published_refusals,
            forced=steering.forced,
        )
