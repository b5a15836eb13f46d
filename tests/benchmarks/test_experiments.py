"""Each experiment from its command line, on scripted models whose scores are known."""

import json
import math
import shutil

import numpy as np
import pytest

import banister
from benchmarks.common import toy_models as toys
from benchmarks.common.running import TYPESCRIPT
from benchmarks.papers import completion, divergence, filling, filling_tasks, typescript

END = 256


@pytest.fixture
def run(monkeypatch, tmp_path):
    def run(experiment, model, files, arguments):
        for name, rows in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
        monkeypatch.setattr(banister, "load", lambda *_: model)
        common = ["--model", "scripted", "--data", str(tmp_path), "--out", str(tmp_path / "out")]
        [scores] = experiment.main([*common, *arguments.split()]).values()
        return lambda name: {key: [trial[name] for trial in each] for key, each in scores.items()}

    return run


def answering(after: str, answers: dict[str, float]) -> banister.Model:
    """Writes one of `answers` byte by byte behind the first `after`, and then ends."""

    def next_logprobs(context):
        written = bytes(context).partition(after.encode())[2]
        mass = np.full(END + 1, 1e-12)
        for answer, share in answers.items():
            if answer.encode().startswith(written):
                mass[[*answer.encode(), END][len(written)]] += share
        return toys.logs(mass)

    return banister.Model.from_causal(next_logprobs, toys.BYTES)


@pytest.mark.parametrize(
    ("per_call", "distorted"), [(300, ["mask"]), (1, ["mask", "asap"])], ids=["shared", "fresh"]
)
def test_divergence_is_least_only_without_distortion(run, per_call, distorted):
    model = answering("Go\n", {"panda": 0.89, "panel": 0.01, "bear": 0.1})
    problem = {"split": "CP", "id": "a", "prompt": "Go", "grammar": 'root ::= "panel" | "bear"'}
    arguments = f"--settings CP --draws 300 --per-call {per_call}"
    found = run(divergence, model, {"gad/problems.jsonl": [problem]}, arguments)("KL")
    assert len(found) == 5
    for method, [value] in found.items():
        if method in distorted:
            assert value == pytest.approx(0.9 * math.log(90), abs=0.25)
        else:
            assert value == pytest.approx(-math.log(0.11), abs=0.05)


def test_completion_needs_a_backtrack_that_is_long_enough(run):
    model = answering("return tf", {".old_sum(": 0.8, ".compat.v1.old_sum(": 0.2})
    files = {
        "tensorflow/tfv1_targets.json": [["tf.old_sum"]],
        "tensorflow/v1_symbols.json": [["tf.old_sum"]],
        "tensorflow/v2_symbols.json": [["tf.old_max"]],
        "tensorflow/renames_v1_to_v2.json": [{}],
    }
    found = run(completion, model, files, "--settings v2 --draws 2")("match@1")
    right = [method for method, [matched] in found.items() if matched]
    # The dead end shows after the four bytes of "old_".
    assert right == ["adaptrack-4", "adaptrack-8", "adaptrack", "default"]


def test_a_call_site_ends_before_the_name():
    task = completion.call_sites("logging", "os", "os")["__init__.py .fspath"]
    assert task.prompt.endswith("os")
    assert task.right == {".fspath"}
    assert task.names.accepts(".getcwd")
    assert not task.names.accepts(".getcw")


@pytest.mark.skipif(not (shutil.which("node") and TYPESCRIPT.exists()), reason="needs typescript")
def test_typescript_is_compiled_and_run(run):
    model = answering("{", {"return s.size}": 0.6, "return s.length}": 0.4})
    prompt = "function count(s: string): number {\n"
    rows = [
        {"name": f"expects {n}", "prompt": prompt, "tests": f"if (count('ab') != {n}) throw 1"}
        for n in (2, 3)
    ]
    arguments = "--settings mbpp --methods free default --draws 1 --max-tokens 40"
    found = run(typescript, model, {"multipl_e_mbpp_ts.jsonl": rows}, arguments)
    assert found("compiles") == {"free": [False, False], "default": [True, True]}
    assert sorted(found("pass@1")["default"]) == [False, True]


def test_diffusion_methods_are_judged_on_json(run):
    def logprobs(tokens):
        """Wants {"n":x}, and after that {"n":7}."""
        rows = np.full((len(tokens), END + 1), -30.0)
        rows[range(-7, 0), list(b'{"n":x}')] = 0.0
        rows[-2, ord("7")] = -1.0
        return rows

    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    row = {"instance_id": "a", "input": "Seven.", "schema": schema, "passing_output": {"n": 7}}
    model = banister.Model.from_denoiser(logprobs, toys.BYTES)
    files = {"json_mode_eval_extended.jsonl": [row]}
    found = run(filling, model, files, "--settings json --max-tokens 7")("correct")
    assert [method for method, [right] in found.items() if not right] == ["free", "prompted"]
    assert len(found) == 6


@pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
def test_cpp_is_correct_only_if_its_tests_pass():
    problem = {
        "declaration": "#include <cassert>\nint f() {",
        "test": "int main() { assert(f()); }",
    }
    found = [filling_tasks.judge_cpp(problem, f"int f() {{ return {x}; }}") for x in "10+"]
    assert [tuple(each.values()) for each in found] == [(True, True), (True, False), (False, False)]


def test_a_molecule_is_recovered_in_any_spelling(tmp_path):
    (tmp_path / "chembl_drugs.smi").write_text("CC(=O)Oc1ccccc1C(=O)O\n")
    [(smiles, task)] = filling_tasks.smiles_tasks(tmp_path, 0).items()
    assert "".join(map(str.__add__, task.fragments, [*task.hidden, ""])) == smiles
    texts = "OC(=O)c1ccccc1OC(C)=O", "CCO", "C(C)(C)(C)(C)C", "C1CC", "CCO x", ""
    assert [sum(task.judge(text).values()) for text in texts] == [3, 2, 1, 0, 0, 0]
