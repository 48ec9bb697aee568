"""Trains and scores each fold of a prepared data set, and sums up over all patients. Start it again to resume.

    python scripts/cross_validate.py DATASET_DIR OUTPUT_DIR [--overlays NAME ...] [--epochs 20 ...]

Options that it does not know go to training. Each fold is scored with its last weights, never with the best on it,
and with thresholds that are chosen on the other folds.
"""

from brainbleed.evaluation.cross_validation import cross_validate, score_with_others_thresholds
from brainbleed.evaluation.figures import plot_volumes, print_summary
from brainbleed.evaluation.scores import summarize, write_scores
from brainbleed.evaluation.thresholds import choose_thresholds
from brainbleed.files import write_json
from brainbleed.training.launch import parse_script_arguments, run_script, script_parser
from brainbleed.writers.plots import can_draw


def main() -> None:
    parser = script_parser(__doc__)
    parser.add_argument("--overlays", nargs="+", default=[], metavar="NAME", help="of configs/, such as scg_gcn.yaml")
    arguments, settings = parse_script_arguments(parser)
    output = arguments.output_dir
    sweeps = cross_validate(arguments.dataset_dir, output, arguments.overlays, settings)
    rows = score_with_others_thresholds(sweeps)
    write_scores(output / "cases.csv", rows, summarize(rows))
    print_summary(rows)
    write_json(output / "thresholds.json", chosen := choose_thresholds([row for own in sweeps for row in own]))
    print(f"Thresholds from all folds, for a model that is trained on all: {chosen}")
    if can_draw(plot := output / "volumes.png"):
        plot_volumes(rows, plot)


if __name__ == "__main__":
    run_script(main)
