"""Reads 3D Slicer's segmentations, which name their segments, may have layers, and may be cropped to their content."""

import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from brainbleed.errors import InputError, first_line
from brainbleed.imaging.geometry import SliceGrid
from brainbleed.imaging.scan import Scan
from brainbleed.labels import LABEL_NAMES, label_called
from brainbleed.readers.label_file import MAX_DISPLACEMENT_MM, OffGridError, on_either_grid
from brainbleed.readers.limits import check_voxels
from brainbleed.readers.volume_file import nrrd_affine

# What Slicer calls the segments of a label map without names, and any new segment.
NUMBERED = re.compile(r"(segment|label)?[ _]?\d+", re.I)


def read_segments(path: Path, scan: Scan, mapping: Mapping[int, int] | None) -> tuple[np.ndarray, set[int]] | None:
    """The mask, and those of its labels that only a segment's number gave. None for a file without segments."""
    try:
        header = nrrd.read_header(str(path))
        if not any(re.fullmatch(r"Segment\d+_Name", key) for key in header):
            return None
        check_voxels(tuple(int(size) for size in header["sizes"]))
        labels, guessed = _labels(nrrd.read(str(path))[0], header, mapping or {})
        own = SliceGrid.from_affine(labels.shape, nrrd_affine(header))
    except InputError:
        raise
    except (nrrd.NRRDError, zlib.error, OSError, EOFError, StopIteration, IndexError, KeyError, ValueError) as error:
        raise InputError(f"the file is truncated, damaged or not what its name says ({first_line(error)})") from None
    return on_either_grid(scan, lambda grid: _placed(labels, own, grid)), guessed


def _labels(data: np.ndarray, header: Mapping[str, Any], mapping: Mapping[int, int]) -> tuple[np.ndarray, set[int]]:
    layers = data.reshape(-1, *data.shape[-3:])
    labels, guessed = np.zeros(layers.shape[1:], np.uint8), set()
    for number in (int(match[1]) for key in header if (match := re.fullmatch(r"Segment(\d+)_Name", key))):
        # Before Slicer 4.11, each segment had a layer of its own.
        name, value = header[f"Segment{number}_Name"], int(header.get(f"Segment{number}_LabelValue", 1))
        inside = layers[int(header.get(f"Segment{number}_Layer", number))] == value
        if not inside.any() or (label := mapping.get(value, label_called(name))) == 0:
            continue
        if label is None and not mapping and NUMBERED.fullmatch(name) and value in LABEL_NAMES:
            guessed.add(label := value)
        if label is None:
            raise InputError(
                f"its segment {name!r} is no known kind of blood; call it one of {', '.join(LABEL_NAMES.values())}, "
                f"or say what its value means with --label-map, such as {value}=background"
            )
        if (labels[inside] * (labels[inside] != label)).any():
            raise InputError(f"its segment {name!r} overlaps one of another subtype")
        labels[inside] = label
    return labels.T, guessed


def _placed(labels: np.ndarray, own: SliceGrid, grid: SliceGrid) -> np.ndarray:
    """Labels whose voxels are some of ``grid``'s, in any order of the axes."""
    voxels, mask = np.nonzero(labels), np.zeros(grid.shape, np.uint8)
    change = np.linalg.inv(grid.affine) @ own.affine
    targets = np.rint(change[:3, :3] @ np.array(voxels[::-1]) + change[:3, 3:]).astype(int)[::-1]
    is_aligned = np.allclose(np.sort(np.abs(change[:3, :3]).ravel()), [0] * 6 + [1] * 3, atol=0.01)
    if is_aligned and ((targets >= 0) & (grid.shape > targets.T).T).all():
        moved = np.linalg.norm(grid.to_patient(*targets) - own.to_patient(*voxels), axis=1)
        if moved.max(initial=0) <= MAX_DISPLACEMENT_MM:
            mask[tuple(targets)] = labels[voxels]
            return mask
    raise OffGridError("its voxels are neither the scan's nor those of its image.nii.gz")
