"""Trains and scores each fold of a prepared data set, and sums up over all patients. Start it again to resume.

    python scripts/cross_validate.py DATASET_DIR OUTPUT_DIR [--epochs 20 ...]

Options that it does not know go to the main run, which a short one with settle.yaml follows.
Each fold is scored with its last weights, never with the best on it.
"""

import argparse
import csv
import json
import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from bundle_runs import drawing, markdown_table, run_bundle

from brainbleed.labels import SUBTYPES
from brainbleed.training import load_cases
from brainbleed.training.run_folder import LAST, is_finished
from brainbleed.training.scores import summarize, write_scores

RESAMPLINGS = 1000
SIZES_ML = list(pairwise([0, 2, 10, 30, math.inf]))
Rows = list[dict[str, Any]]


def read_rows(path: Path) -> Rows:
    with path.open(encoding="utf-8") as file:
        return [
            {
                key: cell if key == "case" or key.endswith("subtype") else float(cell or math.nan)
                for key, cell in row.items()
            }
            for row in csv.DictReader(file)
        ]


def figures(rows: Rows, names: Sequence[str] = ()) -> dict[str, str]:
    """Each overall figure, or the named ones, with its 95% bootstrap interval over the scans."""
    rng, summary = np.random.default_rng(0), summarize(rows)
    draws = [summarize([rows[index] for index in rng.integers(len(rows), size=len(rows))]) for _ in range(RESAMPLINGS)]
    intervals = {name: np.nanquantile([draw[name] for draw in draws], [0.025, 0.975]) for name in names or summary}
    return {name: f"{summary[name]:.2f} ({low:.2f} to {high:.2f})" for name, (low, high) in intervals.items()}


def print_summary(rows: Rows) -> None:
    for name, text in figures(rows).items():
        if not name.startswith("scans"):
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


def plot_volumes(rows: Rows, path: Path) -> None:
    volumes = np.array([[row["true_ml"], row["predicted_ml"]] for row in rows])
    limits = (-0.2, 1.5 * volumes.max())
    with drawing(path, (4.5, 4.5)) as figure:
        axes = figure.add_subplot(xscale="symlog", yscale="symlog", xlabel="labeled, mL", ylabel="found, mL")
        axes.plot(limits, limits, color="gray", linewidth=1)
        axes.scatter(*volumes.T, alpha=0.6)
        axes.set(xlim=limits, ylim=limits)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("dataset_dir", type=Path)
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("--settling-steps", type=int, default=80, metavar="N", help="default: %(default)s")
    arguments, training_options = parser.parse_known_args()
    dataset, output = arguments.dataset_dir.resolve(), arguments.output_dir.resolve()
    rows = []
    for fold in sorted({case["fold"] for case in load_cases(dataset, "training", -1)}):
        folder = output / f"fold{fold}"
        common = {"dataset_dir": dataset, "fold": fold}
        if not is_finished(folder):
            run_bundle(["train.json"], *training_options, output_dir=folder, cache_dir=output / "cache", **common)
        if not is_finished(settled := folder / "settled"):
            settings = {"init_weights": folder / LAST, "cache_dir": output / "cache", "output_dir": settled}
            run_bundle(["train.json", "settle.yaml"], steps_per_epoch=arguments.settling_steps, **settings, **common)
        if not (folder / "metrics.json").exists():
            run_bundle(["evaluate.json"], model=settled / LAST, split="validation", output_dir=folder, **common)
        print(f"Fold {fold}: mean Dice {json.loads((folder / 'metrics.json').read_bytes())['mean_dice']}")
        rows += read_rows(folder / "cases.csv")
    write_scores(output / "cases.csv", rows, summarize(rows))
    print_summary(rows)
    plot_volumes(rows, output / "volumes.png")


if __name__ == "__main__":
    main()
