"""The probability of whole answers, by the chain rule from left to right."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from banister.decoding.diffusion.denoiser import Passes, Request
from banister.decoding.diffusion.layout import LayOut, Layout
from banister.decoding.diffusion.rows import Sampling
from banister.decoding.prompts import Prompter

# A tokenisation is dropped once it is this much less likely than another of the same text.
_NEGLIGIBLE = math.log(1e-4)


def rank(
    options: Sequence[str], lay_out: LayOut, prompter: Prompter, sampling: Sampling
) -> Passes[dict[str, float]]:
    lengths = {option: len(prompter.encode_text(option)) for option in options}
    layout = lay_out(max(lengths.values()) + 1, False)
    if layout.habits.writes_ends and layout.alphabet.is_end.any():
        logs = yield from _score(options, layout, prompter.ids, sampling, ended=True)
    else:
        # Such a model cannot say where an answer stops, so each option gets its own length.
        logs = {}
        for length in sorted(set(lengths.values())):
            alike = [option for option in options if lengths[option] == length]
            logs |= yield from _score(
                alike, lay_out(length, False), prompter.ids, sampling, ended=False
            )
    total = np.logaddexp.reduce(list(logs.values()))
    return {option: float(np.exp(logs[option] - total)) for option in options}


def _score(
    options: Sequence[str],
    layout: Layout,
    ids: Mapping[bytes, int],
    sampling: Sampling,
    ended: bool,
) -> Passes[dict[str, float]]:
    texts = {option.encode(): option for option in options}
    starts = {text[:stop] for text in texts for stop in range(len(text) + 1)}
    logs = dict.fromkeys(options, -math.inf)
    paths: list[tuple[list[int], bytes, float]] = [([], b"", 0.0)]
    best: dict[bytes, float] = {}
    for position in range(layout.length):
        requests = [
            Request(*layout.view([*tokens, *[None] * (layout.length - position)], [position]))
            for tokens, _, _ in paths
        ]
        longer = []
        for (tokens, text, log), rows in zip(paths, (yield requests), strict=True):
            rows.prepare(sampling)
            row = rows.logs([0])[0]
            if ended and text in texts:
                ending = np.logaddexp.reduce(row[layout.alphabet.is_end])
                logs[texts[text]] = np.logaddexp(logs[texts[text]], log + ending)
            for start in sorted(each for each in starts if each.startswith(text)):
                if (token := ids.get(start[len(text) :])) is not None:
                    longer.append(([*tokens, token], start, log + row[token]))
                    best[start] = max(best.get(start, -math.inf), longer[-1][2])
        paths = [path for path in longer if path[2] >= best[path[1]] + _NEGLIGIBLE]
        if not paths:
            break
    for _, text, log in [] if ended else paths:
        if text in texts:
            logs[texts[text]] = np.logaddexp(logs[texts[text]], log)
    return logs
