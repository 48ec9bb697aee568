"""Reads a DICOM Segmentation, by where its frames lie in the patient."""

from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.errors import InvalidDicomError
from pydicom.pixels import iter_pixels
from pydicom.uid import SegmentationStorage

from brainbleed.errors import InputError
from brainbleed.imaging.geometry import SliceGrid, nearest
from brainbleed.imaging.scan import Scan
from brainbleed.labels import LABEL_NAMES, SNOMED_CODES, label_called
from brainbleed.privacy import quiet_headers
from brainbleed.readers.label_file import OffGridError, on_either_grid
from brainbleed.readers.limits import check_voxels

LABEL_MAP_STORAGE = "1.2.840.10008.5.1.4.1.1.66.7"
BACKGROUND_CODE = "125040"
OFF_GRID = "its frames lie neither on the scan's slices nor on those of its image.nii.gz"


def read_seg(path: Path, scan: Scan) -> np.ndarray:
    with quiet_headers():
        try:
            seg = pydicom.dcmread(path)
            if seg.get("SOPClassUID") not in (SegmentationStorage, LABEL_MAP_STORAGE):
                raise InputError("it is DICOM, but no Segmentation")
            if scan.dicom_headers and seg.StudyInstanceUID != scan.dicom_headers[0].get("StudyInstanceUID"):
                raise InputError("it belongs to another study than the scan")
            check_voxels((int(seg.NumberOfFrames), seg.Rows, seg.Columns))
            return on_either_grid(scan, lambda grid: _on_grid(seg, grid))
        except InputError:
            raise
        except InvalidDicomError:
            raise InputError("it is not a mask: expected a .nii, .nii.gz or .nrrd file, or a DICOM SEG") from None
        except (AttributeError, EOFError, IndexError, KeyError, OSError, RuntimeError, TypeError, ValueError):
            raise InputError("it is a truncated or damaged DICOM Segmentation") from None


def _on_grid(seg: pydicom.Dataset, grid: SliceGrid) -> np.ndarray:
    segments = {int(segment.SegmentNumber): segment for segment in seg.SegmentSequence}
    mask, to_pixels = np.zeros(grid.shape, np.uint8), np.linalg.pinv(np.stack([grid.row_step, grid.column_step]))
    for own, plane in zip(seg.PerFrameFunctionalGroupsSequence, iter_pixels(seg), strict=True):
        if seg.SegmentationType != "LABELMAP":
            number = int(_group(seg, own, "SegmentIdentificationSequence").ReferencedSegmentNumber)
            plane = (plane > seg.get("MaximumFractionalValue", 1) / 2) * number
        if not len((pixels := np.array(np.nonzero(plane)))[0]):
            continue
        across, down = np.reshape(
            np.array(_group(seg, own, "PlaneOrientationSequence").ImageOrientationPatient, float), (2, 3)
        )
        steps = (
            np.stack([down, across]) * np.array(_group(seg, own, "PixelMeasuresSequence").PixelSpacing, float)[:, None]
        )
        origin = np.array(_group(seg, own, "PlanePositionSequence").ImagePositionPatient, float)
        places = origin + pixels.T @ steps
        index = int(nearest(grid.positions, places[:1] @ grid.normal)[0])
        rows, columns = np.rint((places - grid.origins[index]) @ to_pixels).astype(int).T
        is_inside = min(rows.min(), columns.min()) >= 0 and rows.max() < grid.shape[1] and columns.max() < grid.shape[2]
        is_same_size = np.allclose(np.sort(np.linalg.norm(steps, axis=1)), np.sort(grid.pixel_mm), rtol=0.01)
        moved = (
            np.linalg.norm(grid.to_patient(np.full_like(rows, index), rows, columns) - places, axis=1)
            if is_inside
            else None
        )
        if moved is None or not is_same_size or moved.max() > 0.3 * grid.pixel_mm.min():
            raise OffGridError(OFF_GRID)
        numbers, which = np.unique(plane[tuple(pixels)], return_inverse=True)
        labels = np.array([_meaning(segments[int(number)]) for number in numbers], np.uint8)[which]
        earlier = mask[index, rows, columns]
        if ((earlier > 0) & (labels > 0) & (earlier != labels)).any():
            raise InputError("segments of different subtypes overlap in it")
        mask[index, rows, columns] = np.maximum(earlier, labels)
    return mask


def _group(seg: pydicom.Dataset, own: pydicom.Dataset, keyword: str) -> Any:
    return (own.get(keyword) or seg.SharedFunctionalGroupsSequence[0].get(keyword))[0]


def _meaning(segment: pydicom.Dataset) -> int:
    """By its name, which is what a person edits, and else by its code."""
    code = str(segment.SegmentedPropertyTypeCodeSequence[0].get("CodeValue"))
    by_code = {BACKGROUND_CODE: 0, **{value: label for label, (value, _) in SNOMED_CODES.items()}}
    named = label_called(str(segment.get("SegmentLabel", "")))
    if (label := by_code.get(code) if named is None else named) is None:
        raise InputError(
            f"its segment {segment.SegmentNumber} is no known kind of blood; "
            f"call it one of {', '.join(LABEL_NAMES.values())}"
        )
    return label
