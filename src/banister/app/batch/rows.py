"""One input row, and the output row that answers it."""

import hashlib
import json
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property, lru_cache
from threading import Event
from typing import Any, NamedTuple

from pydantic_core import from_json

from banister.app.options import CodeOptions
from banister.app.sources import NOTATIONS, Source, only_source
from banister.code import ToolError
from banister.decoding.constraint import AllOf
from banister.decoding.model import Model, Stream
from banister.decoding.options import BadArgument
from banister.decoding.result import Done, Result
from banister.decoding.task import Cancelled
from banister.errors import BanisterError

_ROW_OPTIONS = ("max_tokens", "temperature", "top_p", "top_k", "seed", "method", "steps", "prefix")
# Other tools' names for a constraint. To take one for the user's own column would drop it.
_FOREIGN = (
    *("constraint", "response_format", "structured_outputs", "extra_body", "tools"),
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
    """All that decides the output apart from the rows. It travels to workers, so it pickles."""

    model_name: str
    load_model: Callable[[], Model]
    source: Source | None = None
    code: CodeOptions = field(default_factory=CodeOptions)
    keywords: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def _digest(self) -> bytes:
        settings = (self.model_name, self.source, self.code, sorted(self.keywords.items()))
        return hashlib.sha256(ascii(settings).encode()).digest()

    def stamp(self, row: Row) -> dict[str, Any]:
        """How the answer to `row` starts. It tells this job's output from any other's."""
        key = hashlib.sha256(self._digest + row.line.encode()).hexdigest()[:16]
        return {"row": row.number, "key": key}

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
        answer = self._job.stamp(row)
        try:
            fields = _parse(row.line)
            if not _is_portable(fields.get("id")):
                raise BadArgument('the "id" cannot be written as JSON; make it a text')
            if "id" in fields:
                answer["id"] = fields["id"]
            _refuse_unread_constraints(fields)
            answer |= _describe(_result(self._stream(row, fields), abandoned))
        except ToolError:
            raise
        except BanisterError as error:
            answer["error"] = str(error)
        # Only a lone surrogate has no UTF-8 form, and its backslash form is its JSON escape.
        line = json.dumps(answer, ensure_ascii=False)
        return line.encode(errors="backslashreplace").decode()

    def _compile(self, source: Source | None) -> AllOf:
        return self._job.code.added_to(source.compile() if source else None)

    def _stream(self, row: Row, fields: dict[str, Any]) -> Stream:
        own = only_source({name: fields.get(name) for name in NOTATIONS})
        constraint = self._constraint(own or self._job.source)
        if constraint == AllOf():
            raise BadArgument('no constraint: give the row a "schema" or the like, or the job one')
        keywords = {**self._job.keywords, "seed": self._job.seed(row)}
        keywords |= {name: fields[name] for name in _ROW_OPTIONS if fields.get(name) is not None}
        prompts = [fields[name] for name in ("prompt", "messages") if fields.get(name) is not None]
        if len(prompts) > 1:
            raise BadArgument('a row has a "prompt" or "messages", not both')
        if (fragments := fields.get("fragments")) is not None:
            if not isinstance(fragments, list):
                raise BadArgument('"fragments" must be a list of texts')
            prompt = prompts[0] if prompts else None
            return self._model.stream(prompt, constraint, fragments=fragments, **keywords)
        if not prompts:
            raise BadArgument('a row needs a "prompt", "messages" or "fragments"')
        return self._model.stream(prompts[0], constraint, **keywords)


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


def _refuse_unread_constraints(fields: dict[str, Any]) -> None:
    for name in sorted(fields.keys() - set(NOTATIONS)):
        if fields[name] is None:
            continue
        if name in _FOREIGN:
            raise BadArgument(f'"{name}" is not read; use one of {", ".join(NOTATIONS)}')
        if meant := get_close_matches(name.lower(), NOTATIONS, n=1, cutoff=0.82):
            raise BadArgument(f'"{name}" looks like a misspelt "{meant[0]}"; rename it')


def _is_portable(value: Any) -> bool:
    """Whether other programs can read `value` back. Python reads a valid 1e999 as infinity."""
    try:
        from_json(json.dumps(value, allow_nan=False))
    except (ValueError, RecursionError):
        return False
    return True


def _describe(result: Result) -> dict[str, Any]:
    optional = {
        "value": result.value if _is_portable(result.value) else None,
        "fills": result.fills or None,
        "reasoning": result.reasoning or None,
    }
    return {
        "text": result.text,
        **{name: value for name, value in optional.items() if value is not None},
        "shortened": result.shortened,
    }
