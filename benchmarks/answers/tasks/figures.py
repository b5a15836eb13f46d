"""Figures that several tasks report."""

from scipy.stats import mannwhitneyu


def separation(marks: list[tuple[float, bool]]) -> str:
    """The area under the ROC curve, from each answer's confidence and whether it is right."""
    right, wrong = ([value for value, mark in marks if mark == side] for side in (True, False))
    if not (right and wrong):
        return "Confidence: the answers are all right or all wrong."
    area = mannwhitneyu(right, wrong).statistic / (len(right) * len(wrong))
    return (
        f"Confidence tells {len(right)} right from {len(wrong)} wrong with an area of {area:.3f}."
    )
