"""Reads a mask of a scan as editors save it: NIfTI, NRRD with or without named segments, or a DICOM SEG."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from brainbleed.errors import InputError, naming
from brainbleed.imaging.scan import Scan
from brainbleed.labels import LABEL_NAMES, UNSPECIFIED
from brainbleed.readers.label_file import load_label, on_either_grid
from brainbleed.readers.seg_nrrd import read_segments
from brainbleed.readers.volume_file import NRRD_SUFFIXES, is_volume_file

OUR_VALUES = {**{value: value for value in LABEL_NAMES}, 255: UNSPECIFIED}


def load_mask(
    path: str | Path, scan: Scan, mapping: Mapping[int, int] | None = None, expected: np.ndarray | None = None
) -> np.ndarray:
    """Our labels on the scan's own grid, from a file on that grid or on that of our ``image.nii.gz``.

    Values mean what ``mapping`` says, and else what their segments are called. Unnamed ones are taken for ours. Where
    that is a guess, as for a mask of ones, it must agree with the subtypes of the ``expected`` mask.
    """
    path = Path(path)
    if path.is_file() and not is_volume_file(path):
        from brainbleed.readers.dicom_seg import read_seg

        with naming(path):
            return read_seg(path, scan)
    with naming(path):
        segments = (
            read_segments(path, scan, mapping) if path.is_file() and path.name.lower().endswith(NRRD_SUFFIXES) else None
        )
    if segments:
        mask, guessed = segments
    else:
        mask = on_either_grid(scan, lambda grid: load_label(path, grid, mapping or OUR_VALUES))
        guessed = {1} if not mapping and mask.max() == 1 else set()
    for label in guessed:
        under = expected[(mask == label) & (expected > 0)] if expected is not None else np.array([])
        if not len(under) or (under == label).mean() < 0.5:
            raise InputError(
                f"{path}: its value {label} is {LABEL_NAMES[label]} blood in our masks, but may mean something else in "
                f"this one; say so with --label-map, such as {label}={LABEL_NAMES[label]} or {label}=unspecified"
            )
    return mask
