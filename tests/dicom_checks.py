"""Reads our DICOM objects as a recipient would."""

import subprocess

import numpy as np

OBJECTS = ["seg.dcm", "sr.dcm", "key_image.dcm"]


def assert_valid(folder):
    for name in OBJECTS:
        verdict = subprocess.run(["dciodvfy", folder / name], capture_output=True, text=True, errors="replace").stderr
        assert verdict and [line for line in verdict.splitlines() if "Error" in line] == []


def mask_by_position(seg, grid, frames=None):
    """Puts each frame of a SEG on the slice that has its position."""
    mask = np.zeros(grid.shape, np.uint8)
    for group, pixels in zip(
        seg.PerFrameFunctionalGroupsSequence, seg.pixel_array if frames is None else frames, strict=True
    ):
        position = np.array(group.PlanePositionSequence[0].ImagePositionPatient, float)
        (index,) = np.flatnonzero(np.abs(grid.origins - position).max(1) < 0.01)
        mask[index][pixels > 0] = group.SegmentIdentificationSequence[0].ReferencedSegmentNumber
    return mask
