"""Finds the plane that divides the head's left from its right."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from brainbleed.geometry import LEFT
from brainbleed.model_grid import ModelGrid

YAWS, ROLLS = np.radians(np.arange(-45, 46, 3)), np.radians(np.arange(-15, 16, 5))


@dataclass(frozen=True)
class Midline:
    center: np.ndarray
    left: np.ndarray

    def distance_to_left(self, points: np.ndarray) -> np.ndarray:
        return (points - self.center) @ self.left


def find_midline(cavity: np.ndarray, grid: ModelGrid) -> Midline:
    """The plane in which the cranial cavity best mirrors onto itself, however the head is turned."""
    if not cavity.any():
        return Midline(grid.to_patient(np.array([grid.shape]) // 2)[0], LEFT)
    voxels = np.argwhere(cavity)
    points = grid.to_patient(voxels)
    center = np.average(points, axis=0, weights=grid.slab_mm[voxels[:, 0]])
    points = points[np.random.default_rng(0).integers(len(points), size=4000)]

    def symmetry(left: np.ndarray) -> float:
        mirrored = points - 2 * np.outer((points - center) @ left, left)
        # A round head is symmetric in any plane, so the scanner's own gets a small advantage.
        return float(grid.values_at(cavity, mirrored).mean() + 0.03 * (left @ LEFT))

    normals = [np.array([np.cos(y) * np.cos(r), np.sin(y) * np.cos(r), np.sin(r)]) for y, r in product(YAWS, ROLLS)]
    return Midline(center, max(normals, key=symmetry))
