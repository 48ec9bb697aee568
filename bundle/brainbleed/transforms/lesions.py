"""From the network's logits to a mask on the scan's own grid."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform
from scipy import ndimage
from scipy.special import expit, logit, softmax

from brainbleed.errors import InputError
from brainbleed.imaging.anatomy import Anatomy
from brainbleed.imaging.head import Head
from brainbleed.imaging.model_grid import ModelGrid
from brainbleed.labels import (
    BLOOD_CHANNELS,
    BRAIN,
    EPIDURAL,
    INTRAPARENCHYMAL,
    INTRAVENTRICULAR,
    REGIONS,
    SUBDURAL,
    UNSPECIFIED,
    VENTRICLES,
)
from brainbleed.transforms.loading import on_scan_grid
from brainbleed.transforms.sample import ANATOMY, CANDIDATES, as_array, head_of, scan_of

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


@dataclass(frozen=True, eq=False)
class Candidates:
    """Every possible lesion. Arrays are (slabs, rows, columns) on ``grid``.

    Args:
        grid: the model grid.
        probability: of blood, in each voxel.
        outline: the probability at a candidate's edge.
        confidences: each candidate's, in it and next to it.
        doubtful: the labels of those that were nearly kept.
        scan_probability: the greatest confidence.
        subtype_logits: (subtypes, slabs, rows, columns).
    """

    grid: ModelGrid
    probability: np.ndarray
    outline: float
    confidences: np.ndarray
    doubtful: np.ndarray
    scan_probability: float
    subtype_logits: np.ndarray

    def confidence_at(self, points: np.ndarray) -> np.ndarray:
        return self.grid.values_at(self.confidences, points)

    def subtype_confidence(self, label: int, points: np.ndarray) -> float | None:
        """The mean of the votes for a label at some places. None if the network has no such subtype."""
        if label > len(self.subtype_logits):
            return None
        votes = softmax(self.grid.values_at(np.moveaxis(self.subtype_logits, 0, -1), points), axis=1)
        return round(float(votes[:, label - 1].mean()), 3)

    def on_scan(self, labels: np.ndarray) -> np.ndarray:
        """Labels as a mask on the scan's grid. Its outline follows the interpolated probability, so it is smooth."""
        nearby = np.where(labels > 0, labels, ndimage.maximum_filter(labels, (1, 3, 3))) if labels.any() else labels
        mask = self.grid.to_scan(nearby, "nearest", np.uint8)
        inside = self.grid.to_scan(self.probability * (nearby > 0), "bilinear", bool, lambda p: p > self.outline)
        for plane, kept in zip(mask, inside, strict=True):
            if plane.any():  # Memory that is never written to costs nothing.
                plane *= kept
        return mask


class FindLesionsd(MapTransform):
    """Decides on whole lesions, from the logits (channels, slabs, rows, columns).

    A candidate is a connected region above ``outline``. Its core is the mean probability of its most probable
    ``core_ml``, with zeros making up what a smaller one lacks. Voxels with ``bone`` just above or below count as zeros
    too, since a sliver of that bone makes brain as bright as blood. The candidate is kept if its core reaches
    ``confidence``. What is reported is the core through :func:`calibrate`, with ``slope``.

    A lesion's voxels vote on its subtype. A part keeps another subtype only if its vote is clear and it is large: a
    fifth of the lesion, bounded by ``part_ml`` and five times that.

    Where the sample has an ``anatomy``, a clot and the ventricular blood that touches it stay two lesions: the clot
    needs only ``part_ml``, and the ventricles' part three times ``core_ml``.

    With ``crescent_mm``, the choice between epidural and subdural also weighs the whole lesion's shape, which a network
    trained on crops cannot see: a length squared over thickness above that speaks for a subdural's crescent, and one
    below it for an epidural's lens.

    The logits become the kept lesions' labels (1, slabs, rows, columns), and ``candidates`` is added.
    """

    def __init__(
        self,
        outline: float,
        confidence: float,
        core_ml: float,
        part_ml: float,
        crescent_mm: float | None = None,
        slope: float | None = None,
        keys: KeysCollection = "pred",
        image_key: str = "image",
    ) -> None:
        super().__init__(keys)
        self.image_key = image_key
        self.crescent_mm, self.slope = crescent_mm, slope
        self.outline, self.confidence, self.core_ml, self.part_ml = outline, confidence, core_ml, part_ml

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        data = dict(data)
        for key in self.key_iterator(data):
            logits = data[key].as_subclass(torch.Tensor).detach().float().cpu()
            # A batch of one may come as it is.
            logits, head = logits.reshape(logits.shape[-4:]), head_of(data[self.image_key])
            labels, data[CANDIDATES] = self._decide(logits, head, data.get(ANATOMY))
            data[key] = torch.from_numpy(labels[None])
        return data

    def _decide(self, logits: torch.Tensor, head: Head, anatomy: Anatomy | None) -> tuple[np.ndarray, Candidates]:
        probability = logits[0].sigmoid().numpy()
        if not np.isfinite(probability).all():
            raise InputError("the model's output is not finite, so its weights are unusable")
        if probability.shape != head.bone.shape:
            raise InputError("the prediction is not on the model grid; a batch must hold one scan, unpadded")
        numbers, _ = ndimage.label(probability > self.outline, TOUCHING)
        evidence = probability * ~ndimage.maximum_filter(head.bone, footprint=ABOVE_AND_BELOW, mode="constant")
        voxel_ml = np.broadcast_to(head.grid.voxel_ml[:, None, None], probability.shape)
        kept, doubtful = np.zeros((2, *probability.shape), np.uint8)
        confidences = np.zeros(probability.shape, np.float32)
        for number, box in enumerate(ndimage.find_objects(numbers), 1):
            inside = numbers[box] == number
            core = self._core(evidence[box][inside], voxel_ml[box][inside])
            confidences[box][inside] = confidence = calibrate(core, self.confidence, self.slope)
            if confidence >= DOUBTFUL_FROM:
                votes = logits[(slice(1, BLOOD_CHANNELS), *box)].softmax(0).numpy() * inside
                labels = kept if core >= self.confidence else doubtful
                voted = self._vote(votes, inside, voxel_ml[box], head.grid.pixel_mm)
                if anatomy:
                    self._part_clot_from_ventricles(voted, votes, inside, voxel_ml[box], anatomy.region[box])
                labels[box][inside] = voted[inside]
        greatest = max(float(confidences.max()), calibrate(0, self.confidence, self.slope))
        nearby = ndimage.maximum_filter(confidences, (1, 3, 3))
        subtypes = logits[1:BLOOD_CHANNELS].numpy()
        return kept, Candidates(head.grid, probability, self.outline, nearby, doubtful, greatest, subtypes)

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

    def _part_clot_from_ventricles(
        self, labels: np.ndarray, votes: np.ndarray, inside: np.ndarray, voxel_ml: np.ndarray, region: np.ndarray
    ) -> None:
        """A part takes the other of the two subtypes where the votes and the anatomy agree on that."""
        smooth = ndimage.gaussian_filter(votes, (0, 0, 1.5, 1.5), mode="constant").argmax(0) + 1
        least_ml = {INTRAPARENCHYMAL: self.part_ml, INTRAVENTRICULAR: 3 * self.core_ml}

        def parts_of(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            parts, _ = ndimage.label(inside & chosen, TOUCHING)
            return parts, np.bincount(parts.ravel(), voxel_ml.ravel())

        for label, names in ((INTRAVENTRICULAR, VENTRICLES), (INTRAPARENCHYMAL, BRAIN)):
            parts, volumes = parts_of(np.isin(labels, list(least_ml)) & (smooth == label))
            in_place = np.bincount(parts.ravel(), (voxel_ml * np.isin(REGIONS, names)[region]).ravel())
            labels[((volumes >= least_ml[label]) & (in_place > volumes / 2))[parts] & (parts > 0)] = label
        for label, other in permutations(least_ml):
            if (inside & (labels == other)).any():  # What parting has left over is no lesion of its own.
                parts, volumes = parts_of(labels == label)
                labels[(volumes < least_ml[label])[parts] & (parts > 0)] = other


def _slenderness(inside: np.ndarray) -> float:
    """Length squared over thickness, in pixels; the mean over the slabs by their area."""
    areas = inside.sum((1, 2))
    thickness = np.array([2 * ndimage.distance_transform_edt(np.pad(slab, 1)).max() - 1 for slab in inside])
    return float(np.average((areas / thickness) ** 2 / thickness, weights=areas))


class ToScanGridd(MapTransform):
    """Takes the labels of :class:`FindLesionsd` to the scan's own grid, as a MetaTensor (1, columns, rows, slices)."""

    def __init__(self, keys: KeysCollection = "pred", image_key: str = "image") -> None:
        super().__init__(keys)
        self.image_key = image_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        data = dict(data)
        for key in self.key_iterator(data):
            data[key] = on_scan_grid(data[CANDIDATES].on_scan(as_array(data[key])[0]), scan_of(data[self.image_key]))
        return data
