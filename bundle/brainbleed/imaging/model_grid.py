"""Resampling between a scan's own grid and the one that the network works on."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional as F

from brainbleed.imaging.geometry import LEFT, LPS_TO_RAS, SUPERIOR, AxialView, SliceGrid, nearest

SIZE_MULTIPLE = 16


def group_into_slabs(positions: np.ndarray, extents: np.ndarray, slab_mm: float) -> np.ndarray:
    """The slab of each slice. A slab takes in the next slice while that brings it nearer to ``slab_mm``."""
    slabs = np.zeros(len(positions), dtype=int)
    start = positions[0] - extents[0] / 2
    for index in range(1, len(positions)):
        is_full = positions[index] - start > 0.99 * slab_mm
        slabs[index] = slabs[index - 1] + is_full
        if is_full:
            start = positions[index] - extents[index] / 2
    return slabs


class ModelGrid:
    """Square pixels on slabs about ``slab_mm`` thick, parallel to the scan's own axial slices.

    Slabs run from the feet up, rows from the face back, and columns from the patient's right to left. Thin slices are
    averaged into slabs. Thick slices stay as they are, so nothing is ever interpolated between slices.

    ``heights`` keeps only the slabs whose :attr:`slab_heights` lie in that range.
    """

    def __init__(
        self, grid: SliceGrid, pixel_mm: float, slab_mm: float, heights: tuple[float, float] | None = None
    ) -> None:
        self.pixel_mm = pixel_mm
        self._view = AxialView(grid)
        self._source = source = self._view.grid
        self.up = up = source.normal * np.sign(source.normal @ SUPERIOR)
        left = LEFT - up * (LEFT @ up)
        left /= np.linalg.norm(left)
        self._axes = np.stack([up, np.cross(up, left), left])

        levels, (lowest, highest) = source.origins @ up, heights or (-np.inf, np.inf)
        order = np.argsort(levels)
        slabs = group_into_slabs(levels[order], source.extents[order], slab_mm)
        groups = (order[slabs == slab] for slab in range(slabs[-1] + 1))
        self._members = [members for members in groups if lowest <= levels[members].mean() <= highest]
        self.slab_heights = np.array([levels[members].mean() for members in self._members])
        self.slab_mm = np.array([source.extents[members].sum() for members in self._members])

        # In-plane millimeters (back, left) of a source pixel = offset of its slice + (row, column) @ steps.
        self._steps = np.stack([source.row_step, source.column_step]) @ self._axes[1:].T
        self._offsets = source.origins @ self._axes[1:].T
        corners = (np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * (np.array(source.shape[1:]) - 1)) @ self._steps
        offsets = self._offsets[np.concatenate(self._members)]
        low, high = corners.min(0) + offsets.min(0), corners.max(0) + offsets.max(0)
        self._size = np.ceil((high - low) / pixel_mm).astype(int) + 1
        self._start = (low + high - (self._size - 1) * pixel_mm) / 2

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self._members), *self._size.tolist()

    @property
    def voxel_ml(self) -> np.ndarray:
        return self.slab_mm * self.pixel_mm**2 / 1000

    @property
    def affine(self) -> np.ndarray:
        """From (slab, row, column) to RAS. With uneven slabs only the first and the last are in their true places."""
        step = np.ptp(self.slab_heights) / (len(self.slab_heights) - 1) if len(self._members) > 1 else self.slab_mm[0]
        lps = np.eye(4)
        lps[:3, :3] = self._axes.T * [step, self.pixel_mm, self.pixel_mm]
        lps[:3, 3] = self.to_patient(np.zeros((1, 3), int))[0]
        return LPS_TO_RAS @ lps

    @property
    def source_slices(self) -> list[np.ndarray] | None:
        """The scan's slices in each slab; None if the scan is not stored as axial slices."""
        return self._members if self._view.axis == 0 else None

    def to_patient(self, voxels: np.ndarray) -> np.ndarray:
        """The positions (n, 3) of n voxels of this grid."""
        in_plane = self._start + voxels[:, 1:] * self.pixel_mm
        return np.column_stack([self.slab_heights[voxels[:, 0]], in_plane]) @ self._axes

    def distances_along(self, direction: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """How far each voxel lies from ``origin`` in a unit ``direction``."""
        up, back, left = self._axes @ direction
        rows, columns = (start + np.arange(n) * self.pixel_mm for start, n in zip(self._start, self._size, strict=True))
        terms = self.slab_heights * up - origin @ direction, rows * back, columns * left
        heights, rows, columns = np.ix_(*(term.astype(np.float32) for term in terms))
        return heights + rows + columns

    def values_at(self, array: np.ndarray, points: np.ndarray) -> np.ndarray:
        """What an array on this grid holds at the voxels nearest to some positions (n, 3)."""
        return array[self.nearest_voxels(points)]

    def nearest_voxels(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        rows, columns = np.rint(self._in_plane(points)).clip(0, self._size - 1).astype(int).T
        return nearest(self.slab_heights, points @ self.up), rows, columns

    def indices(self, points: np.ndarray) -> np.ndarray:
        """The fractional slab, row and column of some positions (n, 3). Beyond the end slabs, the slab is NaN."""
        heights = (points @ self._axes.T)[:, 0]
        slabs = np.interp(heights, self.slab_heights, np.arange(len(self.slab_heights)), np.nan, np.nan)
        return np.column_stack([slabs, self._in_plane(points)])

    def interpolate(self, array: np.ndarray, points: np.ndarray, stride: int = 1) -> np.ndarray:
        """An array of every ``stride``-th row and column, at some positions (n, 3). NaN beyond the end slabs."""
        indices = self.indices(points) / [1, stride, stride]
        values = ndimage.map_coordinates(array, np.nan_to_num(indices).T, order=1, mode="nearest")
        return np.where(np.isnan(indices[:, 0]), np.nan, values)

    def _in_plane(self, points: np.ndarray) -> np.ndarray:
        return ((points @ self._axes.T)[:, 1:] - self._start) / self.pixel_mm

    def crop(self, image: np.ndarray, keep: np.ndarray, fill: float) -> np.ndarray:
        """Shrinks this grid, and ``image`` on it, to a box around the 2D mask ``keep`` that the network can halve."""
        found = np.argwhere(keep) if keep.any() else np.array([[0, 0], self._size - 1])
        low, high = found.min(0), found.max(0) + 1
        size = -((low - high) // SIZE_MULTIPLE) * SIZE_MULTIPLE
        low -= (size - (high - low)) // 2
        self._start, self._size = self._start + low * self.pixel_mm, size
        padded = np.pad(image, [(0, 0), (SIZE_MULTIPLE,) * 2, (SIZE_MULTIPLE,) * 2], constant_values=fill)
        row, column = low + SIZE_MULTIPLE
        return np.ascontiguousarray(padded[:, row : row + size[0], column : column + size[1]])

    def focus_on(self, points: np.ndarray) -> None:
        """Shrinks this grid to the box around some positions (n, 3)."""
        in_plane = points @ self._axes[1:].T
        self._start, self._size = in_plane.min(0), np.ceil(np.ptp(in_plane, axis=0) / self.pixel_mm).astype(int) + 1

    def from_scan(
        self,
        array: np.ndarray,
        fill: float = 0,
        convert: Callable[[np.ndarray], np.ndarray] = np.asarray,
        dtype: type = np.float32,
    ) -> np.ndarray:
        """Resamples an array of the scan's. ``convert`` maps its values after averaging, before interpolation."""
        array = self._view.from_stored(array)
        pool = np.maximum(self.pixel_mm / self._source.pixel_mm + 0.25, 1).astype(int)
        to_pooled = np.linalg.inv(self._steps) / pool
        outside = float(convert(np.array([fill], np.float32))[0])
        result: np.ndarray = np.empty(self.shape, dtype)
        for slab, members in enumerate(self._members):
            middle = members[len(members) // 2]
            mean = torch.from_numpy(self._average(array, members, middle))
            pooled = convert(F.avg_pool2d(mean[None], pool.tolist(), ceil_mode=True)[0].numpy())
            first = (self._start - self._offsets[middle]) @ to_pooled - (pool - 1) / (2 * pool)
            result[slab] = _sample(pooled - outside, first, self.pixel_mm * to_pooled, self.shape[1:]) + outside
        return result

    def labels_from_scan(self, mask: np.ndarray) -> np.ndarray:
        """The label nearest to each voxel, on the middle slice of its slab."""
        mask, to_source = self._view.from_stored(mask), np.linalg.inv(self._steps)
        result = np.zeros(self.shape, np.uint8)
        for slab, members in enumerate(self._members):
            if mask[middle := members[len(members) // 2]].any():
                first = (self._start - self._offsets[middle]) @ to_source
                result[slab] = _sample(mask[middle], first, self.pixel_mm * to_source, self.shape[1:], "nearest")
        return result

    def to_scan(
        self, array: np.ndarray, mode: str, dtype: type, convert: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> np.ndarray:
        """Resamples an array on this grid to the scan's, with 0 outside. ``convert`` maps each resampled slice."""
        result: np.ndarray = np.zeros(self._source.shape, dtype)
        for plane, members in zip(array, self._members, strict=True):
            if not plane.any():
                continue
            for index in members:
                first = (self._offsets[index] - self._start) / self.pixel_mm
                result[index] = convert(_sample(plane, first, self._steps / self.pixel_mm, result.shape[1:], mode))
        return self._view.to_stored(result)

    def _average(self, array: np.ndarray, members: np.ndarray, middle: int) -> np.ndarray:
        """The mean of some slices, lined up on the middle one to the nearest pixel."""
        if len(members) == 1:
            return array[middle].astype(np.float32)
        shifts = np.rint(self._source.pixel_shifts[members] - self._source.pixel_shifts[middle]).astype(int)
        weights = (self._source.extents[members] / self._source.extents[members].sum()).astype(np.float32)
        mean = np.zeros(array.shape[1:], np.float32)
        for index, shift, weight in zip(members, shifts, weights, strict=True):
            mean += weight * (np.roll(array[index], tuple(shift), axis=(0, 1)) if shift.any() else array[index])
        return mean


def _sample(
    plane: np.ndarray, first: np.ndarray, steps: np.ndarray, shape: tuple[int, ...], mode: str = "bilinear"
) -> np.ndarray:
    """Reads ``plane`` at ``first + (row, column) @ steps`` for each pixel of ``shape``, with 0 outside."""
    # grid_sample wants (column, row), scaled so that the plane spans -1 to 1.
    size = np.array(plane.shape)
    start, down, across = torch.tensor((np.vstack([first + 0.5 - size / 2, steps]) * 2 / size)[:, [1, 0]]).float()
    # Laid out as two planes, which is several times as fast to fill as pairs.
    rows, columns = start[:, None] + down[:, None] * torch.arange(shape[0]), across[:, None] * torch.arange(shape[1])
    grid = (rows[:, :, None] + columns[:, None]).movedim(0, -1)
    source = torch.from_numpy(np.ascontiguousarray(plane, np.float32))
    return F.grid_sample(source[None, None], grid[None], mode=mode, align_corners=False)[0, 0].numpy()
