"""Paints bleeds into training crops that have none. Anatomy fixes the shape of each subtype."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from monai.config import KeysCollection
from scipy import ndimage
from scipy.special import expit

from brainbleed.imaging.intensity import BRAIN_HU, LINEAR_HU
from brainbleed.labels import LABEL_VALUES
from brainbleed.transforms.noise import ct_noise, smooth_field
from brainbleed.transforms.random_crop_transform import RandCropTransform
from brainbleed.transforms.sample import DEPTH, LABEL, MIDLINE, SUBTYPE

MIN_PIXELS = 6
CONVEXITY_DEPTH_MM = 30
MIN_DEPTH_MM = 23  # Shallower pockets are the spinal canal or the skull base.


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
        border = allowed.shape[1] // 10  # A bleed at the crop's edge has no surroundings to be known by.
        points = np.argwhere(allowed[len(allowed) // 2, border:-border, border:-border]) + border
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
        return expit(margin_mm / self.size(0.25, 1.0))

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
    """A lens against the skull, away from the sinuses and the sella."""
    reach = site.size(10, 48)
    thickness = max(reach * site.size(0.14, 0.7), 3)
    profile = 1 - site.distance_from(site.inner_table & (np.abs(site.midline) > 22), reach) ** 2
    return site.fill(thickness * profile * (1 + site.size(0.04, 0.16) * site.field(16)) + 0.5 - site.depth)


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
    """A ragged clot in the brain."""
    reach = site.size(5, 28)
    distance = site.distance_from(site.depth > 0.4 * reach + 2, reach, site.size(1, 1.8))
    raggedness = 0.15 * reach * site.field(reach) + site.size(0.04, 0.35) * reach * site.field(6, 0.5)
    return site.fill(np.minimum(reach * (1 - distance) + raggedness * (distance < 1.6), site.depth - 1.5))


def _petechia(site: _Site) -> np.ndarray:
    """The dot of blood that a torn axon leaves."""
    reach = site.size(2, 5)
    return site.fill(reach * (1 - site.distance_from(site.depth > 7, reach, site.size(1, 1.8))))


def _contusion(site: _Site) -> np.ndarray:
    """Bruised cortex, which is painted as specks of blood in edema."""
    reach = site.size(7, 20)
    distance = site.distance_from((site.depth > 3) & (site.depth < 10), reach, site.size(1, 1.6))
    return site.fill(np.minimum(reach * (1 - distance + 0.2 * site.field(reach)), site.depth - 1))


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
        _sulci(site, site.rng.uniform(0.9, 2)), (0, *[site.rng.uniform(0.3, 1.2)] * 2), truncate=2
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


def _transverse_sinus(site: _Site) -> np.ndarray:
    """A band across the occiput, below the skull's widest level. Unlike a bleed, it is hardly taller than a slab."""
    if site.depth[-1].sum() <= site.depth[0].sum() or site.depth.max() < CONVEXITY_DEPTH_MM:
        return np.zeros_like(site.depth)
    backward = -np.gradient(ndimage.uniform_filter(site.depth, (1, 5, 5)), site.pixel_mm, axis=1)
    heights = (np.arange(len(site.depth)) - len(site.depth) // 2)[:, None, None] * site.slab_mm
    course = site.rng.normal(0, 2) + site.rng.normal(0, 0.08) * site.midline + site.field(40, 0.95)
    profile = 1 - ((heights - course) / site.size(4, 7)) ** 2 - (site.midline / site.size(45, 75)) ** 4
    radius = site.size(2.5, 6)
    inside = radius * profile.clip(-1) - np.abs(site.depth - radius * site.rng.uniform(0.5, 1.5))
    return ndimage.uniform_filter(site.fill(inside), (1, 3, 3)) * expit(12 * (backward - 0.3))


def _swell_scalp(site: _Site, image: np.ndarray, near: np.ndarray) -> np.ndarray:
    """The bump of a blow, over a point of the inner table in ``near``. It is as bright as blood, and no bleed."""
    middle = len(image) // 2
    is_skull = (image > LINEAR_HU[1]) | (site.depth > 0)
    above_skull = ndimage.distance_transform_cdt(~is_skull[middle], "taxicab") * site.pixel_mm
    above_skull = ndimage.uniform_filter(above_skull.astype(np.float32), 3)
    profile = 1 - site.distance_from(site.inner_table & near, site.size(25, 55)) ** 2
    below_skin = site.size(6, 18) * profile * (1 + 0.1 * site.field(20)) + 2 - above_skull
    # Only beside air or fat: a pocket of brain that the cavity lacks is no scalp.
    is_scalp = ndimage.maximum_filter(image[middle] < LINEAR_HU[0], 11) & ~is_skull
    share = site.fill(below_skin) * is_scalp * np.clip(4 * profile, 0, 1)
    fat = site.rng.uniform(0, 70) * np.exp(-((below_skin - 2.5) ** 2))
    return image + share * (site.size(35, 72) + 6 * site.field(8, 0.5) - fat - image)


@dataclass(frozen=True)
class _Kind:
    """How one kind of bleed or look-alike is painted.

    Args:
        shape: gives each pixel's share of it.
        subtype: its label; None for a look-alike.
        mottling: the range of its density's spread, as a share of its contrast with brain.
        edema_hu: the most that the brain around it is darkened.
        margin: whether radiologists draw a pixel wider than its edge.
        blow: the chance that the scalp over it is swollen.
    """

    shape: Callable[[_Site], np.ndarray]
    subtype: str | None = None
    mottling: tuple[float, float] = (0.05, 0.3)
    edema_hu: float = 0
    margin: bool = False
    blow: float = 0


KINDS = {
    "epidural": _Kind(_epidural, "epidural", (0.08, 0.5), edema_hu=4, blow=0.6),
    "subdural": _Kind(_subdural, "subdural", (0.06, 0.4), edema_hu=4, blow=0.2),
    "chronic_subdural": _Kind(_chronic_subdural, "subdural"),
    "intraparenchymal": _Kind(_intraparenchymal, "intraparenchymal", edema_hu=14, margin=True),
    "petechia": _Kind(_petechia, "intraparenchymal", edema_hu=6, margin=True),
    "contusion": _Kind(_contusion, "intraparenchymal", (0.7, 1.2), edema_hu=10, blow=0.3),
    "intraventricular": _Kind(_intraventricular, "intraventricular", margin=True),
    "subarachnoid": _Kind(_subarachnoid, "subarachnoid", margin=True, blow=0.1),
    "atrophy": _Kind(_atrophy),
    "calcification": _Kind(_calcification),
    "venous_sinus": _Kind(_venous_sinus),
    "transverse_sinus": _Kind(_transverse_sinus),
    "swollen_scalp": _Kind(lambda site: np.zeros_like(site.depth), blow=1),
}


class RandSyntheticBleedd(RandCropTransform):
    """Paints one bleed into a crop without blood and labels it, or paints a look-alike and does not.

    It needs the crop's ``depth``, ``midline`` and ``label``, and sets ``label`` and ``subtype``.

    Args:
        pixel_mm: the crop's pixel size.
        slab_mm: the distance between its slabs.
        prob: the chance that a crop gets a bleed.
        subtypes: for each subtype or look-alike ``[relative frequency, lowest HU, highest HU]``, companded.
        keys: the image.
    """

    def __init__(
        self,
        pixel_mm: float,
        slab_mm: float,
        prob: float,
        subtypes: Mapping[str, list[float]],
        keys: KeysCollection = "image",
    ) -> None:
        super().__init__(prob, keys)
        if unknown := set(subtypes) - set(KINDS):
            raise ValueError(f"unknown subtypes {sorted(unknown)}; choose from {list(KINDS)}")
        self.pixel_mm, self.slab_mm, self.subtypes = pixel_mm, slab_mm, subtypes

    def change(self, image: np.ndarray, crop: Mapping[str, np.ndarray]) -> tuple[np.ndarray, dict]:
        depth, rng = crop[DEPTH], self.R
        middle = len(image) // 2
        if rng.rand() >= self.prob or crop[LABEL].any() or depth[middle].max() < MIN_DEPTH_MM:
            return image, {}
        frequencies = np.array([settings[0] for settings in self.subtypes.values()])
        name = str(rng.choice(list(self.subtypes), p=frequencies / frequencies.sum()))
        kind = KINDS[name]
        site = _Site(
            rng, ndimage.uniform_filter(image, (1, 3, 3)), depth, crop[MIDLINE][0], self.pixel_mm, self.slab_mm
        )
        # Where bone shares the pixel, blood would not show, and a label would teach that such brightness is blood.
        blood = kind.shape(site) * np.minimum(2 * depth, 1) * np.clip((85 - image) / 25, 0, 1)
        shows = (blood[middle] > 0.5) & (image[middle] < BRAIN_HU + 15)
        if kind.subtype and np.count_nonzero(shows) < MIN_PIXELS:
            return image, {}

        if rng.rand() < kind.blow and depth[middle].max() > CONVEXITY_DEPTH_MM:
            image = _swell_scalp(site, image, ndimage.maximum_filter(shows, 9) if kind.subtype else depth > 0)
        if kind.edema_hu:
            edema = ndimage.uniform_filter(blood, (1, *[2 * rng.randint(2, 8) + 1] * 2))
            image = image - rng.uniform(0, kind.edema_hu) * np.minimum(4 * edema, 1) * (depth > 1) * (1 - site.fluid)
        mean_hu = site.size(*self.subtypes[name][1:])
        mottling = site.size(*kind.mottling)
        # The stronger the mottling, the finer its grain.
        grain_mm = site.size(5, 20) / max(3 * mottling, 1)
        density = mean_hu + mottling * min(abs(mean_hu - BRAIN_HU), 24) * site.field(grain_mm, 0.6)
        density = density + rng.uniform(1.5, 3.5) * ct_noise(rng, image.shape)
        # What is brighter than brain is bone that shares the pixel, and stays.
        painted = image + blood * (density - np.minimum(image, BRAIN_HU + 10))
        if not kind.subtype:
            return painted.astype(np.float32), {}
        painted = np.minimum(painted, np.maximum(image, LINEAR_HU[1]))
        # Radiologists draw a little outside the edge.
        share = np.clip(2.5 * blood[middle] - 0.4, 0, 1)
        if kind.margin:
            share = np.maximum(share, np.minimum(2 * ndimage.uniform_filter(share, 3), 1) * (depth[middle] > 0))
        share = share.astype(np.float32)[None]
        return painted.astype(np.float32), {LABEL: share, SUBTYPE: np.full_like(share, LABEL_VALUES[kind.subtype])}
