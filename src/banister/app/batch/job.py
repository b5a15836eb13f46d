"""What decides a job's answers, and the keys that tell its output from any other's."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from banister.app.batch.cells import Row
from banister.app.batch.template import PromptTemplate
from banister.app.options import CodeOptions
from banister.compiling.sources import NOTATIONS, Source
from banister.decoding.model import Model
from banister.decoding.options import BadArgument

# Names of constraints that are also usual names of a data set's own columns.
_AMBIGUOUS = ("language", "choices", "choice", "passage")


@dataclass(frozen=True)
class Job:
    """All that decides the output apart from the rows. It travels to workers, so it pickles.

    Output files hold hashes of it, and must resume under every later release. So a new setting
    enters the hash only where it is used.
    """

    model_name: str
    load_model: Callable[[], Model]
    source: Source | None = None
    code: CodeOptions = field(default_factory=CodeOptions)
    keywords: Mapping[str, Any] = field(default_factory=dict)
    row_constraints: bool = False
    """Whether a column that may be the user's own is a constraint even if the job has one."""
    rank: bool = False
    template: PromptTemplate | None = None
    """With none, each row is a request: a JSON object with a prompt and options of its own."""

    def __post_init__(self) -> None:
        if not self.rank:
            return
        if self.code != CodeOptions() or (self.source and self.source.notation != "choices"):
            raise BadArgument("--rank takes choices, and no other constraint")

    @cached_property
    def notations(self) -> tuple[str, ...]:
        """The columns that are read as a row's constraint."""
        if self.row_constraints or not (self.source or self.code.names_language):
            return NOTATIONS
        return () if self.template else tuple(name for name in NOTATIONS if name not in _AMBIGUOUS)

    def unread(self, row: Row) -> list[str]:
        """The columns of `row` that are left alone, and that `row_constraints` would read."""
        return [name for name in self._unread if row.cells.get(name) is not None]

    @cached_property
    def _unread(self) -> list[str]:
        return [name for name in NOTATIONS if name not in self.notations]

    def keys(self, row: Row) -> list[str]:
        """The first is the one to write. Any second is that of 0.1.0, which read every field."""
        marks = [b"unread ", b""] if self.unread(row) else [b""]
        content = row.line
        if self.template:
            marks, content = marks[:1], ascii(sorted(row.cells.items()))
        hashes = (hashlib.sha256(mark + self._digest + content.encode()) for mark in marks)
        return [each.hexdigest()[:16] for each in hashes]

    @cached_property
    def _digest(self) -> bytes:
        added = {
            "database": self.code.database,
            "check_tolerant": self.code.check_tolerant,
            "rank": self.rank,
            "prompt": self.template and self.template.text,
        }
        keywords = {**self.keywords, **{name: value for name, value in added.items() if value}}
        settings = (self.model_name, self.source, self.code, sorted(keywords.items()))
        return hashlib.sha256(ascii(settings).encode()).digest()

    def seed(self, row: Row) -> int:
        """Depends on neither the worker nor the run, and differs between equal prompts."""
        digest = hashlib.sha256(f"{self.keywords.get('seed', 0)} {row.number}".encode()).digest()
        return int.from_bytes(digest[:4])
