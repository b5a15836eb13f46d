"""NumPy code that uses only names which the installed NumPy has.

Usage: python examples/python_api.py [MODEL]
"""

import sys

import banister

HEAD = "import numpy as np\n\n# Multiply all the elements with np.product.\nresult = np."


def write(model: banister.Model) -> str:
    constraint = banister.code.python_api("numpy")
    return model.generate([], constraint, prefix=HEAD, max_tokens=12).text


if __name__ == "__main__":
    print(write(banister.load(*sys.argv[1:] or ["HuggingFaceTB/SmolLM2-135M-Instruct"])))
