"""A CT as the readers hand it on."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from brainbleed.imaging.geometry import SliceGrid

AIR_HU, MAX_HU = -1024, 3071


@dataclass(frozen=True, eq=False)
class Scan:
    """A CT in Hounsfield units on its own grid.

    Args:
        hu: int16, indexed (slice, row, column).
        grid: where those voxels lie.
        series: what the result says about the series. It holds no name, ID or date.
        warnings: what the user should know about how the scan was read.
        limitations: warnings that also rule out a confident "no hemorrhage".
        is_oriented: false if the file does not say which side is left.
        is_side_cut_off: true if the field of view leaves out a side of the brain.
        head_heights: for a scan of much more than the head, the range of heights that has the head.
        source: the path that it was read from.
        nifti_header: the header of a NIfTI or NRRD input, which the mask takes over.
        dicom_headers: for DICOM, the data set of each slice without its pixels.
        dicom_frames: for a multi-frame file, the frame index of each slice.
    """

    hu: np.ndarray
    grid: SliceGrid
    series: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    limitations: list[str] = field(default_factory=list)
    is_oriented: bool = True
    nifti_header: Any = None
    dicom_headers: list[Any] = field(default_factory=list)
    dicom_frames: list[int | None] = field(default_factory=list)
    is_side_cut_off: bool = False
    head_heights: tuple[float, float] | None = None
    source: str | None = None

    @property
    def all_warnings(self) -> list[str]:
        return self.limitations + self.warnings

    @cached_property
    def checksum(self) -> str:
        """Tells this scan's voxels and geometry from any other's."""
        digest = hashlib.sha256(np.ascontiguousarray(self.hu).data)
        digest.update(np.vstack([self.grid.origins, self.grid.row_step, self.grid.column_step]).round(3).tobytes())
        return digest.hexdigest()

    def __deepcopy__(self, memo: dict) -> "Scan":
        # MONAI copies a sample's dictionary freely. No transform alters the voxels.
        return self


def to_hounsfield(values: np.ndarray) -> np.ndarray:
    """Rounds rescaled values to int16. Filler becomes air: NaN, anything below air, and negatives stored unsigned."""
    if not values.max() <= np.iinfo(np.int16).max:
        values = np.where(values <= np.iinfo(np.int16).max, values, np.float32(AIR_HU))
    hu = np.clip(values, np.float32(AIR_HU), np.float32(MAX_HU))
    return np.rint(hu, out=hu).astype(np.int16)
