"""A TypeScript function that passes strict checking. Needs Node.js and `npm install typescript@6`.

Usage: python examples/typescript.py [MODEL]
"""

import sys

import banister

HEAD = "// The number of characters in the text.\nfunction size(text: string): number {\n  return"


def write(model: banister.Model) -> str:
    return model.generate([], banister.code.typescript(), prefix=HEAD, max_tokens=8).text


if __name__ == "__main__":
    print(write(banister.load(*sys.argv[1:] or ["HuggingFaceTB/SmolLM2-135M-Instruct"])))
