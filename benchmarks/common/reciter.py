"""A model that needs no weights: it recites a script, a byte at a time."""

from collections.abc import Callable

import numpy as np

from banister import Model, Vocabulary

END = 256
BYTES = Vocabulary([bytes([byte]) for byte in range(256)] + [None], [END])


def reciter(script: str, on_pass: Callable[[bytes], object] = lambda text: None) -> Model:
    """Goes on with `script` from wherever the text has reached in it, and then ends."""
    wanted = script.encode()

    def next_logprobs(tokens: list[int]) -> np.ndarray:
        text = BYTES.spell(tokens)
        on_pass(text)
        reached = next(n for n in range(len(wanted), -1, -1) if text.endswith(wanted[:n]))
        logits = np.full(len(BYTES), -20.0)
        logits[wanted[reached] if reached < len(wanted) else END] = 0.0
        return logits - np.logaddexp.reduce(logits)

    return Model.from_causal(next_logprobs, BYTES)
