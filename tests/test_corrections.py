"""Masks that were made or corrected in another program."""

import shutil

import nrrd
import numpy as np
import pydicom
import pytest

import brainbleed
from brainbleed.imaging.geometry import LPS_TO_RAS
from brainbleed.imaging.orthogonal_grid import OrthogonalGrid
from brainbleed.labels import INTRAPARENCHYMAL, SUBDURAL
from brainbleed.readers import load_label, load_scan
from dicom_checks import assert_valid
from dicom_files import write_series
from helpers import clot_phantom, needs_program, read_result, stack_grid, summary, write_nifti

GRIDS = {
    "straight": stack_grid(),
    "tilted": stack_grid(tilt=18),
    "uneven": stack_grid([*range(-75, -10, 5), *range(-10, 20, 3), *range(20, 80, 5)], tilt=10),
}


def blocks(grid):
    """Two boxes with known volumes."""
    mask = np.zeros(grid.shape, np.uint8)
    mask[12:18, 60:80, 100:115], mask[15:19, 90:120, 40:46] = INTRAPARENCHYMAL, SUBDURAL
    return mask


def volumes(grid):
    mask = blocks(grid)
    return {"intraparenchymal": grid.volume_ml(mask == INTRAPARENCHYMAL), "subdural": grid.volume_ml(mask == SUBDURAL)}


def write_segmentation(path, mask, grid, names, layers=False):
    """As 3D Slicer saves it: numbered anew, cropped to its content, and perhaps in layers."""
    found = np.argwhere(mask)
    box = tuple(map(slice, found.min(0), found.max(0) + 1))
    lps, parts = LPS_TO_RAS @ grid.crop(box).affine, [value == mask[box].T for value in names]
    header = {"space": "left-posterior-superior", "space directions": lps[:3, :3].T, "space origin": lps[:3, 3]}
    for number, name in enumerate(names.values()):
        fields = {"Name": name, "LabelValue": 1 if layers else number + 1, "Layer": number * layers}
        header |= {f"Segment{number}_{key}": str(value) for key, value in fields.items()}
    if layers:
        header["space directions"] = np.vstack([np.full(3, np.nan), header["space directions"]])
    data = np.stack(parts) if layers else sum(number * part for number, part in enumerate(parts, 1))
    nrrd.write(str(path), data.astype(np.uint8), header)
    return path


@pytest.mark.parametrize("kind", ["nifti", "segments", "layers"])
@pytest.mark.parametrize("name", GRIDS)
def test_a_mask_on_the_grid_of_our_image(name, kind, measure, tmp_path, out):
    grid = load_scan(scan := write_series(clot_phantom(GRIDS[name]), tmp_path / "scan")).grid
    written = OrthogonalGrid(grid)
    mask, names = written.resample_mask(blocks(grid)), {INTRAPARENCHYMAL: "Intracerebral", SUBDURAL: "Acute SDH"}
    if kind == "nifti":
        path = write_nifti(tmp_path / "mask.nii.gz", mask, written.grid)
    else:
        path = write_segmentation(tmp_path / "mask.seg.nrrd", mask, written.grid, names, kind == "layers")
    assert measure(scan, path).status == 0
    result = read_result(out / "scan")
    assert {key: result["volume_ml"][key] for key in volumes(grid)} == pytest.approx(volumes(grid), rel=0.03)
    assert [(lesion["subtype"], lesion["side"]) for lesion in result["lesions"]] == [
        ("intraparenchymal", "left"),
        ("subdural", "right"),
    ]


@needs_program("dciodvfy")
@pytest.mark.parametrize("name", GRIDS)
def test_a_dicom_seg_comes_back_voxel_for_voxel(name, measure, tmp_path, out):
    grid = load_scan(scan := write_series(clot_phantom(GRIDS[name]), tmp_path / "scan")).grid
    written = OrthogonalGrid(grid)
    first = brainbleed.measure(
        scan, write_nifti(tmp_path / "mask.nii", written.resample_mask(blocks(grid)), written.grid), out, dicom=True
    )
    assert_valid(out / "scan")
    seg = pydicom.dcmread(out / "scan/seg.dcm")
    assert "edited" in seg.SeriesDescription and seg.SegmentSequence[0].SegmentAlgorithmType == "SEMIAUTOMATIC"
    assert b"A person has changed the mask" in (out / "scan/sr.dcm").read_bytes()
    assert np.array_equal(brainbleed.measure(scan, out / "scan/seg.dcm").mask, first.mask)

    other = write_series(clot_phantom(GRIDS[name]), tmp_path / "other", StudyInstanceUID="2.25.7")
    assert "seg.dcm: it belongs to another study" in measure(other, out / "scan/seg.dcm").err


def test_a_mask_that_was_saved_over_ours(segment, measure, tmp_path, out):
    segment(scan := write_series(clot_phantom(), tmp_path / "scan"), "--report")
    own, grid = read_result(out / "scan"), load_scan(out / "scan/image.nii.gz").grid
    saved = write_nifti(out / "scan/mask.nii.gz", blocks(grid), grid).read_bytes()
    assert "Changed by a person" in measure(out / "scan/image.nii.gz", out / "scan/mask.nii.gz").out
    assert (out / "scan/kept/mask.nii.gz").read_bytes() == saved and read_result(out / "scan/history/1") == own
    assert grid.volume_ml(load_label(out / "scan/history/1/mask.nii.gz", grid)) == pytest.approx(
        own["volume_ml"]["total"], abs=0.01
    )
    assert "A person has changed the mask" in (out / "scan/report.html").read_text()

    # Running the model again, with more files, keeps the person's mask.
    assert segment(scan, "--dicom", "--identifiers").status == 0
    (row,) = summary(out)
    assert (row["edited"], float(row["subdural_ml"])) == ("true", pytest.approx(volumes(grid)["subdural"], abs=0.01))
    assert len(pydicom.dcmread(out / "scan/seg.dcm").SegmentSequence) == 2 and row["patient_id"] == "PH-774411"


def test_another_model_does_not_replace_a_correction(segment, measure, threshold_segmenter, monkeypatch, tmp_path, out):
    scan = write_nifti(tmp_path / "ct.nii", clot_phantom().hu, grid := stack_grid())
    measure(scan, write_nifti(tmp_path / "mask.nii", blocks(grid), grid))
    monkeypatch.setattr(threshold_segmenter, "identity", threshold_segmenter.identity | {"sha256": "other"})
    segment(scan)
    assert [(row["case"], row["edited"]) for row in summary(out)] == [("ct", "true"), ("ct_2", "false")]


def test_values_that_could_mean_two_things(measure, tmp_path, out):
    phantom, grid = clot_phantom(), stack_grid()
    scan, clot = write_nifti(tmp_path / "ct.nii", phantom.hu, grid), (phantom.hu > 60) & (phantom.hu < 75)
    ones = write_nifti(tmp_path / "ones.nii", clot.astype(np.uint8), grid)
    numbered = write_segmentation(tmp_path / "new.seg.nrrd", clot, grid, {1: "Segment_1"})
    for mask in (ones, numbered):
        assert "say so with --label-map" in measure(scan, mask).err and not out.exists()
    assert brainbleed.measure(scan, ones, label_map="1=IPH").lesions[0].subtype == "intraparenchymal"
    assert (
        brainbleed.measure(scan, write_nifti(tmp_path / "empty.nii", 0 * blocks(grid), grid)).finding
        == "No hemorrhage found"
    )


def test_a_bad_mask_is_named_and_changes_nothing(segment, measure, tmp_path, out):
    segment(scan := write_nifti(tmp_path / "ct.nii", clot_phantom().hu, grid := stack_grid()))
    before, mask = read_result(out / "ct"), blocks(grid)
    (tmp_path / "text.dcm").write_text("no")
    cut = write_segmentation(tmp_path / "cut.seg.nrrd", mask, grid, {SUBDURAL: "SDH"})
    cut.write_bytes(cut.read_bytes()[:-20])
    causes = {
        tmp_path / "missing.nii": "no such file",
        tmp_path / "text.dcm": "it is not a mask",
        cut: "truncated",
        shutil.copy(scan, tmp_path / "image.nii"): "it has the label values",
        write_nifti(tmp_path / "moved.nii", mask, stack_grid(np.arange(-73, 78, 5))): "not on its image's grid",
        write_segmentation(tmp_path / "edema.seg.nrrd", mask, grid, {SUBDURAL: "Edema"}): "'Edema' is no known kind",
        write_segmentation(
            tmp_path / "fine.seg.nrrd", mask, stack_grid(pixel_mm=(1.1, 1.1)), {SUBDURAL: "SDH"}
        ): "neither",
    }
    for path, cause in causes.items():
        error = measure(scan, path).err
        assert error.startswith(f"brainbleed: {path}: ") and cause in error and error.count("\n") == 1
    assert read_result(out / "ct") == before and not (out / "ct/history").exists()
