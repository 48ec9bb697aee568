"""Figures, with their intervals, as text and as a plot."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binomtest

from brainbleed.evaluation.scores import summarize
from brainbleed.labels import SUBTYPES
from brainbleed.writers.plots import drawing
from brainbleed.writers.tables import markdown_table

RESAMPLINGS = 1000
SIZES_ML = list(pairwise([0, 2, 10, 30, math.inf]))
PROBABILITY_BINS = list(pairwise([0, 0.25, 0.5, 0.75, 1]))
Rows = list[dict[str, Any]]
Table = list[list[str]]


def share_with_interval(outcomes: Sequence[bool]) -> str:
    low, high = binomtest(int(sum(outcomes)), len(outcomes)).proportion_ci()
    return f"{sum(outcomes)} of {len(outcomes)} ({low:.0%} to {high:.0%})"


def mean_with_interval(values: Sequence[float]) -> str:
    means = np.random.default_rng(0).choice(values, (RESAMPLINGS, len(values))).mean(1)
    return "{:.2f} ({:.2f} to {:.2f})".format(float(np.mean(values)), *np.quantile(means, [0.025, 0.975]))


def counts(rows: Rows) -> dict[str, int]:
    outcomes = Counter((row["true_ml"] > 0, row["predicted_ml"] > 0) for row in rows)
    kinds = product((True, False), (True, False))
    return {
        name: outcomes[kind]
        for name, kind in zip(("found", "missed", "false_alarms", "rightly_normal"), kinds, strict=True)
    }


def intervals(rows: Rows) -> dict[str, tuple[float, float]]:
    """The 95% interval of each figure that can be told: exact for a share, and else by bootstrap over the scans."""
    rng, summary, found = np.random.default_rng(0), summarize(rows), {}
    draws = [summarize([rows[index] for index in rng.integers(len(rows), size=len(rows))]) for _ in range(RESAMPLINGS)]
    totals = {
        "sensitivity": int(summary["scans_with_blood"]),
        "specificity": int(summary["scans"] - summary["scans_with_blood"]),
        "main_subtype_accuracy": sum(bool(row["true_ml"] and row["true_subtype"]) for row in rows),
    }
    for name in (name for name, value in summary.items() if not name.startswith("scans") and math.isfinite(value)):
        if name in totals:
            low, high = binomtest(round(summary[name] * totals[name]), totals[name]).proportion_ci()
        else:
            low, high = np.nanquantile([draw[name] for draw in draws], [0.025, 0.975])
        found[name] = float(low), float(high)
    return found


def figures(rows: Rows, names: Sequence[str] = ()) -> dict[str, str]:
    """Each overall figure, or the named ones, with its interval."""
    summary, bounds = summarize(rows), intervals(rows)
    return {name: "{:.2f} ({:.2f} to {:.2f})".format(summary[name], *bounds[name]) for name in names or bounds}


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
