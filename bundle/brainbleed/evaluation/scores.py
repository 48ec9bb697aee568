"""Scores masks against labels, on whole scans at their own resolution."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from ignite.metrics import Metric
from monai.metrics import compute_average_surface_distance, compute_hausdorff_distance, compute_roc_auc

from brainbleed.evaluation.held_out import describe_uses
from brainbleed.files import write_json
from brainbleed.labels import SUBTYPES
from brainbleed.readers.volume_file import volume_stem
from brainbleed.transforms.sample import CANDIDATES, LABEL, as_array, scan_of
from brainbleed.writers.tables import write_csv

DISTANCES = ("hausdorff95_mm", "mean_surface_distance_mm")


class RowScores(Metric):
    """A metric that keeps ``rows`` of scores, which ``update`` makes from a batch and its output together."""

    required_output_keys = None

    def reset(self) -> None:
        self.rows: list[dict[str, Any]] = []

    def iteration_completed(self, engine: Any) -> None:
        for sample in samples_of(engine):
            self.update(sample)


def samples_of(engine: Any) -> list[dict[str, Any]]:
    """Those of the last batch, each with its output."""
    batch, output = engine.state.batch, engine.state.output
    return [
        sample | its
        for sample, its in (zip(batch, output, strict=True) if isinstance(batch, list) else [(batch, output)])
    ]


class Truth:
    """A sample's label, to score masks against."""

    def __init__(self, sample: Mapping[str, Any]) -> None:
        scan = scan_of(sample["image"])
        self.case, self.grid = volume_stem(Path(scan.source or "scan")), scan.grid
        self.label = as_array(sample[LABEL])[0].T
        self.volume_ml, self.subtype = self.grid.volume_ml(self.label), _main_subtype(self.label)

    def score_prediction(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        voxels = np.nonzero(mask := as_array(sample["pred"])[0].T)
        return self.score(voxels, mask[voxels], sample[CANDIDATES].scan_probability)

    def score(self, voxels: Sequence[np.ndarray], subtypes: np.ndarray, probability: float) -> dict[str, Any]:
        """The row of scores of a mask that has these ``subtypes`` at these ``voxels`` (slices, rows, columns)."""
        voxel_ml = self.grid.voxel_ml[voxels[0]]
        found_ml, shared_ml = float(voxel_ml.sum()), float(voxel_ml[self.label[tuple(voxels)] > 0].sum())
        return {
            "case": self.case,
            "dice": 2 * shared_ml / (self.volume_ml + found_ml) if self.volume_ml else math.nan,
            "true_ml": self.volume_ml,
            "predicted_ml": found_ml,
            "volume_error_ml": found_ml - self.volume_ml,
            "probability": probability,
            "true_subtype": self.subtype,
            "predicted_subtype": _main_subtype(subtypes),
        }


class CaseScores(RowScores):
    """An evaluator's metric: :func:`summarize` of one row of scores for each scan."""

    def __init__(self, surface_distances: bool = False) -> None:
        self.surface_distances = surface_distances
        super().__init__()

    def update(self, sample: Mapping[str, Any]) -> None:
        truth, mask = Truth(sample), as_array(sample["pred"])[0].T
        grid, label = truth.grid, truth.label
        row = truth.score_prediction(sample) | dict.fromkeys(DISTANCES, math.nan)
        if self.surface_distances and row["true_ml"] and row["predicted_ml"]:
            found, true = (torch.from_numpy(array > 0)[None, None] for array in (mask, label))
            spacing = [float(grid.extents.mean()), *grid.pixel_mm.tolist()]
            options: dict[str, Any] = {"include_background": True, "spacing": spacing}
            row["hausdorff95_mm"] = compute_hausdorff_distance(found, true, percentile=95, **options).item()
            row["mean_surface_distance_mm"] = compute_average_surface_distance(
                found, true, symmetric=True, **options
            ).item()
        self.rows.append(row | ({"use": sample["use"]} if "use" in sample else {}))

    def compute(self) -> dict[str, float]:
        return summarize(self.rows)


def summarize(rows: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    """Overall figures. Dice and distances are means over the scans with blood. What cannot be told is NaN."""
    bleeds, normals = [row for row in rows if row["true_ml"]], [row for row in rows if not row["true_ml"]]
    typed = [row for row in bleeds if row["true_subtype"]]
    auc = math.nan
    if bleeds and normals:
        truth = torch.tensor([row["true_ml"] > 0 for row in rows])
        auc = float(np.asarray(compute_roc_auc(torch.tensor([row["probability"] for row in rows]), truth)))
    return {
        "scans": len(rows),
        "scans_with_blood": len(bleeds),
        "mean_dice": finite_mean([row["dice"] for row in bleeds]),
        **{name: finite_mean([row.get(name, math.nan) for row in bleeds]) for name in DISTANCES},
        "absolute_volume_error_ml": finite_mean([abs(row["volume_error_ml"]) for row in bleeds]),
        "volume_icc": _intraclass_correlation(np.array([[row["true_ml"], row["predicted_ml"]] for row in bleeds])),
        "sensitivity": finite_mean([row["predicted_ml"] > 0 for row in bleeds]),
        "specificity": finite_mean([row["predicted_ml"] == 0 for row in normals]),
        "auc": auc,
        "brier_score": finite_mean([(row["probability"] - (row["true_ml"] > 0)) ** 2 for row in rows]),
        "main_subtype_accuracy": finite_mean([row["true_subtype"] == row["predicted_subtype"] for row in typed]),
    }


class ScoreWriter:
    """An evaluator's handler that writes ``metrics.json`` and, with a row for each case, ``table``."""

    def __init__(self, scores: RowScores, output_dir: str | Path, table: str = "cases.csv", echo: bool = True) -> None:
        self.scores, self.table, self.echo = scores, Path(output_dir) / table, echo

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._write)

    def _write(self) -> None:
        summary, uses = self.scores.compute(), [row["use"] for row in self.scores.rows if "use" in row]
        write_scores(self.table, self.scores.rows, summary | ({"held_out": set(uses) == {"unseen"}} if uses else {}))
        if self.echo:
            print(*(f"{name:>26}  {value:.3g}" for name, value in summary.items()), sep="\n")
            print(describe_uses(uses))
            print(f"Written to {self.table.parent}")


def write_scores(table: Path, rows: Sequence[Mapping[str, Any]], summary: Mapping[str, float]) -> None:
    write_csv(table, [_rounded(row) for row in rows], list(rows[0]))
    write_json(table.with_name("metrics.json"), _rounded(summary))


def _rounded(row: Mapping[str, Any]) -> dict[str, Any]:
    numbers = {
        key: round(value, 4) if math.isfinite(value) else None for key, value in row.items() if isinstance(value, float)
    }
    return {**row, **numbers}


def _main_subtype(mask: np.ndarray) -> str:
    counts = np.bincount(mask[mask > 0], minlength=max(SUBTYPES) + 1)[list(SUBTYPES)]
    return list(SUBTYPES.values())[counts.argmax()] if counts.any() else ""


def finite_mean(values: Sequence[float]) -> float:
    finite = [value for value in values if math.isfinite(value)]
    return sum(finite) / len(finite) if finite else math.nan


def _intraclass_correlation(pairs: np.ndarray) -> float:
    """ICC(2,1), absolute agreement, of two ratings (n, 2)."""
    if len(pairs) < 2:
        return math.nan
    differences = pairs[:, 0] - pairs[:, 1]
    between, error = 2 * pairs.mean(1).var(ddof=1), differences.var(ddof=1) / 2
    total = between + error + differences.mean() ** 2 - 2 * error / len(pairs)
    return float((between - error) / total) if total else math.nan
