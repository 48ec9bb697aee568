"""Finds the plane that divides the head's left from its right."""

from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from scipy import ndimage
from scipy.optimize import approx_fprime, least_squares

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
    """The skull's own plane, which no mass can push aside. The falx's attachments give its direction roughly."""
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
    return _most_symmetric(Midline(center, left), anatomy)


def _most_symmetric(start: Midline, anatomy: Anatomy) -> Midline:
    """The nearby plane in which the inside of the skull best mirrors onto itself."""
    grid, tilts = anatomy.grid, np.linalg.svd(start.left[None])[2][1:]
    inside = ndimage.gaussian_filter(anatomy.cavity[:, ::2, ::2].astype(np.float32), (0.5, 2, 2))
    voxels = np.random.default_rng(0).choice(np.argwhere(np.abs(inside - 0.5) < 0.3), 2000)
    places = grid.to_patient(voxels * [1, 2, 2])

    def plane(change: np.ndarray) -> Midline:
        left = start.left + np.radians(change[:2]) @ tilts
        return Midline(start.center + change[2] * start.left, left / np.linalg.norm(left))

    def errors(change: np.ndarray) -> np.ndarray:
        midline = plane(change)
        mirrored = grid.interpolate(inside, places - 2 * np.outer(midline.distance_to_left(places), midline.left), 2)
        return np.nan_to_num(mirrored - inside[tuple(voxels.T)], nan=0.2)

    slopes = partial(approx_fprime, f=errors, epsilon=0.2)
    return plane(least_squares(errors, np.zeros(3), slopes, loss="soft_l1", f_scale=0.2, ftol=1e-4, max_nfev=20).x)


def _direction(yaw_degrees: float, roll_degrees: float) -> np.ndarray:
    yaw, roll = np.radians([yaw_degrees, roll_degrees])
    return np.array([np.cos(yaw) * np.cos(roll), np.sin(yaw) * np.cos(roll), np.sin(roll)])
