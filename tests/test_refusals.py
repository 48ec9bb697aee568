"""What the model cannot judge is refused or marked, and never gets a plain "no hemorrhage"."""

import shutil

import nibabel
import numpy as np
import pytest
from pydicom import uid

from brainbleed.imaging.geometry import SliceGrid
from brainbleed.readers import file_listing
from dicom_files import save, slice_datasets, write_series
from helpers import read_result, small_phantom, write_nifti

SCAN = small_phantom(())[0]


def chest():
    rows, columns = np.indices(SCAN.hu.shape[1:])
    hu = np.where(np.hypot(rows - 90, columns - 80) < 75, 40, -1000)
    for row, column, radius, value in ((80, 45, 28, -850), (80, 115, 28, -850), (135, 80, 16, 500), (135, 80, 8, 30)):
        hu[np.hypot(rows - row, columns - column) < radius] = value
    return np.broadcast_to(hu, SCAN.hu.shape).astype(np.int16)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (lambda: SCAN.hu.clip(0, 80).astype(np.float32) / 80, "from 0 to 1"),
        (lambda: (SCAN.hu.clip(0, 80) / 80 * 255).astype(np.uint8), "from 0 to 255"),
        (lambda: SCAN.hu + 1024, "not the Hounsfield units"),
        (lambda: np.where(np.abs(SCAN.hu) < 100, SCAN.hu * 15, 5).astype(np.int16).clip(0), "an MRI"),
        (lambda: np.where(np.abs(SCAN.hu) < 100, SCAN.hu, -1000).astype(np.int16), "skull-stripped"),
        (chest, "no head"),
        (lambda: np.random.default_rng(0).integers(-1000, 1000, SCAN.hu.shape, np.int16), "no head"),
    ],
)
def test_not_a_head_ct(values, cause, assert_refused, tmp_path):
    assert_refused(write_nifti(tmp_path / "scan.nii", values()), cause)


def test_mri_dicom(assert_refused, tmp_path):
    assert_refused(write_series(SCAN, tmp_path / "scan", Modality="MR"), "not a CT (its modality is MR)")


def test_no_scan_at_all(assert_refused, tmp_path):
    (tmp_path / "empty").mkdir()
    for name in ("notes.txt", "text.nii.gz", "text.nrrd"):
        (tmp_path / name).write_text("no scan " * 200)
    assert_refused(f"{tmp_path}/./missing", "no such file")
    assert_refused(tmp_path / "empty", "empty")
    assert_refused(tmp_path / "notes.txt", "not a scan")
    assert_refused(tmp_path / "text.nii.gz", "not a NIfTI")
    assert_refused(tmp_path / "text.nrrd", "not what its name says")


@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 8, 2)])
def test_not_one_volume(shape, assert_refused, tmp_path):
    nibabel.save(nibabel.Nifti1Image(np.zeros(shape, np.int16), np.eye(4)), tmp_path / "scan.nii")
    assert_refused(tmp_path / "scan.nii", "not one 3D volume")


@pytest.mark.parametrize("name", ["scan.nii", "scan.nii.gz"])
def test_truncated_nifti(name, assert_refused, tmp_path):
    path = write_nifti(tmp_path / name)
    path.write_bytes(path.read_bytes()[:-2000])
    assert_refused(path, "truncated")


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLosslessSV1])
@pytest.mark.parametrize("kept_bytes", [140, 500, 1000, -500])
def test_truncated_dicom(syntax, kept_bytes, assert_refused, tmp_path):
    path = save(slice_datasets(SCAN), tmp_path / "scan", syntax)[-1]
    path.write_bytes(path.read_bytes()[:kept_bytes])
    assert_refused(tmp_path / "scan", f"{path.name} is truncated")


def test_truncated_zip(assert_refused, tmp_path):
    shutil.make_archive(tmp_path / "scan", "zip", write_series(SCAN, tmp_path / "files"))
    (tmp_path / "scan.zip").write_bytes((tmp_path / "scan.zip").read_bytes()[:-5000])
    assert_refused(tmp_path / "scan.zip", "truncated")


def test_too_many_voxels_are_refused_from_the_header(assert_refused, tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((4096, 4096, 4096))
    (tmp_path / "scan.nii").write_bytes(header.binaryblock + bytes(300))
    assert_refused(tmp_path / "scan.nii", "the limit is")


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_UNPACKED_BYTES"])
def test_limits_on_a_zip(limit, assert_refused, tmp_path, monkeypatch):
    monkeypatch.setattr(file_listing, limit, 10)
    assert_refused(shutil.make_archive(tmp_path / "scan", "zip", write_series(SCAN, tmp_path / "files")), "limit")


@pytest.mark.parametrize(("part", "missing"), [(np.s_[:20], "top"), (np.s_[10:], "base"), (np.s_[:, :, :105], "side")])
def test_a_partly_covered_head_is_marked_in_every_output(part, missing, segment, tmp_path, out):
    hu = SCAN.hu[part]
    outcome = segment(
        write_nifti(tmp_path / "scan.nii", hu, SliceGrid.from_affine(hu.shape, SCAN.grid.affine)), "--report"
    )
    assert outcome.status == 0 and not read_result(out / "scan")["complete"]
    for text in (outcome.out, (out / "scan/result.json").read_text(), (out / "scan/report.html").read_text()):
        assert f"{missing} of the brain" in text and "None found in the slices given" in text
        assert "no hemorrhage" not in text.lower()


def test_a_whole_normal_head_is_complete(segment, tmp_path):
    assert "No hemorrhage found" in segment(write_nifti(tmp_path / "scan.nii", SCAN.hu)).out
