"""Reads a label volume and checks it against its image."""

from collections.abc import Callable, Mapping
from itertools import product
from pathlib import Path

import numpy as np
from nibabel import orientations

from brainbleed.errors import InputError, naming
from brainbleed.imaging.geometry import SliceGrid
from brainbleed.imaging.orthogonal_grid import OrthogonalGrid
from brainbleed.imaging.scan import Scan
from brainbleed.labels import LABEL_NAMES
from brainbleed.readers.file_listing import File
from brainbleed.readers.volume_file import read_volume

MAX_DISPLACEMENT_MM = 0.2


class OffGridError(InputError):
    """A label's voxels are not its image's."""


def load_label(path: str | Path, grid: SliceGrid, mapping: Mapping[int, int] | None = None) -> np.ndarray:
    """The uint8 labels on ``grid``. ``mapping`` turns the file's values into ours; without it they are ours already."""
    with naming(path):
        if not Path(path).is_file():
            raise InputError("no such file")
        volume = read_volume(File(Path(path)))
        stored = _in_order_of(grid, volume.stored, volume.grid)
        values = np.unique(stored[stored != 0])
        values = np.append(values, np.zeros(int(not stored.all()), stored.dtype))
        scaled = (values.astype(float) * volume.slope + volume.intercept).round(2).tolist()
        known = {0: 0, **({value: value for value in LABEL_NAMES} if mapping is None else mapping)}
        if unknown := [value for value in scaled if value not in known]:
            listed = ", ".join(f"{value:g}" for value in unknown[:8])
            raise InputError(
                f"it has the label values {listed}, where {', '.join(map(str, known))} are expected; "
                "say what they mean with --label-map"
            )
        label = np.zeros(grid.shape, np.uint8)
        for value, meaning in zip(values, scaled, strict=True):
            if known[meaning]:
                label[stored == value] = known[meaning]
        return label


def on_either_grid(scan: Scan, read: Callable[[SliceGrid], np.ndarray]) -> np.ndarray:
    """Labels on the scan's own grid, which ``read`` finds there or on the grid of our ``image.nii.gz``."""
    try:
        return read(scan.grid)
    except OffGridError:
        written = OrthogonalGrid(scan.grid)
        return written.to_source(read(written.grid))


def _in_order_of(image: SliceGrid, array: np.ndarray, label: SliceGrid) -> np.ndarray:
    """Flips and permutes the label's axes to match the image's, since editors save them in an order of their own."""
    change = orientations.io_orientation(np.linalg.inv(image.affine) @ label.affine)
    affine = label.affine @ orientations.inv_ornt_aff(change, array.T.shape)
    array = orientations.apply_orientation(array.T, change).T
    if array.shape != image.shape:
        sizes = [" x ".join(map(str, shape[::-1])) for shape in (array.shape, image.shape)]
        raise OffGridError(f"the label has {sizes[0]} voxels and its image has {sizes[1]}")
    corners = np.array(list(product(range(image.shape[0]), (0, image.shape[1] - 1), (0, image.shape[2] - 1)))).T
    moved = SliceGrid.from_affine(array.shape, affine).to_patient(*corners) - image.to_patient(*corners)
    if (distance := np.linalg.norm(moved, axis=1).max()) > MAX_DISPLACEMENT_MM:
        raise OffGridError(f"the label is not on its image's grid: its voxels are up to {distance:.1f} mm away")
    return array
