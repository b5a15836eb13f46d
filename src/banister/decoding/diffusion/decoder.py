"""The diffusion decoder: from a task to a canvas's layout, and runs that denoise it."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np

from banister.decoding.diffusion.denoiser import Denoiser, Habits, Request
from banister.decoding.diffusion.events import Narrator
from banister.decoding.diffusion.job import Job
from banister.decoding.diffusion.layout import Alphabet, LayOut, Layout
from banister.decoding.diffusion.methods.joint import Joint
from banister.decoding.diffusion.options import DiffusionOptions
from banister.decoding.diffusion.ranking import score_on_canvas
from banister.decoding.diffusion.rows import Rows, Sampling
from banister.decoding.diffusion.run import DiffusionResult, Run
from banister.decoding.options import Options
from banister.decoding.prompts import Prompter
from banister.decoding.result import Done
from banister.decoding.task import Steps, Task, Work
from banister.engine.vocabulary import Vocabulary
from banister.errors import LimitExceeded

_HOLE_TOKENS = 32
_DRAWS_AT_ONCE = 8
_MAX_SLOTS = 2**16


class DiffusionDecoder:
    options_type: type[Options] = DiffusionOptions

    def __init__(self, denoiser: Denoiser, prompter: Prompter, habits: Habits) -> None:
        self.denoiser = denoiser
        self.prompter = prompter
        self.vocabulary = prompter.vocabulary
        self.habits = habits
        self._alphabet = Alphabet(self.vocabulary, len(self.vocabulary))

    def forward(self, queries: Sequence[list[Request]]) -> list[list[Rows]]:
        rows = iter(self.denoiser.predict([request for query in queries for request in query]))
        return [list(islice(rows, len(query))) for query in queries]

    def decode(self, task: Task[DiffusionOptions]) -> Steps:
        options = task.options
        length = options.max_tokens
        if length is None and task.fragments is None:
            length = self.habits.max_tokens
        elif length is None:
            length = max([_HOLE_TOKENS, *(options.hole_lengths or ())])
        job = Job(task, self._layouts(task), length, heals=task.fragments is not None)
        joint = cache(Joint)
        seeds = np.random.SeedSequence(None if options.seed is None else int(options.seed) % 2**64)
        for start in range(0, task.draws, _DRAWS_AT_ONCE):
            count = min(_DRAWS_AT_ONCE, task.draws - start)
            yield from _side_by_side([Run(job, seed, joint) for seed in seeds.spawn(count)])

    def score(self, task: Task[DiffusionOptions], answers: Sequence[str]) -> Work[list[float]]:
        lay_out = self._layouts(task)
        special = lay_out(0, False).alphabet.special
        sampling = Sampling(task.options.temperature or 1.0, None, 1.0, "left", special)
        return score_on_canvas(answers, lay_out, self.prompter, sampling)

    def _layouts(self, task: Task[DiffusionOptions]) -> LayOut:
        infilling = task.fragments is not None
        alphabet, vocabulary = self._alphabet, self.vocabulary
        if not alphabet.ends.issuperset(task.options.end_tokens):
            ends = [*vocabulary.end_tokens, *task.options.end_tokens]
            alphabet = Alphabet(Vocabulary(vocabulary.tokens, ends), len(vocabulary))
        elif not alphabet.ends and (infilling or not task.constraint.grammars):
            # A hole, or a text that is cut short, needs an end token even if the model has none.
            longer = Vocabulary([*vocabulary.tokens, None], [len(vocabulary)])
            alphabet = Alphabet(longer, len(vocabulary))
        return partial(self._layout, task, alphabet)

    def _layout(
        self, task: Task[DiffusionOptions], alphabet: Alphabet, length: int, heals: bool
    ) -> Layout:
        fragments = task.fragments or (task.options.prefix, "")
        if length * (len(fragments) - 1) > _MAX_SLOTS:
            raise LimitExceeded(f"a canvas has at most {_MAX_SLOTS} slots: lower max_tokens")
        infilling = task.fragments is not None
        return Layout(
            task.prompt, fragments, length, infilling, alphabet, self.prompter, self.habits, heals
        )


def _side_by_side(runs: list[Run]) -> Steps:
    """Drives `runs` through shared passes. Only the first reports its steps as they happen."""
    narrators = [Narrator() for _ in runs]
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
        yield from narrators[0].report(
            runs[0].board, runs[0].stepper.passes - len(asked.get(runs[0], ()))
        )
        rows = iter((yield [request for requests in asked.values() for request in requests]))
        answers = {run: list(islice(rows, len(requests))) for run, requests in asked.items()}
    for run, narrator in zip(runs, narrators, strict=True):
        yield from narrator.report(run.board, run.stepper.passes, final=True)
        yield Done(results[run])
