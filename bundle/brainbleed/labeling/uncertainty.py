"""Chooses the scan to label next."""

import json
import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from monailabel.interfaces.tasks.strategy import Strategy

from brainbleed.errors import InputError
from brainbleed.files import write_json
from brainbleed.findings.result import Result
from brainbleed.labeling.inference import SegmentTask
from brainbleed.weights import load_model

logger = logging.getLogger(__name__)
SCORING_SECONDS = 20


def uncertainty(result: Result) -> float:
    """The share of possible blood that the model doubts, from 0 to 1. Specks count little, by the added 1 mL."""
    probability, grid = result.probability_map(), result.scan.grid
    possible, certain = grid.volume_ml(probability > 0.15), grid.volume_ml(probability > 0.85)
    return (possible - certain) / (possible + 1)


class MostUncertain(Strategy):
    """Offers the most uncertain unlabeled scan; one that was offered before comes after the others.

    A request scores scans for a limited time, and scores are kept, so a large archive is covered bit by bit.
    """

    def __init__(self, task: SegmentTask, scores_file: Path) -> None:
        super().__init__("The scan that the default model is least sure of")
        self.task, self.scores_file = task, scores_file

    def __call__(self, request: Mapping[str, Any], datastore: Any) -> dict[str, Any] | None:
        model = load_model(self.task.current_model()).sha256
        scores = json.loads(self.scores_file.read_bytes()).get(model, {}) if self.scores_file.exists() else {}
        unlabeled, deadline = sorted(datastore.get_unlabeled_images()), time.monotonic() + SCORING_SECONDS
        for image in (image for image in unlabeled if image not in scores):
            if time.monotonic() > deadline and any(scores.get(other) is not None for other in unlabeled):
                break
            try:
                scores[image] = uncertainty(self.task.segment(datastore.get_image_uri(image)))
            except InputError as error:
                logger.warning("Not offered for labeling: %s", error)
                scores[image] = None
        write_json(self.scores_file, {model: {image: score for image, score in scores.items() if score is not None}})

        def priority(image: str) -> tuple[int, float]:
            offered = datastore.get_image_info(image).get("strategy", {}).get(request.get("strategy"), {})
            return offered.get("ts", 0), -scores[image]

        best = min((image for image in unlabeled if scores.get(image) is not None), key=priority, default=None)
        return None if best is None else {"id": best, "uncertainty": round(scores[best], 3)}
