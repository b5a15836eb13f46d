"""Any compiler, test run or verifier as the judge of finished candidates."""

import json
import math
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from banister.code.rule import CodeRule, Fault
from banister.code.worker import CHILDREN, EXCERPT, ToolError
from banister.decoding.options import BadArgument
from banister.errors import LimitExceeded

_SUFFIXES = {
    "cpp": ".cpp",
    "json": ".json",
    "python": ".py",
    "rust": ".rs",
    "smiles": ".smi",
    "sql": ".sql",
    "typescript": ".ts",
}
_STEM = "candidate"
# file:3:7 (gcc, rustc, mypy), file(3,7) (tsc) and file", line 3 (a Python traceback).
_PLACE = re.compile(_STEM + r'[.\w]*(?::|\(|", line )(\d+)(?:[:,](\d+))?')
_ERROR_LINE = re.compile(r"^(?:error\b|.*: (?:fatal )?error\b)", re.MULTILINE)
# pytest starts the lines that explain a failure with an E.
_REASON_LINE = re.compile(rf"(?:{_ERROR_LINE.pattern}|^E  ).*", re.MULTILINE)
_LONGEST_REASON = 200
_MOST_REASONS = 100
_OTHER_REASONS = "other reasons"
_COUNTING = threading.Lock()


def suffix_for(language: str | None) -> str:
    """The file suffix by which tools know a built-in language."""
    return _SUFFIXES.get(language or "", ".txt")


class Command(CodeRule):
    """Accepts a text if the command exits with status 0. Use it as `check=` or in `all_of`."""

    def __init__(
        self,
        command: str | Sequence[str | os.PathLike[str]],
        *,
        suffix: str = ".txt",
        timeout: float = 30.0,
        tolerant: bool = False,
    ) -> None:
        """`command` is a list of words, or a line that is split as a shell would; no shell runs.

        `{}` stands for the candidate's file and `{dir}` for its scratch folder. Without `{}`, the
        file is the last word. A crash or a run past `timeout` seconds raises; if `tolerant`, it
        only refuses the candidate, as suits a command that runs the candidate.
        """
        try:
            words = shlex.split(command) if isinstance(command, str) else command
        except ValueError as error:
            raise BadArgument(f"cannot read the check command {command!r}: {error}") from None
        self.words = [os.fspath(word) for word in words]
        if not self.words:
            raise BadArgument("the check command is empty")
        if not re.fullmatch(r"(\.\w+)*", suffix):
            raise BadArgument(f"suffix must look like .rs, not {suffix!r}")
        if not 0 < timeout < math.inf:
            raise BadArgument(f"the check's timeout must be above 0 seconds, not {timeout!r}")
        if os.name != "posix":
            raise ToolError("outside checkers need Linux or macOS")
        if shutil.which(self.words[0]) is None:
            raise ToolError(f"cannot run the checker {self.words[0]!r}: there is no such program")
        self.suffix = suffix
        self.timeout = timeout
        self.tolerant = tolerant
        self.refusals: dict[str, int] = {}
        """How many candidates it has refused so far, for each reason."""
        self._last_refusal: tuple[str | None, Fault] = None, Fault(None, "")

    @property
    def complaint(self) -> str:
        """What the command printed when it last refused a candidate."""
        return self._last_refusal[1].problem

    def __call__(self, text: str) -> bool:
        return self.accepts(text)

    def accepts(self, text: str) -> bool:
        fault = self.fault(text)
        if fault is not None:
            count_refusals(self.refusals, _reason(fault.problem))
        return fault is None

    def _known_fault(self, text: str) -> Fault | None:
        refused, fault = self._last_refusal
        return fault if text == refused else self.fault(text)

    def fault(self, text: str) -> Fault | None:
        """Runs the command anew each time: what else it reads may have changed."""
        fault = self._judge(text)
        if fault is not None:
            self._last_refusal = text, fault
        return fault

    def _judge(self, text: str) -> Fault | None:
        report, name = self._run(text), f"the checker {self.words[0]!r}"
        if "missing" in report:
            raise ToolError(f"cannot run {name}: {report['missing']}")
        status, output = report["status"], report["output"].strip()
        if status == 0:
            return None
        if status in (126, 127):
            raise ToolError(f"{name} could not run a program (status {status})\n{output}".strip())
        error: Exception
        if status is None:
            error = LimitExceeded(
                f"{name} ran past its limit of {self.timeout:g} s; "
                "raise it with timeout= or --check-timeout"
            )
        elif cause := _signal_of(status):
            error = ToolError(f"{name} crashed: {cause}\n{output[:EXCERPT]}".strip())
        else:
            return Fault(_offset(text, output), output or f"{name} exited with status {status}")
        if not self.tolerant:
            raise error
        return Fault(None, str(error))

    def _run(self, text: str) -> Any:
        with tempfile.TemporaryDirectory(prefix="banister-") as folder:
            file = Path(folder, _STEM + self.suffix)
            file.write_bytes(text.encode())
            words = self.words if any("{}" in word for word in self.words) else [*self.words, "{}"]
            words = [word.replace("{dir}", folder).replace("{}", str(file)) for word in words]
            # Leaving this block closes the supervisor's input, which makes it clean up and exit.
            with subprocess.Popen(
                [sys.executable, "-I", "-S", CHILDREN / "supervise.py", str(self.timeout), *words],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "BANISTER_CANDIDATE": str(file)},
                start_new_session=True,
            ) as supervisor:
                assert supervisor.stdout
                report = supervisor.stdout.read()
        if not report:
            raise ToolError(f"the run of the checker {self.words[0]!r} was killed")
        return json.loads(report)


command = Command


def count_refusals(refusals: dict[str, int], reason: str, count: int = 1) -> None:
    """Adds to `refusals`, which stays small however many different reasons there are."""
    with _COUNTING:
        if reason not in refusals and len(refusals) >= _MOST_REASONS:
            reason = _OTHER_REASONS
        refusals[reason] = refusals.get(reason, 0) + count


def _reason(output: str) -> str:
    """The first line that names an error, or else the last line, as of a traceback."""
    found = _REASON_LINE.search(output)
    line = found[0].removeprefix("E  ") if found else output.rpartition("\n")[2]
    return re.sub(rf"[^\s'\"(]*/(?={_STEM})", "", line).strip()[:_LONGEST_REASON]


def _signal_of(status: int) -> str | None:
    """The signal behind an exit status. A script reports its command's signal as 128 more."""
    number = -status if status < 0 else status - 128
    return signal.strsignal(number) if status < 0 or 0 < number < 32 else None


def _offset(text: str, output: str) -> int | None:
    """The place in the candidate that the first error names, passing over warnings before it."""
    error = _ERROR_LINE.search(output)
    place = _PLACE.search(output, error.start() if error else 0)
    lines = text.split("\n")
    if place is None or not 1 <= (number := int(place[1])) <= len(lines):
        return None
    line = lines[number - 1]
    column = max(int(place[2]) - 1, 0) if place[2] else len(line) - len(line.lstrip())
    return sum(len(earlier) + 1 for earlier in lines[: number - 1]) + min(column, len(line))
