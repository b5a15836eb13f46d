"""One input row, and the output row that answers it."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property, lru_cache
from threading import Event
from typing import Any, NamedTuple

from pydantic_core import from_json

from banister.app.options import CodeOptions
from banister.app.ranking import ranked
from banister.code import ToolError
from banister.compiling.sources import LAYOUT, NOTATIONS, Source, layout_of, only_source
from banister.decoding.constraint import AllOf
from banister.decoding.model import Model, Stream
from banister.decoding.options import BadArgument
from banister.decoding.result import Done, Result
from banister.errors import BanisterError, Cancelled
from banister.grammar.schema.options import Layout

_ROW_OPTIONS = (
    *("max_tokens", "temperature", "top_p", "top_k", "seed", "method", "steps", "prefix"),
    *LAYOUT,
)
# Names of constraints that are also usual names of a data set's own columns.
_AMBIGUOUS = ("language", "choices", "choice", "passage")
# Other tools' names for a constraint. To take one for the user's own column would drop it.
_FOREIGN = (
    *("constraint", "response_format", "structured_outputs", "extra_body", "tools"),
    *("functions", "sampling_params", "response_schema", "output_schema", "structural_tag", "ebnf"),
    *("guided_json", "guided_regex", "guided_choice", "guided_grammar"),
)


class Row(NamedTuple):
    number: int
    """From 1, not counting blank lines."""
    line: str


def split_rows(text: str) -> list[Row]:
    # Not splitlines: a JSON string may hold a raw U+2028.
    lines = filter(None, (line.strip() for line in text.split("\n")))
    return [Row(number, line) for number, line in enumerate(lines, 1)]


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
    """Whether a row's `_AMBIGUOUS` fields are constraints even if the job has one."""
    rank: bool = False

    def __post_init__(self) -> None:
        if not self.rank:
            return
        if self.code != CodeOptions() or (self.source and self.source.notation != "choices"):
            raise BadArgument("--rank takes choices, and no other constraint")

    @cached_property
    def notations(self) -> tuple[str, ...]:
        """The fields of a row that are read as its constraint."""
        if self.row_constraints or not (self.source or self.code.names_language):
            return NOTATIONS
        return tuple(name for name in NOTATIONS if name not in _AMBIGUOUS)

    def unread(self, row: Row) -> list[str]:
        """The fields of `row` that are left alone, and that `row_constraints` would read."""
        with suppress(BadArgument):
            names = [name for name in NOTATIONS if name not in self.notations]
            fields = _parse(row.line) if names else {}
            return [name for name in names if fields.get(name) is not None]
        return []

    def stamps(self, row: Row) -> list[dict[str, Any]]:
        """How an answer to `row` starts, which tells this job's output from any other's.

        The first is the one to write. Any second is that of 0.1.0, which read every field.
        """
        marks = [b"unread ", b""] if self.unread(row) else [b""]
        hashes = (hashlib.sha256(mark + self._digest + row.line.encode()) for mark in marks)
        return [{"row": row.number, "key": each.hexdigest()[:16]} for each in hashes]

    @cached_property
    def _digest(self) -> bytes:
        added = {"database": self.code.database, "rank": self.rank}
        keywords = {**self.keywords, **{name: value for name, value in added.items() if value}}
        settings = (self.model_name, self.source, self.code, sorted(keywords.items()))
        return hashlib.sha256(ascii(settings).encode()).digest()

    def seed(self, row: Row) -> int:
        """Depends on neither the worker nor the run, and differs between equal prompts."""
        digest = hashlib.sha256(f"{self.keywords.get('seed', 0)} {row.number}".encode()).digest()
        return int.from_bytes(digest[:4])


class Answerer:
    """Holds the model, and answers rows from any number of threads."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._model = job.load_model()
        self._model.options_type.read(job.keywords)
        self._constraint = lru_cache(maxsize=64)(self._compile)

    def __call__(self, row: Row, abandoned: Event) -> str:
        """The output line. A fault of the row is written in it; any other fault stops the job."""
        answer = self._job.stamps(row)[0]
        try:
            fields = _parse(row.line)
            if not _is_portable(fields.get("id")):
                raise BadArgument('the "id" cannot be written as JSON; make it a text')
            if "id" in fields:
                answer["id"] = fields["id"]
            answer |= self._answer(row, fields, abandoned)
        except ToolError:
            raise
        except BanisterError as error:
            answer["error"] = str(error)
        # Only a lone surrogate has no UTF-8 form, and its backslash form is its JSON escape.
        line = json.dumps(answer, ensure_ascii=False)
        return line.encode(errors="backslashreplace").decode()

    def _compile(self, source: Source | None, layout: Layout) -> tuple[AllOf, list[str]]:
        grammar, warnings = source.compile(layout) if source else (None, [])
        # The job's own were shown when it started.
        return self._job.code.added_to(grammar), [] if source == self._job.source else warnings

    def _answer(self, row: Row, fields: dict[str, Any], abandoned: Event) -> dict[str, Any]:
        job = self._job
        _refuse_unread_constraints(fields, job.notations)
        source = only_source({name: fields.get(name) for name in job.notations}) or job.source
        keywords = {**job.keywords, "seed": job.seed(row)}
        keywords |= {name: fields[name] for name in _ROW_OPTIONS if fields.get(name) is not None}
        constraint, warnings = self._constraint(source, layout_of(keywords))
        if constraint == AllOf():
            raise BadArgument('no constraint: give the row a "schema" or the like, or the job one')
        prompt, fragments = _question(fields)
        if not job.rank:
            stream = self._model.stream(prompt, constraint, fragments=fragments, **keywords)
            return _describe(_result(stream, abandoned), warnings)
        if source is None or source.notation != "choices" or fragments is not None:
            raise BadArgument('under --rank a row has "choices" or the job\'s, and no "fragments"')
        probabilities = ranked(self._model, prompt, json.loads(source.text), **keywords)
        return {"text": next(iter(probabilities)), "probabilities": probabilities}


def _question(fields: dict[str, Any]) -> tuple[Any, list[str] | None]:
    """A row's prompt and fragments, at most one of which is None."""
    prompts = [fields[name] for name in ("prompt", "messages") if fields.get(name) is not None]
    fragments = fields.get("fragments")
    if len(prompts) > 1:
        raise BadArgument('a row has a "prompt" or "messages", not both')
    if not prompts and fragments is None:
        raise BadArgument('a row needs a "prompt", "messages" or "fragments"')
    if not isinstance(fragments, list | None):
        raise BadArgument('"fragments" must be a list of texts')
    return prompts[0] if prompts else None, fragments


def _result(stream: Stream, abandoned: Event) -> Result:
    with closing(stream):
        for event in stream:
            if isinstance(event, Done):
                return event.result
            if abandoned.is_set():
                break
    raise Cancelled("the job was stopped")


def _parse(line: str) -> dict[str, Any]:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise BadArgument(f"the row is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise BadArgument('a row must be a JSON object, such as {"prompt": "..."}')
    return fields


def _refuse_unread_constraints(fields: dict[str, Any], notations: Sequence[str]) -> None:
    for name in sorted(fields.keys() - set(NOTATIONS)):
        if fields[name] is None:
            continue
        if name in _FOREIGN:
            raise BadArgument(f'"{name}" is not read; use one of {", ".join(notations)}')
        if meant := get_close_matches(name.lower(), notations, n=1, cutoff=0.82):
            raise BadArgument(f'"{name}" looks like a misspelt "{meant[0]}"; rename it')


def _is_portable(value: Any) -> bool:
    """Whether other programs can read `value` back. Python reads a valid 1e999 as infinity."""
    try:
        from_json(json.dumps(value, allow_nan=False))
    except (ValueError, RecursionError):
        return False
    return True


def _describe(result: Result, warnings: list[str]) -> dict[str, Any]:
    value = None if result.cut else result.value
    optional = {
        "value": value if _is_portable(value) else None,
        "fills": result.fills or None,
        "reasoning": result.reasoning or None,
        "confidence": {at: round(share, 4) for at, share in result.confidence.items()} or None,
        "cut": result.cut or None,
        "warnings": warnings or None,
    }
    return {
        "text": result.text,
        **{name: value for name, value in optional.items() if value is not None},
        "shortened": result.shortened,
    }
