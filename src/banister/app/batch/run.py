"""A whole batch job, from its input file to its output file."""

from collections import Counter
from collections.abc import Callable

from banister.app.batch.cluster import Cluster, answer_on_ray
from banister.app.batch.local import answer_rows
from banister.app.batch.output import Output, open_output
from banister.app.batch.rows import Answerer, Job, split_rows
from banister.app.files import read_text


def run_batch(
    job: Job,
    input_path: str,
    output_path: str,
    *,
    batch_size: int = 8,
    cluster: Cluster | None = None,
    report: Callable[[Output, int], None] = lambda output, total: None,
    warn: Callable[[str], None] = lambda text: None,
) -> Output:
    """Answers the rows that the output lacks. `report` hears of the start and of each row."""
    rows = split_rows(read_text(input_path))
    for name, count in Counter(name for row in rows for name in job.unread(row)).items():
        warn(
            f'"{name}" is taken for a column of your own, in {count} of {len(rows)} rows; '
            "with --row-constraints it replaces the job's constraint"
        )
    with open_output(output_path, input_path, job, rows) as output:
        report(output, len(rows))
        if remaining := rows[output.written :]:
            if cluster is None:
                lines = answer_rows(Answerer(job), remaining, batch_size)
            else:
                lines = answer_on_ray(job, remaining, batch_size, cluster)
            for line in lines:
                output.append(line)
                report(output, len(rows))
    return output
