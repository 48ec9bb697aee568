"""Trains every row of a paper's table, and writes table.md and curves.png. Start it again to resume.

    python scripts/reproduce.py {scg-gcn,csr-sam} DATASET_DIR OUTPUT_DIR [--rows NAME ...] [--epochs 20 ...]

With a GPU it runs the paper's full settings, and otherwise reduced ones. Options that it does not know go to training.
Each row is scored with its last weights, never with the best on the test slices.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from brainbleed.training.launch import Run, parse_script_arguments, run_script, script_parser
from brainbleed.training.record import LAST, is_finished
from brainbleed.weights import load_model
from brainbleed.writers.plots import can_draw, drawing
from brainbleed.writers.tables import markdown_table

HEADLINE, BY_PATIENT = "headline", "by-patient"


@dataclass
class Row:
    overrides: dict[str, Any] = field(default_factory=dict)
    overlays: list[str] = field(default_factory=list)


@dataclass
class Paper:
    config: str
    rows: dict[str, Row]
    columns: list[str]
    reductions: dict[str, Any]
    reduced_headline: dict[str, Any]


PAPERS = {
    "scg-gcn": Paper(
        "paper_scg_gcn.yaml",
        {
            **{loss: Row(overlays=[f"loss_{loss}.yaml"]) for loss in ("dice_bce", "dice", "bce", "focal_tversky")},
            **{layer: Row({"architecture#graph_layer": layer}) for layer in ("sage", "gat")},
            "no-graph": Row({"architecture#graph_layer": None}),
            BY_PATIENT: Row({"split_by": "patient"}),
        },
        ["dice", "mean_dice", "focal_tversky_loss"],
        {"epochs": 16, "architecture#channels": [16, 32, 48, 64], "architecture#dropout": 0.0},
        {"epochs": 80},
    ),
    "csr-sam": Paper(
        "paper_csr_sam.yaml",
        {
            "all-parts": Row(),
            "no-clahe-gamma-smote": Row({"model_input#clahe": None, "gamma_correction": False, "smote": False}),
            **{
                f"no-{part}": Row({f"architecture#{part}": False})
                for part in ("squeeze_excitation", "residual", "spatial_attention")
            },
            BY_PATIENT: Row({"split_by": "patient"}),
        },
        ["dice", "iou", "mean_dice", "mean_iou", "accuracy", "sensitivity", "specificity"],
        {"epochs": 10, "architecture#channels": [12, 24, 32, 48, 64]},
        {"epochs": 50, "flip_and_warp": True},
    ),
}


def train(paper: Paper, name: str, is_reduced: bool, dataset: Path, output: Path, settings: dict[str, Any]) -> None:
    row, folder = paper.rows.get(name, Row()), output / name
    configs, overrides = ["train.json", "paper_slices.yaml", paper.config, *row.overlays], dict(row.overrides)
    if is_reduced:
        configs.append("paper_cpu.yaml")
        overrides |= paper.reductions | (paper.reduced_headline if name == HEADLINE else {})
    print(f"Row {name}", flush=True)
    folders = {"dataset_dir": dataset, "output_dir": folder, "cache_dir": output / "cache"}
    Run(configs, **overrides | folders | settings).finish_training()
    if name == BY_PATIENT and not (folder / "whole-scans" / "metrics.json").exists():
        scored = {"dataset_dir": dataset, "split": "validation", "output_dir": folder / "whole-scans"}
        Run(["evaluate.json"], model=folder / LAST, **scored).run()


def table(paper: Paper, folders: list[Path]) -> str:
    lines = [["run", "parameters", "slices", *paper.columns]]
    for folder in folders:
        metrics = json.loads((folder / "metrics.json").read_bytes())
        parameters = sum(weight.numel() for weight in load_model(folder / LAST).network().parameters())
        scores = ["" if metrics[column] is None else f"{metrics[column]:.3f}" for column in paper.columns]
        lines.append([folder.name, f"{parameters:,}", str(metrics["slices"]), *scores])
    return markdown_table(lines)


def plot_curves(folders: list[Path], path: Path) -> None:
    columns = min(len(folders), 5 if len(folders) > 8 else 4)
    rows = -(-len(folders) // columns)
    with drawing(path, (2.4 * columns, 2.3 * rows)) as figure:
        for number, folder in enumerate(folders, 1):
            axes, events = figure.add_subplot(rows, columns, number), EventAccumulator(str(folder)).Reload()
            for tag, label in (("train_dice", "training"), ("val_dice", "test slices")):
                points = dict(sorted((event.step, event.value) for event in events.Scalars(tag)))
                axes.plot(list(points), list(points.values()), ".-", markersize=3, label=label)
            axes.set(title=folder.name, xlabel="epoch", ylim=(0, 1))
            axes.grid(alpha=0.3)
        figure.axes[0].legend()
        figure.supylabel("Dice")


def main() -> None:
    parser = script_parser(__doc__, paper=PAPERS)
    parser.add_argument("--rows", nargs="+", metavar="NAME", help="train only these")
    parser.add_argument("--settings", choices=["full", "reduced"], help="in place of what suits this computer")
    arguments, settings = parse_script_arguments(parser)
    paper, output = PAPERS[arguments.paper], arguments.output_dir
    is_reduced = arguments.settings == "reduced" if arguments.settings else not torch.cuda.is_available()
    # At full settings the first row is the headline. Reduced, it runs once more for longer.
    names = [HEADLINE] * is_reduced + list(paper.rows)
    if unknown := set(arguments.rows or ()) - set(names):
        parser.error(f"no row {', '.join(unknown)}; choose from {', '.join(names)}")
    for name in arguments.rows or names:
        train(paper, name, is_reduced, arguments.dataset_dir, output, settings)
    finished = [output / name for name in names if is_finished(output / name)]
    (output / "table.md").write_text(text := table(paper, finished))
    print(f"{text}Written to {output}")
    if can_draw(plot := output / "curves.png"):
        plot_curves(finished, plot)


if __name__ == "__main__":
    run_script(main)
