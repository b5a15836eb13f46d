"""Means with 95% confidence intervals, as a Markdown table."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev

from scipy.stats import binomtest, t

# A bool is a success and a number a measurement. None is no value, and text is not tabulated.
Scores = dict[str, bool | float | str | None]


def rate(successes: Sequence[bool]) -> str:
    """With Wilson's interval, which also holds for few cases and for rates near 0 or 1."""
    low, high = binomtest(sum(successes), len(successes)).proportion_ci(method="wilson")
    return f"{fmean(successes):.0%} ({low * 100:.0f}–{high * 100:.0f})"


def mean(values: Sequence[float], sign: str = "") -> str:
    """With Student's interval. Values that are all equal say nothing of their spread."""
    shown = f"{fmean(values):{sign}.2f}"
    if len(set(values)) == 1:
        return shown
    return f"{shown} ± {t.ppf(0.975, len(values) - 1) * stdev(values) / math.sqrt(len(values)):.2f}"


def table(scores: Mapping[str, list[Scores]], against: str | None = None) -> str:
    """One row for each method. The lists hold the same cases in the same order."""
    trials = [trial for each in scores.values() for trial in each]
    columns = [name for name in trials[0] if not any(isinstance(x[name], str) for x in trials)]
    rows = [["method", *columns], ["---"] * (len(columns) + 1)]
    for method, own in scores.items():
        rows.append([method, *(_cell([trial[name] for trial in own]) for name in columns)])
    for method, own in scores.items():
        if against in scores and method != against:
            cells = [_cell(_differences(own, scores[against], name), "+") for name in columns]
            rows.append([f"{method} − {against}", *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _differences(first: list[Scores], second: list[Scores], name: str) -> list[float | None]:
    pairs = [(one[name], other[name]) for one, other in zip(first, second, strict=True)]
    return [None if None in pair else float(pair[0] - pair[1]) for pair in pairs]


def _cell(values: list, sign: str = "") -> str:
    known = [value for value in values if value is not None]
    if not known:
        return "none"
    summary = rate(known) if isinstance(known[0], bool) else mean(known, sign)
    return summary if len(known) == len(values) else f"{summary}, n={len(known)}"
