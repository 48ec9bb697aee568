"""Trains a recipe on each fold of a data set, and scores every patient with a model that never saw them."""

import csv
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from brainbleed.errors import InputError
from brainbleed.evaluation.figures import Rows
from brainbleed.evaluation.held_out import uses_by_patient
from brainbleed.evaluation.thresholds import choose_thresholds, rows_at, sweep
from brainbleed.files import digest
from brainbleed.inference.segmenter import load_segmenter
from brainbleed.prepare.checksums import case_digest
from brainbleed.prepare.datalist import NO_FOLD, load_cases
from brainbleed.training.launch import Run
from brainbleed.training.record import LAST
from brainbleed.weights import Model, load_model
from brainbleed.writers.tables import write_csv

OWN_SETTINGS = ("fold", "dataset_dir", "output_dir", "train#dataset#data", "validate#dataset#data")


def cross_validate(
    dataset: Path, output: Path, overlays: Sequence[str], settings: Mapping[str, Any], mirror: bool = True
) -> list[Rows]:
    """For each fold, the scores of its own patients at every choice of thresholds. Finished folds are not redone."""
    if taken := [name for name in settings if name.replace("::", "#") in OWN_SETTINGS]:
        raise InputError(f"--{taken[0]} cannot be given, since the cross-validation sets it for each fold")
    cases = load_cases(dataset, "training", NO_FOLD)
    folds, runs, sweeps = sorted({case["fold"] for case in cases if "fold" in case}), {}, []
    if len(folds) < 2:
        raise InputError(f"{dataset}: it has fewer than two folds; prepare it without a validation split of its own")
    for fold in folds:
        # Each fold is scored with its last weights, so its patients take no part in the run.
        fixed = {
            "dataset_dir": dataset,
            "fold": fold,
            "output_dir": output / f"fold{fold}",
            "validate#dataset#data": [],
        }
        runs[fold] = Run(["train.json", *overlays], **{"cache_dir": output / "cache", **settings, **fixed})
        if start := runs[fold]["start"]:
            _check_unseen(start, load_cases(dataset, "validation", fold))
    for fold in folds:
        runs.pop(fold).finish_training()
        folder, own = output / f"fold{fold}", load_cases(dataset, "validation", fold)
        _check_unseen(load_model(folder / LAST), own, must_know=False)
        sweeps.append(_sweep_fold(folder, [case for case in own if case.get("fold") == fold], mirror))
    return sweeps


def score_with_others_thresholds(sweeps: Sequence[Rows], **fixed: float) -> Rows:
    scores = []
    for fold, own in enumerate(sweeps):
        thresholds = choose_thresholds([row for other in sweeps if other is not own for row in other])
        scores += [{"fold": fold, **row} for row in rows_at(own, **thresholds | fixed)]
    return scores


def _check_unseen(model: Model, cases: Sequence[Mapping[str, Any]], must_know: bool = True) -> None:
    uses = uses_by_patient(cases, model.provenance)
    if seen := [patient for patient, use in uses.items() if use in ("training", "selection")]:
        raise InputError(f"{model.path}: it has seen {len(seen)} of the patients to be scored, such as {seen[0]}")
    if must_know and not model.provenance.is_complete:
        raise InputError(f"{model.path}: it has no record of the scans that it has seen, so a leak cannot be ruled out")


def _sweep_fold(folder: Path, cases: Sequence[Mapping[str, Any]], mirror: bool) -> Rows:
    table = folder / f"sweep-{digest([mirror, [case_digest(case) for case in cases]])[:8]}.csv"
    if not table.exists():
        segmenter, thresholds = load_segmenter(folder / LAST), load_model(folder / LAST).description["thresholds"]
        segmenter.inferer.mirror = mirror  # type: ignore[attr-defined]
        progress = tqdm(cases, f"Scoring {folder.name}", unit="scan", disable=None)
        rows = [row for case in progress for row in sweep(segmenter, thresholds, case)]
        write_csv(table, rows, list(rows[0]))
    with table.open(encoding="utf-8") as file:
        return [{key: _value(key, cell) for key, cell in row.items()} for row in csv.DictReader(file)]


def _value(column: str, cell: str) -> str | float:
    return cell if column == "case" or column.endswith("subtype") else float(cell or math.nan)
