"""`--prompt`: a text in which `{name}` stands for a row's cell in that column."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from banister.app.batch.cells import Cells
from banister.decoding.options import BadArgument

_FIELD = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")
_SHOWN_COLUMNS = 20


@dataclass(frozen=True)
class PromptTemplate:
    text: str
    columns: Mapping[str, str] = field(default_factory=dict)
    """The input's column for each of `names`, once it is `bound`."""

    def __post_init__(self) -> None:
        if not self.names:
            raise BadArgument('--prompt names no column; write one in braces, as in "Sort: {text}"')

    @property
    def names(self) -> list[str]:
        return [name for name in _FIELD.findall(self.text) if name]

    def fits(self, columns: Sequence[str]) -> bool:
        return all(_matches(name, columns) for name in self.names)

    def bound(self, columns: Sequence[str]) -> "PromptTemplate":
        return replace(self, columns={name: _column(name, columns) for name in self.names})

    def fill(self, cells: Cells) -> str:
        """Braces in a cell are text. An answer about nothing at all could only be made up."""
        if not any((cells.get(column) or "").strip() for column in self.columns.values()):
            raise BadArgument(f"the row has nothing under {listed([*self.columns.values()])}")
        return _FIELD.sub(
            lambda found: (cells.get(self.columns[found[1]]) or "") if found[1] else found[0][0],
            self.text,
        )


def listed(columns: Sequence[str]) -> str:
    shown = ", ".join(f'"{column[:60]}"' for column in columns[:_SHOWN_COLUMNS])
    return shown + " and more" * (len(columns) > _SHOWN_COLUMNS)


def _column(name: str, columns: Sequence[str]) -> str:
    found = _matches(name, columns)
    if len(found) == 1:
        return found[0]
    if found:
        raise BadArgument(f"{{{name}}} could be any of the columns {listed(found)}; name one")
    if meant := get_close_matches(name, columns, n=1):
        advice = f"did you mean {{{meant[0]}}}?"
    elif ":" in name:
        advice = "for a brace that is text, write {{ or }}"
    else:
        advice = 'name them in the prompt, as in --prompt "Sort: {column}"'
    raise BadArgument(f'there is no column "{name}", only {listed(columns)}; {advice}')


def _matches(name: str, columns: Sequence[str]) -> list[str]:
    """`{first_name}` also finds "First Name", unless a column has exactly that name."""
    return [name] if name in columns else [each for each in columns if _fold(each) == _fold(name)]


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name).casefold())
