"""Limits on the size of an input, well above any real head CT."""

import math

from brainbleed.errors import InputError
from brainbleed.imaging.geometry import SliceGrid

MAX_VOXELS = 1024 * 1024 * 1024
MAX_FILES, MAX_FRAMES = 2_000_000, 50_000
MAX_UNPACKED_BYTES = 16 * 1024**3
MAX_FIELD_OF_VIEW_MM = 1000
MAX_LENGTH_MM = 2500


def check_voxels(shape: tuple[int, ...]) -> None:
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise InputError(f"it has {' x '.join(map(str, shape))} voxels; the limit is {MAX_VOXELS:,}")


def check_field_of_view(grid: SliceGrid) -> None:
    width = float((grid.pixel_mm * (grid.shape[1:] + abs(grid.pixel_shifts).max(0))).max())
    length = float(grid.bounds[-1, 1] - grid.bounds[0, 0])
    if not (width <= MAX_FIELD_OF_VIEW_MM and length <= MAX_LENGTH_MM):
        raise InputError(
            f"its header makes it {width:.0f} mm wide and {length:.0f} mm long; "
            f"the limits are {MAX_FIELD_OF_VIEW_MM} and {MAX_LENGTH_MM} mm"
        )
