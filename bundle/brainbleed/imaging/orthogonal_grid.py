"""Puts tilted or unevenly spaced slices on one even, orthogonal grid."""

import numpy as np
from scipy import ndimage

from brainbleed.imaging.geometry import POSITION_TOLERANCE_MM, SliceGrid, nearest

MAX_PLANES_PER_SLICE = 4


class OrthogonalGrid:
    """The source's own pixel size and slice direction, with an even step along the normal.

    A tilt is undone by moving each slice by whole pixels, so values are not blurred, and the error is at most half a
    pixel. With uneven gaps, a plane is the mean of the slices that overlap it. A grid that is orthogonal is left.
    """

    def __init__(self, source: SliceGrid) -> None:
        self._source = source
        shifts = np.rint(source.pixel_shifts).astype(int)
        self._corners = shifts - shifts.min(0)
        start, end = source.bounds[0, 0], source.bounds[-1, 1]
        count = source.shape[0]
        if (
            np.abs(np.linspace(source.positions[0], source.positions[-1], count) - source.positions).max()
            <= POSITION_TOLERANCE_MM
        ):
            step, first = float(source.slice_step @ source.normal), source.positions[0]
            self._weights = np.eye(count, dtype=np.float32)
        else:
            count = min(round((end - start) / np.quantile(source.extents, 0.1)), MAX_PLANES_PER_SLICE * count)
            edges, step = np.linspace(start, end, count + 1)[:, None], (end - start) / count
            overlaps = np.minimum(edges[1:], source.bounds[:, 1]) - np.maximum(edges[:-1], source.bounds[:, 0])
            first, self._weights = start + step / 2, (overlaps.clip(0) / step).round(4).astype(np.float32)
        steps = np.stack([step * source.normal, source.row_step, source.column_step])
        origin = source.origins[0] + shifts.min(0) @ steps[1:] + (first - source.positions[0]) * source.normal
        self.grid = SliceGrid.from_steps((count, *(self._corners.max(0) + source.shape[1:]).tolist()), origin, steps)
        self._is_even = np.array_equal(self._weights, np.eye(count))

    def resample(self, array: np.ndarray, fill: float) -> np.ndarray:
        """Resamples an image. ``fill`` goes wherever the source has nothing."""
        if self.grid.shape == array.shape and self._is_even:
            return array
        result = np.empty(self.grid.shape, array.dtype)
        for index, weights in enumerate(self._weights):
            # At the edge of a hole, blending with the fill would make a false density.
            share = weights / weights.sum() if weights.sum() > 0.25 else 0 * weights
            plane = self._blend(array, share, fill)
            result[index] = plane if array.dtype.kind == "f" else np.rint(plane)
        return result

    def resample_mask(self, mask: np.ndarray) -> np.ndarray:
        """Resamples labels so that each keeps its volume: it gets that many of the voxels that it fills the most."""
        if self._is_even:
            return self.resample(mask, 0)
        result = np.zeros(self.grid.shape, np.uint8)
        labels, sizes = np.unique(mask[mask > 0], return_counts=True)
        for label in labels[np.argsort(sizes)]:
            inside = mask == label
            wanted = max(round(self._source.volume_ml(inside) / self.grid.voxel_ml[0]), 1)
            planes = np.flatnonzero(self._weights @ inside.any((1, 2)))
            filled = np.stack([self._blend(inside, self._weights[index], 0) for index in planes])
            # Among equally filled voxels, those deep in the bleed come first.
            score = (filled + 0.01 * ndimage.uniform_filter(filled, (1, 9, 9))) * (filled > 0) * (result[planes] == 0)
            candidates = np.flatnonzero(score)
            plane, row, column = np.unravel_index(candidates[np.argsort(-score.flat[candidates])[:wanted]], score.shape)
            result[planes[plane], row, column] = label
        return result

    def to_source(self, mask: np.ndarray) -> np.ndarray:
        """Takes labels on this grid back to the source slices, each from its nearest plane."""
        planes, (rows, columns) = nearest(self.grid.positions, self._source.positions), self._source.shape[1:]
        corners = zip(planes, self._corners, strict=True)
        return np.stack([mask[plane, top : top + rows, left : left + columns] for plane, (top, left) in corners])

    def _blend(self, array: np.ndarray, weights: np.ndarray, fill: float) -> np.ndarray:
        plane = np.full(self.grid.shape[1:], fill, np.float32)
        for index in np.flatnonzero(weights):
            (top, left), (rows, columns) = self._corners[index], array.shape[1:]
            plane[top : top + rows, left : left + columns] += weights[index] * (array[index].astype(np.float32) - fill)
        return plane
