"""Decides from its voxels whether a scan is one that the model can judge."""

import numpy as np
from scipy import ndimage

from brainbleed.errors import InputError
from brainbleed.imaging.intensity import compand
from brainbleed.imaging.model_grid import ModelGrid
from brainbleed.imaging.scan import AIR_HU, Scan
from brainbleed.imaging.skull import BODY_HU, IN_PLANE, SOFT_TISSUE_HU, cranial_cavity

PIXEL_MM, SLAB_MM = 2.0, 5.0
# An end slice with more than this share of the brain's widest cross-section has cut through the brain.
CUT_SHARE = 0.3
THICK_SLICE_MM = 10.5


class UnsuitableScanError(InputError):
    """The file is intact, but is not a head CT in Hounsfield units."""


def check_scan(scan: Scan) -> None:
    """Refuses what is not a head CT, and adds to ``scan.limitations`` what rules out a confident "no hemorrhage"."""
    low, high = int(scan.hu.min()), int(scan.hu.max())
    if low > -300 or high < 200:
        raise UnsuitableScanError(
            f"its values run from {low} to {high}, so they are not the Hounsfield units of a head CT, which has air "
            "near -1000 and bone over 200; it may be windowed, skull-stripped or an MRI"
        )
    scan.limitations += _coverage_limitations(scan) + _sampling_limitations(scan)


def _coverage_limitations(scan: Scan) -> list[str]:
    # A small field of view keeps a few dozen pixels.
    pixel_mm = min(PIXEL_MM, float((scan.grid.pixel_mm * scan.grid.shape[1:]).max()) / 48)
    image = ModelGrid(scan.grid, pixel_mm, SLAB_MM).from_scan(scan.hu, AIR_HU, compand)
    image = np.pad(image, ((0, 0), (2, 2), (2, 2)), constant_values=image.min())
    cavity = cranial_cavity(image, pixel_mm)
    areas, body_areas = cavity.sum((1, 2)), (image > BODY_HU).sum((1, 2))
    # The spinal canal and marrow are enclosed by bone too, but are a small part of their slice.
    if not (areas > 0.25 * body_areas).any() or not 0 < np.median(image[cavity]) < 75:
        if _largest_hollow_mm2(image, pixel_mm) > 8000:
            return ["The skull holds no brain tissue, as in a test object. The result says nothing about a patient."]
        raise UnsuitableScanError("no head was found in it: nothing looks like a brain inside a skull")

    limitations = [
        f"The head is only partly covered: the {end} of the brain is outside the scan."
        for end, area in (("base", areas[0]), ("top", areas[-1]))
        if area > CUT_SHARE * areas.max()
    ]
    # Where the field of view cuts the head, brain borders directly on nothing.
    outside = ndimage.binary_opening(image < BODY_HU - 5, np.ones((1, 2, 2)))
    patches, _ = ndimage.label(outside, IN_PLANE)
    exposed = ndimage.binary_dilation(patches == patches[:, :1, :1], IN_PLANE, 2) & cavity
    if np.median(exposed.sum((1, 2))[areas > 0.6 * areas.max()]) * pixel_mm > 50:
        scan.is_side_cut_off = True
        limitations.append("The head is only partly covered: a side of the brain is outside the field of view.")
    return limitations


def _largest_hollow_mm2(image: np.ndarray, pixel_mm: float) -> float:
    """The most air that a closed ring of bone, with no body around it, holds in any slice."""
    air = image < BODY_HU
    bone = ndimage.maximum_filter(image > SOFT_TISSUE_HU[0], (1, 3, 3))
    hollows = [
        np.count_nonzero(ndimage.binary_fill_holes(ring) & empty) * (np.count_nonzero(~ring & ~empty) < 2 * ring.sum())
        for ring, empty in zip(bone, air, strict=True)
    ]
    return float(max(hollows) * pixel_mm**2)


def _sampling_limitations(scan: Scan) -> list[str]:
    grid = scan.grid
    holes = np.flatnonzero(grid.is_hole).tolist() if len(scan.hu) > 1 else []
    limitations = []
    if holes:
        listed = ", ".join(f"{grid.gaps[i]:.1f} mm between slices {i + 1} and {i + 2}" for i in holes[:4])
        more = f", and {len(holes) - 4} more" if len(holes) > 4 else ""
        limitations.append(f"Slices are missing: the scan has a gap of {listed}{more}.")
    elif (spacing := max(grid.slice_mm, *grid.pixel_mm)) > THICK_SLICE_MM:
        limitations.append(f"The slices are {spacing:.0f} mm apart, which is too coarse to rule out a bleed.")
    return limitations
