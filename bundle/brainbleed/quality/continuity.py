"""Whether the slices make one head: none missing, blank, on another scale or from another pass."""

import numpy as np
from scipy import ndimage

from brainbleed.imaging.geometry import AxialView, SliceGrid
from brainbleed.imaging.skull import SOFT_TISSUE_HU
from brainbleed.quality.coverage import BASE_SHARE
from brainbleed.quality.survey import SLAB_MM, TISSUE_HU, Survey, is_blank

SAMPLING_MM = 3.0
# The most that soft tissue's HU may change between slices: in the head's broad half, and toward its ends.
MAX_STEP_HU, MAX_END_STEP_HU = 8, 18
# From a broad slice to the next, no head loses three quarters of its soft tissue.
BROAD_SHARE, KEPT_SHARE = 0.3, 0.25
MAX_JUMP = 2.1


def missing_slices(grid: SliceGrid) -> list[str]:
    """What the slices' positions show."""
    holes = np.flatnonzero(grid.is_hole).tolist() if grid.shape[0] > 1 else []
    listed = ", ".join(f"{grid.gaps[i]:.1f} mm between slices {i + 1} and {i + 2}" for i in holes[:4])
    more = f", and {len(holes) - 4} more" if len(holes) > 4 else ""
    return [f"Slices are missing: the scan has a gap of {listed}{more}."] if holes else []


def broken_slices(survey: Survey) -> list[str]:
    """What the voxels show, on the stored slices and on the axial ones if those are others."""
    grid = survey.scan.grid
    spacing = np.array([grid.slice_mm, *grid.pixel_mm])
    for axis in dict.fromkeys([0, axial := AxialView(grid).axis]):
        down, across = np.maximum(SAMPLING_MM // np.delete(spacing, axis), 1).astype(int)
        planes = np.moveaxis(survey.scan.hu, axis, 0)
        near = _near_brain(survey, axis) if axis == axial else np.arange(len(planes))
        planes = np.stack([planes[index, ::down, ::across] for index in near])
        if len(breaks := near[_breaks(planes)] + survey.first_index[axis]):
            place = f"after slice {breaks[0] + 1}" if axis == 0 else "from one axial plane to the next"
            return [f"Some slices are blank or on another scale of HU: the image changes abruptly {place}."]
        if _is_interleaved(planes):
            return ["The slices alternate between two positions of the head, as when two passes are mixed."]
    if _greatest_jump(survey) > MAX_JUMP:
        return ["The anatomy jumps between two slices, so slices are missing or the patient moved."]
    return []


def _near_brain(survey: Survey, axis: int) -> np.ndarray:
    """The axial planes through the brain, and those of a slab more at each end."""
    grid, slabs = survey.scan.grid, survey.grid
    voxels = np.zeros((3, grid.shape[axis]), int)
    voxels[axis] = np.arange(grid.shape[axis])
    heights, brain = grid.to_patient(*voxels) @ slabs.up, slabs.slab_heights[survey.shares > BASE_SHARE]
    reach = 1.5 * max(SLAB_MM, np.median(slabs.slab_mm))
    return np.flatnonzero((heights >= brain[0] - reach) & (heights <= brain[-1] + reach))


def _breaks(planes: np.ndarray) -> np.ndarray:
    """The planes after which the soft tissue vanishes, appears or changes its HU all at once."""
    soft = (planes > SOFT_TISSUE_HU[0]) & (planes < SOFT_TISSUE_HU[1])
    soft[[is_blank(plane) for plane in planes]] = False
    areas = soft.sum((1, 2))
    smaller, larger = np.sort([areas[:-1], areas[1:]], axis=0)
    is_break = (larger > BROAD_SHARE * areas.max()) & (smaller < KEPT_SHARE * larger)
    for index in np.flatnonzero(smaller > BROAD_SHARE * areas.max()):
        change = (planes[index + 1] - planes[index])[soft[index] & soft[index + 1]]
        limit = MAX_STEP_HU if smaller[index] > 0.6 * areas.max() else MAX_END_STEP_HU
        is_break[index] |= not len(change) or abs(np.median(change)) > limit
    return np.flatnonzero(is_break)


def _is_interleaved(planes: np.ndarray) -> bool:
    """In one pass, a slice is more like its neighbor than like the one after that."""
    if len(planes) < 8:
        return False
    shapes = planes.clip(TISSUE_HU, -TISSUE_HU)
    next_one, second = (np.median(np.abs(shapes[step:] - shapes[:-step]).mean((1, 2))) for step in (1, 2))
    return bool(second < 0.9 * next_one)


def _greatest_jump(survey: Survey) -> float:
    """How much the image changes from one slab of the brain to the next, against the changes just below and above."""
    if len(survey.image) < 4:
        return 0
    change = np.abs(np.diff(ndimage.gaussian_filter(survey.image, (0, 1, 1)), axis=0)).mean((1, 2))
    change = change / np.diff(survey.grid.slab_heights) ** 0.75
    jumps = change[1:-1] / np.maximum((change[:-2] + change[2:]) / 2, np.median(change) / 2 + 1e-3)
    return float(jumps[np.maximum(survey.shares[1:-2], survey.shares[2:-1]) > BROAD_SHARE].max(initial=0))
