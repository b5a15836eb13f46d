"""Fuzz each parser for a while: first with the compiled engine, then with its indexes checked.

python -m benchmarks.fuzz [TARGET ...] [--seconds 600] [--folder build/fuzz]

The folder keeps each target's corpus from run to run, its log, and an input for each fault found.
`python -m benchmarks.fuzz.worker TARGET FILE` shows one of those again.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.fuzz import TARGETS


def fuzz(target: str, folder: Path, seconds: int, checked: bool) -> bool:
    log = folder / ("checked.log" if checked else "compiled.log")
    command = [sys.executable, "-m", "benchmarks.fuzz.worker", target, folder, str(seconds)]
    with log.open("w") as output:
        environment = os.environ | {"NUMBA_DISABLE_JIT": str(int(checked))}
        status = subprocess.call(command, stdout=output, stderr=output, env=environment)
    runs = re.findall(r"number_of_executed_units: (\d+)", log.read_text(errors="replace"))
    faults = sorted(path.name for path in (folder / "faults").iterdir())
    verdict = f"FAILED, see {log}" if status or faults else "no fault"
    print(
        f"{target}, {log.stem}: {int(*runs):,} inputs, {verdict}", *faults, sep="\n  ", flush=True
    )
    return not (status or faults)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS, help=f"of {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--checked", type=float, default=0.3, help="the share of time for that")
    parser.add_argument("--folder", type=Path, default=Path("build/fuzz"))
    options = parser.parse_args()
    passed, checked_seconds = True, round(options.seconds * options.checked)
    for target in options.targets:
        folder = options.folder / target
        for name in ("corpus", "faults"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        # Old faults go back among the inputs, so those that are not mended come again.
        for fault in (folder / "faults").iterdir():
            fault.replace(folder / "corpus" / fault.name)
        for seconds, checked in (options.seconds - checked_seconds, False), (checked_seconds, True):
            passed &= not seconds or fuzz(target, folder, seconds, checked)
    sys.exit(not passed)


main()
