"""Times Banister beside its peers, and writes the tables and the plot of docs/performance.md."""

import argparse
import platform
import re
import timeit
from importlib.metadata import version
from pathlib import Path

from benchmarks.speed import canvases, code_masks, infilling, masks, startup, whole_answers
from benchmarks.speed.inputs import Settings
from benchmarks.speed.plot import draw

DOCS = Path(__file__).parents[2] / "docs"
PARTS = {
    "schemas": masks.schemas,
    "batch": masks.batch,
    "code": code_masks.code,
    "placement": canvases.recorded,
    "holes": canvases.beside_published,
    "decodes": canvases.whole_decodes,
    "infilling": infilling.infilling,
    "growth": infilling.long_canvases,
    "startup": startup.startup,
    "answers": whole_answers.whole_answers,
}


def machine():
    loop = min(timeit.repeat("sum(i * i % 7 for i in range(1_000_000))", number=1, repeat=5))
    names = "numba", "llguidance", "glrmask", "xgrammar"
    packages = ", ".join(f"{name} {version(name)}" for name in names)
    return (
        f"Measured on {platform.machine()} with Python {platform.python_version()}, {packages}. "
        f"`sum(i * i % 7 for i in range(1_000_000))` takes {1e3 * loop:.0f} ms there."
    )


def write_section(name, text):
    page = DOCS / "performance.md"
    section = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- /{name} -->)", re.DOTALL)
    page.write_text(section.sub(lambda _: f"{text}\n", page.read_text("utf-8")), "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data")
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all of them")
    parser.add_argument("--tuning", action="store_true", help="use the other half; write nothing")
    parser.add_argument("--most", type=int, help="use at most this many inputs a part")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    rows = whole_answers.ROWS
    parser.add_argument("--row", action="append", choices=rows, help="print only these answers")
    options = parser.parse_args()
    if not (options.data / "schemas.jsonl").is_file():
        parser.error(f"{options.data} lacks schemas.jsonl; docs/evaluation.md lists the data")
    settings = Settings(options.data, 0 if options.tuning else 1, options.most, options.cpu_time)
    if options.row:
        print(*whole_answers.whole_answers(settings, options.row))
        return
    results = {}
    for name in options.part or PARTS:
        results[name] = PARTS[name](settings)
        text = "\n\n".join(map(str, results[name]))
        print(text, end="\n\n", flush=True)
        if not options.tuning:
            write_section(name, text)
    if not options.tuning:
        write_section("machine", machine())
        if {"schemas", "placement"} <= results.keys():
            draw(results["schemas"][0], results["placement"][0], DOCS / "performance.png")


main()
