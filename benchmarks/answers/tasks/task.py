"""What a task gives the runner."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import banister
from benchmarks.common.tables import Scores

Answer = dict[str, Any]
"""What is kept of one trial, as JSON. It is scored afresh for each report."""
Arm = Callable[[banister.Model, Any], Answer]


@dataclass(frozen=True)
class Task:
    cases: Callable[[Path], list[Any]]
    """All cases in the data's folder. The even ones are for tuning, the odd ones are reported."""
    arms: Mapping[str, Arm]
    """The ways to answer a case. The names of the peers start with "peer"."""
    scores: Callable[[Any, Answer], Scores]
    remarks: Callable[[list[Any], dict[str, list[Answer]]], list[str]] = lambda *_: []
    """Figures that are no mean over the cases."""
    group: Callable[[Any], Any] = lambda _: 0
    """Cases of one group share the start of their prompts, so they are asked in a row."""


def own_arms(ask: Callable[..., banister.Result]) -> dict[str, Arm]:
    """Banister's masking and its default method, from `ask(model, case, **options)`."""

    def arm(**options: Any) -> Arm:
        def answer(model: banister.Model, case: Any) -> Answer:
            try:
                result = ask(model, case, **options)
            except banister.BanisterError as error:
                return {"text": "", "error": str(error), "confidence": {}}
            return {"text": result.text, "confidence": result.confidence, "passes": result.passes}

        return answer

    return {"mask": arm(method="mask"), "default": arm()}
