"""Whether the image is as fine, quiet, sharp and well calibrated as the model needs."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from brainbleed.imaging.geometry import AxialView
from brainbleed.imaging.intensity import BRAIN_HU, INFANT_ML, MAX_OFFSET_HU
from brainbleed.quality.survey import FINE_PIXEL_MM, SLAB_MM, TISSUE_HU, Survey

MAX_SLICE_MM, MAX_PIXEL_MM = 10.5, 2.05
MAX_NOISE_HU, MAX_GRAIN_HU, MAX_BLUR_MM = 4.5, 6.0, 5.2
DARKEST_INFANT_HU, BRIGHTEST_AIR_HU = 20, -850
MAD_TO_SD = 1.4826


@dataclass(frozen=True)
class Fidelity:
    """What is measured of a head's image.

    Args:
        noise_hu: the brain's spread about its local mean, as the network sees it.
        grain_hu: the same from one of the scan's own pixels to the next, which shows a bone kernel.
        blur_mm: the width of the skin's edge.
    """

    noise_hu: float
    grain_hu: float
    blur_mm: float


def measure_fidelity(survey: Survey) -> Fidelity:
    widest = sorted(survey.fine_slabs, key=lambda slab: -slab[1].sum())[:3]
    noise = [_spread(hu, ndimage.gaussian_filter(hu, 2.5), ndimage.minimum_filter(inside, 15)) for hu, inside in widest]
    blur = [_skin_edge_mm(*slab) for slab in widest]
    return Fidelity(float(np.median(noise)), _grain_hu(survey), float(np.median(blur)))


def image_faults(survey: Survey, fidelity: Fidelity) -> list[str]:
    axial = AxialView(survey.scan.grid).grid
    darkest = DARKEST_INFANT_HU if survey.cavity_ml < INFANT_ML else BRAIN_HU - MAX_OFFSET_HU
    air_hu = _air_hu(survey)
    faults = {
        f"The slices are {axial.slice_mm:.0f} mm apart, which is too coarse to rule out a bleed.": (
            axial.slice_mm > MAX_SLICE_MM
        ),
        f"Seen axially, its pixels are {axial.pixel_mm.max():.1f} mm wide, as in thick sagittal or coronal slices. "
        "That can hide a bleed or look like one.": axial.pixel_mm.max() > MAX_PIXEL_MM,
        f"The image is too noisy to rule out a bleed: its noise is {fidelity.noise_hu:.1f} HU.": (
            fidelity.noise_hu > MAX_NOISE_HU
        ),
        f"The image is grainy, as from a bone kernel: its grain is {fidelity.grain_hu:.1f} HU.": (
            fidelity.grain_hu > MAX_GRAIN_HU and fidelity.noise_hu <= MAX_NOISE_HU
        ),
        "The image is blurred, as when the patient moves, which can hide a bleed.": (
            fidelity.blur_mm > MAX_BLUR_MM and axial.pixel_mm.max() <= MAX_PIXEL_MM
        ),
        f"The Hounsfield units are off: the brain measures {survey.brain_hu:.0f} HU and the air {air_hu:.0f} HU.": (
            not darkest <= survey.brain_hu <= BRAIN_HU + MAX_OFFSET_HU or air_hu > BRIGHTEST_AIR_HU
        ),
    }
    return [text for text, is_present in faults.items() if is_present]


def _spread(hu: np.ndarray, local_mean: np.ndarray, region: np.ndarray) -> float:
    return float(MAD_TO_SD * np.median(np.abs(hu - local_mean)[region])) if region.any() else 0.0


def _grain_hu(survey: Survey) -> float:
    """On the stored slice with the most brain, scaled to what a slab of such slices would have."""
    scan = survey.scan
    slab = survey.areas.argmax()
    center = survey.grid.to_patient(np.array([[slab, *np.argwhere(survey.cavity[slab]).mean(0)]]).astype(int))[0]
    hu = scan.hu[np.abs(scan.grid.positions - center @ scan.grid.normal).argmin()].astype(np.float32)
    brain = ndimage.minimum_filter(np.abs(ndimage.uniform_filter(hu, 7) - survey.brain_hu) < 45, 21)
    return _spread(hu, ndimage.uniform_filter(hu, 3), brain) * min(scan.grid.slice_mm / SLAB_MM, 1) ** 0.5


def _skin_edge_mm(hu: np.ndarray, inside: np.ndarray) -> float:
    """The distance over which air would rise to tissue at the edge's steepest slope."""
    body = hu > -500
    edge = body & ~ndimage.minimum_filter(body, 3) & ndimage.maximum_filter(inside, 45)
    if not edge.any():
        return 0.0
    slope = ndimage.maximum_filter(np.hypot(*np.gradient(hu, FINE_PIXEL_MM)), 3)
    return float(1000 / np.median(slope[edge]))


def _air_hu(survey: Survey) -> float:
    """The air just around the head, which unlike that in the corners is no filler."""
    hu, inside = survey.fine_slabs[len(survey.fine_slabs) // 2]
    air = ndimage.minimum_filter(hu < TISSUE_HU, 5) & ndimage.maximum_filter(inside, 45)
    return float(np.quantile(hu[air], 0.25)) if air.any() else -1000.0
