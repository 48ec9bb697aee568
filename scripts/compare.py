"""Cross-validates the recipe with each of its ideas left out, and with MONAI's networks. Start it again to resume.

    python scripts/compare.py DATASET_DIR OUTPUT_DIR [--rows NAME ...] [--epochs 4 ...]

It writes table.md. Options that it does not know go to training, unless a variant sets them.
"""

import argparse
from dataclasses import dataclass, field
from pathlib import Path

from bundle_runs import markdown_table
from cross_validate import Rows, claim, figures, folds_of, score_with_others_thresholds, sweep_fold, train_fold

from brainbleed.training.scores import summarize

DEFAULT = "default"
OTHER_FIGURES = ("auc", "sensitivity", "specificity", "volume_icc", "main_subtype_accuracy")


@dataclass
class Variant:
    """One with neither ``options`` nor ``overlays`` uses the default's weights."""

    options: str = ""
    overlays: list[str] = field(default_factory=list)
    mirror: bool = True
    thresholds: dict[str, float] = field(default_factory=dict)


VARIANTS = {
    DEFAULT: Variant(),
    "no-synthetic-bleeds": Variant("--train#synthetic_bleeds#prob 0 --train#blood_contrast#prob 0"),
    # `dict` passes the sample on. A transform that is `_disabled_` would stay in the Compose as None.
    "no-scanner-variation": Variant("--train#scanner_variation $dict"),
    "no-landmarks": Variant("--model_input#landmarks [] --architecture#in_channels 5"),
    "no-local-excitation": Variant("--architecture#excitation_window 0"),
    "no-settling": Variant("--settling_share 0"),
    "no-mirroring": Variant(mirror=False),
    "no-clear-threshold": Variant(thresholds={"clear": 0}),
    "no-lesion-confidence": Variant(thresholds={"confidence": 0.5, "clear": 0}),
    # As many steps as take one CPU core about as long as 100 of the default network's.
    "unet": Variant("--steps_per_epoch 52", ["unet.yaml"]),
    "dynunet": Variant("--steps_per_epoch 82", ["dynunet.yaml"]),
}


def cross_validate(name: str, dataset: Path, output: Path, options: list[str]) -> Rows:
    variant, sweeps = VARIANTS[name], []
    for fold in folds_of(dataset):
        folder = output / (name if variant.options or variant.overlays else DEFAULT) / f"fold{fold}"
        train_fold(dataset, fold, folder, output / "cache", variant.overlays, *options, *variant.options.split())
        sweeps.append(sweep_fold(dataset, fold, folder, variant.mirror))
    return score_with_others_thresholds(sweeps, **variant.thresholds)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("dataset_dir", type=Path)
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("--rows", nargs="+", choices=VARIANTS, default=VARIANTS, metavar="NAME", help="%(choices)s")
    parser.add_argument("--epochs", default="4", metavar="N", help="default: %(default)s")
    arguments, options = parser.parse_known_args()
    dataset, output = arguments.dataset_dir.resolve(), arguments.output_dir.resolve()
    options = ["--epochs", arguments.epochs, *options]
    claim(output, dataset, *options)
    lines = [["variant", "mean_dice", *OTHER_FIGURES]]
    for name in arguments.rows:
        rows = cross_validate(name, dataset, output, options)
        summary = summarize(rows)
        lines.append([name, *figures(rows, ["mean_dice"]).values(), *(f"{summary[key]:.2f}" for key in OTHER_FIGURES)])
    (output / "table.md").write_text(table := markdown_table(lines), encoding="utf-8")
    print(table)


if __name__ == "__main__":
    main()
