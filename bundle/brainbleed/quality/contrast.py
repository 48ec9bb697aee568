"""Tells contrast from the vessels' HU."""

import numpy as np
from scipy import ndimage

from brainbleed.imaging.intensity import INFANT_ML
from brainbleed.quality.survey import FINE_PIXEL_MM, Survey

CONTRAST = "The scan was made with contrast, which can look like blood or hide it."
# Above the brain's own HU: brighter than any unenhanced vessel, and darker than the skull.
ENHANCED_HU, BONE_HU = 52, 420
MIN_AREA_MM2 = 5


def has_enhanced_vessels(survey: Survey) -> bool:
    """Calcium is bright in a few slabs. Enhanced vessels and dura are so in most."""
    level = max(survey.brain_hu, 33)
    # An infant's skull is no brighter than a vessel, so there only what lies deep in the head counts.
    skin_mm = 14 if survey.cavity_ml < INFANT_ML else 5
    pixels = [_enhanced_pixels(hu - level, inside, skin_mm) for hu, inside in survey.fine_slabs]
    return len(pixels) > 2 and bool(np.quantile(pixels, 0.25) * FINE_PIXEL_MM**2 >= MIN_AREA_MM2)


def _enhanced_pixels(hu: np.ndarray, inside: np.ndarray, skin_mm: float) -> int:
    box = ndimage.find_objects(ndimage.maximum_filter(inside, 25).view(np.uint8))[0]
    hu, inside = hu[box], inside[box]
    is_deep = ndimage.minimum_filter(inside, 7) & ~ndimage.maximum_filter(hu > BONE_HU, 9)
    # Against the skull, a sinus is a plateau next to the brain, where partial volume is a slope.
    low, high = ndimage.minimum_filter(hu, 3), ndimage.maximum_filter(hu, 3)
    brain = (np.abs(hu) < 25) & ndimage.minimum_filter(inside, 5)
    near_brain = ndimage.binary_dilation(brain, iterations=6, mask=(hu > -25) & (hu < BONE_HU))
    is_sinus = near_brain & (low > ENHANCED_HU) & (high < np.minimum(1.25 * low + 8, BONE_HU))
    near_clot = ndimage.maximum_filter(ndimage.minimum_filter((hu > 20) & (hu < 80), 7), 15)
    near_air = ndimage.maximum_filter(hu < -500, 2 * round(skin_mm / FINE_PIXEL_MM) + 1)
    return int(np.count_nonzero((is_sinus | (is_deep & (hu > ENHANCED_HU))) & ~near_clot & ~near_air))
