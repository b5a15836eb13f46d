"""CSV and TSV as people and spreadsheets save them.

The prompt says which columns there must be, so the header is the row that has them, and the
separator is the one that reveals it. Every cell is text.
"""

import csv
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple, TextIO

from banister.app.batch.cells import Row
from banister.app.batch.template import PromptTemplate
from banister.decoding.options import BadArgument

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_HEADER_WITHIN = 50
_REMARKS = ("# ", "sep=")
# Bounds what a quote that is never closed can swallow.
_LONGEST_CELL = 1 << 24


class _Header(NamedTuple):
    separator: str
    line: int
    names: list[str]
    padded: bool
    """A blank follows each separator."""
    below_text: bool

    @property
    def is_lone(self) -> bool:
        """One cell alone may be a title, or a whole line under the wrong separator."""
        return _filled(self.names) == 1

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """The least is the likeliest to be the header."""
        return self.names[0].startswith(_REMARKS), self.is_lone, self.line


class Delimited:
    def __init__(self, open_text: Callable[[], TextIO], template: PromptTemplate) -> None:
        """Reads the whole file once, and raises unless it is a table."""
        csv.field_size_limit(_LONGEST_CELL)
        self._open = open_text
        faults = []
        for header, quoting in self._readings(template):
            self._header, self._quoting = header, quoting
            self.columns = [name or f"column_{n}" for n, name in enumerate(header.names, 1)]
            try:
                self.warnings = self._survey()
                return
            except BadArgument as fault:
                faults.append(fault)
        raise faults[0]

    def rows(self) -> Iterator[Row]:
        for number, (_, cells) in enumerate(self._records(), 1):
            yield Row(number, dict(zip(self.columns, cells, strict=False)))

    def _readings(self, template: PromptTemplate) -> list[tuple[_Header, bool]]:
        """The ways to try: a header, and whether quotes enclose cells."""
        possible = [each for mark in _SEPARATORS for each in self._possible_headers(mark)]
        if not possible:
            raise BadArgument("it is empty, and a table needs a header")
        possible.sort(key=lambda each: (each.rank, -_filled(each.names)))
        fitting = [each for each in possible if template.fits(each.names)]
        if not fitting:
            template.bound(possible[0].names)  # Raises, and names what is missing.
        best = [each for each in fitting if each.rank == fitting[0].rank]
        if len(best) > 1 and not best[0].is_lone:
            kinds = " or by ".join(_SEPARATORS[each.separator] for each in best)
            raise BadArgument(f"its columns could be separated by {kinds}; quote their names")
        # Many programs write tab-separated text with no quoting at all.
        unquoted = [each for each in best if each.separator == "\t" and not each.is_lone]
        return [(each, True) for each in best] + [(each, False) for each in unquoted]

    def _possible_headers(self, separator: str) -> Iterator[_Header]:
        """A row below one that is as full is data, unless an empty row parts the two."""
        fullest, below_text = 0, False
        with self._open() as file:
            lines = list(islice(file, _HEADER_WITHIN))
        try:
            bare = csv.reader(lines, delimiter=separator)
            stripped = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            for cells, names in zip(bare, stripped, strict=False):
                names = _without_empty_end([name.strip() for name in names])
                if _filled(names) > fullest:
                    padded = len(names) > 1 and all(cell[:1] == " " for cell in cells[1:] if cell)
                    yield _Header(separator, stripped.line_num, names, padded, below_text)
                if not names:
                    fullest = 0
                elif not names[0].startswith(_REMARKS):
                    fullest = max(fullest, _filled(names))
                below_text |= bool(names)
        except csv.Error as error:
            raise BadArgument(f"it is not a table: {error}") from None

    def _survey(self) -> list[str]:
        header, width = self._header, len(self.columns)
        warnings = [f"the header is line {header.line}; what is above it is left out"]
        warnings *= header.below_text
        short, first_short = 0, 0
        for line, cells in self._records():
            if _filled(cells[width:]):
                raise BadArgument(
                    f"line {line} has {len(_without_empty_end(cells))} cells, and the header has "
                    f"{width}; name every column, and quote cells that hold "
                    f"{_SEPARATORS[header.separator]}"
                )
            if len(cells) < width:
                short, first_short = short + 1, first_short or line
        if short:
            warnings.append(
                f"rows with fewer cells than the header: {short}, from line {first_short}"
            )
        return warnings

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """The rows below the header that are not empty, each with the line that it starts on."""
        header = self._header
        with self._open() as file:
            reader = csv.reader(
                islice(file, header.line, None),
                delimiter=header.separator,
                quoting=csv.QUOTE_MINIMAL if self._quoting else csv.QUOTE_NONE,
                skipinitialspace=header.padded,
                strict=True,
            )
            line = header.line + 1
            try:
                for cells in reader:
                    if any(map(str.strip, cells)):
                        yield line, cells
                    line = header.line + reader.line_num + 1
            except csv.Error as error:
                raise BadArgument(
                    f"line {line} has a stray quote ({error}); enclose that cell in quotes, and "
                    "double the quotes in it"
                ) from None


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _without_empty_end(cells: list[str]) -> list[str]:
    return cells[: max((n for n, cell in enumerate(cells, 1) if cell.strip()), default=0)]
