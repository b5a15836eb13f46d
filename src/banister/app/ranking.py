"""A ranking as the command line, batches and the server give it."""

from collections.abc import Iterable
from typing import Any

from banister.decoding.model import Model
from banister.decoding.prompts import Prompt


def ranked(
    model: Model, prompt: Prompt, choices: Iterable[str], **keywords: Any
) -> dict[str, float]:
    """The probability of each choice, the likeliest first."""
    probabilities = model.rank(prompt, choices, **keywords)
    return dict(sorted(probabilities.items(), key=lambda pair: -pair[1]))
