"""The diffusion decoder: from a task to a canvas's layout, and runs that denoise it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, lru_cache, partial
from itertools import islice
from typing import Any

import numpy as np

from banister.decoding.diffusion.denoiser import Conventions, Denoiser, MaskedInput
from banister.decoding.diffusion.events import Reporter
from banister.decoding.diffusion.layout import LayOut, Layout, TokenKinds
from banister.decoding.diffusion.logits import SlotLogits
from banister.decoding.diffusion.methods.joint import JointSolver
from banister.decoding.diffusion.options import DiffusionOptions
from banister.decoding.diffusion.problem import Problem
from banister.decoding.diffusion.run import DiffusionResult, Run
from banister.decoding.diffusion.scoring import score_on_canvas
from banister.decoding.options import BadArgument, Options
from banister.decoding.prompts import Prompter
from banister.decoding.result import Done
from banister.decoding.sampling import Sampling
from banister.decoding.task import UNLIMITED, Drawn, Steps, Task, Work, Writer
from banister.engine.masks.token_sets import TokenSet
from banister.engine.vocabulary import Vocabulary

_HOLE_TOKENS = 32
# Each draw of a pass holds a canvas of logits, so this bounds the memory of `sample`.
_DRAWS_AT_ONCE = 8


class DiffusionDecoder:
    """The `Decoder` of a `Denoiser`."""

    options_type: type[Options] = DiffusionOptions

    def __init__(self, denoiser: Denoiser, prompter: Prompter, conventions: Conventions) -> None:
        self.denoiser = denoiser
        self.prompter = prompter
        self.vocabulary = prompter.vocabulary
        self.conventions = conventions
        self._kinds = lru_cache(maxsize=4)(partial(TokenKinds, width=len(self.vocabulary)))

    def forward(self, queries: Sequence[list[MaskedInput]]) -> list[list[SlotLogits]]:
        rows = iter(self.denoiser.predict([request for query in queries for request in query]))
        return [list(islice(rows, len(query))) for query in queries]

    def decode(self, task: Task[DiffusionOptions]) -> Steps:
        options = task.options
        hole = max([_HOLE_TOKENS, *(options.hole_lengths or ())])
        length = options.budget(self.conventions.max_tokens if task.fragments is None else hole)
        problem = Problem(task, self._layouts(task), length, heals=task.fragments is not None)
        joint = cache(JointSolver)
        seeds = np.random.SeedSequence(None if options.seed is None else int(options.seed) % 2**64)
        for start in range(0, task.draws, _DRAWS_AT_ONCE):
            count = min(_DRAWS_AT_ONCE, task.draws - start)
            yield from _side_by_side([Run(problem, seed, joint) for seed in seeds.spawn(count)])

    def writer(self, task: Task[DiffusionOptions]) -> AbstractContextManager[Writer]:
        return nullcontext(_CanvasWriter(self, task))

    def score(self, task: Task[DiffusionOptions], answers: Sequence[str]) -> Work[list[float]]:
        if task.options.logit_bias:
            raise BadArgument("a diffusion model cannot rank with logit_bias")
        return score_on_canvas(
            answers, self._layouts(task), self.prompter, Sampling.of(task.options)
        )

    def _layouts(self, task: Task[DiffusionOptions]) -> LayOut:
        infilling = task.fragments is not None
        vocabulary = self.vocabulary.with_ends(task.options.end_tokens)
        if not vocabulary.end_tokens and (infilling or not task.constraint.grammars):
            # A hole, or a text that is cut short, needs an end token even if the model has none.
            vocabulary = Vocabulary([*vocabulary.tokens, None], [len(vocabulary)], vocabulary.names)
        vocabulary = task.constraint.vocabulary_for(vocabulary)
        if task.spelled:
            vocabulary = _spelling(vocabulary, frozenset(task.spelled.items()))
        kinds, prompter = self._kinds(vocabulary), self.prompter
        if vocabulary.reserved:
            prompter = prompter.over(vocabulary)
        fragments = task.fragments or (task.options.prefix, "")
        # A file with no instruction still starts as the tokenizer starts any document.
        prompt = task.prompt or (self.prompter.encode("", raw=True) if infilling else [])
        return partial(Layout, prompt, kinds, prompter, self.conventions, fragments, infilling)


class _CanvasWriter:
    """Each piece has a canvas of its own, after the pieces before it."""

    def __init__(self, decoder: DiffusionDecoder, task: Task[DiffusionOptions]) -> None:
        self._decoder = decoder
        self._sampling = Sampling.of(task.options)

    def decode(self, task: Task[Any]) -> Steps:
        return self._decoder.decode(task)

    def draw(
        self, tokens: Sequence[int], allowed: TokenSet, uniform: float | None, ahead: Sequence[int]
    ) -> Work[Drawn]:
        """From the first slot of an empty canvas."""
        slots = max(1, min(self._decoder.conventions.max_tokens, self.room(len(tokens))))
        [rows] = yield [MaskedInput([*tokens, *[None] * slots], [len(tokens)])]
        rows.prepare(self._sampling, np.zeros(0, np.intp))
        candidates = np.flatnonzero(allowed.flags())
        scores = rows.logs([0])[0, candidates]
        sums = np.exp(scores - scores.max()).cumsum()
        index = scores.argmax() if uniform is None else (sums <= uniform * sums[-1]).sum()
        return Drawn(int(candidates[index]), float(scores[index]), 1)

    def room(self, used: int) -> int:
        return (self._decoder.conventions.context or UNLIMITED) - used


@lru_cache(maxsize=4)
def _spelling(vocabulary: Vocabulary, names: frozenset[tuple[int, str]]) -> Vocabulary:
    """`vocabulary`, in which these special tokens are the text of their names."""
    spelled = {token: name.encode() for token, name in names}
    tokens = [spelled.get(token, data) for token, data in enumerate(vocabulary.tokens)]
    return Vocabulary(tokens, [end for end in vocabulary.end_tokens if end not in spelled])


def _side_by_side(runs: list[Run]) -> Steps:
    """Drives `runs` through shared passes. Only the first reports its steps as they happen."""
    reporters = [Reporter() for _ in runs]
    work = {run: run.work() for run in runs}
    answers: dict[Run, Any] = dict.fromkeys(runs)
    results: dict[Run, DiffusionResult] = {}
    while True:
        asked = {}
        for run, answer in answers.items():
            try:
                asked[run] = work[run].send(answer)
            except StopIteration as stop:
                results[run] = stop.value
        if not asked:
            break
        yield from reporters[0].report(
            runs[0].draft, runs[0].loop.passes - len(asked.get(runs[0], ()))
        )
        rows = iter((yield [request for requests in asked.values() for request in requests]))
        answers = {run: list(islice(rows, len(requests))) for run, requests in asked.items()}
    for run, reporter in zip(runs, reporters, strict=True):
        yield from reporter.report(run.draft, run.loop.passes, final=True)
        yield Done(results[run])
