"""Rows answered on Ray Data, where a worker that dies is restarted and its rows are done again."""

import logging
import os
import pickle
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from banister.app.batch.answers import Answer, Answerer
from banister.app.batch.cells import Row
from banister.app.batch.job import Job
from banister.app.batch.local import answer_rows
from banister.app.batch.ray_internals import without_dashboard
from banister.errors import BanisterError

# Ray Data holds all of a data set that comes from this process, so a job is several, each of at
# most this many blocks and bytes. The workers load the model again for each.
_MOST_BLOCKS = 4096
_MOST_BYTES = 32 << 20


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

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[Any]]:
        # Ray would wrap a raised error in a traceback, so one meant for the user travels as data.
        try:
            self._answerer = self._answerer or Answerer(self._job)
            rows = chain.from_iterable(map(pickle.loads, batch["rows"]))
            return {
                "answers": [pickle.dumps([*answer_rows(self._answerer, rows, self._batch_size)])]
            }
        except BanisterError as error:
            return {"fault": [str(error)]}


def answer_on_ray(
    job: Job, rows: Iterator[Row], batch_size: int, cluster: Cluster
) -> Iterator[Answer]:
    """The answers in order."""
    with redirect_stdout(sys.stderr), _connected(cluster) as ray:
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        # `max_task_retries` has no other way in that every allowed version of Ray knows.
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")

        resources = _worker_resources(cluster, ray.cluster_resources())
        try:
            for blocks in _data_sets(rows, 2 * batch_size, cluster.workers):
                items = [{"rows": block} for block in blocks]
                answers = ray.data.from_items(items, override_num_blocks=len(items)).map_batches(
                    _Worker,
                    fn_constructor_args=(job, batch_size),
                    batch_size=None,
                    compute=ray.data.ActorPoolStrategy(size=cluster.workers),
                    max_task_retries=cluster.retries,
                    **resources,
                )
                for batch in answers.iter_batches(batch_size=None, prefetch_batches=0):
                    if "fault" in batch:
                        raise BanisterError(batch["fault"][0])
                    yield from chain.from_iterable(map(pickle.loads, batch["answers"]))
        except ray.exceptions.RayActorError as error:
            raise BanisterError(
                "Ray's workers keep dying, as they do when memory runs out. The finished rows are "
                "kept: run it again to resume, with a smaller --batch-size or fewer --workers"
            ) from error
        except ray.exceptions.RayError as error:
            reason = str(error).strip().rpartition("\n")[2]
            raise BanisterError(f"Ray stopped the job; run it again to resume: {reason}") from error


def _data_sets(rows: Iterator[Row], block_rows: int, workers: int) -> Iterator[list[bytes]]:
    """Lists of blocks, each of pickled rows."""
    # Small jobs get small blocks, so that every worker has some.
    first = list(islice(rows, 4 * workers * block_rows))
    block_rows, rows = max(1, len(first) // (4 * workers)), chain(first, rows)
    blocks, size = [], 0
    while block := list(islice(rows, block_rows)):
        blocks.append(pickle.dumps(block))
        size += len(blocks[-1])
        if len(blocks) == _MOST_BLOCKS or size >= _MOST_BYTES:
            yield blocks
            blocks, size = [], 0
    if blocks:
        yield blocks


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
