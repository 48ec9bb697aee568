"""Finds the inside of the skull without a network."""

import numpy as np
from scipy import ndimage

IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))
SOFT_TISSUE_HU = (-15, 100)
BODY_HU = -30  # Below this lie fat and air, also after companding.


def cranial_cavity(hu: np.ndarray, pixel_mm: float) -> np.ndarray:
    """A rough mask of the brain on axial slices: broad patches of soft tissue that are mostly rimmed by bone.

    It tolerates fontanelles and craniectomies, and misses small pockets at the skull base. It guides intensity
    normalization, the input checks and synthetic bleeds. It never removes anything from a result.
    """

    def square(mm: float) -> tuple[int, int, int]:
        side = 2 * max(round(mm / pixel_mm / 2), 1) + 1
        return 1, side, side

    low, high = SOFT_TISSUE_HU
    soft = (hu > low) & (hu < high)
    # Noise punches single pixels out of the brain, which the opening would widen.
    solid = soft | (ndimage.uniform_filter(soft.astype(np.float32), (1, 3, 3)) > 0.75)
    core = ndimage.maximum_filter(ndimage.minimum_filter(solid, square(8), mode="constant"), square(8))
    patches, count = ndimage.label(core, IN_PLANE)
    rim = core & ~ndimage.minimum_filter(core, (1, 3, 3), mode="constant")
    near_bone = ndimage.maximum_filter(hu >= high, square(8))
    rim_length = np.bincount(patches[rim], minlength=count + 1)
    is_enclosed = np.bincount(patches[rim & near_bone], minlength=count + 1) > 0.6 * rim_length
    bodies, count = ndimage.label(is_enclosed[patches])
    if count == 0:
        return bodies > 0
    # A large bleed or a hole in the scan can cut the brain in two, so keep every part of some size.
    sizes = np.bincount(bodies[bodies > 0])
    brain = (sizes >= 0.1 * sizes.max())[bodies]
    return ndimage.binary_dilation(brain, IN_PLANE, iterations=max(round(3 / pixel_mm), 1), mask=solid)


def depth_below_skull(cavity: np.ndarray, pixel_mm: float) -> np.ndarray:
    """The distance in millimeters from the edge of the cavity, within each slice. It is 0 outside."""
    planes = [ndimage.distance_transform_edt(ndimage.binary_fill_holes(plane), pixel_mm) for plane in cavity]
    return np.stack(planes).astype(np.float32)


def head_outline(hu: np.ndarray, pixel_mm: float, margin_mm: float = 8) -> np.ndarray:
    """A 2D mask of the pixels near soft tissue in any slice. Thin things, such as the head holder, do not count."""
    soft = (hu > SOFT_TISSUE_HU[0]) & (hu < SOFT_TISSUE_HU[1])
    solid = ndimage.minimum_filter(soft, (1, 5, 5)).any(0)
    return ndimage.maximum_filter(solid, 2 * round(margin_mm / pixel_mm) + 1)
