"""The left-to-right methods that the experiments compare, on model rows that they share."""

import argparse
import random
from collections.abc import Sequence
from typing import Any

from banister import Model
from banister.decoding.causal.decoder import CausalDecoder
from banister.decoding.causal.methods.mask import Walk
from banister.decoding.options import BadArgument
from banister.decoding.sampling import Sampling, log_sum
from banister.decoding.task import Work
from benchmarks.common.harness import attempt, positive
from benchmarks.common.shared_rows import SharedRows


class _AsapWalk(Walk):
    """ASAp (Park et al., 2024): masking that never goes back, but teaches the tree each loss."""

    def run(self) -> Work[None]:
        yield from super().run()
        self.tree.back_up(self.path, 0)


class _AsapDecoder(CausalDecoder):
    def _walk(self, tree: Any, task: Any, rng: random.Random, lead: str = "") -> Walk:
        return _AsapWalk(tree, task, rng, task.options.passes_for(tree.plan.budget), lead)


class Samplers:
    """Draws answers to one prompt. Any of `ends` finishes an answer, as the end token does."""

    def __init__(
        self, model: Any, prompt: str, ends: Sequence[int], options: argparse.Namespace
    ) -> None:
        if not isinstance(model.decoder, CausalDecoder):
            raise BadArgument("this experiment needs a left-to-right model")
        self._rows = SharedRows(model.decoder.backend, len(model.vocabulary))
        self._model = Model(CausalDecoder(self._rows, model.prompter))
        self._asap = Model(_AsapDecoder(self._rows, model.prompter))
        self._prompt = model.prompter.encode(prompt, raw=True)
        self._ends = sorted({*model.vocabulary.end_tokens, *map(int, ends)})
        self._options = options

    def draw(self, method: str, constraint: Any, **keywords: Any) -> list[Any] | None:
        model = self._asap if method == "asap" else self._model
        return attempt(
            model.sample,
            self._prompt,
            None if method == "free" else constraint,
            max_tokens=self._options.max_tokens,
            end_tokens=self._ends,
            heal=False,
            reasoning=False,
            **method_options(method, self._options),
            **keywords,
        )

    def logprob(self, answer: Sequence[int]) -> float:
        """That the unconstrained model writes these tokens and then ends."""
        sampling = Sampling()
        steps = [*([token] for token in answer), self._ends]
        return sum(
            log_sum(self._rows.row([*self._prompt, *answer[:length]], sampling).logprobs(tokens))
            for length, tokens in enumerate(steps)
        )


def add_sampling_options(parser: argparse.ArgumentParser, draws: int) -> None:
    parser.add_argument("--draws", type=positive, default=draws, help="samples per case and method")
    parser.add_argument("--max-passes", type=positive, help="for every method but the default")


def method_options(method: str, options: argparse.Namespace) -> dict[str, Any]:
    """The keywords behind a method's name. adaptrack-4 goes back at most 4 tokens."""
    name, _, distance = method.partition("-")
    if name == "default":
        return {}
    return {
        "method": "mask" if name in ("free", "asap") else name,
        "max_passes": options.max_passes,
        "max_backtrack": int(distance) if distance else None,
    }
