"""A cross-validation's figures, with their intervals, as text and as a plot."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from brainbleed.evaluation.scores import summarize
from brainbleed.labels import SUBTYPES
from brainbleed.writers.plots import drawing
from brainbleed.writers.tables import markdown_table

RESAMPLINGS = 1000
SIZES_ML = list(pairwise([0, 2, 10, 30, math.inf]))
PROBABILITY_BINS = list(pairwise([0, 0.25, 0.5, 0.75, 1]))
Rows = list[dict[str, Any]]


def figures(rows: Rows, names: Sequence[str] = ()) -> dict[str, str]:
    """Each overall figure, or the named ones, with its 95% bootstrap interval over the scans."""
    rng, summary = np.random.default_rng(0), summarize(rows)
    names = names or [name for name, value in summary.items() if not name.startswith("scans") and math.isfinite(value)]
    draws = [summarize([rows[index] for index in rng.integers(len(rows), size=len(rows))]) for _ in range(RESAMPLINGS)]
    intervals = {name: np.nanquantile([draw[name] for draw in draws], [0.025, 0.975]) for name in names}
    return {name: f"{summary[name]:.2f} ({low:.2f} to {high:.2f})" for name, (low, high) in intervals.items()}


def print_summary(rows: Rows) -> None:
    for name, text in figures(rows).items():
        print(f"{name:>26}  {text}")
    bleeds = [row for row in rows if row["true_ml"]]
    groups = {
        f"{low} to {high} mL".replace("to inf", "or more"): [row for row in bleeds if low < row["true_ml"] <= high]
        for low, high in SIZES_ML
    }
    groups |= {name: [row for row in bleeds if row["true_subtype"] == name] for name in SUBTYPES.values()}
    lines = [["Bleeds", "Scans", "Mean Dice", *(f"Called {name}" for name in SUBTYPES.values()), "Called normal"]]
    for name, group in groups.items():
        if group:
            called = Counter(row["predicted_subtype"] if row["predicted_ml"] else "normal" for row in group)
            counts = [str(called[subtype]) for subtype in (*SUBTYPES.values(), "normal")]
            lines.append([name, str(len(group)), *figures(group, ["mean_dice"]).values(), *counts])
    print(markdown_table(lines))
    lines = [["Probability", "Scans", "Their mean", "Share with blood"]]
    for low, high in PROBABILITY_BINS:
        if pairs := [(row["probability"], row["true_ml"] > 0) for row in rows if low < row["probability"] <= high]:
            lines.append([f"{low} to {high}", str(len(pairs)), *(f"{mean:.2f}" for mean in np.mean(pairs, axis=0))])
    print(markdown_table(lines))


def plot_volumes(rows: Rows, path: Path) -> None:
    volumes = np.array([[row["true_ml"], row["predicted_ml"]] for row in rows])
    limits = (-0.2, 1.5 * volumes.max())
    with drawing(path, (4.5, 4.5)) as figure:
        axes = figure.add_subplot(xscale="symlog", yscale="symlog", xlabel="labeled, mL", ylabel="found, mL")
        axes.plot(limits, limits, color="gray", linewidth=1)
        axes.scatter(*volumes.T, alpha=0.6)
        axes.set(xlim=limits, ylim=limits)
