"""One target under atheris: `TARGET FOLDER SECONDS` fuzzes it, and `TARGET FILE` runs one input."""

import importlib
import importlib.util
import itertools
import os
import sys
import time
import traceback
import warnings
from pathlib import Path

import atheris

_HANG_SECONDS = 60
_MOST_BYTES = 600
_GUIDING = ("banister.grammar", "banister.app.server", "banister.decoding.chat")


def load(target: str):
    """Numba cannot compile instrumented code, so the engine guides only when it runs as Python."""
    checked = os.environ.get("NUMBA_DISABLE_JIT") == "1"
    guiding = (*_GUIDING, "banister.engine") if checked else _GUIDING
    root = Path(importlib.util.find_spec("banister").origin).parent
    paths = (path.relative_to(root.parent).with_suffix("") for path in root.rglob("*.py"))
    modules = [".".join(path.parts).removesuffix(".__init__") for path in paths]
    others = [name for name in modules if not name.startswith(guiding)]
    with atheris.instrument_imports(include=["banister"], exclude=others):
        if checked:  # Kernels are then far slower, so they must look at the deadline more often.
            importlib.import_module("banister.engine.runtime.progress").CREDIT //= 200
        return importlib.import_module(f"benchmarks.fuzz.{target}")


def fuzz(target: str, folder: Path, seconds: int) -> None:
    module = load(target)
    for number, seed in enumerate(module.SEEDS):
        (folder / "corpus" / f"seed-{number}").write_text(seed, "utf-8")
    entries = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in module.WORDS)
    (folder / "words").write_text("".join(f'"{entry}"\n' for entry in entries))

    def run(data: bytes) -> None:
        """Goes on after a fault, and keeps the shortest input for each place that fails."""
        # libFuzzer's own limit would wait until the whole corpus had been replayed.
        if (count := next(counter)) and time.monotonic() > stop:
            print(f"number_of_executed_units: {count}", flush=True)
            os._exit(0)
        try:
            module.run(data)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            name = f"{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
            fault = folder / "faults" / name
            if not fault.exists() or len(data) < fault.stat().st_size:
                fault.write_bytes(data)
                traceback.print_exc(limit=-6)

    module.run(module.SEEDS[0].encode())  # Compiling the engine is no hang.
    counter, stop = itertools.count(), time.monotonic() + seconds
    options = {
        "timeout": _HANG_SECONDS,
        "max_len": _MOST_BYTES,
        "len_control": 10,
        "dict": folder / "words",
        "artifact_prefix": f"{folder / 'faults'}/",
        "report_slow_units": _HANG_SECONDS,
        "print_final_stats": 1,
    }
    flags = [f"-{name}={value}" for name, value in options.items()]
    atheris.Setup([target, str(folder / "corpus"), *flags], run)
    atheris.Fuzz()


warnings.simplefilter("ignore")
match sys.argv[1:]:
    case [target, folder, seconds]:
        fuzz(target, Path(folder), int(seconds))
    case [target, file]:
        importlib.import_module(f"benchmarks.fuzz.{target}").run(Path(file).read_bytes())
    case _:
        sys.exit(__doc__)
