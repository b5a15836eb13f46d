"""Rows answered on Ray Data, where a worker that dies is restarted and its rows are done again."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from typing import Any

from banister.app.batch.local import answer_rows
from banister.app.batch.ray_internals import without_dashboard
from banister.app.batch.rows import Answerer, Job, Row
from banister.errors import BanisterError


@dataclass(frozen=True)
class Cluster:
    address: str | None = None
    """An existing cluster. With None, one is started on this machine for the job."""
    workers: int = 2
    gpus_per_worker: float | None = None
    """By default 1 where the cluster has one for each worker, else 0."""
    retries: int = 5
    """How often a block of rows is done again after its worker has died."""


class _Worker:
    def __init__(self, job: Job, batch_size: int) -> None:
        self._job = job
        self._batch_size = batch_size
        self._answerer: Answerer | None = None

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[str]]:
        # Ray would wrap a raised error in a traceback, so one meant for the user travels as data.
        try:
            self._answerer = self._answerer or Answerer(self._job)
            rows = map(Row, map(int, batch["number"]), map(str, batch["line"]))
            return {"line": list(answer_rows(self._answerer, rows, self._batch_size))}
        except BanisterError as error:
            return {"fault": [str(error)]}


def answer_on_ray(
    job: Job, rows: Sequence[Row], batch_size: int, cluster: Cluster
) -> Iterator[str]:
    """The output lines in order."""
    with redirect_stdout(sys.stderr), _connected(cluster) as ray:
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        # `max_task_retries` has no other way in that every allowed version of Ray knows.
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")

        # Small jobs get small blocks, so that every worker has some.
        blocks = min(len(rows), max(len(rows) // (2 * batch_size), 4 * cluster.workers))
        answers = ray.data.from_items(
            [row._asdict() for row in rows], override_num_blocks=blocks
        ).map_batches(
            _Worker,
            fn_constructor_args=(job, batch_size),
            batch_size=None,
            compute=ray.data.ActorPoolStrategy(size=cluster.workers),
            max_task_retries=cluster.retries,
            **_worker_resources(cluster, ray.cluster_resources()),
        )
        try:
            for batch in answers.iter_batches(batch_size=None, prefetch_batches=0):
                if "fault" in batch:
                    raise BanisterError(batch["fault"][0])
                yield from map(str, batch["line"])
        except ray.exceptions.RayActorError as error:
            raise BanisterError(
                "Ray's workers keep dying, as they do when memory runs out. The finished rows are "
                "kept: run it again to resume, with a smaller --batch-size or fewer --workers"
            ) from error
        except ray.exceptions.RayError as error:
            reason = str(error).strip().rpartition("\n")[2]
            raise BanisterError(f"Ray stopped the job; run it again to resume: {reason}") from error


def _worker_resources(cluster: Cluster, available: dict[str, float]) -> dict[str, float]:
    gpus = cluster.gpus_per_worker
    if gpus is None:
        gpus = 1 if available.get("GPU", 0) >= cluster.workers else 0
    if cluster.address is not None:
        return {"num_cpus": 1, "num_gpus": gpus}
    # A cluster of our own never grows, so Ray would wait for ever for what it lacks.
    if gpus * cluster.workers > available.get("GPU", 0):
        raise BanisterError(
            f"this machine lacks {gpus:g} GPUs for each of {cluster.workers} workers"
        )
    return {"num_cpus": available["CPU"] // cluster.workers, "num_gpus": gpus}


@contextmanager
def _connected(cluster: Cluster) -> Iterator[Any]:
    if cluster.address is None:
        # Read when Ray is imported. Despite its name, this binds Ray to loopback on any system.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    import ray.data

    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if cluster.address is None:
        cpus = max(cluster.workers, os.cpu_count() or 1)
        with without_dashboard():
            ray.init("local", num_cpus=cpus, include_dashboard=False, **quiet)
    else:
        try:
            ray.init(cluster.address, **quiet)
        except (ConnectionError, ValueError) as error:
            raise BanisterError(f"cannot reach Ray at {cluster.address}: {error}") from None
    try:
        yield ray
    finally:
        ray.shutdown()
