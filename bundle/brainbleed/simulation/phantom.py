"""A generated head CT, for demos and tests. It is defined in the patient's space, so any grid can sample it."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from brainbleed.imaging.geometry import SliceGrid
from brainbleed.imaging.scan import Scan
from brainbleed.labels import EPIDURAL, INTRAPARENCHYMAL

# The bleeds' centers in LPS millimeters: a clot deep on the left, and a lens under the skull on the right.
CLOT_CENTER, LENS_CENTER = (29.0, -4.0, 4.0), (-66.0, 16.0, 16.0)
BRAIN_RADII = (65.0, 82.0, 62.0)


def axial_grid(pixel_mm: float = 0.6, slice_mm: float = 5.0) -> SliceGrid:
    """A straight grid that covers the phantom."""
    steps = np.array([[0, 0, slice_mm], [0, pixel_mm, 0], [pixel_mm, 0, 0]])
    shape = np.array([round(150 / slice_mm), round(216 / pixel_mm), round(192 / pixel_mm)])
    return SliceGrid.from_steps(tuple(shape.tolist()), -(shape - 1) / 2 @ steps, steps)


def make_phantom(
    grid: SliceGrid | None = None,
    bleeds: Sequence[int] = (INTRAPARENCHYMAL, EPIDURAL),
    noise_hu: float = 3.0,
    seed: int = 0,
) -> tuple[Scan, np.ndarray]:
    """The phantom on ``grid``, and its true labels. ``bleeds`` picks from intraparenchymal and epidural."""
    grid = grid or axial_grid()
    rng = np.random.default_rng(seed)
    rows, columns = np.indices(grid.shape[1:], sparse=True)
    in_plane = [
        (rows * down + columns * across).astype(np.float32)
        for down, across in zip(grid.row_step, grid.column_step, strict=True)
    ]
    hu, label = np.empty(grid.shape, np.int16), np.empty(grid.shape, np.uint8)
    for index, (origin, extent) in enumerate(zip(grid.origins, grid.extents, strict=True)):
        # A thick slice is the mean of three thin ones, which gives it partial volume.
        starts = [origin + share * extent * grid.normal for share in ((0, -1 / 3, 1 / 3) if extent > 2 else (0,))]
        layers = [
            _head([axis + float(at) for axis, at in zip(in_plane, start, strict=True)], bleeds) for start in starts
        ]
        plane = ndimage.gaussian_filter(np.mean([values for values, _ in layers], axis=0), 0.3 / grid.pixel_mm)
        noise = ndimage.gaussian_filter(rng.standard_normal(plane.shape, np.float32), 0.4 / grid.pixel_mm)
        hu[index], label[index] = np.rint(plane + noise_hu * noise / noise.std()), layers[0][1]
    return Scan(hu, grid), label


def _radius(points: Sequence[np.ndarray], center: Sequence[float], radii: Sequence[float]) -> np.ndarray:
    """1 on the surface of an ellipsoid, and less inside it."""
    return np.sqrt(sum(((axis - at) / radius) ** 2 for axis, at, radius in zip(points, center, radii, strict=True)))


def _head(points: Sequence[np.ndarray], bleeds: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    x, y, z = points
    side = np.abs(x)
    # Narrower at the front, like an egg.
    depth = (1 - _radius([x * (1 - y.clip(-99, 99) / 900), y, z], (0, 0, 0), BRAIN_RADII)) * 68
    folds = np.sin(0.3 * x + 2 * np.sin(0.13 * y)) + np.sin(0.27 * y + 2 * np.sin(0.12 * z + 0.1 * x)) + np.sin(0.2 * z)
    hu = 33.5 + 3 * np.tanh((12 + 3 * folds - depth) / 3)  # Gray matter over white.
    hu[_radius([side, y, z], (17, 2, -4), (12, 20, 12)) < 1] = 36
    hu[(np.abs(folds) < 0.13) & (depth < 10)] = 20
    hu[(side < 1.5) & ((np.abs(y) > 38) | (z > 28))] = 22
    hu[(side < 0.5) & ((np.abs(y) > 42) | (z > 34))] = 44
    hu[_radius([side - 0.009 * (y + 4) ** 2, y, z + 0.007 * y**2], (6, 2, 13), (4.5, 34, 9)) < 1] = 7
    label = np.zeros(hu.shape, np.uint8)
    if INTRAPARENCHYMAL in bleeds:
        clot = _radius(points, CLOT_CENTER, (13, 19, 15)) + 0.04 * folds
        hu[clot < 1.22] = 24
        hu[clot < 1], label[clot < 1] = 68, INTRAPARENCHYMAL
    if EPIDURAL in bleeds:
        lens = (_radius(points, LENS_CENTER, (17, 29, 22)) < 1) & (depth > 0)
        hu[lens], label[lens] = 70, EPIDURAL
    # Outward from the brain: the skull's inner table, marrow and outer table, then muscle, fat, skin and air.
    for below, value in ((0, 1100), (-2, 650), (-4, 1300), (-6, 45), (-8, -70), (-10.5, 25), (-12, -1000)):
        hu[depth < below] = value
    return hu, label
