"""DICOM as scanners and archives hand it over."""

import shutil
import subprocess
import zipfile

import numpy as np
import pytest
from pydicom import uid
from pydicom.fileset import FileSet

from brainbleed.imaging.scan import Scan
from brainbleed.readers import dicom_codecs, load_scan
from dicom_files import LOSSLESS_SYNTAXES, save, set_pixels, slice_datasets, write_enhanced, write_series
from helpers import assert_clot_is_in_place, needs_program, read_result, small_phantom

SCAN, NORMAL = small_phantom()[0], small_phantom(())[0]


def assert_is_the_phantom(path):
    scan = load_scan(path)
    assert np.array_equal(scan.hu, SCAN.hu) and np.allclose(scan.grid.origins, SCAN.grid.origins)
    assert scan.limitations == []


@pytest.mark.parametrize("syntax", LOSSLESS_SYNTAXES, ids=lambda syntax: syntax.keyword)
def test_transfer_syntaxes(syntax, tmp_path):
    assert_is_the_phantom(write_series(SCAN, tmp_path, syntax, RescaleIntercept=0))


@needs_program("dcmcjpeg")
@pytest.mark.parametrize(
    ("option", "tolerance"), [(["+el"], 0), (["+ee", "+q", "100"], 5)], ids=["lossless", "lossy 12-bit"]
)
def test_jpeg_from_another_encoder(option, tolerance, tmp_path):
    for path in save(slice_datasets(SCAN), tmp_path):
        subprocess.run(["dcmcjpeg", *option, path, path], check=True)
    assert np.abs(load_scan(tmp_path).hu - SCAN.hu).mean() <= tolerance


def test_a_missing_decoder_is_named(assert_refused, tmp_path, monkeypatch):
    monkeypatch.setattr(dicom_codecs, "find_spec", lambda _: None)
    assert_refused(write_series(SCAN, tmp_path / "scan", uid.JPEG2000Lossless), "pip install imagecodecs")


def test_each_slice_has_its_own_rescale_and_instance_numbers_do_not_matter(tmp_path):
    slices = slice_datasets(SCAN)
    for index, dataset in enumerate(slices):
        dataset.RescaleSlope, dataset.RescaleIntercept, dataset.InstanceNumber = 0.5, -index, 100 - index
        set_pixels(dataset, (SCAN.hu[index] + index) * 2)
    save(slices, tmp_path)
    assert_is_the_phantom(tmp_path)


def test_enhanced_multi_frame(tmp_path):
    assert_is_the_phantom(write_enhanced(SCAN, tmp_path))


def test_files_without_a_preamble(tmp_path):
    for index, dataset in enumerate(slice_datasets(SCAN)):
        del dataset.file_meta
        dataset.save_as(tmp_path / f"{index}.ima", implicit_vr=True)
    assert_is_the_phantom(tmp_path)


def test_tree_and_zip_with_duplicates_and_strays(tmp_path):
    folder = write_series(SCAN, tmp_path / "export" / "a" / "b").parent
    shutil.copytree(folder / "b", folder / "copy")
    (folder / "README.TXT").write_text("Burned on a disc")
    (folder / "._1.dcm").write_bytes(b"\x00\x05\x16\x07" * 64)
    assert_is_the_phantom(tmp_path / "export")
    assert_is_the_phantom(shutil.make_archive(tmp_path / "export", "zip", tmp_path / "export"))


def test_dicomdir(tmp_path):
    file_set = FileSet()
    for dataset in slice_datasets(SCAN):
        file_set.add(dataset)
    file_set.write(tmp_path)
    assert_is_the_phantom(tmp_path / "DICOMDIR")


def test_a_zip_writes_nothing_anywhere(segment, tmp_path):
    (tmp_path / "in").mkdir()
    with zipfile.ZipFile(tmp_path / "in/scan.zip", "w") as archive:
        for path in save(slice_datasets(SCAN), tmp_path / "files"):
            archive.writestr(f"../escaped/{path.name}", path.read_bytes())
    assert segment(tmp_path / "in/scan.zip").status == 0
    assert not list(tmp_path.rglob("escaped"))


def test_one_slice_is_segmented_as_incomplete(segment, tmp_path, out):
    path = save(slice_datasets(SCAN)[15:16], tmp_path)[0]
    assert segment(path, "--report", "--dicom").status == 0
    result = read_result(out / path.name)
    assert result["hemorrhage"] and not result["complete"]


@pytest.fixture
def mixed_study(tmp_path):
    """The series to choose is the only one with the bleed."""
    folder = tmp_path / "study"
    body = np.where(NORMAL.hu > -500, 40, -1000).astype(np.int16)
    body[:, 120:130, 75:85] = 600
    write_series(NORMAL, folder, SeriesNumber=1, SeriesDescription="Contrast", SeriesInstanceUID="2.25.7")
    write_series(NORMAL, folder, SeriesNumber=2, ConvolutionKernel="H70h")
    write_series(Scan(body, SCAN.grid), folder, SeriesNumber=7)
    write_series(SCAN, folder, SeriesNumber=4, SeriesDescription="PRE CONTRAST 5MM")
    save(slice_datasets(NORMAL, SeriesNumber=5, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])[:1], folder)
    save(slice_datasets(NORMAL, SeriesNumber=6, ImageType=["DERIVED", "SECONDARY", "DOSE_INFO"])[:1], folder)
    return folder


def test_the_best_series_is_chosen_and_the_others_are_listed(mixed_study, segment, out):
    assert segment(mixed_study).status == 0
    assert_clot_is_in_place(out / "study")
    series = read_result(out / "study")["series"]
    reasons = {other["number"]: other["reason"] for other in series["others"]}
    assert series["number"] == 4 and set(reasons) == {1, 2, 5, 6, 7}
    assert (reasons[1], reasons[2], reasons[5]) == (
        "with contrast",
        "a bone kernel or a dual-energy image",
        "a localizer",
    )
    assert "no head" in reasons[7]


def test_series_option_overrides_the_choice(mixed_study, segment, assert_refused, out):
    assert_refused(mixed_study, "no series 9.9; it has", "--series", "9.9")
    segment(mixed_study, "--series", "2.25.7")
    result = read_result(out / "study")
    assert (result["series"]["uid"], result["finding"]) == ("2.25.7", "None found in the slices given")


@pytest.mark.parametrize(
    ("attributes", "has_contrast"),
    [
        ({"ContrastBolusAgent": "Omnipaque 300"}, True),
        ({"ContrastBolusAgent": "NONE"}, False),
        *(
            ({"SeriesDescription": text}, True)
            for text in ("POST CONTRAST", "Head C+", "CTA_head", "Schaedel KM", "HEAD WITH", "con contrasto")
        ),
        *(
            ({"SeriesDescription": text}, False)
            for text in (
                "Non-contrast",
                "HEAD WO CONTRAST",
                "pre_contrast",
                "Face",
                "senza contrasto",
                "HEAD WITHOUT",
                "Head W/O",
                "Head with bone",
                "HEAD W AND WO CONTRAST",
            )
        ),
    ],
)
def test_contrast_is_marked(attributes, has_contrast, tmp_path):
    assert ("contrast" in " ".join(load_scan(write_series(NORMAL, tmp_path, **attributes)).limitations)) == has_contrast


def test_images_that_differ_at_one_position_and_cannot_be_told_apart(tmp_path):
    write_series(SCAN, tmp_path, SeriesInstanceUID="2.25.7")
    scan = load_scan(write_series(Scan(NORMAL.hu + 9, NORMAL.grid), tmp_path, SeriesInstanceUID="2.25.7"))
    assert "more than once" in scan.limitations[-1]
