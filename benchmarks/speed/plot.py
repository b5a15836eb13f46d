"""The plot of docs/performance.md."""

import numpy as np
from matplotlib.figure import Figure

COLOURS = {
    "Banister": "#1f6feb",
    "llguidance": "#d29922",
    "GLRMask": "#2da44e",
    "XGrammar": "#8b949e",
    "EPIC": "#d29922",
}


def bars(axes, groups, series, title):
    height = 0.8 / len(series)
    for index, (name, values) in enumerate(series.items()):
        places = np.arange(len(groups)) + (index - (len(series) - 1) / 2) * height
        axes.barh(places, values, height, label=name, color=COLOURS[name], log=True)
    axes.set_yticks(range(len(groups)), groups)
    axes.invert_yaxis()
    axes.set_title(title)
    axes.legend()


def draw(masks, placements, path):
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    rows = [dict(zip(masks.columns, row, strict=True)) for row in masks.rows]
    sizes = list(dict.fromkeys(row["Vocabulary"] for row in rows))
    series = {}
    for row in rows:
        series.setdefault(row["Engine"], []).extend([row["Mean"], row["p99"]])
    groups = [f"{size} tokens, {figure}" for size in sizes for figure in ("mean", "p99")]
    bars(left, groups, series, "Mask plus advance on new schemas (µs)")
    rows = [dict(zip(placements.columns, row, strict=True)) for row in placements.rows]
    rows = [row for row in rows if isinstance(row["EPIC"], float)]
    series = {"Banister": [row["Place"] for row in rows], "EPIC": [row["EPIC"] for row in rows]}
    groups = [f"{row['Text']}, {row['Holes']} holes" for row in rows]
    bars(right, groups, series, "Placing one token (median ms)")
    figure.savefig(path, dpi=80)
