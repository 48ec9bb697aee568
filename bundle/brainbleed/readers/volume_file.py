"""Reads NIfTI and NRRD files."""

import io
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel
import nrrd
import numpy as np
from isal import igzip
from isal.igzip_lib import IsalError
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from brainbleed.errors import InputError, first_line
from brainbleed.imaging.geometry import SliceGrid
from brainbleed.imaging.nifti_header import nifti_header
from brainbleed.imaging.scan import Scan, to_hounsfield
from brainbleed.readers.file_listing import File
from brainbleed.readers.limits import check_field_of_view, check_voxels

NIFTI_SUFFIXES, NRRD_SUFFIXES = (".nii.gz", ".nii"), (".nrrd", ".nhdr")
VOLUME_SUFFIXES = NIFTI_SUFFIXES + NRRD_SUFFIXES
MILLIMETERS_PER_UNIT = {1: 1000.0, 3: 0.001}  # NIfTI's codes for meters and microns.
# The signs that turn each NRRD space into RAS.
NRRD_SPACES = {
    **dict.fromkeys(["right-anterior-superior", "ras"], (1, 1, 1)),
    **dict.fromkeys(["left-anterior-superior", "las"], (-1, 1, 1)),
    **dict.fromkeys(["left-posterior-superior", "lps"], (-1, -1, 1)),
}
NRRD_UNITS = {"": 1.0, "mm": 1.0, "millimeter": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001, "micron": 0.001}
NO_ORIENTATION = "The file states no orientation, so left and right may be swapped."


@dataclass
class Volume:
    """A file's values, indexed (slice, row, column), before scaling by ``slope`` and ``intercept``."""

    stored: np.ndarray
    slope: float
    intercept: float
    grid: SliceGrid
    header: Any
    warnings: list[str]

    def plane(self, index: int) -> np.ndarray:
        return self.stored[index].astype(np.float32) * self.slope + self.intercept


def is_volume_file(path: Path) -> bool:
    return path.name.lower().endswith(VOLUME_SUFFIXES) and not path.is_dir()


def volume_stem(path: Path) -> str:
    """The file's name without ``.nii.gz`` or the like."""
    suffix = next((suffix for suffix in VOLUME_SUFFIXES if path.name.lower().endswith(suffix)), "")
    return path.name[: len(path.name) - len(suffix)]


def read_volume(source: File) -> Volume:
    try:
        volume = _read_nrrd(source) if source.name.lower().endswith(NRRD_SUFFIXES) else _read_nifti(source)
    except InputError:
        raise
    except (  # type: ignore[misc]  # isal's stubs declare its error as an instance.
        OSError,
        EOFError,
        ValueError,
        zlib.error,
        zipfile.BadZipFile,
        IsalError,
        StopIteration,
        HeaderDataError,
        WrapStructError,
        nrrd.NRRDError,
    ) as error:
        raise InputError(f"the file is truncated, damaged or not what its name says ({first_line(error)})") from None
    if volume.stored.dtype.kind not in "iuf":
        raise InputError(f"its voxels are colors or complex numbers ({volume.stored.dtype}), not CT values")
    check_field_of_view(volume.grid)
    return volume


def read_volume_scan(source: File) -> Scan:
    volume = read_volume(source)
    hu = np.empty(volume.grid.shape, np.int16)
    for index in range(len(hu)):
        hu[index] = to_hounsfield(volume.plane(index))
    is_oriented = NO_ORIENTATION not in volume.warnings
    return Scan(
        hu, volume.grid, {"slices": len(hu)}, volume.warnings, is_oriented=is_oriented, nifti_header=volume.header
    )


def _read_nifti(source: File) -> Volume:
    file: Any
    with source.open() as file:
        # Downloads and converters leave plain files called .nii.gz, and compressed ones called .nii.
        stream: io.BufferedIOBase = igzip.IGzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        start = stream.read(nibabel.Nifti2Header.sizeof_hdr)
        kinds = [k for k in (nibabel.Nifti1Image, nibabel.Nifti2Image) if k.header_class.may_contain_header(start)]
        if not kinds:
            raise InputError("it is not a NIfTI file: it has no NIfTI header")
        stream.seek(0)
        image: Any = kinds[0].from_file_map(kinds[0].make_file_map({"image": stream}), mmap=False)
        shape = _three_dimensions(image.shape)
        stored = image.dataobj.get_unscaled().reshape(shape, order="F").T
        stream.read(1)  # Reaching the end makes gzip verify its checksum.
    affine, warnings = _choose_affine(image.header)
    header = image.header
    scale = MILLIMETERS_PER_UNIT.get(int(header["xyzt_units"]) % 8, 1.0)
    grid = _grid(stored.shape, np.diag([scale, scale, scale, 1]) @ affine)
    return Volume(stored, float(image.dataobj.slope), float(image.dataobj.inter), grid, header, warnings)


def _choose_affine(header: Any) -> tuple[np.ndarray, list[str]]:
    """The sform if it is set, else the qform."""
    (sform, _), (qform, _) = header.get_sform(coded=True), header.get_qform(coded=True)
    if sform is None and qform is None:
        return header.get_best_affine(), [NO_ORIENTATION]
    if sform is not None and qform is not None:
        # A qform cannot hold a shear, so only a sform without one can be said to disagree with it.
        products = sform[:3, :3].T @ sform[:3, :3]
        compared = slice(None) if np.allclose(products, np.diag(np.diag(products)), atol=1e-3) else slice(3, None)
        if not np.allclose(sform[:, compared], qform[:, compared], atol=0.02):
            return sform, [
                "The file's qform and sform disagree. The sform was used. The mask has both, so it overlays either way."
            ]
    return (qform if sform is None else sform), []


def _read_nrrd(source: File) -> Volume:
    with source.open() as file:
        header = nrrd.read_header(file)
        if source.member and (header.get("encoding") == "raw" or {"data file", "datafile"} & set(header)):
            raise InputError("an uncompressed or detached NRRD file is not read inside a zip; unpack it")
        sizes = [int(size) for size in header.get("sizes", [])]
        shape = _three_dimensions(tuple(sizes[1:] if len(sizes) == 4 and sizes[0] == 1 else sizes))
        stored = nrrd.read_data(header, file, str(source.path), index_order="C").reshape(shape[::-1])
    grid = _grid(stored.shape, nrrd_affine(header))
    return Volume(stored, 1.0, 0.0, grid, nifti_header(grid), [])


def nrrd_affine(header: Any) -> np.ndarray:
    signs = NRRD_SPACES.get(header.get("space", "").lower().removesuffix("-time"))
    if signs is None or "space directions" not in header:
        raise InputError("its header does not say how it lies in the patient (space and space directions)")
    directions = np.array([row for row in header["space directions"] if row is not None and np.isfinite(row).all()])
    affine = np.eye(4)
    units = [unit.strip('"').lower() for unit in header.get("space units", ["mm"] * 3)][:3]
    if unknown := set(units) - set(NRRD_UNITS):
        raise InputError(f"its space units are {unknown.pop()!r}, where mm, cm or m are expected")
    affine[:3] = np.diag(np.multiply(signs, [NRRD_UNITS[unit] for unit in units])) @ np.column_stack(
        [directions.T, header.get("space origin", np.zeros(3))]
    )
    return affine


def _three_dimensions(shape: tuple[int, ...]) -> tuple[int, ...]:
    if len(shape) < 3 or min(shape[:3]) < 1 or any(size != 1 for size in shape[3:]):
        raise InputError(f"it is not one 3D volume: its shape is {' x '.join(map(str, shape))}")
    check_voxels(shape)
    return shape[:3]


def _grid(shape: tuple[int, ...], affine: np.ndarray) -> SliceGrid:
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine)) < 1e-6:
        raise InputError("its header gives no usable voxel size and orientation")
    return SliceGrid.from_affine(shape, affine)
