"""From a scan to the network's input."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform

from brainbleed.errors import InputError
from brainbleed.imaging.head import COARSE, Head
from brainbleed.imaging.intensity import BONE, COMPANDED_AIR, compand, shift, slab_offsets
from brainbleed.imaging.model_grid import ModelGrid
from brainbleed.imaging.scan import AIR_HU
from brainbleed.imaging.skull import cranial_cavity, head_outline
from brainbleed.transforms.sample import MIDLINE, SKULL, as_array, head_of, remember, scan_of, with_values

LANDMARKS = (SKULL, MIDLINE)
LANDMARK_SCALE_MM = 12


class ToModelGridd(MapTransform):
    """Resamples what :class:`LoadScand` gives to the :class:`ModelGrid`, cropped to the head.

    The image becomes (1, slabs, rows, columns) on the companded scale, shifted to bring the brain's median toward
    35 HU whatever the scanner's calibration.

    Args:
        pixel_mm: the size of the grid's pixels.
        slab_mm: about how thick its slabs are.
        leveling_hu: the most that a slab brighter than the rest of the brain is darkened. Beam hardening brightens
            the slabs near the vertex, by an amount that depends on the scanner.
        keys: the image.
    """

    def __init__(self, pixel_mm: float, slab_mm: float, leveling_hu: float = 0, keys: KeysCollection = "image") -> None:
        super().__init__(keys)
        self.pixel_mm, self.slab_mm, self.leveling_hu = pixel_mm, slab_mm, leveling_hu

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        data = dict(data)
        for key in self.key_iterator(data):
            hu, scan = as_array(data[key])[0].T, scan_of(data[key])
            if hu.shape != scan.grid.shape or not np.allclose(data[key].affine, scan.grid.affine, atol=1e-3):
                raise InputError("a transform moved the image after LoadScand; put it before, after MONAI's LoadImaged")
            grid = ModelGrid(scan.grid, self.pixel_mm, self.slab_mm, scan.head_heights)
            image = grid.from_scan(hu, AIR_HU, compand)
            image = grid.crop(image, head_outline(image, self.pixel_mm), COMPANDED_AIR)
            coarse = image[:, ::COARSE, ::COARSE]
            cavity = cranial_cavity(coarse, COARSE * self.pixel_mm)
            if cavity.any():
                cavity_ml = COARSE**2 * cavity.sum((1, 2)) @ grid.voxel_ml
                image = shift(image, slab_offsets(coarse, cavity, cavity_ml, self.leveling_hu))
            data[key] = remember(with_values(data[key], image[None]), Head(grid, image > BONE, cavity))
            data[key].affine = torch.from_numpy(grid.affine)
        return data


class StackWindowsd(MapTransform):
    """Turns an image into channels, each a window on a slab or on one of its neighbors.

    A scan (1, slabs, rows, columns) becomes (channels, slabs, rows, columns). A training crop has the neighbors of
    its one slab as channels, and becomes (channels, rows, columns).

    Args:
        windows: for each channel ``[slab offset, low, high]``. Low to high becomes ``value_range``.
        landmarks: further channels that tell the distance from the ``skull`` or the ``midline``: -1 on it, rising
            toward 1. A crop has them under those keys.
        value_range: of the windows' channels.
        keys: the image.
    """

    def __init__(
        self,
        windows: Sequence[Sequence[int]],
        landmarks: Sequence[str] = (),
        value_range: Sequence[float] = (-1, 1),
        keys: KeysCollection = "image",
    ) -> None:
        super().__init__(keys)
        if unknown := set(landmarks) - set(LANDMARKS):
            raise ValueError(f"unknown landmarks {sorted(unknown)}; choose from {list(LANDMARKS)}")
        self.windows, self.landmarks, self.value_range = windows, landmarks, value_range

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        data = dict(data)
        for key in self.key_iterator(data):
            image = data[key]
            distances = [as_array(data[n])[0] if n in data else getattr(head_of(image), n) for n in self.landmarks]
            channels = self._channels(as_array(image), distances)
            data[key] = with_values(image, channels) if isinstance(image, MetaTensor) else torch.from_numpy(channels)
        return data

    def _channels(self, image: np.ndarray, distances: Sequence[np.ndarray]) -> np.ndarray:
        darkest, brightest = self.value_range
        image, slabs = (image, np.array(len(image) // 2)) if image.ndim == 3 else (image[0], np.arange(image.shape[1]))
        channels = np.empty((len(self.windows) + len(distances), *slabs.shape, *image.shape[1:]), np.float32)
        for channel, (offset, low, high) in zip(channels, self.windows, strict=False):
            np.clip(image[np.clip(slabs + offset, 0, len(image) - 1)], low, high, out=channel)
            channel -= low
            channel /= (high - low) / (brightest - darkest)
            channel += darkest
        for channel, distance in zip(channels[len(self.windows) :], distances, strict=True):
            channel[:] = 1 - 2 * LANDMARK_SCALE_MM / (np.abs(distance) + LANDMARK_SCALE_MM)
        return channels
