"""The answer to one row."""

import json
from collections.abc import Sequence
from contextlib import closing, suppress
from difflib import get_close_matches
from functools import lru_cache
from threading import Event
from typing import Any

from banister.app.batch.cells import Row, parse_object
from banister.app.batch.job import Job
from banister.app.ranking import ranked
from banister.app.results import json_value
from banister.code import ToolError
from banister.compiling.sources import LAYOUT, NOTATIONS, Source, layout_of, only_source
from banister.decoding.constraint import AllOf
from banister.decoding.model import Stream
from banister.decoding.options import BadArgument
from banister.decoding.result import Done, Result
from banister.errors import BanisterError, Cancelled, Unavailable
from banister.grammar.schema.options import Layout

# JSON values, under the names of a request's output line: "text" and others, or "error".
Answer = dict[str, Any]

_ROW_OPTIONS = (
    *("max_tokens", "temperature", "top_p", "top_k", "seed", "method", "steps", "prefix"),
    *LAYOUT,
)
# Other tools' names for a constraint. To take one for the user's own column would drop it.
_FOREIGN = (
    *("constraint", "response_format", "structured_outputs", "extra_body", "tools"),
    *("functions", "sampling_params", "response_schema", "output_schema", "ebnf"),
    *("guided_json", "guided_regex", "guided_choice", "guided_grammar"),
)


class Answerer:
    """Holds the model, and answers rows from any number of threads."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._model = job.load_model()
        self._model.options_type.read(job.keywords)
        self._constraint = lru_cache(maxsize=64)(self._compile)

    def __call__(self, row: Row, abandoned: Event) -> Answer:
        """A fault of the row is written in its answer; any other fault stops the job."""
        refused: dict[str, int] = {}
        try:
            answer = self._answer(row, refused, abandoned)
        except (ToolError, Unavailable):
            raise
        except BanisterError as error:
            answer = {"error": str(error)}
        return answer | {"refused": refused} if refused else answer

    def _compile(self, source: Source | None, layout: Layout) -> tuple[AllOf, list[str]]:
        grammar, warnings = source.compile(layout) if source else (None, [])
        # The job's own were shown when it started.
        return self._job.code.unchecked(grammar), [] if source == self._job.source else warnings

    def _request(self, row: Row) -> dict[str, Any]:
        job = self._job
        if job.template is None:
            fields = parse_object(row.line)
            _refuse_unread_constraints(fields, job.notations)
            return fields
        fields = {name: str(cell) for name in job.notations if (cell := row.cells.get(name))}
        for name in fields.keys() & {"choices", "choice"}:
            with suppress(ValueError, RecursionError):
                fields[name] = json.loads(fields[name])
        return fields | {"prompt": job.template.fill(row.cells)}

    def _answer(self, row: Row, refused: dict[str, int], abandoned: Event) -> Answer:
        job, fields = self._job, self._request(row)
        source = only_source({name: fields.get(name) for name in job.notations}) or job.source
        keywords = {**job.keywords, "seed": job.seed(row)}
        keywords |= {name: fields[name] for name in _ROW_OPTIONS if fields.get(name) is not None}
        constraint, warnings = self._constraint(source, layout_of(keywords))
        constraint = job.code.checked(constraint, refused)
        if constraint == AllOf():
            raise BadArgument('no constraint: give the row a "schema" or the like, or the job one')
        prompt, fragments = _question(fields)
        if not job.rank:
            stream = self._model.stream(prompt, constraint, fragments=fragments, **keywords)
            return _describe(_result(stream, abandoned), constraint, warnings)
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


def _refuse_unread_constraints(fields: dict[str, Any], notations: Sequence[str]) -> None:
    for name in sorted(fields.keys() - set(NOTATIONS)):
        if fields[name] is None:
            continue
        if name in _FOREIGN:
            raise BadArgument(f'"{name}" is not read; use one of {", ".join(notations)}')
        if meant := get_close_matches(name.lower(), notations, n=1, cutoff=0.82):
            raise BadArgument(f'"{name}" looks like a misspelt "{meant[0]}"; rename it')


def _describe(result: Result, constraint: AllOf, warnings: list[str]) -> Answer:
    optional = {
        "value": json_value(result, constraint),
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
