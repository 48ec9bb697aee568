"""NIfTI and NRRD as tools write them."""

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK

from brainbleed.readers import load_scan
from helpers import assert_clot_is_in_place, read_result, small_phantom, write_nifti

SCAN = small_phantom()[0]
DATA, AFFINE = SCAN.hu.T, SCAN.grid.affine


def scaled():
    image = nibabel.Nifti1Image(((DATA + 1024) * 2).astype(np.uint16), AFFINE)
    image.header.set_slope_inter(0.5, -1024)
    return image


def in_meters():
    image = nibabel.Nifti1Image(DATA, np.diag([0.001, 0.001, 0.001, 1]) @ AFFINE)
    image.header.set_xyzt_units("meter")
    return image


def qform_only():
    image = nibabel.Nifti1Image(DATA, None)
    image.set_qform(AFFINE, 1)
    return image


@pytest.mark.parametrize(
    "make",
    [
        scaled,
        in_meters,
        qform_only,
        lambda: nibabel.Nifti2Image(DATA.astype(np.float64), AFFINE),
        lambda: nibabel.Nifti1Image(DATA[..., None], AFFINE),
        lambda: nibabel.Nifti1Image(DATA, AFFINE, nibabel.Nifti1Header(endianness=">")),
    ],
)
def test_encodings_read_alike(make, tmp_path):
    nibabel.save(make(), tmp_path / "scan.nii")
    scan = load_scan(tmp_path / "scan.nii")
    assert np.array_equal(scan.hu, SCAN.hu) and np.allclose(scan.grid.affine, AFFINE, atol=1e-3)


@pytest.mark.parametrize("filler", [np.nan, -3024, 63536])
def test_filler_becomes_air(filler, tmp_path):
    data = SCAN.hu.astype(np.float32)
    data[:, :5, :5] = filler
    assert (load_scan(write_nifti(tmp_path / "scan.nii", data)).hu[:, :5, :5] == -1024).all()


@pytest.mark.parametrize(
    ("saved_as", "name", "case"),
    [
        ("a.nii.gz", "SCAN.NII.GZ", "SCAN"),
        ("a.nii", "not compressed.nii.gz", "not compressed"),
        ("a.nii.gz", "1.2.840.Tête.nii", "1.2.840.Tête"),
        ("a.nii", "$@network.nii", "$@network"),
        ("a.nii", "...nii", "scan"),
    ],
)
def test_file_names(saved_as, name, case, segment, tmp_path, out):
    segment(write_nifti(tmp_path / saved_as).rename(tmp_path / name))
    assert_clot_is_in_place(out / case)


@pytest.mark.parametrize("name", ["scan.nrrd", "scan.nhdr"])
def test_nrrd_from_itk(name, segment, tmp_path, out):
    image = SimpleITK.DICOMOrient(SimpleITK.ReadImage(write_nifti(tmp_path / "a.nii")), "SAR")
    SimpleITK.WriteImage(image, tmp_path / name, useCompression=True)
    segment(tmp_path / name)
    assert_clot_is_in_place(out / name)


def test_nrrd_space_units(tmp_path):
    lps = np.diag([-1, -1, 1]) @ AFFINE[:3] / 10
    header = {"space": "LPS", "space directions": lps[:, :3].T, "space origin": lps[:, 3], "space units": ["cm"] * 3}
    nrrd.write(str(tmp_path / "scan.nrrd"), DATA, header)
    assert np.allclose(load_scan(tmp_path / "scan.nrrd").grid.affine, AFFINE)


def test_sform_wins_a_conflict_with_a_warning(segment, tmp_path, out):
    image = nibabel.Nifti1Image(DATA, AFFINE)
    image.header.set_qform(nibabel.affines.from_matvec(np.eye(3), [20, 0, 0]) @ AFFINE, 1)
    nibabel.save(image, tmp_path / "scan.nii")
    segment(tmp_path / "scan.nii")
    assert_clot_is_in_place(out / "scan")
    assert "qform and sform disagree" in read_result(out / "scan")["warnings"][0]
    in_itk, mask = (SimpleITK.ReadImage(path) for path in (tmp_path / "scan.nii", out / "scan/mask.nii.gz"))
    assert mask.IsSameImageGeometryAs(in_itk)


def test_without_an_orientation_the_side_is_unknown(segment, tmp_path, out):
    image = nibabel.Nifti1Image(DATA, None)
    image.header.set_zooms((1.2, 1.2, 5))
    nibabel.save(image, tmp_path / "scan.nii")
    segment(tmp_path / "scan.nii")
    assert read_result(out / "scan")["lesions"][0]["side"] == "unknown"
    assert np.array_equal(nibabel.load(out / "scan/mask.nii.gz").affine, nibabel.load(tmp_path / "scan.nii").affine)


def test_the_mask_has_none_of_the_inputs_text_or_scaling(segment, tmp_path, out):
    image = scaled()
    image.header["descrip"] = "name and date"
    nibabel.save(image, tmp_path / "scan.nii")
    segment(tmp_path / "scan.nii", "--probabilities")
    mask, probability = (nibabel.load(out / "scan" / name) for name in ("mask.nii.gz", "probability.nii.gz"))
    assert mask.header["descrip"] == b"" and mask.get_data_dtype() == np.uint8
    assert np.unique(mask.get_fdata()).tolist() == [0, 3]
    assert probability.get_fdata()[mask.get_fdata() > 0].mean() > 0.8
