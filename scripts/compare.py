"""Cross-validates the small network with each of its ideas left out, and MONAI's networks. Start it again to resume.

    python scripts/compare.py DATASET_DIR OUTPUT_DIR [--rows NAME ...] [--epochs 4 ...]

It writes table.md. Options that it does not know go to training, unless a variant sets them.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from brainbleed.evaluation.cross_validation import cross_validate, score_with_others_thresholds
from brainbleed.evaluation.figures import Rows, figures
from brainbleed.evaluation.scores import summarize
from brainbleed.training.launch import parse_script_arguments, run_script, script_parser
from brainbleed.writers.tables import markdown_table

DEFAULT = "default"
FROM_NOTHING = {"init_weights": "$None", "epochs": 4, "steps_per_epoch": 100}
OTHER_FIGURES = ("auc", "sensitivity", "specificity", "volume_icc", "main_subtype_accuracy")


@dataclass
class Variant:
    """One with neither ``settings`` nor ``overlays`` uses the default's weights.

    ``speed`` is how many steps it takes on one CPU core in the time of one of the default network's.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    overlays: list[str] = field(default_factory=list)
    mirror: bool = True
    thresholds: dict[str, float] = field(default_factory=dict)
    speed: float = 1.0


VARIANTS = {
    DEFAULT: Variant(),
    "no-synthetic-bleeds": Variant({"train#synthetic_bleeds#prob": 0, "train#blood_contrast#prob": 0}),
    "no-scanner-variation": Variant({"train#scanner_variation#_disabled_": True}),
    "no-landmarks": Variant({"model_input#landmarks": [], "architecture#in_channels": 5}),
    "no-local-excitation": Variant({"architecture#excitation_window": 0}),
    "no-settling": Variant({"settling_share": 0}),
    "no-mirroring": Variant(mirror=False),
    "no-lesion-confidence": Variant(thresholds={"confidence": 0.5}),
    "unet": Variant(overlays=["unet.yaml"], speed=0.52),
    "dynunet": Variant(overlays=["dynunet.yaml"], speed=0.82),
}


def score(name: str, dataset: Path, output: Path, settings: dict[str, Any]) -> Rows:
    variant = VARIANTS[name]
    folder = output / (name if variant.settings or variant.overlays else DEFAULT)
    steps = max(round(variant.speed * settings["steps_per_epoch"]), 1)
    settings = {"cache_dir": output / "cache", **settings, **variant.settings, "steps_per_epoch": steps}
    sweeps = cross_validate(dataset, folder, variant.overlays, settings, variant.mirror)
    return score_with_others_thresholds(sweeps, **variant.thresholds)


def main() -> None:
    parser = script_parser(__doc__)
    parser.add_argument("--rows", nargs="+", choices=VARIANTS, default=VARIANTS, metavar="NAME", help="%(choices)s")
    arguments, settings = parse_script_arguments(parser)
    lines = [["variant", "mean_dice", *OTHER_FIGURES]]
    for name in arguments.rows:
        rows = score(name, arguments.dataset_dir, arguments.output_dir, FROM_NOTHING | settings)
        summary = summarize(rows)
        lines.append([name, *figures(rows, ["mean_dice"]).values(), *(f"{summary[key]:.2f}" for key in OTHER_FIGURES)])
    (arguments.output_dir / "table.md").write_text(table := markdown_table(lines), encoding="utf-8")
    print(table)


if __name__ == "__main__":
    run_script(main)
