"""Splits a mask into lesions and describes each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from brainbleed.findings.measurements import Region
from brainbleed.imaging.geometry import SliceGrid
from brainbleed.imaging.midline import Midline
from brainbleed.imaging.scan import Scan
from brainbleed.labels import EPIDURAL, INTRAPARENCHYMAL, LABEL_NAMES, SUBDURAL

JOINING_DISTANCE_MM = 3.0


@dataclass(frozen=True)
class Lesion:
    """One connected bleed of one subtype. ``slices`` are its first and last source slices, counted from 1."""

    subtype: str
    confidence: float
    side: str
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


def find_lesions(
    scan: Scan, mask: np.ndarray, midline: Midline, confidence_at: Callable[[np.ndarray], np.ndarray]
) -> list[Lesion]:
    """The lesions of a mask on the scan's grid, the largest first."""
    lesions = []
    has_midline = scan.is_oriented and not scan.is_side_cut_off
    planes = np.flatnonzero([plane.any() for plane in mask])
    slices, rows, columns = np.unravel_index(np.flatnonzero(mask[planes] > 0), (len(planes) + 1, *mask.shape[1:]))
    blood = planes[slices], rows, columns
    for label in np.unique(mask[blood]).tolist():
        for region in _connected_regions(tuple(index[mask[blood] == label] for index in blood), scan.grid):
            points, weights = scan.grid.to_patient(*region.voxels), scan.grid.voxel_ml[region.voxels[0]]
            lesion = Lesion(
                subtype=LABEL_NAMES[label],
                confidence=round(float(confidence_at(points).max()), 3),
                side=_side(midline.distance_to_left(points), weights) if has_midline else "unknown",
                volume_ml=round_ml(region.volume_ml),
                slices=(region.slices[[0, -1]] + 1).tolist(),
                center_lps_mm=np.average(points, axis=0, weights=weights).round(1).tolist(),
                mean_hu=round(float(np.average(scan.hu[region.voxels], weights=weights)), 1),
                longest_diameter_mm=round(region.longest_diameter_mm(), 1),
                thickness_mm=round(region.thickness_mm(), 1) if label in (EPIDURAL, SUBDURAL) else None,
                abc2_ml=round_ml(region.abc2_ml()) if label == INTRAPARENCHYMAL else None,
            )
            lesions.append(lesion)
    return sorted(lesions, key=lambda lesion: -lesion.volume_ml)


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
