"""What the draws of one call share."""

from bisect import bisect_right
from contextlib import suppress
from functools import cache, cached_property
from itertools import accumulate
from typing import TYPE_CHECKING

from banister.decoding.constraint import AllOf, Check, Constraint
from banister.decoding.diffusion.board import Board, Checker
from banister.decoding.diffusion.layout import LayOut
from banister.decoding.diffusion.options import DiffusionOptions
from banister.decoding.diffusion.rows import Sampling
from banister.decoding.options import BadArgument
from banister.decoding.task import Task
from banister.errors import LimitExceeded, Unsatisfiable

if TYPE_CHECKING:
    from banister.engine.matcher import Matcher

# Where the caller names no `max_tokens` and nothing valid fits, the canvas doubles up to this.
_LONGEST_UNASKED = 1024


class Job:
    """The first grammar gets a canvas. Further grammars and users' rules judge the known prefix."""

    def __init__(
        self, task: Task[DiffusionOptions], lay_out: LayOut, length: int, heals: bool
    ) -> None:
        self.task = task
        self.options = options = task.options
        grammars = task.constraint.grammars
        self.grammar = grammars[0] if grammars else None
        self.has_late_rule = self.grammar is not None and self.grammar.rules.check is not None
        self.rules: tuple[Constraint, ...] = task.constraint.rules
        if grammars[1:]:
            self.rules = (AllOf(grammars[1:]), *self.rules)
        self.prefix_rules = tuple(rule for rule in self.rules if not isinstance(rule, Check))
        checks = tuple(rule for rule in self.rules if isinstance(rule, Check))
        self.prefix_rules_accept = cache(AllOf(rules=self.prefix_rules).accepts)
        self._checks_accept = cache(AllOf(rules=checks).accepts)
        self._lay_out = lay_out
        while True:
            self.layout = lay_out(length, heals)
            try:
                self._canvas = self._blank_canvas()
                break
            except Unsatisfiable:
                if any(self.layout.borrows):
                    heals = False
                elif options.max_tokens is None and length < _LONGEST_UNASKED:
                    length *= 2
                else:
                    self._blame_given_text()
                    raise
        if options.hole_lengths is not None and (
            task.fragments is None or len(options.hole_lengths) != len(self.layout.holes)
        ):
            raise BadArgument("hole_lengths must have one length for each hole of an infilling")
        self.sampling = Sampling(
            options.temperature,
            options.top_k,
            options.top_p,
            options.order or self.layout.habits.order,
            self.layout.alphabet.special,
        )

    @cached_property
    def start(self) -> "Matcher":
        """The matcher at the first slot. Fork it before advancing."""
        assert self.grammar is not None
        matcher = self.grammar.matcher(self.layout.alphabet.vocabulary)
        matcher.advance_bytes(self.layout.given[0])
        return matcher

    @cached_property
    def unhealed(self) -> "Job":
        return Job(self.task, self._lay_out, self.layout.length, heals=False)

    def board(self) -> Board:
        return Board(self.layout, None if self._canvas is None else self._canvas.fork())

    def text_of(self, board: Board) -> str | None:
        """The board's text, if it is full and the first grammar accepts it."""
        if board.is_open():
            return None
        if self.grammar is None and not self.rules:
            return board.known_bytes().decode(errors="replace")
        text = board.known_text()
        if text is None or (self.grammar is not None and not self.grammar.accepts(text)):
            return None
        return text

    def valid_text(self, board: Board) -> str | None:
        text = self.text_of(board)
        return text if text is not None and self.rules_accept(text) else None

    def rules_accept(self, text: str) -> bool:
        return self.prefix_rules_accept(text) and self._checks_accept(text)

    def blamed_position(self, board: Board) -> int | None:
        """The slot of a full board where a rule says that its text went wrong, short of its end."""
        text = board.known_text()
        if text is None or board.is_open():
            return None
        for rule in self.rules if self.prefix_rules_accept(text) else self.prefix_rules:
            offset = AllOf(rules=(rule,)).rejected_at(text)
            if offset is not None and offset < len(text):
                stops = list(accumulate(map(len, self.layout.pieces(board.slots))))
                return max(0, bisect_right(stops, len(text[:offset].encode())) - 1)
        return None

    def _blame_given_text(self) -> None:
        """Raises a better error where no canvas of any length would do."""
        if self.grammar is not None and self.layout.holes:
            with suppress(LimitExceeded):
                if problem := self.grammar.explain(list(self.layout.fragments)):
                    raise Unsatisfiable(f"no text meets the constraint: {problem}") from None

    def _blank_canvas(self) -> Checker | None:
        layout = self.layout
        if self.grammar is None:
            return None
        if not layout.holes:
            if problem := self.grammar.explain(layout.fragments[0]):
                raise Unsatisfiable(f"the text has no hole and is not valid: {problem}")
            return None
        canvas: Checker = self.grammar.canvas(
            layout.alphabet.vocabulary,
            layout.blank(),
            prefix=layout.given[0],
            suffix=layout.given[-1],
            optional=layout.infilling,
        )
        return canvas
