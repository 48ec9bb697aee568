"""Aligns two scans of one head by its skull."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage
from scipy.optimize import approx_fprime, least_squares
from scipy.spatial.transform import Rotation

from brainbleed.imaging.intensity import BONE, COMPANDED_AIR, compand
from brainbleed.imaging.model_grid import ModelGrid
from brainbleed.imaging.scan import AIR_HU, Scan
from brainbleed.imaging.skull import cranial_cavity, head_outline

PIXEL_MM, SLAB_MM, PLACES = 1.5, 5, 2500
BLURS_MM = (6, 1.5)
YAWS, PITCHES = range(-90, 91, 15), range(-30, 31, 15)  # Degrees. The best few of these are refined.
SKULL_WITHIN_MM = 12


@dataclass(frozen=True)
class Alignment:
    """A rigid move from one scan's space to the other's. ``skull_overlap`` is the Dice of their skulls after it."""

    rotation: np.ndarray
    offset: np.ndarray
    skull_overlap: float

    def __call__(self, places: np.ndarray) -> np.ndarray:
        return places @ self.rotation.T + self.offset

    def inverse(self, places: np.ndarray) -> np.ndarray:
        return (places - self.offset) @ self.rotation


class _Head:
    def __init__(self, scan: Scan) -> None:
        self.grid = grid = ModelGrid(scan.grid, PIXEL_MM, SLAB_MM, scan.head_heights)
        image = grid.from_scan(scan.hu, AIR_HU, compand)
        self.image = grid.crop(image, head_outline(image, PIXEL_MM), COMPANDED_AIR)
        self.spacing = np.array([np.median(grid.slab_mm), PIXEL_MM, PIXEL_MM])
        self.cavity = cranial_cavity(self.image, PIXEL_MM)
        self.center = grid.to_patient(np.argwhere(self.cavity if self.cavity.any() else self.image > 0)).mean(0)

    def blurred(self, mm: float) -> np.ndarray:
        return ndimage.gaussian_filter(self.image, mm / self.spacing, mode="nearest")


def align(moving: Scan, fixed: Scan) -> Alignment:
    source, target = _Head(moving), _Head(fixed)
    rim = ndimage.distance_transform_edt(~source.cavity, source.spacing)
    voxels = np.argwhere((rim > 0) & (rim < SKULL_WITHIN_MM) if source.cavity.any() else source.image > BONE)
    voxels = np.random.default_rng(0).choice(voxels, PLACES)
    arms = source.grid.to_patient(voxels) - source.center

    def moved(pose: np.ndarray) -> np.ndarray:
        return Rotation.from_rotvec(pose[:3], degrees=True).apply(arms) + target.center + pose[3:]

    def errors(pose: np.ndarray, wanted: np.ndarray, image: np.ndarray) -> np.ndarray:
        """A place that the other scan lacks counts as one that fits moderately."""
        return np.nan_to_num(target.grid.interpolate(image, moved(pose)) - wanted, nan=15)

    turns = Rotation.from_euler("zx", list(product(YAWS, PITCHES)), degrees=True).as_rotvec(degrees=True)
    poses = list(np.pad(turns, ((0, 0), (0, 3))))
    for blur, tries in zip(BLURS_MM, (3, 1), strict=True):
        images = source.blurred(blur)[tuple(voxels.T)], target.blurred(blur)
        poses = sorted(poses, key=lambda pose: np.abs(errors(pose, *images)).sum())[:tries]
        options = {"loss": "soft_l1", "f_scale": 15, "ftol": 1e-4, "max_nfev": 30, "args": images}
        poses = [least_squares(errors, pose, _slopes(errors), **options).x for pose in poses]
    rotation = Rotation.from_rotvec(poses[0][:3], degrees=True).as_matrix()
    there = target.grid.interpolate(target.image, moved(poses[0]))
    is_bone = np.array([source.image[tuple(voxels.T)], there])[:, ~np.isnan(there)] > BONE
    overlap = 2 * is_bone.all(0).sum() / max(is_bone.sum(), 1)
    return Alignment(rotation, target.center + poses[0][3:] - rotation @ source.center, float(overlap))


def _slopes(errors: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Over steps of a fifth of a degree or millimeter. Smaller ones would see only the interpolation's facets."""
    return lambda pose, *images: approx_fprime(pose, errors, 0.2, *images)
