"""``evaluation.html``: an evaluation's counts, intervals, plots and worst cases on one page."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ignite.engine import Engine, Events

from brainbleed.evaluation.figures import Rows, counts, intervals
from brainbleed.evaluation.held_out import describe_uses
from brainbleed.evaluation.scores import CaseScores, samples_of
from brainbleed.files import atomic, read_json, write_json
from brainbleed.labels import SUBTYPES
from brainbleed.transforms.sample import LABEL, as_array, scan_of
from brainbleed.writers.pages import data_url, render
from brainbleed.writers.pictures import disagreement

PAGE, WORST = "evaluation.html", 8
NAMES = {
    "sensitivity": "Sensitivity, of scans",
    "specificity": "Specificity, of scans",
    "auc": "Area under the ROC curve",
    "mean_dice": "Mean Dice of the scans with blood",
    "volume_icc": "Agreement of their volumes, ICC(2,1)",
    "absolute_volume_error_ml": "Mean error of their volumes, mL",
    "mean_surface_distance_mm": "Mean distance between the outlines, mm",
    "main_subtype_accuracy": "Main subtype right",
    "brier_score": "Brier score of the probability",
}


class EvaluationPage:
    """An evaluator's handler. List it after :class:`ScoreWriter`, to whose ``metrics.json`` it adds the intervals."""

    def __init__(
        self, scores: CaseScores, output_dir: str | Path, model: Mapping[str, str], notes: Sequence[str] = ()
    ) -> None:
        self.scores, self.folder, self.model, self.notes = scores, Path(output_dir), model, notes
        self._worst: list[dict[str, Any]] = []

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._keep_if_bad)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._write)

    def _keep_if_bad(self, engine: Engine) -> None:
        sample, row = samples_of(engine)[-1], self.scores.rows[-1]
        if any(_badness(row)) and (len(self._worst) < WORST or _badness(row) > _badness(self._worst[-1])):
            picture = disagreement(scan_of(sample["image"]), *(as_array(sample[key])[0].T for key in (LABEL, "pred")))
            self._worst = sorted([*self._worst, row | {"picture": data_url(picture)}], key=_badness, reverse=True)[
                :WORST
            ]

    def _write(self) -> None:
        rows, summary = self.scores.rows, self.scores.compute()
        bounds = {name: [round(bound, 4) for bound in pair] for name, pair in intervals(rows).items()}
        metrics = self.folder / "metrics.json"
        write_json(metrics, read_json(metrics) | {"counts": counts(rows), "intervals": bounds})
        called = Counter(
            (row["true_subtype"], row["predicted_subtype"] if row["predicted_ml"] else "normal") for row in rows
        )
        columns = [*SUBTYPES.values(), "normal"]
        page = render(
            PAGE,
            model=self.model,
            notes=[*describe_uses([row["use"] for row in rows]).splitlines(), *self.notes],
            counts=counts(rows),
            figures=[(text, summary[name], *bounds[name]) for name, text in NAMES.items() if name in bounds],
            columns=columns,
            subtypes={
                name: line for name in SUBTYPES.values() if any(line := [called[name, each] for each in columns])
            },
            agreement=_bland_altman(rows),
            roc=_roc(rows) if math.isfinite(summary["auc"]) else None,
            worst=self._worst,
        )
        with atomic(self.folder / PAGE) as staged:
            staged.write_bytes(page)
        print(f"Page: {self.folder / PAGE}")


def _badness(row: Mapping[str, Any]) -> tuple[float, float]:
    """A miss or a false alarm is worst, the larger the worse, and then the lowest Dice."""
    return (1 - row["dice"] if row["true_ml"] else float(row["predicted_ml"] > 0)), abs(row["volume_error_ml"])


def _bland_altman(rows: Rows) -> dict[str, Any] | None:
    points = [
        ((row["true_ml"] + row["predicted_ml"]) / 2, row["volume_error_ml"], row["case"])
        for row in rows
        if row["true_ml"]
    ]
    if len(points) < 2:
        return None
    means, errors = np.array([point[:2] for point in points]).T
    levels = errors.mean() + 1.96 * errors.std(ddof=1) * np.array([-1, 0, 1])
    reach = _round_up(np.abs([*errors, *levels]).max())
    return {"points": points, "levels": levels.tolist(), "x": (0, _round_up(means.max())), "y": (-reach, reach)}


def _roc(rows: Rows) -> list[tuple[float, float]]:
    scores, has_blood = np.array([row["probability"] for row in rows]), np.array([row["true_ml"] > 0 for row in rows])
    cuts = [math.inf, *np.unique(scores)[::-1]]
    return [(float((scores[~has_blood] >= cut).mean()), float((scores[has_blood] >= cut).mean())) for cut in cuts]


def _round_up(value: float) -> float:
    """To a number whose quarters are short."""
    unit = 10.0 ** math.floor(math.log10(max(value, 1)))
    return next(unit * factor for factor in (1, 2, 4, 6, 8, 10) if unit * factor >= value)
