"""From the network's logits to a mask on the scan's own grid."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from scipy import ndimage
from scipy.special import expit, logit

from brainbleed.errors import InputError
from brainbleed.imaging.model_grid import ModelGrid
from brainbleed.labels import EPIDURAL, SUBDURAL, UNSPECIFIED

TOUCHING = np.ones((3, 3, 3), bool)
ABOVE_AND_BELOW = np.array([True, False, True])[:, None, None]
DOUBTFUL_FROM = 0.25  # The probability from which a candidate that is not kept is still listed.
CLEAR_VOTE = 0.9
SHAPE_POWER = 5  # How much a lesion's shape counts against the network's votes.
CORE_RANGE = (0.1, 0.999)  # Beyond it, a core tells no more about the scan.


def core_log_odds(core: Any) -> Any:
    return logit(np.clip(core, *CORE_RANGE))


def calibrate(core: float, confidence: float, slope: float | None) -> float:
    """A lesion's probability, which is 0.5 at a core of ``confidence``. Without a ``slope``, it is only a score."""
    if slope is None:
        return core * (1 - confidence) / (core * (1 - confidence) + (1 - core) * confidence)
    return float(expit(slope * (core_log_odds(core) - logit(confidence))))


class FindLesionsd(Transform):
    """Decides on whole lesions, from the logits ``pred`` (channels, slabs, rows, columns).

    A candidate is a connected region above ``outline``. Its core is the mean probability of its most probable
    ``core_ml``, with zeros making up what a smaller one lacks. Voxels with ``bone`` just above or below count as zeros
    too, since a sliver of that bone makes brain as bright as blood. The candidate is kept if its core reaches
    ``confidence``. What is reported is the core through :func:`calibrate`, with ``slope``.

    A lesion's voxels vote on its subtype. A part keeps another subtype only if its vote is clear and it is large: a
    fifth of the lesion, bounded by ``part_ml`` and five times that.

    With ``crescent_mm``, the choice between epidural and subdural also
    weighs the whole lesion's shape, which a network trained on crops cannot see: a length squared over thickness above
    that speaks for a subdural's crescent, and one below it for an epidural's lens.

    Adds ``scan_probability``, the greatest confidence, and on the model grid ``probability`` of blood, ``subtypes``
    of the kept lesions, ``doubtful`` subtypes of those that were nearly kept, and ``confidences`` in and next to
    each candidate.
    """

    def __init__(
        self,
        outline: float,
        confidence: float,
        core_ml: float,
        part_ml: float,
        crescent_mm: float | None = None,
        slope: float | None = None,
    ) -> None:
        self.crescent_mm, self.slope = crescent_mm, slope
        self.outline, self.confidence, self.core_ml, self.part_ml = outline, confidence, core_ml, part_ml

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        logits = data["pred"].as_subclass(torch.Tensor).detach().float().cpu()
        logits = logits.reshape(logits.shape[-4:])  # A batch of one may come as it is.
        probability = logits[0].sigmoid().numpy()
        if not np.isfinite(probability).all():
            raise InputError("the model's output is not finite, so its weights are unusable")
        candidates, _ = ndimage.label(probability > self.outline, TOUCHING)
        evidence = probability * ~ndimage.maximum_filter(data["bone"], footprint=ABOVE_AND_BELOW, mode="constant")
        voxel_ml = np.broadcast_to(data["model_grid"].voxel_ml[:, None, None], probability.shape)
        regions = [(box, candidates[box] == number) for number, box in enumerate(ndimage.find_objects(candidates), 1)]
        subtypes, doubtful = np.zeros((2, *probability.shape), np.uint8)
        confidences = np.zeros(probability.shape, np.float32)
        for box, inside in regions:
            core = self._core(evidence[box][inside], voxel_ml[box][inside])
            confidences[box][inside] = confidence = calibrate(core, self.confidence, self.slope)
            if confidence >= DOUBTFUL_FROM:
                votes = logits[(slice(1, None), *box)].softmax(0).numpy() * inside
                labels = subtypes if core >= self.confidence else doubtful
                labels[box][inside] = self._vote(votes, inside, voxel_ml[box], data["model_grid"].pixel_mm)[inside]
        return {
            **data,
            "probability": probability,
            "subtypes": subtypes,
            "doubtful": doubtful,
            "confidences": ndimage.maximum_filter(confidences, (1, 3, 3)),
            "outline": self.outline,
            "scan_probability": max(float(confidences.max()), calibrate(0, self.confidence, self.slope)),
        }

    def _core(self, probabilities: np.ndarray, voxel_ml: np.ndarray) -> float:
        order = np.argsort(-probabilities)
        share = np.diff(np.minimum(np.cumsum(voxel_ml[order]), self.core_ml), prepend=0) / self.core_ml
        return float(probabilities[order] @ share)

    def _vote(self, votes: np.ndarray, inside: np.ndarray, voxel_ml: np.ndarray, pixel_mm: float) -> np.ndarray:
        if len(votes) == 0:
            return np.full(inside.shape, UNSPECIFIED)
        # One collection is on one side of the dura, so the likelier of the two takes the other's votes.
        shape_odds = (_slenderness(inside) * pixel_mm / self.crescent_mm) ** SHAPE_POWER if self.crescent_mm else 1
        is_subdural = votes[SUBDURAL - 1].sum() * shape_odds >= votes[EPIDURAL - 1].sum()
        loser, winner = (EPIDURAL - 1, SUBDURAL - 1) if is_subdural else (SUBDURAL - 1, EPIDURAL - 1)
        votes[winner], votes[loser] = votes[winner] + votes[loser], 0
        overall = votes.sum((1, 2, 3)).argmax()
        local = ndimage.gaussian_filter(votes, (0, 0.7, 4, 4), mode="constant").argmax(0)
        labels = np.full(inside.shape, overall + 1)
        smallest = min(max(self.part_ml, 0.2 * voxel_ml[inside].sum()), 5 * self.part_ml)
        for subtype in set(np.unique(local[inside])) - {overall}:
            parts, _ = ndimage.label(inside & (local == subtype), TOUCHING)
            is_large = np.bincount(parts.ravel(), voxel_ml.ravel()) >= smallest
            is_clear = np.bincount(parts.ravel(), votes[subtype].ravel()) >= CLEAR_VOTE * np.bincount(parts.ravel())
            labels[(is_large & is_clear)[parts] & (parts > 0)] = subtype + 1
        return labels


def _slenderness(inside: np.ndarray) -> float:
    """Length squared over thickness, in pixels; the mean over the slabs by their area."""
    areas = inside.sum((1, 2))
    thickness = np.array([2 * ndimage.distance_transform_edt(np.pad(slab, 1)).max() - 1 for slab in inside])
    return float(np.average((areas / thickness) ** 2 / thickness, weights=areas))


class ToScanGridd(Transform):
    """Replaces ``pred`` by the mask on the scan's own grid, as (1, columns, rows, slices), which is NIfTI's order.

    The outline is drawn on the interpolated probability, so it is smooth at the scan's resolution.
    """

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        mask = outline_on_scan(data["subtypes"], data["probability"], data["outline"], data["model_grid"])
        return {**data, "pred": torch.from_numpy(mask.T[None])}


def outline_on_scan(labels: np.ndarray, probability: np.ndarray, outline: float, grid: ModelGrid) -> np.ndarray:
    """Labels on the model grid as a mask on the scan's."""
    nearby = np.where(labels > 0, labels, ndimage.maximum_filter(labels, (1, 3, 3)))
    mask = grid.to_scan(nearby, "nearest", np.uint8)
    inside = grid.to_scan(probability * (nearby > 0), "bilinear", bool, lambda p: p > outline)
    for plane, kept in zip(mask, inside, strict=True):
        if plane.any():  # Memory that is never written to costs nothing.
            plane *= kept
    return mask
