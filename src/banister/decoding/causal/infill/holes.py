"""A task's holes, as the model sees them and as the grammars do."""

from collections.abc import Sequence
from typing import NamedTuple

from banister.decoding.causal.infill.editing import Editing
from banister.decoding.causal.infill.frames import widest_frame
from banister.decoding.causal.infill.windows import repository, text_after, text_before
from banister.decoding.constraint import AllOf
from banister.decoding.prompts import Prompter

# For a model that states no context length.
_USUAL_LENGTH = 1 << 15


class Holes(NamedTuple):
    fragments: Sequence[str]
    per_hole: int
    head: Sequence[int]
    """Tokens that the model reads before the text."""
    seen: Sequence[str]
    """What the model reads of each fragment."""
    checked: Sequence[str]
    """What stands for each fragment before the grammars."""
    stops: Sequence[bytes]
    editing: Editing | None = None

    def checked_text(self, fills: Sequence[bytes]) -> str:
        pairs = zip(self.checked, [*fills, b""], strict=True)
        return "".join(given + fill.decode() for given, fill in pairs)

    def at_cursor(
        self, editing: Editing, constraint: AllOf, prompter: Prompter, max_length: int | None
    ) -> tuple["Holes", AllOf]:
        """The same hole in an editor, and what can be required of its fill."""
        before, after = checked = self.fragments
        length = max((max_length or _USUAL_LENGTH) - len(self.head), 0)
        per_hole = min(self.per_hole, length // 8)
        match constraint:
            case AllOf(grammars=[grammar], rules=[]) if grammar.language:
                frame = widest_frame(grammar, before, after, prompter.vocabulary, per_hole)
                checked, constraint = (frame, constraint) if frame else (checked, AllOf())
        head = [*self.head, *repository(prompter, editing, length)]
        seen = text_before(prompter, before, length), text_after(prompter, after, length)
        return Holes(self.fragments, per_hole, head, seen, checked, self.stops, editing), constraint
