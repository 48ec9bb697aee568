"""The views of a scan that the checks share."""

from functools import cached_property

import numpy as np
from scipy import ndimage

from brainbleed.errors import InputError
from brainbleed.imaging.geometry import SUPERIOR
from brainbleed.imaging.intensity import compand
from brainbleed.imaging.model_grid import ModelGrid
from brainbleed.imaging.scan import AIR_HU, Scan
from brainbleed.imaging.skull import BODY_HU, cranial_cavity

PIXEL_MM, FINE_PIXEL_MM, SLAB_MM = 2.0, 0.9, 5.0
FINE_SLABS = 6
# Of a scan longer than this, only as much around the brain's widest slab is read.
HEAD_LENGTH_MM = 320
TISSUE_HU = -300


class UnsuitableScanError(InputError):
    """The file is intact, but is not a head CT in Hounsfield units."""


class Survey:
    """A scan less its padding, on coarse axial slabs, with the cranial cavity found in them."""

    def __init__(self, scan: Scan) -> None:
        box = _unpadded_box(scan.hu)
        self.scan = Scan(scan.hu[box], scan.grid.crop(box))
        self.first_index = [part.start for part in box]
        self.head_heights = _head_heights(self.scan)
        # A small field of view keeps a few dozen pixels.
        self.pixel_mm = min(PIXEL_MM, float((scan.grid.pixel_mm * self.scan.hu.shape[1:]).max()) / 48)
        self.grid = ModelGrid(self.scan.grid, self.pixel_mm, SLAB_MM, self.head_heights)
        self.image = self.grid.from_scan(self.scan.hu, AIR_HU, compand)
        self.cavity = cranial_cavity(self.image, self.pixel_mm)
        self.areas = self.cavity.sum((1, 2))

    @property
    def has_brain(self) -> bool:
        return bool(_brain_areas(self.image, self.cavity).any()) and self.brain_hu < 75

    @cached_property
    def brain_hu(self) -> float:
        return float(np.median(self.image[self.cavity]))

    @property
    def cavity_ml(self) -> float:
        return float(self.areas @ self.grid.voxel_ml)

    @property
    def shares(self) -> np.ndarray:
        """The cavity's area in each slab, as a share of the widest."""
        return self.areas / self.areas.max()

    @cached_property
    def fine_slabs(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """A few broad slabs from the widest up, at the network's resolution: the HU, and the inside of the skull."""
        broad, slabs = np.flatnonzero(self.shares > 0.55), []
        broad = broad[broad >= self.areas.argmax()]
        for slab in np.unique(broad[np.linspace(0, len(broad) - 1, FINE_SLABS).round().astype(int)]):
            height = self.grid.slab_heights[slab]
            grid = ModelGrid(self.scan.grid, FINE_PIXEL_MM, SLAB_MM, (height, height))
            hu = grid.from_scan(self.scan.hu, AIR_HU)[0]
            # Closing takes in a bright falx, which splits the cavity.
            closed = ndimage.minimum_filter(ndimage.maximum_filter(self.cavity[slab], 5), 5)
            inside = ndimage.zoom(ndimage.binary_fill_holes(closed), np.divide(hu.shape, closed.shape), order=0)
            slabs.append((hu, inside))
        return slabs


def is_blank(plane: np.ndarray) -> bool:
    """Whether a plane is all air, or all one value apart from air."""
    tissue = plane[plane > TISSUE_HU]
    return not len(tissue) or (len(tissue) > plane.size / 2 and tissue.min() == tissue.max())


def _unpadded_box(hu: np.ndarray) -> tuple[slice, ...]:
    box = []
    for axis in range(3):
        # Every fourth voxel shows whether a plane is blank.
        planes = np.moveaxis(hu, axis, 0)[:, ::4, ::4]
        numbers = range(len(planes))
        first, last = (
            next((n for n in order if not is_blank(planes[n])), order[0]) for order in (numbers, numbers[::-1])
        )
        # Within the slices, some air stays to show where the head ends.
        margin = 8 if axis and (planes[max(first - 1, 0)] < TISSUE_HU).all() else 0
        box.append(slice(max(first - margin, 0), last + 1 + margin))
    return tuple(box)


def _brain_areas(image: np.ndarray, cavity: np.ndarray) -> np.ndarray:
    """The spinal canal and marrow are enclosed by bone too, but are a small part of their slab."""
    areas = cavity.sum((1, 2))
    return areas * (areas > 0.25 * (image > BODY_HU).sum((1, 2)))


def _head_heights(scan: Scan) -> tuple[float, float] | None:
    """Searches a long scan piece by piece, so that memory does not grow with its length."""
    if abs(scan.grid.normal @ SUPERIOR) > 0.7 and scan.grid.extents.sum() <= HEAD_LENGTH_MM:
        return None
    heights = ModelGrid(scan.grid, PIXEL_MM, SLAB_MM).slab_heights
    if np.ptp(heights) <= HEAD_LENGTH_MM:
        return None
    areas = []
    for piece in np.array_split(heights, len(heights) // 20 + 1):
        image = ModelGrid(scan.grid, PIXEL_MM, SLAB_MM, (piece[0], piece[-1])).from_scan(scan.hu, AIR_HU, compand)
        areas.append(_brain_areas(image, cranial_cavity(image, PIXEL_MM)))
    widest = heights[ndimage.uniform_filter1d(np.concatenate(areas), 9).argmax()]
    return float(widest - HEAD_LENGTH_MM / 2), float(widest + HEAD_LENGTH_MM / 2)
