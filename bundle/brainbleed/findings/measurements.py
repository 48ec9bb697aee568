"""Lengths of a lesion, in the patient's space."""

from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, distance

from brainbleed.imaging.geometry import SliceGrid, nearest

SLOPE_BASELINE_MM = 4.0


class Region:
    """Some voxels of a grid, in a box whose slices are lined up to the nearest pixel, which undoes a tilt."""

    def __init__(self, voxels: tuple[np.ndarray, ...], grid: SliceGrid, margin: int = 1) -> None:
        self.voxels, self.grid = voxels, grid
        shifts = np.rint(grid.pixel_shifts).astype(int)[voxels[0]]
        aligned = np.stack([voxels[0], voxels[1] + shifts[:, 0], voxels[2] + shifts[:, 1]])
        border = np.array([0, margin, margin])
        aligned -= (aligned.min(1) - border)[:, None]
        self.in_box = tuple(aligned)
        self.box = np.zeros(aligned.max(1) + border + 1, bool)
        self.box[self.in_box] = True
        self.slices = np.arange(voxels[0].min(), voxels[0].max() + 1)

    @property
    def volume_ml(self) -> float:
        return float(self.grid.voxel_ml[self.voxels[0]].sum())

    @cached_property
    def center(self) -> np.ndarray:
        return np.average(self.grid.to_patient(*self.voxels), axis=0, weights=self.grid.voxel_ml[self.voxels[0]])

    def _rim(self) -> np.ndarray:
        """Which voxels are on the outline of their slice."""
        return ~ndimage.minimum_filter(self.box, (1, 3, 3))[self.in_box]

    def longest_diameter_mm(self) -> float:
        """The greatest distance between two of its points, in any direction."""
        rim = self._rim()
        ends = _farthest_pair(self.grid.to_patient(*(index[rim] for index in self.voxels)))
        return float(np.linalg.norm(ends[1] - ends[0]) + self.grid.pixel_mm.mean() / 2)

    def abc2_ml(self) -> float:
        """Half the product of the longest diameter on its largest slice, the width across that, and its height."""
        on_largest = self._rim() & (self.voxels[0] == np.bincount(self.voxels[0]).argmax())
        points = self.grid.to_patient(*(index[on_largest] for index in self.voxels))
        ends = _farthest_pair(points)
        length = np.linalg.norm(ends[1] - ends[0])
        width = np.ptp(points @ np.cross(ends[1] - ends[0], self.grid.normal)) / length if length else 0
        edge = self.grid.pixel_mm.mean() / 2
        return float((length + edge) * (width + edge) * self.grid.extents[self.slices].sum() / 2000)

    def thickness_mm(self) -> float:
        """The greatest thickness of a sheet or lens, at right angles to it.

        A slice that cuts it obliquely shows it too wide. How its outline moves between slices gives the angle.
        """
        pixel_mm, positions = self.grid.pixel_mm, self.grid.positions[self.slices]
        inward = np.stack([_signed_distance(plane, pixel_mm) for plane in self.box])
        half_thickness = 0.0
        for index, position in enumerate(positions):
            slope = np.zeros_like(inward[index])
            below, above = nearest(positions, position + np.array([-1, 1]) * SLOPE_BASELINE_MM)
            for other in (min(below, index - 1), max(above, index + 1)):
                if 0 <= other < len(positions):
                    slope = np.maximum(slope, np.abs((inward[other] - inward[index]) / (positions[other] - position)))
            half_thickness = max(half_thickness, float((inward[index] / np.hypot(1, slope)).max()))
        return 2 * half_thickness + float(pixel_mm.mean()) / 2


def _signed_distance(plane: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    """The distance to the outline, positive inside."""
    inside, outside = (ndimage.distance_transform_edt(side, pixel_mm) - pixel_mm.mean() / 2 for side in (plane, ~plane))
    return np.where(plane, inside, -outside).astype(np.float32)


def _farthest_pair(points: np.ndarray) -> np.ndarray:
    if len(points) > 200:
        points = points[ConvexHull(points, qhull_options="QJ").vertices]
    distances = distance.cdist(points, points)
    return points[list(np.unravel_index(distances.argmax(), distances.shape))]
