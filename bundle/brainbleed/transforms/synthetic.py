"""Paints bleeds into training crops that have none. Anatomy fixes the shape of each subtype."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from monai.transforms import RandomizableTransform
from scipy import ndimage
from scipy.special import expit

from brainbleed.intensity import BRAIN_HU, LINEAR_HU
from brainbleed.labels import LABEL_VALUES
from brainbleed.transforms.noise import ct_noise, smooth_field

MIN_PIXELS = 12
MIN_DEPTH_MM = 18  # Shallower pockets are the spinal canal or the skull base.


@dataclass
class _Site:
    """A crop to paint in. Arrays are (slabs, rows, columns) and lengths are millimeters."""

    rng: np.random.RandomState
    tissue: np.ndarray
    depth: np.ndarray
    midline: np.ndarray
    pixel_mm: float
    slab_mm: float

    def field(self, scale_mm: float, kinship: float = 0.8) -> np.ndarray:
        return smooth_field(self.rng, self.depth.shape, scale_mm / self.pixel_mm, kinship)

    def size(self, low: float, high: float) -> float:
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def distance_from(self, allowed: np.ndarray, reach: float, stretch: float = 1.0) -> np.ndarray:
        """The distance, in units of ``reach``, from a random allowed point on or near the middle slab."""
        points = np.argwhere(allowed[len(allowed) // 2])
        if len(points) == 0:
            return np.full(allowed.shape, 9, np.float32)
        center = [
            len(allowed) // 2 + self.rng.uniform(-0.6, 0.6) * reach / self.slab_mm,
            *points[self.rng.randint(len(points))],
        ]
        z, y, x = (
            (axis - at).astype(np.float32) for axis, at in zip(np.ix_(*map(range, allowed.shape)), center, strict=True)
        )
        angle = self.rng.uniform(0, np.pi)
        cosine, sine = float(np.cos(angle)), float(np.sin(angle))
        in_plane = (y * cosine + x * sine) ** 2 / stretch + (x * cosine - y * sine) ** 2 * stretch
        return np.sqrt(in_plane * self.pixel_mm**2 + (z * self.slab_mm) ** 2) / reach

    def fill(self, margin_mm: np.ndarray) -> np.ndarray:
        """The share of blood in each pixel, given how far inside the bleed it lies."""
        return expit(margin_mm / self.size(0.25, 0.7))

    @property
    def inner_table(self) -> np.ndarray:
        return (self.depth > 0.5) & (self.depth < 2)

    @property
    def falx(self) -> np.ndarray:
        return (np.abs(self.midline) < 2) & (self.depth > 1) & (self.depth < 30)

    def from_falx(self) -> np.ndarray:
        return np.abs(self.midline + 0.8 * self.field(40, 0.9) + self.rng.normal(0, 1.5))

    @property
    def fluid(self) -> np.ndarray:
        """The share of each pixel that is cerebrospinal fluid."""
        return np.clip((28 - self.tissue) / 12, 0, 1)


def _epidural(site: _Site) -> np.ndarray:
    """A lens against the skull."""
    reach = site.size(10, 45)
    thickness = max(reach * site.rng.uniform(0.2, 0.65), 3.5)
    profile = 1 - site.distance_from(site.inner_table, reach) ** 2
    return site.fill(thickness * profile * (1 + 0.08 * site.field(20)) + 0.5 - site.depth)


def _crescent(site: _Site, thickness: float, waves: np.ndarray) -> np.ndarray:
    """It tapers toward the midline, which it cannot cross."""
    to_side = site.midline * np.sign(site.midline.mean())
    profile = 1 - site.distance_from(site.inner_table & (to_side > 20), site.size(40, 110)) ** 3
    profile = np.minimum(profile, to_side / 15).clip(-1)
    return site.fill(min(thickness, 0.3 * site.depth.max()) * profile * waves + 0.5 - site.depth)


def _subdural(site: _Site) -> np.ndarray:
    """A long crescent along the skull, with a wavy inner edge, or a band along a fold of the dura."""
    if (draw := site.rng.rand()) < 0.12:
        profile = 1 - site.distance_from(site.falx, site.size(25, 60)) ** 3
        return site.fill(site.size(1.8, 4) * profile.clip(-1) * (1 + 0.25 * site.field(15)) - site.from_falx())
    if draw < 0.22:
        band = site.distance_from((site.depth > 15) & (site.depth < 30), reach := site.size(8, 16), site.size(4, 8))
        return site.fill(0.2 * reach * (1 - band + 0.12 * site.field(12)))
    return _crescent(site, site.size(3, 13), 1 + 0.2 * site.field(30) + 0.08 * site.field(7))


def _chronic_subdural(site: _Site) -> np.ndarray:
    """A thick, smooth crescent over the convexity."""
    return _crescent(site, site.size(7, 18), 1 + 0.12 * site.field(30)) * (site.depth.max() > 35)


def _intraparenchymal(site: _Site) -> np.ndarray:
    """A ragged clot in the brain, or the patches of a contusion."""
    reach = site.size(4, 28)
    distance = site.distance_from(site.depth > 0.4 * reach + 2, reach, site.size(1, 1.8))
    raggedness = 0.15 * reach * site.field(reach) + site.size(0.04, 0.35) * reach * site.field(6, 0.5)
    return site.fill(np.minimum(reach * (1 - distance) + raggedness * (distance < 1.6), site.depth - 1.5))


def _intraventricular(site: _Site) -> np.ndarray:
    """A cast of part of a ventricle."""
    reach = site.size(8, 40)
    distance = site.distance_from((site.tissue < 15) & (site.depth > 25), reach)
    ventricle = ndimage.grey_opening(site.fluid, (1, 3, 3)) * expit(site.depth - 20)
    return ventricle * site.fill(reach * (1 - distance) + 2 * site.field(10))


def _sulci(site: _Site, half_width_mm: float) -> np.ndarray:
    """Winding lines near the surface, for the sulci that a young brain has pressed shut."""
    folds = site.field(site.rng.uniform(8, 18), site.rng.uniform(0.7, 0.98))
    slope = np.hypot(*np.gradient(folds, site.pixel_mm, axis=(1, 2))) + 0.02
    sulci = site.fill(half_width_mm * (1 + 0.25 * site.field(10)) - np.abs(folds) / slope)
    return sulci * expit((site.rng.uniform(14, 32) - site.depth) / 2) * expit(4 * site.field(25) + 2)


def _subarachnoid(site: _Site) -> np.ndarray:
    """Blood in the sulci and cisterns of one region."""
    region = expit(8 * (1 - site.distance_from((site.depth > 6) & (site.depth < 25), site.size(22, 60))))
    # A sulcus crosses the slab at a slant, which widens and softens it.
    sulci = ndimage.gaussian_filter(
        _sulci(site, site.rng.uniform(1, 2.2)), (0, *[site.rng.uniform(0.3, 1.2)] * 2), truncate=2
    )
    return region * np.maximum(site.fluid * expit(22 - site.depth), sulci * (site.rng.rand() < 0.85))


def _atrophy(site: _Site) -> np.ndarray:
    """The wide fluid spaces of an old brain, which are no chronic bleed."""
    width = site.size(2, 6) * (1 + 0.4 * site.field(30) + 0.3 * site.field(8, 0.4))
    return np.maximum(
        site.fill(width - site.depth), ndimage.maximum_filter(_sulci(site, site.rng.uniform(0.8, 1.6)), (1, 2, 2))
    ) * (site.tissue < 55)


def _calcification(site: _Site) -> np.ndarray:
    """A speck that is denser than blood."""
    reach = site.size(1.5, 4)
    return site.fill(reach * (1 - site.distance_from(site.depth > 8, reach, site.size(1, 2)) + 0.3 * site.field(3)))


def _venous_sinus(site: _Site) -> np.ndarray:
    """The sagittal sinus, a wedge under the skull at the midline, and the thin falx that runs on from it."""
    side = site.size(4, 9)
    wedge = (side - site.depth) * site.rng.uniform(0.5, 1.1)
    falx = site.rng.uniform(0.2, 0.9) * (1 + 0.3 * site.field(20)) - 3 * expit((site.depth - site.size(15, 60)) / 3)
    return site.fill(np.maximum(wedge, falx) - site.from_falx())


LABELS = LABEL_VALUES | {"chronic_subdural": LABEL_VALUES["subdural"]}
SHAPES = {
    "epidural": _epidural,
    "subdural": _subdural,
    "chronic_subdural": _chronic_subdural,
    "intraparenchymal": _intraparenchymal,
    "intraventricular": _intraventricular,
    "subarachnoid": _subarachnoid,
    "atrophy": _atrophy,
    "calcification": _calcification,
    "venous_sinus": _venous_sinus,
}


class RandSyntheticBleedd(RandomizableTransform):
    """Paints one bleed into a crop without blood and labels it, or paints a look-alike and does not.

    The sample holds ``image`` and ``depth`` (slabs, rows, columns), in companded HU and millimeters below the skull,
    ``midline`` (rows, columns), in millimeters from it, and ``label`` (2, rows, columns), the middle slab's share of
    blood and its subtype.

    Args:
        pixel_mm: the crop's pixel size.
        slab_mm: the distance between its slabs.
        prob: the chance that a crop gets a bleed.
        subtypes: for each subtype or look-alike ``[relative frequency, lowest HU, highest HU]``, companded.
    """

    def __init__(self, pixel_mm: float, slab_mm: float, prob: float, subtypes: Mapping[str, list[float]]) -> None:
        super().__init__(prob)
        if unknown := set(subtypes) - set(SHAPES):
            raise ValueError(f"unknown subtypes {sorted(unknown)}; choose from {list(SHAPES)}")
        self.pixel_mm, self.slab_mm, self.subtypes = pixel_mm, slab_mm, subtypes

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image, depth, rng = data["image"], data["depth"], self.R
        middle = len(image) // 2
        if rng.rand() >= self.prob or data["label"][0].any() or depth[middle].max() < MIN_DEPTH_MM:
            return dict(data)
        frequencies = np.array([settings[0] for settings in self.subtypes.values()])
        name = str(rng.choice(list(self.subtypes), p=frequencies / frequencies.sum()))
        site = _Site(rng, ndimage.uniform_filter(image, (1, 3, 3)), depth, data["midline"], self.pixel_mm, self.slab_mm)
        # Where bone shares the pixel, blood would not show, and a label would teach that such brightness is blood.
        blood = SHAPES[name](site) * np.minimum(2 * depth, 1) * np.clip((85 - image) / 25, 0, 1)
        is_blood = name in LABELS
        if is_blood and np.count_nonzero((blood[middle] > 0.5) & (image[middle] < BRAIN_HU + 15)) < MIN_PIXELS:
            return dict(data)

        if name == "intraparenchymal":
            edema = ndimage.uniform_filter(blood, (1, *[2 * rng.randint(2, 8) + 1] * 2))
            image = image - rng.uniform(0, 14) * np.minimum(4 * edema, 1) * (depth > 1) * (1 - site.fluid)
        mean_hu = site.size(*self.subtypes[name][1:])
        density = mean_hu + site.size(0.05, 0.3) * abs(mean_hu - BRAIN_HU) * site.field(site.size(5, 20), 0.6)
        density = density + rng.uniform(1.5, 3.5) * ct_noise(rng, image.shape)
        # What is brighter than brain is bone that shares the pixel, and stays.
        painted = image + blood * (density - np.minimum(image, BRAIN_HU + 10))
        if not is_blood:
            return {**data, "image": painted.astype(np.float32)}
        painted = np.minimum(painted, np.maximum(image, LINEAR_HU[1]))
        # Radiologists draw a little outside the edge.
        share = np.clip(2.5 * blood[middle] - 0.4, 0, 1)
        label = np.stack([share, np.full_like(share, LABELS[name])])
        return {**data, "image": painted.astype(np.float32), "label": label.astype(np.float32)}
