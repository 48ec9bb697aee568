"""From a scan to the network's input."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from torch.nn import functional as F

from brainbleed.imaging.intensity import COMPANDED_AIR, compand, offset_to_brain, shift
from brainbleed.imaging.midline import find_midline
from brainbleed.imaging.model_grid import ModelGrid
from brainbleed.imaging.scan import AIR_HU
from brainbleed.imaging.skull import cranial_cavity, depth_below_skull, head_outline

BONE = 110  # Companded; about 130 HU.
COARSE = 2  # The cavity is found on every second pixel.
# A slab is leveled by its darker tissue, so that a bleed has to fill most of it to count.
LEVELING_QUANTILE = 0.3
LANDMARKS = ("skull", "midline")
LANDMARK_SCALE_MM = 12


class ToModelGridd(Transform):
    """Resamples ``scan`` to the :class:`ModelGrid`, cropped to the head.

    Adds ``image`` (slabs, rows, columns) on the companded scale, shifted to bring the brain's median toward 35 HU
    whatever the scanner's calibration; the ``model_grid`` that leads back; masks of ``bone`` and the cranial
    ``cavity``; the ``midline_plane``; and each voxel's millimeters below the ``skull`` and left of the ``midline``.

    Args:
        pixel_mm: the size of the grid's pixels.
        slab_mm: about how thick its slabs are.
        leveling_hu: the most that a slab brighter than the rest of the brain is darkened. Beam hardening brightens
            the slabs near the vertex, by an amount that depends on the scanner.
    """

    def __init__(self, pixel_mm: float, slab_mm: float, leveling_hu: float = 0) -> None:
        self.pixel_mm, self.slab_mm, self.leveling_hu = pixel_mm, slab_mm, leveling_hu

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        scan = data["scan"]
        grid = ModelGrid(scan.grid, self.pixel_mm, self.slab_mm, scan.head_heights)
        image = grid.from_scan(scan.hu, AIR_HU, compand)
        image = grid.crop(image, head_outline(image, self.pixel_mm), COMPANDED_AIR)
        coarse = image[:, ::COARSE, ::COARSE]
        cavity = cranial_cavity(coarse, COARSE * self.pixel_mm)
        if cavity.any():
            image = shift(image, self._offsets(coarse, cavity, COARSE**2 * cavity.sum((1, 2)) @ grid.voxel_ml))
        depth = torch.from_numpy(depth_below_skull(cavity, COARSE * self.pixel_mm))
        cavity = cavity.repeat(COARSE, 1).repeat(COARSE, 2)
        plane = find_midline(cavity, grid)
        return {
            **data,
            "image": image,
            "model_grid": grid,
            "cavity": cavity,
            "bone": image > BONE,
            "midline_plane": plane,
            "skull": F.interpolate(depth[None], scale_factor=COARSE, mode="bilinear")[0].numpy(),
            "midline": grid.distances_along(plane.left, plane.center),
        }

    def _offsets(self, image: np.ndarray, cavity: np.ndarray, cavity_ml: float) -> np.ndarray:
        """The HU to add to each slab."""
        median, level = np.quantile(image[cavity], [0.5, LEVELING_QUANTILE])
        levels = [
            np.quantile(slab[inside], LEVELING_QUANTILE) if inside.any() else level
            for slab, inside in zip(image, cavity, strict=True)
        ]
        return offset_to_brain(median, cavity_ml) - np.clip(levels - level, 0, self.leveling_hu)


class StackWindowsd(Transform):
    """Turns ``image`` (slabs, rows, columns) into channels, each a window on a slab or on one of its neighbors.

    Args:
        windows: for each channel ``[slab offset, low, high]``. Low to high becomes ``value_range``.
        middle_only: return (channels, rows, columns) for the middle slab, as training wants, in place of
            (channels, slabs, rows, columns).
        landmarks: further channels that tell the distance from the ``skull`` or the ``midline``: -1 on it, rising
            toward 1.
        value_range: of the windows' channels.
    """

    def __init__(
        self,
        windows: Sequence[Sequence[int]],
        middle_only: bool = False,
        landmarks: Sequence[str] = (),
        value_range: Sequence[float] = (-1, 1),
    ) -> None:
        if unknown := set(landmarks) - set(LANDMARKS):
            raise ValueError(f"unknown landmarks {sorted(unknown)}; choose from {list(LANDMARKS)}")
        self.windows, self.middle_only, self.landmarks, self.value_range = windows, middle_only, landmarks, value_range

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image, (darkest, brightest) = data["image"], self.value_range
        slabs = len(image) // 2 if self.middle_only else np.arange(len(image))
        channels = np.empty((len(self.windows) + len(self.landmarks), *np.shape(slabs), *image.shape[1:]), np.float32)
        for channel, (offset, low, high) in zip(channels, self.windows, strict=False):
            np.clip(image[np.clip(slabs + offset, 0, len(image) - 1)], low, high, out=channel)
            channel -= low
            channel /= (high - low) / (brightest - darkest)
            channel += darkest
        for channel, name in zip(channels[len(self.windows) :], self.landmarks, strict=True):
            channel[:] = 1 - 2 * LANDMARK_SCALE_MM / (np.abs(data[name]) + LANDMARK_SCALE_MM)
        return {**data, "image": torch.from_numpy(channels)}
