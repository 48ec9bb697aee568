"""Where a stack of slices lies in the patient.

Arrays are indexed (slice, row, column). Positions are those of voxel centers, in millimeters, in DICOM's LPS frame:
x grows to the patient's left, y to the back and z to the top of the head.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

LEFT, SUPERIOR = np.array([1.0, 0.0, 0.0]), np.array([0.0, 0.0, 1.0])
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
# Headers round their positions. Less than this is taken for rounding.
POSITION_TOLERANCE_MM = 0.05
HOLE_FACTOR = 1.5


@dataclass(frozen=True, eq=False)
class SliceGrid:
    """Parallel slices, each with an origin of its own, so that tilt and uneven gaps are held exactly.

    Args:
        shape: slices, rows and columns.
        origins: the position of each slice's first pixel, in order along the normal.
        row_step: from a pixel to the one in the next row.
        column_step: from a pixel to the one in the next column.
        thickness: of each slice, where the file states it.
    """

    shape: tuple[int, ...]
    origins: np.ndarray
    row_step: np.ndarray
    column_step: np.ndarray
    thickness: np.ndarray | None = None

    @classmethod
    def from_steps(cls, shape: tuple[int, ...], origin: np.ndarray, steps: np.ndarray) -> SliceGrid:
        """An even grid from its slice, row and column steps."""
        origins = origin + np.arange(shape[0])[:, None] * steps[0]
        normal = np.cross(steps[2], steps[1])
        gap = abs(steps[0] @ normal) / np.linalg.norm(normal)
        return cls(tuple(shape), origins, steps[1], steps[2], np.full(shape[0], gap))

    @classmethod
    def from_affine(cls, shape: tuple[int, ...], affine: np.ndarray) -> SliceGrid:
        """From a NIfTI affine, which maps (column, row, slice) to RAS."""
        lps = LPS_TO_RAS @ affine
        return cls.from_steps(shape, lps[:3, 3], lps[:3, 2::-1].T)

    @property
    def affine(self) -> np.ndarray:
        """The NIfTI affine. With uneven gaps only the first and last slices are in their true places."""
        lps = np.eye(4)
        lps[:3] = np.column_stack([self.column_step, self.row_step, self.slice_step, self.origins[0]])
        return LPS_TO_RAS @ lps

    @cached_property
    def normal(self) -> np.ndarray:
        """The unit vector across the slices, from the first toward the last."""
        normal = np.cross(self.column_step, self.row_step)
        normal /= np.linalg.norm(normal)
        return -normal if (self.origins[-1] - self.origins[0]) @ normal < 0 else normal

    @property
    def slice_step(self) -> np.ndarray:
        """The mean step from a slice's origin to the next."""
        if self.shape[0] == 1:
            return self.normal * self.extents[0]
        return (self.origins[-1] - self.origins[0]) / (self.shape[0] - 1)

    @cached_property
    def positions(self) -> np.ndarray:
        return self.origins @ self.normal

    @property
    def gaps(self) -> np.ndarray:
        return np.diff(self.positions)

    @property
    def pixel_mm(self) -> np.ndarray:
        """The distance between rows, and between columns."""
        return np.linalg.norm([self.row_step, self.column_step], axis=1)

    @property
    def tilt_degrees(self) -> float:
        """The angle between the slices' normal and the direction in which they advance."""
        cosine = self.slice_step @ self.normal / np.linalg.norm(self.slice_step)
        return float(np.degrees(np.arccos(min(cosine, 1.0))))

    @cached_property
    def pixel_shifts(self) -> np.ndarray:
        """How far each slice is displaced within its plane from the first, in rows and columns."""
        return (self.origins - self.origins[0]) @ np.linalg.pinv(np.stack([self.row_step, self.column_step]))

    @cached_property
    def _expected_gaps(self) -> np.ndarray:
        """How wide each gap may be with no tissue left out: the slices' thickness, or else a small usual gap."""
        if self.thickness is None:
            return np.full_like(self.gaps, np.quantile(self.gaps, 0.25, method="lower"))
        return np.maximum(self.thickness[:-1], self.thickness[1:])

    @cached_property
    def is_hole(self) -> np.ndarray:
        """For each gap, whether it leaves tissue unimaged."""
        return self.gaps > HOLE_FACTOR * self._expected_gaps + POSITION_TOLERANCE_MM

    @cached_property
    def bounds(self) -> np.ndarray:
        """Where each slice's share of the head starts and ends along the normal, as an array (slices, 2).

        A slice reaches halfway to its neighbors, but not into a hole. A wide gap that repeats is the scan's own
        sampling, which the slices do stand for.
        """
        if self.shape[0] == 1:
            return self.positions[:, None] + np.array([-0.5, 0.5]) * (1 if self.thickness is None else self.thickness)
        same_as_next = np.abs(np.diff(self.gaps)) <= POSITION_TOLERANCE_MM
        repeats = np.append(same_as_next, False) | np.append(False, same_as_next)
        reach = np.pad(np.where(self.is_hole & ~repeats, self._expected_gaps, self.gaps), 1, mode="edge") / 2
        return np.column_stack([self.positions - reach[:-1], self.positions + reach[1:]])

    @property
    def extents(self) -> np.ndarray:
        return self.bounds[:, 1] - self.bounds[:, 0]

    @property
    def slice_mm(self) -> float:
        """The median extent of a slice."""
        return float(np.median(self.extents))

    @property
    def voxel_ml(self) -> np.ndarray:
        """The volume of one voxel, for each slice."""
        return self.extents * np.linalg.norm(np.cross(self.row_step, self.column_step)) / 1000

    def volume_ml(self, mask: np.ndarray) -> float:
        return float(np.array([np.count_nonzero(plane) for plane in mask]) @ self.voxel_ml)

    def crop(self, box: tuple[slice, ...]) -> SliceGrid:
        """The grid of ``array[box]``."""
        slices, rows, columns = (range(size)[part] for size, part in zip(self.shape, box, strict=True))
        origins = self.origins[box[0]] + rows.start * self.row_step + columns.start * self.column_step
        thickness = None if self.thickness is None else self.thickness[box[0]]
        return SliceGrid((len(slices), len(rows), len(columns)), origins, self.row_step, self.column_step, thickness)

    def to_patient(self, slices: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The positions (n, 3) of n voxels."""
        return self.origins[slices] + np.outer(rows, self.row_step) + np.outer(columns, self.column_step)


def nearest(sorted_values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each wanted value, the index of the nearest of ``sorted_values``."""
    return np.searchsorted((sorted_values[1:] + sorted_values[:-1]) / 2, wanted)


class AxialView:
    """Rearranges coronal or sagittal storage into the most nearly axial slices, and back. Axial storage is left."""

    def __init__(self, stored: SliceGrid) -> None:
        directions = [stored.normal, *(np.stack([stored.row_step, stored.column_step]) / stored.pixel_mm[:, None])]
        self.axis = int(np.argmax(np.abs(np.stack(directions) @ SUPERIOR)))
        self.grid = stored
        if self.axis == 0:
            return
        # The stored slices become rows, which must be evenly spaced: repeat slices to fill wider gaps.
        gap = np.quantile(stored.gaps, 0.25) if len(stored.gaps) else 1.0
        even = np.linspace(stored.positions[0], stored.positions[-1], round(stored.gaps.sum() / gap) + 1)
        self._to_even, self._to_stored = nearest(stored.positions, even), nearest(even, stored.positions)
        even_step = stored.slice_step * max(stored.shape[0] - 1, 1) / max(len(even) - 1, 1)
        order = [self.axis, 0, 3 - self.axis]
        steps = np.stack([even_step, stored.row_step, stored.column_step])[order]
        shape = np.array([len(even), *stored.shape[1:]])[order]
        self.grid = SliceGrid.from_steps(tuple(shape.tolist()), stored.origins[0], steps)

    def from_stored(self, array: np.ndarray) -> np.ndarray:
        return array if self.axis == 0 else np.moveaxis(array[self._to_even], self.axis, 0)

    def to_stored(self, array: np.ndarray) -> np.ndarray:
        return array if self.axis == 0 else np.moveaxis(array, 0, self.axis)[self._to_stored]
