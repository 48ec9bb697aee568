"""Chooses a model's thresholds, and calibrates its scan probability, on scans that it was not trained on."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from brainbleed.evaluation.scores import Truth, finite_mean
from brainbleed.inference.segmenter import Segmenter
from brainbleed.transforms import FindLesionsd
from brainbleed.transforms.lesions import calibrate, core_log_odds
from brainbleed.transforms.sample import CANDIDATES, as_array
from brainbleed.weights import load_model

OUTLINES = (0.15, 0.25, 0.35, 0.5)
CONFIDENCES = np.arange(50, 99, 2) / 100
SLOPE_RANGE = (0.1, 4)
Rows = Sequence[Mapping[str, Any]]


def score_case(segmenter: Segmenter, case: Mapping[str, Any]) -> dict[str, Any]:
    """With the model's own thresholds."""
    sample = segmenter.postprocessing(segmenter.logits(case))
    return Truth(sample).score_prediction(sample)


def sweep(segmenter: Segmenter, thresholds: Mapping[str, Any], case: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """A case's scores at each ``outline`` and ``confidence``. Their ``probability`` is the best core."""
    sample = segmenter.logits(case)
    truth = Truth(sample)
    for outline in OUTLINES:
        # With these, each lesion's confidence is its core. A higher threshold only drops whole lesions.
        lenient: dict[str, Any] = {**thresholds, "outline": outline, "confidence": 0.5, "slope": None}
        found = FindLesionsd(**lenient)(sample)
        candidates = found[CANDIDATES]
        mask = candidates.on_scan(as_array(found["pred"])[0])
        voxels = np.array(np.unravel_index(np.flatnonzero(mask != 0), mask.shape))
        cores, lesions = np.unique(candidates.confidence_at(truth.grid.to_patient(*voxels)), return_inverse=True)
        rows: dict[bytes, dict[str, Any]] = {}  # Most thresholds keep the same lesions.
        for confidence in CONFIDENCES.tolist():
            chosen = cores >= confidence
            if (key := chosen.tobytes()) not in rows:
                kept = tuple(voxels[:, chosen[lesions]])
                rows[key] = truth.score(kept, mask[kept], candidates.scan_probability)
            yield {"outline": outline, "confidence": confidence, **rows[key]}


def choose_thresholds(swept: Rows) -> dict[str, Any]:
    """The ``confidence`` and ``slope`` that calibrate the scans, and then the ``outline`` with the best Dice."""
    confidence, slope = _fit_calibration(rows_at(swept, OUTLINES[1], CONFIDENCES[0]))
    confidence = float(CONFIDENCES[np.abs(CONFIDENCES - confidence).argmin()])
    choices: list[dict[str, Any]] = [
        {"outline": outline, "confidence": confidence, "slope": slope} for outline in OUTLINES
    ]
    return max(choices, key=lambda choice: finite_mean([row["dice"] for row in rows_at(swept, **choice)]))


def _fit_calibration(scans: Rows) -> tuple[float, float | None]:
    """Logistic regression of blood on the scans' best cores. Scans with and without blood weigh the same in all.

    Without scans of both kinds there is nothing to fit, and the default model's ``confidence`` stands.
    """
    log_odds = core_log_odds([row["probability"] for row in scans])
    has_blood = np.array([row["true_ml"] > 0 for row in scans])
    if has_blood.all() or not has_blood.any():
        return load_model().description["thresholds"]["confidence"], None

    def log_loss(line: np.ndarray) -> float:
        score = line[0] * (log_odds - line[1])
        return np.logaddexp(0, -score[has_blood]).mean() + np.logaddexp(0, score[~has_blood]).mean()

    slope, middle = minimize(log_loss, [1, 1], bounds=[SLOPE_RANGE, core_log_odds(CONFIDENCES[[0, -1]])]).x
    return float(expit(middle)), round(float(slope), 2)


def rows_at(swept: Rows, outline: float, confidence: float, slope: float | None = None) -> list[dict[str, Any]]:
    """The scores that the pipeline gives with these thresholds, one row for each case."""
    return [
        {**row, "probability": calibrate(row["probability"], confidence, slope)}
        for row in swept
        if (row["outline"], row["confidence"]) == (outline, confidence)
    ]
