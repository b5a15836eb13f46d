"""Types into a Python file of 500 lines, and asks /infill at each keystroke as llama.vim does.

python -m benchmarks.speed.keystrokes --model FILE.gguf [--language python] [--show]

The file is the start of a module of the standard library. The lines typed are its own.
"""

import argparse
import inspect
import pkgutil
import statistics
import time

from fastapi.testclient import TestClient

import banister


def request(above: list[str], typed: str, below: list[str], excerpts: list[dict]) -> dict:
    """llama.vim's request, with its defaults. llama.vscode's has the same windows."""
    return {
        "id_slot": 0,
        "input_prefix": "\n".join(above[-256:]) + "\n",
        "prompt": typed if typed.strip() else "",
        "input_suffix": "\n" + "\n".join(below[:64]) + "\n",
        "input_extra": excerpts,
        "n_predict": 128,
        "stop": [],
        "n_cmpl": 1,
        "n_indent": len(typed) - len(typed.lstrip()) if typed.strip() else 0,
        "top_k": 40,
        "top_p": 0.9,
        "samplers": ["top_k", "top_p", "infill"],
        "stream": False,
        "cache_prompt": True,
        "t_max_prompt_ms": 500,
        "t_max_predict_ms": 250,
    }


def lines_of(module: str) -> list[str]:
    return inspect.getsource(pkgutil.resolve_name(module)).splitlines()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--module", default="calendar")
    parser.add_argument("--line", type=int, default=330, help="the first line to type")
    parser.add_argument("--lines", type=int, default=3)
    parser.add_argument("--every", type=int, default=1, help="characters between requests")
    parser.add_argument("--language")
    parser.add_argument("--show", action="store_true", help="print each fill")
    arguments = parser.parse_args()
    model = banister.load(arguments.model, threads=arguments.threads)
    web = TestClient(banister.create_app(model), "http://localhost")
    lines = lines_of(arguments.module)[:500]
    excerpts = [{"filename": "bisect.py", "text": "\n".join(lines_of("bisect")[:32])}]
    read, seconds, right = [], [], []
    for number in range(arguments.line - 1, arguments.line - 1 + arguments.lines):
        line = lines[number]
        for column in range(len(line) - len(line.lstrip()), len(line) + 1, arguments.every):
            body = request(lines[:number], line[:column], lines[number + 1 :], excerpts)
            started = time.perf_counter()
            reply = web.post("/infill", json=body | {"language": arguments.language}).json()
            seconds.append(time.perf_counter() - started)
            read.append(reply["timings"]["prompt_n"])
            right.append((body["prompt"] + reply["content"]).split("\n")[0] == line)
            if arguments.show:
                print(read[-1], f"{seconds[-1]:.2f}", repr(body["prompt"]), repr(reply["content"]))
    print(f"the first request read {read[0]} tokens in {seconds[0]:.1f} s")
    print(f"{len(read) - 1} more read {statistics.median(read[1:])}, and at most {max(read[1:])}")
    print(f"their median time: {1000 * statistics.median(seconds[1:]):.0f} ms")
    print(f"fills whose first line is the file's own: {sum(right)} of {len(right)}")


if __name__ == "__main__":
    main()
