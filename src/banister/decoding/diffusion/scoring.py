"""Scores whole answers on a canvas, by the chain rule from left to right."""

from collections.abc import Sequence
from functools import partial

from banister.decoding.diffusion.denoiser import MaskedInput
from banister.decoding.diffusion.layout import LayOut, Layout
from banister.decoding.prompts import Prompter
from banister.decoding.ranking import Tokens, score_answers
from banister.decoding.sampling import NEVER, Sampling, log_sum
from banister.decoding.task import Work


def score_on_canvas(
    answers: Sequence[str], lay_out: LayOut, prompter: Prompter, sampling: Sampling
) -> Work[list[float]]:
    lengths = {answer: len(prompter.encode_text(answer)) for answer in answers}
    longest = lay_out(max(lengths.values()) + 1, False)
    ended = longest.conventions.writes_ends and bool(longest.kinds.ends)
    if ended:
        lengths = dict.fromkeys(answers, longest.length)
    # A model that cannot say where an answer stops is shown each answer's own length.
    logs: dict[str, float] = {}
    for length in sorted(set(lengths.values())):
        alike = [answer for answer in answers if lengths[answer] == length]
        score = partial(_score, lay_out(length, False), sampling, ended)
        found = yield from score_answers([each.encode() for each in alike], prompter, score)
        logs.update(zip(alike, found, strict=True))
    return [logs[answer] for answer in answers]


def _score(
    layout: Layout, sampling: Sampling, ended: bool, asked: list[tuple[Tokens, list[int]]]
) -> Work[list[list[float]]]:
    requests = [
        MaskedInput(*layout.view([*start, *[None] * (layout.length - len(start))], [len(start)]))
        for start, _ in asked
        if len(start) < layout.length
    ]
    predictions = iter((yield requests) if requests else ())
    scores = []
    for start, tokens in asked:
        if len(start) == layout.length:
            scores.append([*[NEVER] * len(tokens), NEVER if ended else 0.0])
            continue
        (rows := next(predictions)).prepare(sampling, layout.kinds.special)
        row = rows.logs([0])[0]
        ending = log_sum(row[layout.kinds.is_end].tolist()) if ended else NEVER
        scores.append([*row[tokens].tolist(), ending])
    return scores
