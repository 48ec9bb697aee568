"""Writes the mask, and what goes with it, as NIfTI."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from brainbleed.imaging.nifti_header import nifti_header
from brainbleed.imaging.orthogonal_grid import OrthogonalGrid
from brainbleed.imaging.scan import Scan


def save_on_output_grid(path: Path, array: np.ndarray, scan: Scan, fill: float | None = None) -> None:
    """NIfTI input keeps its grid. DICOM goes on one that NIfTI can hold and ITK can read. A mask has no ``fill``."""
    header = scan.nifti_header
    if header is None:
        output = OrthogonalGrid(scan.grid)
        header = nifti_header(output.grid)
        array = output.resample_mask(array) if fill is None else output.resample(array, fill)
    save_nifti(path, array, header)


def save_nifti(path: Path, array: np.ndarray, like: Any) -> None:
    """Saves (slice, row, column) with the geometry of the header ``like``, and none of its text or scaling."""
    kind: Any = nibabel.Nifti2Image if isinstance(like, nibabel.Nifti2Header) else nibabel.Nifti1Image
    header = kind.header_class()
    header.set_data_shape(array.T.shape)
    header.set_data_dtype(array.dtype)
    forms = [key for key in like if key.startswith(("qform", "sform", "quatern", "qoffset", "srow"))]
    for key in (*forms, "xyzt_units"):
        header[key] = like[key]
    header["pixdim"][:4] = like["pixdim"][:4]
    # ISA-L's gzip is several times as fast as zlib's.
    with igzip.IGzipFile(path, "wb", 1, mtime=0) if path.suffix == ".gz" else path.open("wb") as file:
        kind(array.T, None, header).to_stream(file)
