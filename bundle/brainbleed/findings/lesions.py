"""Splits a mask into lesions and describes each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import ndimage

from brainbleed.findings.location import volumes_by_location
from brainbleed.findings.measurements import Region
from brainbleed.imaging.anatomy import Anatomy
from brainbleed.imaging.geometry import SliceGrid
from brainbleed.imaging.midline import Midline
from brainbleed.imaging.scan import Scan
from brainbleed.labels import EPIDURAL, INTRAPARENCHYMAL, LABEL_NAMES, SUBDURAL

JOINING_DISTANCE_MM = 3.0


class Scores(Protocol):
    """What a model thinks of the blood at some places (n, 3)."""

    def confidence_at(self, points: np.ndarray) -> np.ndarray: ...

    def subtype_confidence(self, label: int, points: np.ndarray) -> float | None: ...


@dataclass(frozen=True)
class Lesion:
    """One connected bleed of one subtype. ``slices`` are its first and last source slices, counted from 1."""

    subtype: str
    confidence: float
    subtype_confidence: float | None
    side: str
    location: str | None
    locations_ml: dict[str, float] | None
    volume_ml: float
    slices: list[int]
    center_lps_mm: list[float]
    mean_hu: float
    longest_diameter_mm: float
    thickness_mm: float | None
    abc2_ml: float | None


def round_ml(volume: float) -> float:
    """Three decimals; a volume that is not zero stays so."""
    return max(round(volume, 3), 0.001) if volume else 0.0


def format_ml(volume: float) -> str:
    return "<0.1" if 0 < volume < 0.05 else f"{volume:.1f}"


def find_lesions(
    scan: Scan, mask: np.ndarray, midline: Midline | None, scores: Scores, anatomy: Anatomy | None = None
) -> list[Lesion]:
    """The lesions of a mask on the scan's grid, the largest first. Without a ``midline`` they have no side."""
    lesions = []
    for label, region in lesion_regions(mask, scan.grid):
        points, weights = scan.grid.to_patient(*region.voxels), scan.grid.voxel_ml[region.voxels[0]]
        locations = volumes_by_location(label, points, weights, anatomy) if anatomy else {}
        lesion = Lesion(
            subtype=LABEL_NAMES[label],
            confidence=round(float(scores.confidence_at(points).max()), 3),
            subtype_confidence=scores.subtype_confidence(label, points),
            side=_side(midline.distance_to_left(points), weights) if midline else "unknown",
            location=next(iter(locations), None),
            locations_ml={name: round_ml(ml) for name, ml in locations.items()} or None,
            volume_ml=round_ml(region.volume_ml),
            slices=(region.slices[[0, -1]] + 1).tolist(),
            center_lps_mm=region.center.round(1).tolist(),
            mean_hu=round(float(np.average(scan.hu[region.voxels], weights=weights)), 1),
            longest_diameter_mm=round(region.longest_diameter_mm(), 1),
            thickness_mm=round(region.thickness_mm(), 1) if label in (EPIDURAL, SUBDURAL) else None,
            abc2_ml=round_ml(region.abc2_ml()) if label == INTRAPARENCHYMAL else None,
        )
        lesions.append(lesion)
    return sorted(lesions, key=lambda lesion: -lesion.volume_ml)


def lesion_regions(mask: np.ndarray, grid: SliceGrid) -> Iterator[tuple[int, Region]]:
    """Each lesion's label and voxels."""
    planes = np.flatnonzero([plane.any() for plane in mask])
    slices, rows, columns = np.unravel_index(np.flatnonzero(mask[planes] > 0), (len(planes) + 1, *mask.shape[1:]))
    blood = planes[slices], rows, columns
    for label in np.unique(mask[blood]).tolist():
        for region in _connected_regions(tuple(index[mask[blood] == label] for index in blood), grid):
            yield label, region


def regions_of(lesions: Sequence[Mapping[str, Any]], mask: np.ndarray, grid: SliceGrid) -> list[Region]:
    """The voxels of some lesions of ``result.json``: for each, the region of its subtype that is most like it."""
    regions = list(lesion_regions(mask, grid))

    def unlikeness(lesion: Mapping[str, Any], label: int, region: Region) -> tuple[bool, float]:
        apart = np.linalg.norm(region.center - lesion["center_lps_mm"])
        return LABEL_NAMES[label] != lesion["subtype"], float(apart + abs(region.volume_ml - lesion["volume_ml"]))

    return [min(regions, key=lambda found: unlikeness(lesion, *found))[1] for lesion in lesions]


def _connected_regions(voxels: tuple[np.ndarray, ...], grid: SliceGrid) -> Iterator[Region]:
    """Parts that nearly touch count as one, since a thin sheet steps sideways from slice to slice."""
    whole = Region(voxels, grid)
    reach = np.maximum(np.rint(JOINING_DISTANCE_MM / grid.pixel_mm), 1).astype(int)
    parts = ndimage.label(ndimage.maximum_filter(whole.box, (1, *reach)), np.ones((3, 3, 3)))[0][whole.in_box]
    for part in np.unique(parts):
        yield Region(tuple(index[parts == part] for index in voxels), grid)


def _side(to_left_mm: np.ndarray, weights: np.ndarray) -> str:
    left_share = np.average(to_left_mm > 0, weights=weights)
    if np.quantile(np.abs(to_left_mm), 0.9) > 3 and not 0.2 < left_share < 0.8:
        return "left" if left_share > 0.5 else "right"
    return "midline" if np.median(np.abs(to_left_mm)) < 8 else "bilateral"
