"""How JSON is laid out, where the schema leaves that open."""

from dataclasses import dataclass
from typing import Literal

from banister.errors import GrammarError

# Whether decoders write keys in the schema's order unless they are told otherwise.
ORDERED_BY_DEFAULT = True

# The longest run of blanks around the whole value, and inside one, two, or more containers. It
# leaves room for indentation, yet a model that loves blanks cannot spend much on a flat answer.
_NATURAL_RUNS = (8, 12, 20, 256)

Blanks = int | Literal["natural", "any"]


@dataclass(frozen=True)
class Layout:
    """The options of `Grammar.from_json_schema`. None leaves one to whoever uses the grammar."""

    ordered: bool | None = None
    extra_keys: bool | None = None
    max_blanks: Blanks | None = None

    def __post_init__(self) -> None:
        for name, value in (("ordered", self.ordered), ("extra_keys", self.extra_keys)):
            if value not in (None, True, False):
                raise GrammarError(f"{name} must be True or False, not {value!r}")
        blanks = self.max_blanks
        if blanks not in (None, "natural", "any") and not (isinstance(blanks, int) and blanks >= 0):
            raise GrammarError(f'max_blanks must be 0 or more, "natural" or "any", not {blanks!r}')

    def over(self, defaults: "Layout") -> "Layout":
        """These options, and `defaults` for those that are None."""
        chosen = {name: value for name, value in vars(self).items() if value is not None}
        return Layout(**vars(defaults) | chosen)

    @property
    def blank_runs(self) -> tuple[int | None, ...]:
        """The bound for each depth of nesting. The last serves all deeper ones."""
        if isinstance(self.max_blanks, int):
            return (self.max_blanks,)
        return (None,) if self.max_blanks == "any" else _NATURAL_RUNS


FOR_READING = Layout(ordered=False, extra_keys=True, max_blanks="natural")
FOR_WRITING = Layout(ORDERED_BY_DEFAULT, extra_keys=False, max_blanks="natural")
