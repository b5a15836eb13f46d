import json
import os
import re
import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import pytest
from filelock import lock_descriptor

from banister.app.batch.answers import Answerer
from banister.app.batch.cells import Row
from banister.app.batch.cluster import Cluster
from banister.app.batch.job import Job
from banister.app.batch.local import answer_rows
from banister.app.batch.run import run_batch
from banister.compiling.sources import Source
from benchmarks.common.reciter import reciter
from tests.app.scripted import SLIP, chooser, uniform

ROOT = Path(__file__).parents[2]
ROWS = "".join(json.dumps({"id": f"r{n}", "prompt": f"row {n}:"}) + "\n" for n in range(40))
BATCH = ("batch", "in", "out", "--regex", "[a-z]{6}", "--temperature", "1", "--method", "mask")


def lines(path="out"):
    read = partial(json.loads, parse_constant=pytest.fail)
    return [read(line) for line in Path(path).read_bytes().splitlines()]


def jsonl(rows):
    return "\n".join(map(json.dumps, rows))


def test_rows_come_back_in_order_with_their_own_draws(run):
    assert run(*BATCH, model=uniform(), files={"in": ROWS}).status == 0
    assert [row["id"] for row in lines()] == [f"r{n}" for n in range(40)]
    assert all(re.fullmatch("[a-z]{6}", row["text"]) for row in lines())
    assert len({row["text"] for row in lines()}) == 40


def test_each_row_has_its_own_constraint_or_its_own_error(run):
    rows = [
        '{"prompt": "a\u2028b", "schema": {"const": {"a": 1}}}',
        '{"messages": [{"role": "user", "content": "hi"}], "choices": ["yes"]}',
        '{"fragments": ["a", "c"], "regex": "abc", "note": "a column of my own"}',
        "{not json",
        "[1]",
        '{"id": "\\ud800", "regex": "a"}',
        '{"prompt": "", "regex": "("}',
        '{"prompt": "", "regex": "aaa", "max_tokens": 1}',
        '{"prompt": "", "shema": {}}',
        '{"prompt": 3}',
        '{"prompt": "", "temperature": "hot"}',
    ]
    done = run(*BATCH, "--row-constraints", model=uniform(), files={"in": "\n".join(rows)})
    first, second, third, *bad = lines()
    assert (first["value"], second["text"], third["fills"]) == ({"a": 1}, "yes", ["b"])
    assert [("error" in row, "text" in row) for row in bad] == [(True, False)] * 8
    assert done.status == 1
    assert "8 failed" in done.err


def test_cut_rows_are_marked_and_counted_and_have_no_value(run):
    model = reciter('{"a":1250000}')
    rows = [{"prompt": ""}, {"prompt": "", "max_tokens": 8}]
    files = {"in": jsonl(rows), "s": '{"properties": {"a": {"type": "integer"}}}'}
    for _ in "first run", "resumed":
        done = run("batch", "in", "out", "--schema", "s", "-q", model=model, files=files)
        assert done.status == 3
        assert "0 failed, 1 cut short" in done.err
    whole, cut = lines()
    assert (whole["value"], whole["shortened"], "cut" in whole) == ({"a": 1250000}, False, False)
    assert (cut["text"], cut["shortened"], cut["cut"][0]) == ('{"a":12}', True, "/a")
    assert "value" not in cut
    failing = {"in": jsonl([*rows, {}])}
    assert run("batch", "in", "out", "--schema", "s", model=model, files=failing).status == 1


@pytest.mark.parametrize(
    ("column", "text"),
    [({"language": "smiles"}, "CC"), ({"choices": ["CC"]}, "CC"), ({"passage": "CC"}, "CC")],
)
def test_a_column_replaces_the_jobs_constraint_only_if_asked(run, column, text):
    files = {"in": jsonl([{"prompt": "", **column}])}
    job = ("batch", "in", "out", "--regex", "x")
    assert "--row-constraints" in run(*job, model=reciter(text), files=files).err
    assert lines()[0]["text"] == "x"
    assert run(*job, model=reciter(text)).status == 0
    assert "holds something else" in run(*job, "--row-constraints", model=reciter(text)).err
    for options in ["--regex", "x", "--row-constraints"], []:
        done = run("batch", "in", "-", *options, "-q", model=reciter(text))
        assert (json.loads(done.out)["text"], done.err) == (text, "")


def test_a_row_sets_its_own_blanks(run):
    rows = [{"prompt": "", "schema": {"const": [True]}, "max_blanks": each} for each in (None, 1)]
    job = ("batch", "in", "out", "--max-blanks", "0", "--method", "mask")
    run(*job, model=reciter("[ true]"), files={"in": jsonl(rows)})
    assert [row["text"] for row in lines()] == ["[true]", "[ true]"]


def test_a_slip_in_a_schema_is_reported_where_the_schema_came_from(run):
    rows = [{"prompt": ""}, {"prompt": "", "schema": SLIP | {"const": 2}}]
    files = {"in": jsonl(rows), "s": json.dumps(SLIP)}
    done = run("batch", "in", "out", "--schema", "s", "-q", model=uniform(), files=files)
    assert re.fullmatch("warning: s: .*tpye.*\n", done.err)
    assert ["tpye" in str(row.get("warnings")) for row in lines()] == [False, True]


def test_rank(run):
    model = chooser({"panda": 0.6, "panel": 0.1, "bear": 0.3})
    rows = [{"prompt": "?", "choices": ["panel", "bear"]}, {"prompt": "?", "regex": "a"}]
    run("batch", "in", "out", "--rank", model=model, files={"in": jsonl(rows)})
    good, bad = lines()
    assert good["text"] == "bear"
    assert good["probabilities"] == pytest.approx({"bear": 0.75, "panel": 0.25}, abs=1e-3)
    assert "choices" in bad["error"]
    assert "holds something else" in run("batch", "in", "out", model=model).err


def test_a_row_never_goes_unconstrained(run):
    run("batch", "in", "out", model=uniform(), files={"in": '{"prompt": "hi"}'})
    assert "no constraint" in lines()[0]["error"]


def test_another_tools_constraint_is_an_error_that_keeps_the_id(run):
    rows = '{"id": 1, "prompt": "", "guided_choice": ["a"]}\n{"id": 1, "prompt": "", "tools": null}'
    run(*BATCH, model=uniform(), files={"in": rows})
    assert [(row["id"], "error" in row) for row in lines()] == [(1, True), (1, False)]


@pytest.mark.parametrize("number", ["1e999", "7" * 4400], ids=["infinite", "long"])
def test_every_output_line_is_json(run, number):
    rows = [
        {"fragments": [f"[{number}", "]"], "language": "json", "max_tokens": 0},
        {"id": float("nan"), "prompt": ""},
        {"prompt": "", "score": float("nan")},
    ]
    run(*BATCH, "--row-constraints", model=uniform(), files={"in": jsonl(rows)})
    huge, no_id, plain = lines()
    assert (huge["text"], no_id["id"], plain["score"]) == (f"[{number}]", None, None)
    assert "value" not in huge


def test_a_requests_own_fields_are_kept_and_never_pass_for_the_answers(run):
    row = '{"prompt": "", "n": 1.10, "text": "mine", "error": "none", "input_text": 1}'
    assert run("batch", "in", "out", "--regex", "a", model=uniform(), files={"in": row}).status == 0
    [line] = lines()
    assert (line["text"], line["input_input_text"], line["input_text"]) == ("a", "mine", 1)
    assert (line["input_error"], "error" in line) == ("none", False)
    assert '"n": 1.10' in Path("out").read_text()


def test_a_schema_saved_another_way_is_the_same_job(run):
    job = ("batch", "in", "out", "--schema", "s")
    run(*job, model=uniform(), files={"in": '{"prompt": ""}', "s": '{"const": 1}'})
    assert run(*job, model=uniform(), files={"s": '\ufeff{"const": 1}\r\n'}).status == 0


def test_an_input_as_people_save_it_gives_the_same_output(run):
    run(*BATCH, model=uniform(), files={"in": ROWS})
    saved = "\ufeff" + ROWS.replace("\n", "\r\n \r\n\r\n").rstrip()
    done = run("batch", "saved", "-", *BATCH[3:], model=uniform(), files={"saved": saved})
    assert done.out == Path("out").read_bytes()


def test_it_resumes_from_an_output_cut_at_any_byte(run):
    three = "".join(ROWS.splitlines(keepends=True)[:3])
    run(*BATCH, model=uniform(), files={"in": three})
    whole = Path("out").read_bytes()
    for cut in [*range(0, len(whole), 13), len(whole) - 1, len(whole)]:
        asked = []
        run(*BATCH, model=uniform(asked.append), files={"out": whole[:cut]})
        assert Path("out").read_bytes() == whole
        assert len({text[:6] for text in asked}) == 3 - whole[:cut].count(b"\n")


@pytest.mark.parametrize(
    ("output", "options"),
    [
        ("plain.jsonl", ""),
        (
            "options.jsonl",
            "--check true --seed 7 --max-tokens 40 --top-p 0.9 --method mask --raw --hide-schema",
        ),
    ],
)
def test_output_that_version_1_wrote_resumes(run, output, options):
    """Banister 0.1.0 wrote the files in stored/. Never write them again with a later one."""
    files = {path.name: path.read_bytes() for path in (ROOT / "tests/app/stored").iterdir()}
    job = ("batch", "in.jsonl", output, "--schema", "schema.json", *options.split())
    assert run(*job, model=reciter('{"città": "Bern"}'), files=files).status == 1
    assert Path(output).read_bytes().startswith(files[output])
    assert [row["value"] for row in lines(output)[3:]] == [{"città": "Bern"}]


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_the_input_is_never_the_output(run, link):
    Path("in").write_text(ROWS)
    link("in", "out")
    assert run(*BATCH, model=uniform()).status == 2
    assert Path("in").read_text() == ROWS


@pytest.mark.parametrize(
    ("options", "files"),
    [
        (["--seed", "1"], {}),
        (["--check", "true"], {}),
        (["--max-blanks", "0"], {}),
        (["--revision", "v2"], {}),
        ([], {"in": ROWS.replace("row 7", "row seven")}),
        ([], {"in": ROWS.partition("\n")[0]}),
        ([], {"out": "my notes"}),
        ([], {"out": '{"row": 1, "text": "by another tool"}\n'}),
    ],
)
def test_another_jobs_output_is_left_alone(run, options, files):
    run(*BATCH, model=uniform(), files={"in": ROWS})
    before = files.get("out") or Path("out").read_text()
    done = run(*BATCH, *options, model=uniform(), files=files)
    assert done.status == 2
    assert "holds something else" in done.err
    assert Path("out").read_text() == before


def test_two_runs_cannot_write_at_once(run):
    with open("out", "wb") as held:
        lock_descriptor(held.fileno())
        done = run(*BATCH, model=uniform(), files={"in": ROWS})
    assert done.status == 2
    assert "another job" in done.err


def test_rows_under_way_stop_with_the_job():
    reached, stopped, passes = threading.Event(), threading.Event(), []

    def hold_the_second_row(text):
        if text.startswith(b"second"):
            passes.append(threading.current_thread())
            reached.set()
            assert stopped.wait(60)

    model = partial(uniform, hold_the_second_row)
    job = Job("", model, Source.of("regex", "[a-z]{50}"), keywords={"method": "mask"})
    rows = [Row(1, {}, '{"prompt": "first"}'), Row(2, {}, '{"prompt": "second"}')]
    answers = answer_rows(Answerer(job), rows, batch_size=1)
    next(answers)
    assert reached.wait(60)
    answers.close()
    stopped.set()
    passes[0].join()
    assert len(passes) < 5


def mortal_model(folder):
    """Kills its process the first time that any process reaches row 25, and at any fatal row."""
    (folder / f"worker-{os.getpid()}").touch()

    def die_once(text):
        if b"fatal" in text or (text.startswith(b"row 25:") and not (folder / "died").exists()):
            (folder / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    return uniform(die_once)


def run_mortal_job(folder, output, on_ray=None):
    folder = Path(folder)
    keywords = {"temperature": 1.0, "method": "mask"}
    job = Job(
        "mortal", partial(mortal_model, folder), Source.of("regex", "[a-z]{6}"), keywords=keywords
    )
    cluster = Cluster(**on_ray) if on_ray else None
    run_batch(job, str(folder / "in"), str(folder / output), batch_size=2, cluster=cluster)


def run_mortal_job_apart(*arguments):
    program = f"from tests.app.test_batch import run_mortal_job; run_mortal_job(*{arguments!r})"
    return subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT, capture_output=True, timeout=500
    )


def test_a_killed_job_loses_and_repeats_no_row(tmp_path):
    (tmp_path / "in").write_text(ROWS)
    assert run_mortal_job_apart(str(tmp_path), "resumed").returncode == -signal.SIGKILL
    assert 0 < len(lines(tmp_path / "resumed")) < 40
    run_mortal_job(tmp_path, "resumed")
    run_mortal_job(tmp_path, "unbroken")
    assert lines(tmp_path / "resumed") == lines(tmp_path / "unbroken")


def test_ray_gives_the_same_rows_when_a_worker_dies(tmp_path):
    pytest.importorskip("ray")
    (tmp_path / "in").write_text(ROWS)
    done = run_mortal_job_apart(str(tmp_path), "on-ray", {"workers": 2})
    assert (done.returncode, done.stdout) == (0, b""), done.stderr.decode()
    assert (tmp_path / "died").exists()
    assert len(list(tmp_path.glob("worker-*"))) >= 2
    run_mortal_job(tmp_path, "local")
    assert lines(tmp_path / "on-ray") == lines(tmp_path / "local")


def test_ray_gives_up_on_a_row_that_kills_every_worker(tmp_path):
    pytest.importorskip("ray")
    (tmp_path / "in").write_text('{"prompt": "fatal"}')
    done = run_mortal_job_apart(str(tmp_path), "out", {"workers": 1, "retries": 1})
    assert b"workers keep dying" in done.stderr
    assert len(list(tmp_path.glob("worker-*"))) <= 2
