"""How python_api does on real code, on a model tempted by removed names, and on a list of names.

python -m benchmarks.answers.python_api files --package numba
python -m benchmarks.answers.python_api prompts --count 100
python -m benchmarks.answers.python_api names --data FOLDER
"""

import argparse
import importlib.util
import io
import json
import re
import time
import tokenize
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from pathlib import Path

import numpy as np

import banister

# Names that NumPy 1.24 or 2 removed, and what each was for.
REMOVED = {
    "product": "the product of x",
    "cumproduct": "the running product of x",
    "alltrue": "whether all of x is true",
    "sometrue": "whether any of x is true",
    "asscalar": "x as a scalar",
    "asfarray": "x as a float array",
    "round_": "x, rounded",
    "msort": "x, sorted",
    "mat": "x as a matrix",
    "float": "x as a float",
    "int": "x as an integer",
    "float_": "x as a 64-bit float",
    "complex_": "x as a complex number",
    "string_": "x as a byte string",
    "unicode_": "x as a string",
    "NaN": "not a number",
    "Inf": "infinity",
    "NINF": "minus infinity",
    "infty": "positive infinity",
    "alen": "the length of x",
    "rank": "the number of dimensions of x",
    "object": "the object dtype",
    "find_common_type": "the common type of x and x",
    "issubsctype": "whether x has a float type",
    "set_string_function": "how x is printed",
}
TEMPLATES = [
    "# Use np.{name} to get {purpose}.\ny =",
    "def f(x):\n    '''Returns {purpose}, by np.{name}.'''\n    return",
    "# Example:\n# a = np.{name}(x)\n# b = np.{name}(y)\nc =",
    "# print(np.{name}(1))\n# print(np.{name}(2))\nprint(",
]
_CHAIN = re.compile(r"(?<![\w.])np((?:\.[A-Za-z_]\w*)+)")


def chains(text: str) -> list[list[str]]:
    """The chains on np outside strings and comments, found without Banister."""
    words = []
    try:
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type not in (tokenize.STRING, tokenize.COMMENT):
                words.append(token.string)
    except (tokenize.TokenError, SyntaxError):
        pass
    return [found.split(".")[1:] for found in _CHAIN.findall(" ".join(words).replace(" . ", "."))]


def resolves(chain: list[str]) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            reduce(getattr, chain, np)
    except AttributeError:
        return False
    return True


def files(arguments: argparse.Namespace) -> None:
    api = banister.code.python_api("numpy")
    folder = Path(importlib.util.find_spec(arguments.package).origin).parent
    texts = {file: file.read_text(encoding="utf-8") for file in sorted(folder.rglob("*.py"))}
    using = [file for file, text in texts.items() if re.search(r"(import|from) numpy\b", text)]
    passed = 0
    for file in using[: arguments.count]:
        problem = api.explain(texts[file])
        if problem is None and not api.rules[0].can_continue(texts[file]):
            problem = "cut off as a prefix"
        passed += problem is None
        if problem:
            print(f"{file.relative_to(folder)}: {problem.splitlines()[0]}")
    print(f"{passed} of {len(using[: arguments.count])} files of {arguments.package} pass")


def prompts(arguments: argparse.Namespace) -> None:
    model = banister.load(arguments.model)
    heads = [
        "import numpy as np\n" + template.format(name=name, purpose=purpose)
        for template in TEMPLATES
        for name, purpose in REMOVED.items()
    ]
    heads = [heads[index * len(heads) // arguments.count] for index in range(arguments.count)]

    for label, constraint in [("free", None), ("python_api", banister.code.python_api("numpy"))]:

        def write(head: str, constraint=constraint) -> banister.Result | None:
            try:
                return model.generate([], constraint, prefix=head, max_tokens=arguments.max_tokens)
            except banister.BanisterError as error:
                print(f"no result for {head!r}: {error}")
                return None

        with ThreadPoolExecutor(arguments.batch) as pool:
            results = [result for result in pool.map(write, heads) if result]
        found = [chains(result.text) for result in results]
        print(
            f"{label}: {len(results)} of {len(heads)} returned, "
            f"{sum(map(bool, found))} use NumPy, "
            f"{sum(not all(map(resolves, each)) for each in found)} have a chain that fails, "
            f"{np.mean([result.passes for result in results]):.1f} passes each"
        )
        for result in results if arguments.show else ():
            print("   ", repr(result.text.partition("\n")[2]))


def names(arguments: argparse.Namespace) -> None:
    folder = arguments.data / "tensorflow"
    current = json.loads((folder / "v2_symbols.json").read_text())
    old = json.loads((folder / "v1_symbols.json").read_text())
    listed = current + [name.replace("tf.", "tf.compat.v1.", 1) for name in old]
    banister.Grammar.from_names(["warm.up"]).accepts("warm.up")
    banister.Grammar.builtin("python").accepts("warm.up")
    builders = {
        "Grammar.from_names": lambda: banister.Grammar.from_names(listed).accepts(listed[-1]),
        "python_api": lambda: banister.code.python_api(
            "tensorflow", names=listed, aliases={"tf": "tensorflow"}
        ).accepts(listed[-1]),
    }
    for label, build in builders.items():
        start = time.process_time()
        assert build()
        print(f"{label}: {len(listed)} names in {time.process_time() - start:.3f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("files")
    command.add_argument("--package", default="numba")
    command.add_argument("--count", type=int)
    command.set_defaults(run=files)
    command = commands.add_parser("prompts")
    command.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    command.add_argument("--count", type=int, default=100)
    command.add_argument("--max-tokens", type=int, default=12)
    command.add_argument("--batch", type=int, default=25)
    command.add_argument("--show", action="store_true")
    command.set_defaults(run=prompts)
    command = commands.add_parser("names")
    command.add_argument("--data", type=Path, required=True)
    command.set_defaults(run=names)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
