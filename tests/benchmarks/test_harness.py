"""Resuming, the choice of cases, the tables, and the limits on generated programs."""

import shutil
from types import SimpleNamespace

import pytest

import banister
from benchmarks.common import running
from benchmarks.common.harness import Experiment
from benchmarks.common.tables import mean, rate, table


@pytest.fixture
def counted(monkeypatch, tmp_path):
    """Runs a toy experiment, and returns its scores and the trials that it had to measure."""
    monkeypatch.setattr(banister, "load", lambda *_: None)

    def run(*arguments):
        measured = []

        def cases(setting, options):
            return {f"case {size}": SimpleNamespace(size=size) for size in range(20)}

        def measure(model, case, methods, seed, options):
            for method in methods:
                measured.append((case.size, method))
                yield {"size": case.size, "seed": seed}

        experiment = Experiment("toy", ["only"], ["a", "b"], cases, measure)
        common = ["--model", "any", "--data", ".", "--out", str(tmp_path)]
        options = experiment.parser("", 8).parse_args([*common, *arguments])
        return experiment.run(options)["only"], measured

    return run


def test_a_second_run_measures_only_what_is_new(counted):
    first, _ = counted("--count", "3", "--methods", "a")
    second, measured = counted("--count", "4")
    assert len(measured) == 5
    assert second["a"][:3] == first["a"]
    assert second["a"] == second["b"]


def test_a_line_cut_short_is_measured_again(counted, tmp_path):
    whole, measured = counted("--count", "2")
    [journal] = tmp_path.iterdir()
    journal.write_bytes(journal.read_bytes()[:-9])
    assert counted("--count", "2") == (whole, measured[-1:])
    assert counted("--count", "2") == (whole, [])


@pytest.mark.parametrize("change", [("--seed", "1"), ("--max-tokens", "9"), ("--model", "other")])
def test_other_options_never_reuse_scores(counted, change):
    counted()
    assert len(counted(*change)[1]) == 40


def test_longest_leaves_out_long_cases(counted):
    scores, _ = counted("--longest", "2")
    assert sorted(trial["size"] for trial in scores["a"]) == [0, 1, 2]


def test_intervals_match_the_textbook():
    assert rate([True] * 8 + [False] * 2) == "80% (49–94)"
    assert rate([False] * 10) == "0% (0–28)"
    assert mean([1, 2, 3]) == "2.00 ± 2.48"


def test_a_table_pairs_cases_and_counts_missing_values():
    first = [{"cost": cost, "text": "x"} for cost in (11, 21, None)]
    second = [{"cost": cost, "text": "y"} for cost in (10, 20, 30)]
    lines = table({"a": first, "b": second}, against="b").splitlines()
    assert lines[0] == "| method | cost |"
    assert lines[-1] == "| a − b | +1.00, n=2 |"


@pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
def test_generated_code_runs_within_limits_in_a_scratch_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(running, "CPU_SECONDS", 1)
    monkeypatch.chdir(tmp_path)

    def passes(body):
        return running.cpp_passes(f"#include <cstdio>\n#include <cstdlib>\nint main() {{ {body} }}")

    assert passes('return !fopen("litter", "w") || !malloc(1 << 20);')
    assert not list(tmp_path.iterdir())
    assert not passes("return !malloc(2ull << 30);")
    assert not passes("for (volatile int spin = 1; spin;) {}")
