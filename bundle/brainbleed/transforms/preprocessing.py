"""From a scan to the network's input."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform

from brainbleed.anatomy import cranial_cavity, head_outline
from brainbleed.intensity import BRAIN_HU, COMPANDED_AIR, compand, expand
from brainbleed.model_grid import ModelGrid
from brainbleed.scan import AIR_HU

# A newborn's brain is truly dark, and lifting it all the way would make its veins as bright as clot.
OFFSET_RANGE_HU = (-25, 7)
BONE = 110  # Companded; about 130 HU.
COARSE = 2  # The cavity is found on every second pixel.


class ToModelGridd(Transform):
    """Resamples ``scan`` to the :class:`ModelGrid`, cropped to the head.

    Adds ``image`` (slabs, rows, columns) on the companded scale, shifted to bring the brain's median toward 35 HU
    whatever the scanner's calibration; the ``model_grid`` that leads back; and masks of ``bone`` and the cranial
    ``cavity``.
    """

    def __init__(self, pixel_mm: float, slab_mm: float) -> None:
        self.pixel_mm, self.slab_mm = pixel_mm, slab_mm

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        scan = data["scan"]
        grid = ModelGrid(scan.grid, self.pixel_mm, self.slab_mm)
        image = grid.from_scan(scan.hu, AIR_HU, compand)
        image = grid.crop(image, head_outline(image, self.pixel_mm), COMPANDED_AIR)
        coarse = image[:, ::COARSE, ::COARSE]
        cavity = cranial_cavity(coarse, COARSE * self.pixel_mm)
        if cavity.any():
            offset = np.clip(BRAIN_HU - np.median(coarse[cavity]), *OFFSET_RANGE_HU)
            image = compand(expand(image) + np.float32(offset))
        cavity = cavity.repeat(COARSE, 1).repeat(COARSE, 2)
        return {**data, "image": image, "model_grid": grid, "cavity": cavity, "bone": image > BONE}


class StackWindowsd(Transform):
    """Turns ``image`` (slabs, rows, columns) into channels, each a window on a slab or on one of its neighbors.

    Args:
        windows: for each channel ``[slab offset, low, high]``. Low to high becomes -1 to 1.
        middle_only: return (channels, rows, columns) for the middle slab, as training wants, in place of
            (channels, slabs, rows, columns).
    """

    def __init__(self, windows: Sequence[Sequence[int]], middle_only: bool = False) -> None:
        self.windows, self.middle_only = windows, middle_only

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image = data["image"]
        slabs = len(image) // 2 if self.middle_only else np.arange(len(image))
        channels = [
            (image[np.clip(slabs + offset, 0, len(image) - 1)].clip(low, high) - low) * (2 / (high - low)) - 1
            for offset, low, high in self.windows
        ]
        return {**data, "image": torch.from_numpy(np.stack(channels).astype(np.float32, copy=False))}
