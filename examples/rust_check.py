"""Rust under the Rust grammar, with rustc as the check.

Usage: python examples/rust_check.py [MODEL]

To put Verus in rustc's place, keep the specification out of the model's reach and let it write
only the body. The hole then lies inside a macro call, where the grammar asks for balanced tokens:

    FRAGMENTS = [
        "use vstd::prelude::*;\\nverus! {\\n"
        "fn larger(a: u32, b: u32) -> (r: u32)\\n    ensures r >= a, r >= b,\\n{\\n    ",
        "\\n}\\n}\\n",
    ]
    CHECKER = "verus --crate-type lib --no-cheating {}"
"""

import sys

import banister

FRAGMENTS = ["/// The sum of a and b.\npub fn add(a: i32, b: i32) -> i32 {\n    ", "\n}\n"]
CHECKER = "rustc --edition 2021 --crate-type lib --emit metadata --out-dir {dir} {}"


def write(model: banister.Model) -> str:
    check = banister.code.command(CHECKER, suffix=".rs", timeout=60)
    return model.infill(
        FRAGMENTS, banister.Grammar.builtin("rust"), check=check, max_tokens=12
    ).text


if __name__ == "__main__":
    print(write(banister.load(*sys.argv[1:] or ["HuggingFaceTB/SmolLM2-135M-Instruct"])))
