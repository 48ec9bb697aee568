"""Finds the plane that divides the head's left from its right."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from brainbleed.imaging.anatomy import Anatomy
from brainbleed.imaging.geometry import LEFT
from brainbleed.imaging.model_grid import ModelGrid
from brainbleed.labels import REGIONS

YAWS, ROLLS = range(-42, 43, 7), (-10, 0, 10)  # Degrees. The best of these is then refined.
ATTACHED_MM = 10
FIT_WITHIN_MM = (25, 12, 6, 4)  # Each fit leaves out what lay farther than this from the last.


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
    voxels = np.argwhere(cavity[:, ::2, ::2]) * np.array([1, 2, 2])
    points = grid.to_patient(voxels)
    center = np.average(points, axis=0, weights=grid.slab_mm[voxels[:, 0]])
    points = points[np.random.default_rng(0).integers(len(points), size=4000)]

    def symmetry(angles: tuple[int, int]) -> float:
        left = _direction(*angles)
        mirrored = points - 2 * np.outer((points - center) @ left, left)
        # A round head is symmetric in any plane, so the scanner's own gets a small advantage.
        return float(grid.values_at(cavity, mirrored).mean() + 0.03 * (left @ LEFT))

    yaw, roll = max(product(YAWS, ROLLS), key=symmetry)
    nearby = product(range(yaw - 4, yaw + 5, 2), range(roll - 6, roll + 7, 3))
    return Midline(center, _direction(*max(nearby, key=symmetry)))


def midline_by_anatomy(anatomy: Anatomy) -> Midline:
    """The plane through the falx's attachments to the skull, which no mass can push aside."""
    if anatomy.front is None:
        return find_midline(anatomy.cavity, anatomy.grid)
    center, left = anatomy.places(*REGIONS[1:]).mean(0), np.cross(anatomy.grid.up, anatomy.front)
    attached = anatomy.divide[anatomy.distance_to(anatomy.divide, "outside") < ATTACHED_MM]
    for within_mm in FIT_WITHIN_MM:
        if len(near := attached[np.abs((attached - center) @ left) < within_mm]) < 3:
            break
        normal = np.linalg.svd(near - near.mean(0), full_matrices=False)[2][2]
        left = normal * np.sign(normal @ left)
        center = center + left * ((near.mean(0) - center) @ left)
    return Midline(center, left)


def _direction(yaw_degrees: float, roll_degrees: float) -> np.ndarray:
    yaw, roll = np.radians([yaw_degrees, roll_degrees])
    return np.array([np.cos(yaw) * np.cos(roll), np.sin(yaw) * np.cos(roll), np.sin(roll)])
