"""Trains and scores each fold of a prepared data set, and sums up over all patients. Start it again to resume.

    python scripts/cross_validate.py DATASET_DIR OUTPUT_DIR [--epochs 20 ...]

Options that it does not know go to training. Each fold is scored with its last weights, never with the best on it.
"""

import argparse
import csv
import json
import math
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from brainbleed import bundle_root
from brainbleed.training import load_cases
from brainbleed.training.run_folder import LAST, is_finished
from brainbleed.training.scores import summarize, write_scores

RESAMPLINGS = 1000


def run_bundle(config: str, *options: object, **overrides: object) -> None:
    named = [text for name, value in overrides.items() for text in (f"--{name}", value)]
    arguments = ["--config_file", bundle_root() / "configs" / config, *named, *options]
    if status := subprocess.call([sys.executable, "-m", "monai.bundle", "run", *map(str, arguments)]):
        sys.exit(status)


def read_rows(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as file:
        return [
            {
                key: cell if key == "case" or key.endswith("subtype") else float(cell or math.nan)
                for key, cell in row.items()
            }
            for row in csv.DictReader(file)
        ]


def print_summary(rows: list[dict[str, Any]]) -> None:
    """With 95% bootstrap intervals over the scans."""
    rng = np.random.default_rng(0)
    draws = [summarize([rows[index] for index in rng.integers(len(rows), size=len(rows))]) for _ in range(RESAMPLINGS)]
    for name, value in summarize(rows).items():
        low, high = np.nanquantile([draw[name] for draw in draws], [0.025, 0.975])
        print(f"{name:>26}  {value:.3g}" + ("" if name.startswith("scans") else f"  ({low:.2f} to {high:.2f})"))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("dataset_dir", type=Path)
    parser.add_argument("output_dir", type=Path)
    arguments, training_options = parser.parse_known_args()
    dataset, output = arguments.dataset_dir.resolve(), arguments.output_dir.resolve()
    rows = []
    for fold in sorted({case["fold"] for case in load_cases(dataset, "training", -1)}):
        folder = output / f"fold{fold}"
        common = {"dataset_dir": dataset, "output_dir": folder, "fold": fold}
        if not is_finished(folder):
            run_bundle("train.json", *training_options, cache_dir=output / "cache", **common)
        if not (folder / "metrics.json").exists():
            run_bundle("evaluate.json", model=folder / LAST, split="validation", **common)
        print(f"Fold {fold}: mean Dice {json.loads((folder / 'metrics.json').read_bytes())['mean_dice']}")
        rows += read_rows(folder / "cases.csv")
    write_scores(output, rows)
    print_summary(rows)


if __name__ == "__main__":
    main()
