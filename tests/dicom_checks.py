"""Reads our DICOM objects as a recipient would."""

import json
import subprocess
import sys
from pathlib import Path

import highdicom
import numpy as np
import pytest
import SimpleITK

from brainbleed.labels import LABEL_VALUES
from helpers import read_result

OBJECTS = ["seg.dcm", "sr.dcm", "key_image.dcm"]


def assert_valid(folder):
    for name in OBJECTS:
        verdict = subprocess.run(["dciodvfy", folder / name], capture_output=True, text=True, errors="replace").stderr
        assert verdict and [line for line in verdict.splitlines() if "Error" in line] == []


def mask_by_position(seg, grid, frames=None):
    """Puts each frame of a SEG on the slice that has its position."""
    mask = np.zeros(grid.shape, np.uint8)
    frames = np.reshape(seg.pixel_array if frames is None else frames, (-1, *grid.shape[1:]))
    for group, pixels in zip(seg.PerFrameFunctionalGroupsSequence, frames, strict=True):
        position = np.array(group.PlanePositionSequence[0].ImagePositionPatient, float)
        (index,) = np.flatnonzero(np.abs(grid.origins - position).max(1) < 0.01)
        holder = group if "SegmentIdentificationSequence" in group else seg.SharedFunctionalGroupsSequence[0]
        segment = seg.SegmentSequence[holder.SegmentIdentificationSequence[0].ReferencedSegmentNumber - 1]
        mask[index][pixels > 0] = LABEL_VALUES.get(segment.TrackingID, 0)
    return mask


def dcmqi(program, *arguments):
    """The converters that 3D Slicer runs."""
    subprocess.run([Path(sys.executable).with_name(program), *arguments], check=True, capture_output=True)


def _volume_by_itk(path, value):
    image = SimpleITK.ReadImage(path)
    return np.count_nonzero(SimpleITK.GetArrayViewFromImage(image) == value) * np.prod(image.GetSpacing()) / 1000


def assert_others_read_our_volumes(folder, scratch, is_regular):
    """dcmqi holds only straight, evenly spaced slices. For others, Slicer's users get the NIfTI mask."""
    expected = {name: ml for name, ml in read_result(folder)["volume_ml"].items() if ml and name != "total"}
    seg = highdicom.seg.segread(folder / "seg.dcm")
    names = {item.SegmentNumber: item.TrackingID for item in seg.SegmentSequence}
    measures = seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    voxel_ml = float(np.prod(measures.PixelSpacing) * measures.SpacingBetweenSlices) / 1000
    cited = [uids[2] for uids in seg.get_source_image_uids()]
    pixels = seg.get_pixels_by_source_instance(cited, assert_missing_frames_are_empty=True, combine_segments=True)
    readings = {
        "highdicom": {name: np.count_nonzero(pixels == number) * voxel_ml for number, name in names.items()},
        "ITK": {name: _volume_by_itk(folder / "mask.nii.gz", LABEL_VALUES[name]) for name in expected},
    }
    if is_regular:
        dcmqi("segimage2itkimage", "--inputDICOM", folder / "seg.dcm", "--outputDirectory", scratch)
        readings["dcmqi"] = {
            names[item["labelID"]]: _volume_by_itk(scratch / f"{number}.nrrd", item["labelID"])
            for number, items in enumerate(json.loads((scratch / "meta.json").read_text())["segmentAttributes"], 1)
            for item in items
        }
        volume = seg.get_volume(combine_segments=True)
        assert np.count_nonzero(volume.array) * volume.voxel_volume / 1000 == pytest.approx(
            sum(expected.values()), 0.02
        )
    for reading in readings.values():
        assert {name: ml for name, ml in reading.items() if ml} == pytest.approx(expected, rel=0.02)
    return readings
