"""Trains and scores each fold of a prepared data set, and sums up over all patients. Start it again to resume.

    python scripts/cross_validate.py DATASET_DIR OUTPUT_DIR [--overlays NAME ...] [--epochs 20 ...]

Options that it does not know go to training. Each fold is scored with its last weights, never with the best on it,
and with thresholds that are chosen on the other folds.
"""

import argparse
import csv
import json
import math
import sys
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from bundle_runs import drawing, markdown_table, run_bundle
from tqdm import tqdm

from brainbleed import __version__
from brainbleed.files import write_json
from brainbleed.inference.inferers import SliceStackInferer
from brainbleed.inference.segmenter import load_segmenter
from brainbleed.labels import SUBTYPES
from brainbleed.training import load_cases
from brainbleed.training.run_folder import LAST, is_finished
from brainbleed.training.scores import summarize, write_scores
from brainbleed.training.thresholds import choose_thresholds, rows_at, sweep
from brainbleed.weights import load_model
from brainbleed.writers.tables import write_csv

RESAMPLINGS = 1000
SIZES_ML = list(pairwise([0, 2, 10, 30, math.inf]))
PROBABILITY_BINS = list(pairwise([0, 0.25, 0.5, 0.75, 1]))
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


def folds_of(dataset: Path) -> list[int]:
    return sorted({case["fold"] for case in load_cases(dataset, "training", -1)})


def claim(output: Path, *settings: object) -> None:
    """Finished folds are not trained again, so a folder must keep to the settings that it began with."""
    record, wanted = output / "settings.json", [__version__, *map(str, settings)]
    if record.exists() and json.loads(record.read_bytes()) != wanted:
        sys.exit(f"{output}: it is from a run with other settings, which {record.name} lists; choose another folder")
    write_json(record, wanted)


def train_fold(dataset: Path, fold: int, folder: Path, cache: Path, overlays: Sequence[str], *options: str) -> None:
    if not is_finished(folder):
        settings = {"dataset_dir": dataset, "fold": fold, "output_dir": folder, "cache_dir": cache}
        run_bundle(["train.json", *overlays], "--validate#dataset#data", "[]", *options, **settings)


def sweep_fold(dataset: Path, fold: int, folder: Path, mirror: bool = True) -> Rows:
    """The scores of a fold's own patients at every choice of thresholds."""
    table = folder / ("sweep.csv" if mirror else "sweep_unmirrored.csv")
    if not table.exists():
        segmenter, thresholds = load_segmenter(folder / LAST), load_model(folder / LAST).description["thresholds"]
        segmenter.inferer = SliceStackInferer(mirror)
        cases = tqdm(load_cases(dataset, "validation", fold), f"Scoring fold {fold}", unit="scan", disable=None)
        rows = [row for case in cases for row in sweep(segmenter, thresholds, case)]
        write_csv(table, rows, list(rows[0]))
    return read_rows(table)


def score_with_others_thresholds(sweeps: Sequence[Rows], **fixed: float) -> Rows:
    scores = []
    for fold, own in enumerate(sweeps):
        thresholds = choose_thresholds([row for other in sweeps if other is not own for row in other])
        scores += [{"fold": fold, **row} for row in rows_at(own, **thresholds | fixed)]
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("dataset_dir", type=Path)
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("--overlays", nargs="+", default=[], metavar="NAME", help="of configs/, such as scg_gcn.yaml")
    arguments, training_options = parser.parse_known_args()
    dataset, output = arguments.dataset_dir.resolve(), arguments.output_dir.resolve()
    folds, sweeps = folds_of(dataset), []
    claim(output, dataset, *arguments.overlays, *training_options)
    for fold in folds:
        folder = output / f"fold{fold}"
        train_fold(dataset, fold, folder, output / "cache", arguments.overlays, *training_options)
        sweeps.append(sweep_fold(dataset, fold, folder))
    rows = score_with_others_thresholds(sweeps)
    write_scores(output / "cases.csv", rows, summarize(rows))
    print_summary(rows)
    write_json(output / "thresholds.json", chosen := choose_thresholds([row for own in sweeps for row in own]))
    print(f"Thresholds from all folds, for a model that is trained on all: {chosen}")
    plot_volumes(rows, output / "volumes.png")


if __name__ == "__main__":
    main()
