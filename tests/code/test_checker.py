import os
import shutil
import subprocess
import sys
import time

import pytest

from banister import BanisterError, Grammar, LimitExceeded
from banister.code import ToolError, command
from banister.decoding.options import BadArgument
from tests.code.support import scripted

# Starts a process that leaves the group, writes down both ids, and then does as `ending` says.
SPAWNER = """
import os, subprocess, sys, time
child = subprocess.Popen(["sleep", "60"], start_new_session=sys.platform == "linux")
open({ids!r} + "~", "w").write(f"{{os.getpid()}} {{child.pid}}")
os.rename({ids!r} + "~", {ids!r})
{ending}
"""


def python(source, **options):
    return command([sys.executable, "-I", "-S", "-c", source], **options)


def survivors(ids):
    def is_alive(pid):
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            return False
        return True

    return [pid for pid in map(int, ids.read_text().split()) if is_alive(pid)]


def wait_for(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.02)
    raise AssertionError("it never happened")


def test_the_candidate_is_a_file_with_exactly_the_text(tmp_path):
    text = f"é\r\n$(touch {tmp_path}/ran); {{}} {{dir}}"
    check = command(["cp", "{}", tmp_path / "copy"])
    assert check(text)
    assert (tmp_path / "copy").read_bytes() == text.encode()
    assert not (tmp_path / "ran").exists()


def test_a_command_line_is_split_but_no_shell_runs(tmp_path):
    assert command(f"echo 'a b' > {tmp_path}/out")("")
    assert not (tmp_path / "out").exists()
    assert [command("grep -q 'a b'")(text) for text in ("a b", "ab")] == [True, False]


def test_the_scratch_folder_is_named_and_removed():
    check = command(["sh", "-c", 'echo "$0" "$BANISTER_CANDIDATE"; exit 1', "{dir}"], suffix=".rs")
    assert not check("")
    folder, file = check.complaint.split()
    assert file == f"{folder}/candidate.rs"
    assert not os.path.exists(folder)


@pytest.mark.parametrize(
    ("ending", "error", "message"),
    [
        ("time.sleep(600)", LimitExceeded, "past its limit of 3 s"),
        ("os.abort()", ToolError, "crashed: Abort"),
        ("sys.exit(139)", ToolError, "crashed: Segmentation"),
        ("sys.exit(127)", ToolError, "could not run a program"),
    ],
)
def test_a_failing_checker_raises_and_leaves_no_process(tmp_path, ending, error, message):
    ids = tmp_path / "ids"
    timeout = 3 if error is LimitExceeded else 60
    with pytest.raises(error, match=message):
        python(SPAWNER.format(ids=str(ids), ending=ending), timeout=timeout)("x")
    assert survivors(ids) == []


def test_a_checker_that_succeeds_leaves_no_process(tmp_path):
    assert python(SPAWNER.format(ids=str(tmp_path / "ids"), ending=""))("x")
    assert survivors(tmp_path / "ids") == []


def test_a_killed_caller_leaves_no_process(tmp_path):
    ids = tmp_path / "ids"
    words = [sys.executable, "-c", SPAWNER.format(ids=str(ids), ending="time.sleep(600)")]
    source = f"import banister; banister.code.command({words!r}, timeout=600)('')"
    with subprocess.Popen([sys.executable, "-c", source]) as caller:
        try:
            wait_for(ids.exists)
        finally:
            caller.kill()
    wait_for(lambda: survivors(ids) == [])


def test_endless_output_is_bounded():
    with pytest.raises(LimitExceeded):
        command("yes", timeout=0.2)("")


def test_a_tolerant_checker_only_refuses():
    check = command(["sh", "-c", "kill -SEGV $$"], tolerant=True)
    assert not check("")
    assert "crashed" in check.complaint


def test_a_checker_that_cannot_start(tmp_path):
    with pytest.raises(ToolError, match="no-such-compiler"):
        command("no-such-compiler --flag")
    script = tmp_path / "script"
    script.write_text("#!/no/such/interpreter\n")
    script.chmod(0o755)
    with pytest.raises(ToolError, match="cannot run"):
        command([script])("")


@pytest.mark.parametrize(
    "arguments", [{"command": ""}, {"command": "cat 'a"}, {"suffix": "/../x"}, {"timeout": 0}]
)
def test_bad_arguments(arguments):
    with pytest.raises(BadArgument):
        command(**{"command": "cat", **arguments})


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_the_place_is_that_of_the_first_error_not_of_a_warning():
    text = "int f() { }\nint g() { return missing; }\n"
    check = command("g++ -Wall -fsyntax-only", suffix=".cpp")
    assert check.rejected_at(text) == text.index("missing")


def test_a_failure_sends_the_search_back():
    model = scripted({"a¦ = ¦wrong¦\n": 0.9, "b¦ = ¦right¦\n": 0.1})
    result = model.generate([], Grammar.builtin("python"), check=command("grep -q right"))
    assert result.text == "b = right\n"


def test_the_error_shows_what_the_checker_printed():
    check = command(["sh", "-c", "echo 'line 1: no such unit'; exit 1"])
    with pytest.raises(BanisterError, match="line 1: no such unit"):
        scripted({"a": 1}).generate([], Grammar.from_regex("a"), check=check)


def test_the_checker_runs_once_on_each_text_that_the_model_ends(tmp_path):
    check = command(["sh", "-c", 'cat "$1" >> "$0"; grep -q right "$1"', tmp_path / "seen"])
    model = scripted({"a¦ = ¦wrong¦\n": 0.9, "b¦ = ¦right¦\n": 0.1})
    model.generate([], Grammar.builtin("python"), check=check)
    assert (tmp_path / "seen").read_text() == "a = wrong\nb = right\n"


def test_a_crash_during_generation_gives_no_result():
    with pytest.raises(ToolError):
        scripted({"a": 1}).generate([], None, check=command(["sh", "-c", "kill -ABRT $$"]))
