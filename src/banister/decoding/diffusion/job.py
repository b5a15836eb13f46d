"""What the draws of one call share."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from banister.decoding.constraint import AllOf, Check, Constraint
from banister.decoding.diffusion.board import Board, Checker
from banister.decoding.diffusion.layout import Layout
from banister.decoding.diffusion.options import DiffusionOptions
from banister.decoding.diffusion.rows import Sampling
from banister.decoding.options import BadArgument
from banister.decoding.task import Task
from banister.errors import Unsatisfiable

if TYPE_CHECKING:
    from banister.engine.matcher import Matcher

# Where the caller names no `max_tokens` and nothing valid fits, the canvas doubles up to this.
_LONGEST_UNASKED = 1024


class Job:
    """The first grammar gets a canvas. Further grammars and users' rules judge the known prefix."""

    def __init__(
        self, task: Task[DiffusionOptions], lay_out: Callable[[int], Layout], length: int
    ) -> None:
        self.task = task
        self.options = options = task.options
        grammars = task.constraint.grammars
        self.grammar = grammars[0] if grammars else None
        self.rules: tuple[Constraint, ...] = task.constraint.rules
        if grammars[1:]:
            self.rules = (AllOf(grammars[1:]), *self.rules)
        self.prefix_rules = [rule for rule in self.rules if not isinstance(rule, Check)]
        self._verdicts: dict[str, bool] = {}
        while True:
            self.layout = lay_out(length)
            try:
                self._canvas = self._blank_canvas()
                break
            except Unsatisfiable:
                if options.max_tokens is not None or length >= _LONGEST_UNASKED:
                    raise
                length *= 2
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

    def board(self) -> Board:
        return Board(self.layout, None if self._canvas is None else self._canvas.fork())

    def text_of(self, board: Board) -> str | None:
        """The text of a full board, if the first grammar accepts it."""
        if self.grammar is None and not self.rules:
            return board.known_bytes().decode(errors="replace")
        text = board.known_text()
        if text is None or (self.grammar is not None and not self.grammar.accepts(text)):
            return None
        return text

    def rules_accept(self, text: str) -> bool:
        if text not in self._verdicts:
            self._verdicts[text] = all(rule.accepts(text) for rule in self.rules)
        return self._verdicts[text]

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
