"""The papers' scores, on single slices."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch.nn import functional as F

from brainbleed.evaluation.scores import RowScores, finite_mean
from brainbleed.labels import LABEL_NAMES
from brainbleed.losses import FocalTverskyLoss


class SliceScores(RowScores):
    """An engine's metric. Predictions are enlarged to the batch's ``truth``; without one, ``label`` is the truth.

    ``dice`` and ``iou`` pool the pixels of all slices. The other scores are means over slices. With ``classes``, the
    logits after the first tell epidural from subdural, and subdural counts as positive.
    """

    def __init__(self, classes: bool = False) -> None:
        self.classes, self.focal_tversky = classes, FocalTverskyLoss()
        super().__init__()

    def update(self, batch: Mapping[str, Any]) -> None:
        prediction = batch["pred"].detach().float()
        truths = batch.get("truth", batch["label"])[:, :1].to(prediction.device) > 0.5
        logits = F.interpolate(prediction[:, :1], truths.shape[2:], mode="bilinear")
        for index, (logit, truth) in enumerate(zip(logits, truths, strict=True)):
            row = {"case": batch["case"][index], "slice": int(batch["slice"][index])}
            masks = {"true_pixels": truth, "predicted_pixels": logit > 0, "shared_pixels": truth & (logit > 0)}
            row |= {name: int(mask.count_nonzero()) for name, mask in masks.items()}
            row["focal_tversky_loss"] = self.focal_tversky(logit[None], truth[None].float()).item()
            if self.classes:
                subdural = prediction[index, 1:3, 0, 0].softmax(0)[1].item()
                row["true_subtype"] = LABEL_NAMES[int(batch["class"][index])]
                row["predicted_subtype"] = "subdural" if subdural > 0.5 else "epidural"
                row["subdural_probability"] = subdural
            self.rows.append(row)

    def compute(self) -> dict[str, float]:
        scores = {
            "slices": len(self.rows),
            "dice": (dice := _dice(self.rows)),
            "iou": dice / (2 - dice),
            "mean_dice": finite_mean([_dice([row]) for row in self.rows]),
            "mean_iou": finite_mean([_dice([row]) / (2 - _dice([row])) for row in self.rows]),
            "focal_tversky_loss": finite_mean([row["focal_tversky_loss"] for row in self.rows]),
        }
        if self.classes:
            scores["accuracy"] = self._share_right("epidural", "subdural")
            scores["sensitivity"] = self._share_right("subdural")
            scores["specificity"] = self._share_right("epidural")
        return scores

    def _share_right(self, *subtypes: str) -> float:
        rows = [row for row in self.rows if row["true_subtype"] in subtypes]
        return finite_mean([row["predicted_subtype"] == row["true_subtype"] for row in rows])


def _dice(rows: Sequence[Mapping[str, Any]]) -> float:
    marked = sum(row["true_pixels"] + row["predicted_pixels"] for row in rows)
    return 2 * sum(row["shared_pixels"] for row in rows) / marked if marked else 1.0
