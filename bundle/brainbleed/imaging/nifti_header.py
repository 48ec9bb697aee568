"""A grid as a NIfTI header."""

from typing import Any

import nibabel

from brainbleed.imaging.geometry import SliceGrid


def nifti_header(grid: SliceGrid) -> Any:
    header = nibabel.Nifti1Header()
    header.set_data_shape(grid.shape[::-1])
    header.set_sform(grid.affine, "scanner")
    header.set_qform(grid.affine, "scanner")
    header.set_xyzt_units("mm")
    return header
