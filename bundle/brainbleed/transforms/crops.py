"""From a labeled scan on the model grid to a training crop."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, Randomizable
from scipy import ndimage
from torch.nn import functional as F

from brainbleed.imaging.intensity import COMPANDED_AIR
from brainbleed.imaging.skull import cranial_cavity, depth_below_skull
from brainbleed.transforms.sample import CROP_SIZE, DEPTH, LABEL, MIDLINE, PLACE, SKULL, SUBTYPE, as_array, head_of

MIDLINE_ERROR_MM = 1.5


class TrainingPlanesd(MapTransform):
    """After :class:`ToModelGridd`, keeps just what training needs, each as (1, slabs, rows, columns).

    That is the image; ``label``, now the share of blood in each voxel; its ``subtype``; the distances ``skull`` and
    ``midline``; and ``depth``, a finer ``skull`` to paint synthetic bleeds by.
    """

    def __init__(self, keys: KeysCollection = "image") -> None:
        super().__init__(keys)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        head, label, image = head_of(data[self.keys[0]]), as_array(data[LABEL])[0].T, as_array(data[self.keys[0]])[0]
        blood, largest, subtype = np.zeros((3, *image.shape), np.float32)
        for value in np.unique(label[label > 0]):
            share = head.grid.from_scan(label == value)
            blood += share
            # Labels reach a little past the blood, so that a rotated crop's edge pixels still have one.
            nearby = ndimage.uniform_filter(share, (1, 3, 3))
            subtype[nearby > largest + 1e-4] = value
            largest = np.maximum(largest, nearby)
        depth = depth_below_skull(cranial_cavity(image, head.grid.pixel_mm), head.grid.pixel_mm)
        planes = {DEPTH: depth, LABEL: blood, SKULL: head.skull, MIDLINE: head.midline, SUBTYPE: subtype}
        return {key: plane[None] for key, plane in ({self.keys[0]: image} | planes).items()}


class RandSlabCropd(Randomizable, MapTransform):
    """Cuts a rotated, scaled and mirrored crop of one slab from what :class:`TrainingPlanesd` gives.

    The image and ``depth`` become (slabs, size, size), with the slab's neighbors around it. The others become
    (1, size, size). The crop is at the sample's ``place`` if it has one, and else on blood or anywhere in the head.

    Args:
        size: the side in pixels, unless the sample has a ``crop_size``.
        neighbors: how many slabs to take on each side.
        rotation_degrees: the greatest rotation.
        scale: the range of the zoom.
        lost_skull_share: the share of crops whose ``skull`` is blank, as it is where the cavity is not found.
        keys: the image.
    """

    def __init__(
        self,
        size: int,
        neighbors: int = 1,
        rotation_degrees: float = 30.0,
        scale: Sequence[float] = (0.8, 1.25),
        lost_skull_share: float = 0.0,
        keys: KeysCollection = "image",
    ) -> None:
        MapTransform.__init__(self, keys)
        self.size, self.neighbors, self.lost_skull_share = size, neighbors, lost_skull_share
        self.rotation_degrees, self.scale = rotation_degrees, scale

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        planes = {key: as_array(data[key])[0] for key in (self.keys[0], DEPTH, LABEL, SKULL, MIDLINE, SUBTYPE)}
        slab, row, column = data[PLACE][1:] if PLACE in data else self._any_place(planes)
        slabs = np.clip(slab + np.arange(-self.neighbors, self.neighbors + 1), 0, len(planes[LABEL]) - 1)
        zoom = float(np.exp(self.R.uniform(*np.log(self.scale))))
        box, grid = self._sampling(planes[LABEL].shape[1:], (column, row), data.get(CROP_SIZE, self.size), zoom)

        def cut(key: Hashable, chosen: Any, mode: str = "bilinear", outside: float = 0, padding: str = "zeros") -> Any:
            part = torch.from_numpy(planes[key][box][chosen]).float()[None].sub_(outside)
            return F.grid_sample(part, grid, mode, padding, align_corners=False)[0].numpy() + outside

        return {
            **{key: value for key, value in data.items() if key != CROP_SIZE},
            self.keys[0]: cut(self.keys[0], slabs, "bicubic", COMPANDED_AIR),
            DEPTH: cut(DEPTH, slabs) / zoom,
            LABEL: cut(LABEL, [slab]),
            SUBTYPE: cut(SUBTYPE, [slab], "nearest"),
            SKULL: cut(SKULL, [slab]) / zoom * (self.R.rand() >= self.lost_skull_share),
            MIDLINE: cut(MIDLINE, [slab], padding="border") / zoom + self.R.normal(0, MIDLINE_ERROR_MM),
        }

    def _any_place(self, planes: Mapping[Hashable, np.ndarray]) -> np.ndarray:
        allowed = planes[LABEL] > 0.25
        if self.R.rand() < 0.5 or not allowed.any():
            allowed = planes[self.keys[0]] > 0
        return np.array(np.unravel_index(self.R.choice(np.flatnonzero(allowed)), allowed.shape))

    def _sampling(self, shape: tuple, center: tuple, size: int, zoom: float) -> tuple[tuple, torch.Tensor]:
        """The box around the crop, which is all that is read, and where in it each pixel lies."""
        angle = np.radians(self.R.uniform(-1, 1) * self.rotation_degrees)
        sides = zoom * size * np.exp(self.R.uniform(-0.06, 0.06, 2)) * [1 if self.R.rand() < 0.5 else -1, 1]
        axes = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * sides
        middle, reach, limit = center + self.R.uniform(-6, 6, 2), np.abs(axes).sum(1) / 2 + 3, np.array(shape[::-1])
        first = np.clip(middle - reach, 0, limit - 1).astype(int)
        last = np.clip(middle + reach, first + 1, limit).astype(int)
        extent = last - first
        theta = torch.from_numpy(np.column_stack([axes, 2 * (middle - first) - extent]) / extent[:, None]).float()
        steps = (2 * torch.arange(size) + 1) / size - 1
        grid = theta[:, 2] + steps[:, None, None] * theta[:, 1] + steps[:, None] * theta[:, 0]
        return np.s_[:, first[1] : last[1], first[0] : last[0]], grid[None]
