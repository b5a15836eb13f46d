"""What the draws of one call share."""

from contextlib import suppress
from functools import cached_property, lru_cache, partial

from banister.decoding.budget import first_closing
from banister.decoding.constraint import AllOf, Check
from banister.decoding.diffusion.draft import Draft
from banister.decoding.diffusion.layout import LayOut
from banister.decoding.diffusion.options import DiffusionOptions
from banister.decoding.options import BadArgument
from banister.decoding.shortening import token_at
from banister.decoding.task import Task
from banister.engine.canvas.canvas import Canvas
from banister.engine.matcher import Matcher
from banister.errors import LimitExceeded, Unsatisfiable

# Where the caller names no `max_tokens` and nothing valid fits, the canvas doubles up to this.
_LONGEST_UNASKED = 1024


class Problem:
    """The first grammar gets a canvas. Further grammars and users' rules judge the known prefix."""

    def __init__(
        self, task: Task[DiffusionOptions], lay_out: LayOut, length: int, heals: bool
    ) -> None:
        self.task = task
        self.options = options = task.options
        grammars = task.constraint.grammars
        self.grammar = grammars[0] if grammars else None
        self.is_json = AllOf(grammars[:1]).is_json
        self.has_late_rule = self.grammar is not None and self.grammar.rules.check is not None
        rules = task.constraint.rules
        self.has_rules = bool(rules or grammars[1:])
        self.prefix_rules = AllOf(grammars[1:], tuple(r for r in rules if not isinstance(r, Check)))
        self._checks = AllOf(rules=tuple(rule for rule in rules if isinstance(rule, Check)))
        self.can_continue = lru_cache(maxsize=1)(self.prefix_rules.can_continue)
        self._verdicts: dict[tuple[int, str], bool] = {}
        self._refused: tuple[AllOf, str] | None = None
        self._lay_out = lay_out
        given = task.fragments[0] if task.fragments else options.prefix
        task.constraint.require_start(given, "the first fragment" if task.fragments else "prefix")
        while True:
            self.layout = lay_out(length, heals)
            try:
                self._canvas = self._blank_canvas()
                break
            except Unsatisfiable:
                if any(self.layout.borrows):
                    heals = False
                elif length < (longest := options.budget(_LONGEST_UNASKED)):
                    length = min(2 * length, longest)
                else:
                    self._name_the_cause()
                    raise
        if options.hole_lengths is not None and (
            task.fragments is None or len(options.hole_lengths) != len(self.layout.holes)
        ):
            raise BadArgument("hole_lengths must have one length for each hole of an infilling")
        self.order = options.order or self.layout.conventions.order

    @cached_property
    def start(self) -> Matcher:
        """The matcher at the first slot. Fork it before advancing."""
        assert self.grammar is not None
        matcher = self.grammar.matcher(self.layout.kinds.vocabulary)
        matcher.advance_bytes(self.layout.given[0])
        return matcher

    def matcher_after(self, known: bytes) -> Matcher:
        matcher = self.start.fork()
        matcher.advance_bytes(known[len(self.layout.given[0]) :])
        return matcher

    @cached_property
    def unhealed(self) -> "Problem":
        return Problem(self.task, self._lay_out, self.layout.length, heals=False)

    def draft(self) -> Draft:
        return Draft(self.layout, None if self._canvas is None else self._canvas.rationed())

    def text_of(self, draft: Draft) -> str | None:
        """The draft's text, if it is full and the first grammar accepts it."""
        if draft.is_open():
            return None
        if self.grammar is None and not self.has_rules:
            return draft.known_bytes().decode(errors="replace")
        if (text := draft.known_text()) is None or self.grammar is None:
            return text
        if not (vocabulary := self.layout.kinds.vocabulary).reserved:
            return text if self.grammar.accepts(text) else None
        matcher = self.grammar.matcher(vocabulary)  # The text does not tell a token from its name.
        return text if matcher.advance_bytes(draft.known_bytes()) and matcher.is_valid() else None

    def valid_text(self, draft: Draft) -> str | None:
        text = self.text_of(draft)
        if text is None or not self._accepts(self.prefix_rules, text):
            return None
        return text if self._accepts(self._checks, text) else None

    def last_refusal(self) -> str:
        """The end of an error message: why a rule refused the last finished text, if it says."""
        why = self._refused and self._refused[0].why_rejected(self._refused[1])
        return f" (the last one was refused: {why})" if why else ""

    def rules_allow(self, draft: Draft) -> bool:
        """Whether the rules about prefixes take the text up to the first mask."""
        if not self.has_rules:
            return True
        if (text := draft.known_text()) is None or not self.can_continue(text):
            return False
        return draft.is_open() or self._accepts(self.prefix_rules, text)

    def blamed_position(self, draft: Draft) -> int | None:
        """The slot where a rule says that a refused text, or start of one, went wrong."""
        if (text := draft.known_text()) is None:
            return None
        if draft.is_open():
            offset = None if self.can_continue(text) else self.prefix_rules.doomed_at(text)
        else:
            objector = self._checks if self._accepts(self.prefix_rules, text) else self.prefix_rules
            offset = objector.rejected_at(text)
        return token_at(offset, draft.frontier(), partial(self.layout.start, draft.slots))

    def _accepts(self, rules: AllOf, text: str) -> bool:
        if (key := (id(rules), text)) not in self._verdicts:
            self._verdicts[key] = rules.accepts(text)
            if not self._verdicts[key]:
                self._refused = rules, text
        return self._verdicts[key]

    def _name_the_cause(self) -> None:
        """Raises an error that blames the given text, the tokenizer or the canvas's length."""
        if self.grammar is None or not self.layout.holes:
            return
        with suppress(LimitExceeded):
            if fault := self.grammar.explain(list(self.layout.fragments)):
                raise Unsatisfiable(f"no text meets the constraint: {fault}") from None
            if not self.layout.infilling:
                first_closing(self.start, self.layout.length, "max_tokens")

    def _blank_canvas(self) -> Canvas | None:
        layout = self.layout
        if self.grammar is None:
            return None
        if not layout.holes:
            if problem := self.grammar.explain(layout.fragments[0]):
                raise Unsatisfiable(f"the text has no hole and is not valid: {problem}")
            return None
        return self.grammar.canvas(
            layout.kinds.vocabulary,
            layout.blank(),
            prefix=layout.given[0],
            suffix=layout.given[-1],
            optional=layout.infilling,
        )
