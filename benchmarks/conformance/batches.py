"""Whether a batch keeps to its memory, and to its rows when it is killed.

python -m benchmarks.conformance.batches memory [--rows 1000000] [--source csv] [--target parquet]
python -m benchmarks.conformance.batches kills [--kills 20]

The model is a toy that draws a record in one step. With --decode, a real decoder writes it.
"""

import argparse
import csv
import json
import os
import random
import signal
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from banister import Done, Model, Result
from banister.app.batch.job import Job
from banister.app.batch.run import run_batch
from banister.app.batch.template import PromptTemplate
from banister.compiling.sources import Source
from benchmarks.common.reciter import reciter

FORMATS = ("csv", "tsv", "parquet", "jsonl")
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def drawing_model() -> Model:
    def decode(task):
        text = json.dumps({"n": task.options.seed})
        yield Done(Result(text=text, tokens=[], confidence={"/n": 1.0}))

    model = reciter("")
    model.decoder.decode = decode
    return model


def rows(count: int) -> Iterator[dict[str, str]]:
    for n in range(count):
        note = f'Order {n * 7919}, "fragile",\nfor Zoë; leave it with the neighbours. ' * 3
        yield {"id": f"{n:09}", "note": note}


def write(path: Path, count: int) -> None:
    remaining = rows(count)
    if path.suffix == ".parquet":
        schema = pa.schema({"id": pa.string(), "note": pa.string()})
        with pq.ParquetWriter(path, schema) as writer:
            while group := list(islice(remaining, 50_000)):
                writer.write_table(pa.Table.from_pylist(group, schema))
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in remaining)
        else:
            writer = csv.DictWriter(file, ["id", "note"], delimiter=_separator(path))
            writer.writeheader()
            writer.writerows(remaining)


def read(path: Path) -> Iterator[dict]:
    if path.suffix == ".parquet":
        for batch in pq.ParquetFile(path).iter_batches():
            yield from batch.to_pylist()
        return
    with path.open(encoding="utf-8-sig", newline="") as file:
        is_json = path.suffix == ".jsonl"
        yield from (
            map(json.loads, file) if is_json else csv.DictReader(file, delimiter=_separator(path))
        )


def _separator(path: Path) -> str:
    return "\t" if path.suffix == ".tsv" else ","


def in_child(work, *arguments) -> int:
    """Forking spares each run the start of Python."""
    if pid := os.fork():
        return pid
    status = 1
    try:
        work(*arguments)
        status = 0
    finally:
        os._exit(status)


def answer(source: Path, target: Path, model: Model) -> None:
    template, schema = PromptTemplate("{id}"), Source.of("schema", SCHEMA)
    run_batch(Job("toy", lambda: model, schema, template=template), str(source), str(target))


def require_rows(path: Path, count: int) -> None:
    for given, answered in zip(rows(count), read(path), strict=True):
        assert given.items() <= answered.items() and not answered["error"], answered


def memory(source: Path, target: Path, count: int, model: Model) -> None:
    os.waitpid(in_child(write, source, count), 0)
    _, status, usage = os.wait4(in_child(answer, source, target, model), 0)
    assert status == 0
    require_rows(target, count)
    seconds = usage.ru_utime + usage.ru_stime
    print(f"{count:,} rows, {source.name} to {target.name}: ", end="")
    print(f"at most {usage.ru_maxrss * 1024 / 1e6:.0f} MB, {seconds:.0f} CPU-seconds")


def kills(source: Path, target: Path, count: int, wanted: int, model: Model) -> None:
    """Kills runs at random times until they finish, and starts again until `wanted` were killed."""
    write(source, count)
    started = time.monotonic()
    assert os.waitpid(in_child(answer, source, target, model), 0)[1] == 0
    seconds, unbroken = time.monotonic() - started, list(read(target))
    require_rows(target, count)
    rng, killed, under_way, jobs = random.Random(0), 0, 0, 0
    while under_way < wanted:
        target.unlink()
        jobs += 1
        while True:
            before = _sizes(target)
            pid = in_child(answer, source, target, model)
            time.sleep(rng.uniform(0, 0.8 * seconds))
            os.kill(pid, signal.SIGKILL)
            if (status := os.waitpid(pid, 0)[1]) == 0:
                break
            assert os.WIFSIGNALED(status)
            killed += 1
            under_way += _sizes(target) != before
            seconds *= 1.01  # So that a machine that has slowed down still gets to the end.
        assert list(read(target)) == unbroken
    print(
        f"{target.name}: {killed} kills, {under_way} after new rows; {jobs} jobs, all as unbroken"
    )


def _sizes(target: Path) -> int:
    return sum(path.stat().st_size for path in target.parent.glob(f"{target.name}*"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["memory", "kills"])
    parser.add_argument("--rows", type=int)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--source", choices=FORMATS, default="csv")
    parser.add_argument("--target", choices=FORMATS, default="parquet")
    parser.add_argument("--decode", action="store_true")
    options = parser.parse_args()
    model = reciter('{"n":1}') if options.decode else drawing_model()
    model.generate("", SCHEMA, seed=0)  # Loads the engine once, for all the children.
    with tempfile.TemporaryDirectory() as folder:
        if options.what == "memory":
            source, target = (
                Path(folder, f"in.{options.source}"),
                Path(folder, f"out.{options.target}"),
            )
            memory(source, target, options.rows or 1_000_000, model)
            return
        for kind in FORMATS:
            source, target = Path(folder, f"in.{kind}"), Path(folder, f"out.{kind}")
            kills(source, target, options.rows or 2000, options.kills, model)


if __name__ == "__main__":
    main()
