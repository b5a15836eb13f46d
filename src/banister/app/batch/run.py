"""A whole batch job, from its input file to its output file."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import tee

from banister.app.batch.answers import Answerer
from banister.app.batch.cluster import Cluster, answer_on_ray
from banister.app.batch.inputs import PROMPT_COLUMN, JsonLines, Table, read_table, rereadable
from banister.app.batch.job import Job
from banister.app.batch.local import answer_rows
from banister.app.batch.output import Tally, open_output, require_writable
from banister.app.files import display_name
from banister.app.options import CodeOptions
from banister.decoding.options import BadArgument


def run_batch(
    job: Job,
    input_path: str,
    output_path: str,
    *,
    encoding: str | None = None,
    exact: bool = False,
    batch_size: int = 8,
    cluster: Cluster | None = None,
    report: Callable[[Tally], None] = lambda tally: None,
    warn: Callable[[str], None] = lambda text: None,
) -> Tally:
    """Answers the rows that the output lacks. `report` hears of the start and of each row.

    The whole input is read, and the output checked against it, before the model loads.
    """
    require_writable(output_path, input_path)
    name = display_name(input_path)
    with rereadable(input_path) as path:
        version = _version(path)
        try:
            table = read_table(path, job.template, encoding)
            job = _fitted(job, table)
        except BadArgument as error:
            raise BadArgument(f"{name}: {error}") from None
        tally = Tally(_survey(job, table, lambda text: warn(f"{name}: {text}")))
        with open_output(output_path, job, table, tally, exact) as output:
            report(tally)
            if tally.written < tally.total:
                rows, asked = tee(output.remaining)
                if cluster is None:
                    answers = answer_rows(Answerer(job), asked, batch_size)
                else:
                    answers = answer_on_ray(job, asked, batch_size, cluster)
                for answer, row in zip(answers, rows, strict=True):
                    output.append(row, answer)
                    report(tally)
            if _version(path) != version:
                raise BadArgument(f"{name} changed while the job read it; run the job again")
    return tally


def _version(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _fitted(job: Job, table: Table) -> Job:
    """`job` with a template bound to the table's columns, unless the rows are requests."""
    names = set(table.columns)
    if not names:
        return job
    is_requests = isinstance(table, JsonLines) and names & {"prompt", "messages", "fragments"}
    if is_requests and job.template is None:
        return job
    template = (job.template or PROMPT_COLUMN).bound(table.columns)
    if job.source is None and job.code == CodeOptions() and names.isdisjoint(job.notations):
        raise BadArgument("no column is a constraint, so give one: --schema, --choice or the like")
    return replace(job, template=template)


def _survey(job: Job, table: Table, warn: Callable[[str], None]) -> int:
    """Counts the rows, and warns of what may not be read as the user meant it."""
    total, unread = 0, Counter[str]()
    for row in table.rows():
        total += 1
        for name in job.unread(row):
            unread[name] += 1
    for warning in table.warnings:
        warn(warning)
    for name, count in unread.items():
        warn(
            f'"{name}" is taken for a column of your own, in {count} of {total} rows; '
            "with --row-constraints it replaces the job's constraint"
        )
    return total
