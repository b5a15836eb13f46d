"""typescript() on MultiPL-E's prompts, beside free generation, with the tsc program as judge.

python -m benchmarks.answers.typescript --data FOLDER --count 50
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import banister
from benchmarks.papers.typescript import Problem

TSC = Path(__file__).parents[2] / "node_modules/typescript/bin/tsc"
STUB = 'throw Error("unfinished")'


def compiles(texts: list[str]) -> list[bool]:
    """One run of tsc for the syntax, and one for the types of the files that are left."""
    flags = ["--strict", "--noEmit", "--target", "es2022", "--moduleDetection", "force"]
    with tempfile.TemporaryDirectory() as folder:
        good = {f"p{index}.ts" for index in range(len(texts))}
        for index, text in enumerate(texts):
            Path(folder, f"p{index}.ts").write_text(text, encoding="utf-8")
        while good:
            run = subprocess.run(
                ["node", TSC, *flags, *good], cwd=folder, capture_output=True, text=True
            )
            if run.returncode == 0:
                break
            bad = set(re.findall(r"^(p\d+\.ts)\(", run.stdout, re.MULTILINE))
            if not bad:
                raise RuntimeError(run.stdout + run.stderr)
            good -= bad
    return [f"p{index}.ts" in good for index in range(len(texts))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--set", choices=["humaneval", "mbpp"], default="mbpp")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--skip", type=int, default=0)
    parser.add_argument("--max-tokens", type=int, default=96)
    parser.add_argument("--batch", type=int, default=1, help="times mean little above 1")
    parser.add_argument("--show", action="store_true")
    arguments = parser.parse_args()
    lines = (arguments.data / f"multipl_e_{arguments.set}_ts.jsonl").read_text().splitlines()
    tasks = [json.loads(line) for line in lines[arguments.skip :][: arguments.count]]
    model = banister.load(arguments.model)

    for label, constraint in [("free", None), ("typescript()", banister.code.typescript())]:

        def write(task: dict, constraint=constraint) -> tuple[banister.Result | None, float]:
            start = time.perf_counter()
            try:
                result = model.generate(
                    [], constraint, prefix=task["prompt"], max_tokens=arguments.max_tokens
                )
            except banister.LimitExceeded:
                result = None
            return result, time.perf_counter() - start

        model.generate([], constraint, prefix="const warm = [1].length;", max_tokens=1)
        with ThreadPoolExecutor(arguments.batch) as pool:
            results, seconds = zip(*pool.map(write, tasks), strict=True)
        returned = [pair for pair in zip(results, tasks, strict=True) if pair[0]]
        whole = compiles([result.text for result, _ in returned])
        cut = compiles(
            [Problem(task["prompt"], "").programs(result.text)[0] for result, task in returned]
        )
        print(
            f"{label}: {len(returned)} of {len(tasks)} returned; tsc refuses {whole.count(False)} "
            f"whole and {cut.count(False)} cut at MultiPL-E's stop words; "
            f"{sum(result.shortened for result, _ in returned)} shortened, "
            f"{sum(STUB in result.text for result, _ in returned)} with a throw; median "
            f"{statistics.median(result.passes for result, _ in returned):.0f} passes and "
            f"{statistics.median(seconds):.2f} s",
            flush=True,
        )
        for result, task in zip(results, tasks, strict=True) if arguments.show else ():
            shown = result and (result.passes, result.text[len(task["prompt"]) :])
            print(f"    {task['name']}: {shown!r}")


if __name__ == "__main__":
    main()
