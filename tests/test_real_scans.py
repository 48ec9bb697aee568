"""The shipped model on real DICOM from other scanners, and our reader against dcm2niix."""

import json
import subprocess
import zipfile

import dcm2niix
import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import brainbleed
from brainbleed.imaging.geometry import SliceGrid
from brainbleed.imaging.orthogonal_grid import OrthogonalGrid
from brainbleed.imaging.scan import Scan
from brainbleed.inference.segmenter import load_segmenter
from brainbleed.labels import SUBTYPES
from brainbleed.prepare.ct_ich import find_release, list_patients
from brainbleed.readers import load_scan
from dicom_checks import assert_others_read_our_volumes, assert_valid
from helpers import blood_in_file, limitations, needs_program, read_result, with_noise

PHILIPS = "dicom/philips-phantom-small/philips-phantom-small.zip"
# What CQ500's radiologists read.
READ = {
    4: {"epidural", "intraparenchymal"},
    13: {"intraparenchymal", "subdural", "epidural"},
    84: {"subarachnoid"},
    86: {"subdural"},
    457: {"intraparenchymal", "intraventricular"},
}


@pytest.mark.parametrize("case", READ)
def test_the_bleed_and_the_shift_are_as_the_radiologists_read_them(case, real_data):
    result = brainbleed.segment(real_data / f"cq500/CQ500-CT-{case}")
    assert result.complete and result.hemorrhage and max(SUBTYPES.values(), key=result.volume_ml.get) in READ[case]
    if case in (4, 86, 457):  # All three saw a shift. A mass pushes the midline away from itself.
        assert result["midline_shift_mm"] >= 4
        assert {result["shifted_toward"], result.lesions[0].side} == {"left", "right"}


@pytest.mark.parametrize(("degrees", "side"), [(-85, "left"), (70, "left"), (180, "unknown")])
def test_a_turned_head_keeps_its_side_and_one_that_is_face_down_gets_none(degrees, side, real_data):
    """The epidural of case 4 is on the left."""
    scan = load_scan(real_data / "cq500/CQ500-CT-4")
    grid, turn = scan.grid, Rotation.from_rotvec(degrees * scan.grid.normal, degrees=True).as_matrix()
    turned = SliceGrid(grid.shape, grid.origins @ turn.T, turn @ grid.row_step, turn @ grid.column_step)
    result = load_segmenter()(Scan(scan.hu, turned))
    assert result.lesions[0].side == side and any("face down" in text for text in result.warnings) == (degrees == 180)


@pytest.mark.parametrize("case", READ)
def test_scg_gcn_finds_the_bleeds_too(case, real_data):
    assert brainbleed.segment(real_data / f"cq500/CQ500-CT-{case}", model="scg-gcn").hemorrhage


def test_the_normal_study_has_no_bleed_thick_or_thin(real_data):
    study = real_data / "cq500/CQ500-CT-42"
    result = brainbleed.segment(study)
    assert (result.finding, result["series"]["description"]) == ("No hemorrhage found", "PRE CONTRAST 5MM STD")
    assert brainbleed.segment(study / "CT_PRE_CONTRAST_THIN").finding == result.finding


def test_the_bright_rim_of_thick_tilted_slices_is_no_bleed(real_data):
    assert not brainbleed.segment(real_data / "dicom/ge-tilt-uneven").hemorrhage


@pytest.mark.parametrize(
    "series",
    [
        *(f"cq500/CQ500-CT-{case}" for case in READ),
        *(f"cq500/CQ500-CT-42/CT_PRE_CONTRAST_{name}" for name in ("5MM_STD", "BONE", "THIN")),
        "dicom/ge-tilt-uneven/dicom",
        "DICOM/S21570/S2010",
        "DICOM/S21610/S2010",
    ],
)
def test_values_and_geometry_match_dcm2niix(series, real_data, tmp_path):
    folder = real_data / series
    if series.startswith("DICOM"):
        zipfile.ZipFile(real_data / PHILIPS).extractall(tmp_path)
        folder = tmp_path / series
    subprocess.run([dcm2niix.bin, "-f", "ct", "-z", "n", "-o", tmp_path, folder], check=True, capture_output=True)
    scan, plain = load_scan(folder), nibabel.load(tmp_path / "ct.nii")
    # Its plain file has the slices as they are stored, with the rows reversed.
    assert np.array_equal(plain.get_fdata(dtype=np.float32).T[:, ::-1].clip(-1024, 3071), scan.hu)

    # Its last file has tilt and uneven gaps corrected. The skull must be in the same place in ours.
    theirs = nibabel.load(max(tmp_path.glob("ct*.nii"), key=lambda path: len(path.name)))
    grid = OrthogonalGrid(scan.grid)
    bone = np.argwhere(grid.resample(scan.hu, -1024).T[::4, ::4] > 500) * [4, 4, 1]
    indices = np.rint(nibabel.affines.apply_affine(np.linalg.inv(theirs.affine) @ grid.grid.affine, bone)).astype(int)
    values = theirs.get_fdata(dtype=np.float32)[tuple(indices.clip(0, np.array(theirs.shape) - 1).T)]
    assert np.mean(values > 200) > 0.95


@needs_program("dciodvfy")
@pytest.mark.parametrize("scan", ["cq500/CQ500-CT-4", "dicom/ge-tilt-uneven"])
def test_outputs_of_tilted_series(scan, command, real_data, out):
    assert command("segment", real_data / scan, "--dicom", "--report", "-o", out).status == 0
    (folder,) = out.glob("[!.]*/")
    assert_valid(folder)
    result = read_result(folder)
    assert result["complete"] and "CQ500" not in json.dumps(result | {"source": ""})
    assert blood_in_file(folder / "anatomy.nii.gz")[0] == pytest.approx(result["intracranial_ml"], rel=0.03)
    if result["hemorrhage"]:
        assert blood_in_file(folder / "mask.nii.gz")[0] == pytest.approx(result["volume_ml"]["total"], rel=0.02)


def test_zip_of_two_studies_of_an_empty_plastic_skull(command, real_data, out):
    assert command("segment", real_data / PHILIPS, "-o", out).status == 0
    results = [read_result(folder) for folder in sorted(out.glob("DICOM_*"))]
    assert [(result["series"]["slices"], result["series"]["tilt_degrees"]) for result in results] == [
        (28, 0),
        (54, 18.5),
    ]
    assert all(not result["complete"] and "no brain tissue" in result["warnings"][0] for result in results)


def test_perfusion_map_is_refused(assert_refused, real_data):
    assert_refused(real_data / "dicom/enhanced-ct-2frame", "not Hounsfield units")


@pytest.mark.parametrize(
    "series",
    [
        *(f"cq500/CQ500-CT-{case}" for case in (1, 5, *READ)),
        *(f"cq500/CQ500-CT-42/CT_PRE_CONTRAST_{name}" for name in ("5MM_STD", "BONE", "THIN")),
        "dicom/ge-tilt-uneven",
    ],
)
def test_others_read_our_volumes(series, real_data, tmp_path, out):
    result = brainbleed.segment(real_data / series, out, dicom=True)
    (folder,) = out.glob("[!.]*/")
    assert_others_read_our_volumes(folder, tmp_path, is_regular=result["series"]["tilt_degrees"] == 0)


def test_ordinary_heads_are_complete(real_data):
    """The two exceptions begin in the middle of the cerebellum."""
    heads = {
        patient.folder.name: patient.load()[0] for patient in list_patients(find_release(real_data / "ct-ich"))[::4]
    }
    assert [name for name, scan in heads.items() if limitations(scan)] == []
    paths = [*real_data.glob("cq500/CQ*"), *real_data.glob("phe-sich/*.nii.gz")]
    assert {path.name for path in paths if load_scan(path).limitations} == {"0099.nii.gz", "0146.nii.gz"}


def test_the_newborn_is_complete(real_data):
    (patient,) = [each for each in list_patients(find_release(real_data / "ct-ich")) if each.number == 85]
    assert limitations(patient.load()[0]) == ""


@pytest.mark.parametrize("head", ["cq500/CQ500-CT-42", "dicom/ge-tilt-uneven"])
def test_without_the_lowest_six_slices(head, real_data):
    scan = load_scan(real_data / head)
    assert "base of the brain" in limitations(cut := Scan(scan.hu[6:], scan.grid.crop(np.s_[6:, :, :])))
    assert "base of the brain" in load_segmenter()(cut).warnings[0]


def test_a_bone_series_without_its_headers(real_data):
    scan = load_scan(real_data / "cq500/CQ500-CT-42/CT_PRE_CONTRAST_BONE")
    assert "bone kernel" in limitations(Scan(scan.hu, scan.grid))


def test_noise_that_hides_a_subdural(real_data):
    assert "noisy" in limitations(with_noise(load_scan(real_data / "cq500/CQ500-CT-86"), 10))


@pytest.mark.parametrize(("case", "offset_hu"), [(84, -10), (84, -20), (4, -20), (457, -20)])
def test_a_wrong_calibration_gives_the_same_result(case, offset_hu, real_data):
    scan, segmenter = load_scan(real_data / f"cq500/CQ500-CT-{case}"), load_segmenter()
    plain, shifted = (segmenter(Scan(scan.hu + np.int16(hu), scan.grid)) for hu in (0, offset_hu))
    assert shifted.volume_ml["total"] == pytest.approx(plain.volume_ml["total"], rel=0.05, abs=1.5)
