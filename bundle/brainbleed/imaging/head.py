"""What preprocessing has found out about a head, for the steps after it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch.nn import functional as F

from brainbleed.imaging.midline import Midline, find_midline
from brainbleed.imaging.model_grid import ModelGrid
from brainbleed.imaging.skull import depth_below_skull

COARSE = 2  # The cavity is found on every second pixel.


@dataclass(frozen=True, eq=False)
class Head:
    """Arrays are (slabs, rows, columns) on ``grid``. What only some models need is computed when it is asked for."""

    grid: ModelGrid
    bone: np.ndarray
    coarse_cavity: np.ndarray

    @cached_property
    def cavity(self) -> np.ndarray:
        return self.coarse_cavity.repeat(COARSE, 1).repeat(COARSE, 2)

    @cached_property
    def midline_plane(self) -> Midline:
        return find_midline(self.cavity, self.grid)

    @property
    def skull(self) -> np.ndarray:
        """Each voxel's millimeters below the skull."""
        depth = torch.from_numpy(depth_below_skull(self.coarse_cavity, COARSE * self.grid.pixel_mm))
        return F.interpolate(depth[None], scale_factor=COARSE, mode="bilinear")[0].numpy()

    @property
    def midline(self) -> np.ndarray:
        """Each voxel's millimeters to the left of the midline."""
        return self.grid.distances_along(self.midline_plane.left, self.midline_plane.center)

    def __deepcopy__(self, memo: dict) -> Head:
        return self
