"""Whatever a folder holds, each study gets a result or a named refusal."""

import shutil
import tarfile
import zipfile

import numpy as np
import pytest
from pydicom import uid
from scipy.spatial.transform import Rotation

import brainbleed
from brainbleed.imaging.scan import Scan
from brainbleed.readers import find_studies
from dicom_files import LOSSLESS_SYNTAXES, save, slice_datasets, write_series
from helpers import (
    assert_clot_is_in_place,
    clot_phantom,
    read_result,
    run_here,
    small_phantom,
    stack_grid,
    summary,
    write_nifti,
)

BLEED, NORMAL = small_phantom()[0], small_phantom(())[0]


def zipped(folder, target):
    shutil.make_archive(target.with_suffix(""), "zip", folder)
    shutil.rmtree(folder)
    return target


@pytest.fixture
def mixed(tmp_path):
    folder = tmp_path / "export"
    write_series(NORMAL, folder / "normal/series2", StudyInstanceUID="2.25.1")
    zipped(write_series(BLEED, tmp_path / "files", StudyInstanceUID="2.25.2"), folder / "packed.zip")
    write_nifti(folder / "normal/converted.nii.gz")
    zipped(write_nifti(tmp_path / "files/inner.nii.gz").parent, folder / "volumes.zip")
    with tarfile.open(folder / "old.tar.gz", "w:gz") as archive:
        archive.add(folder / "packed.zip", "packed.zip")
    (folder / "head.mha").write_text("ObjectType = Image")
    (folder / "notes.txt").write_text("no scan")
    return folder


def test_the_three_interfaces_account_for_everything_in_a_mixed_folder(mixed, command, tmp_path):
    assert "2 of 6 refused" in command("segment", mixed, "-o", tmp_path / "command").err
    with pytest.raises(brainbleed.InputError, match="2 of 6 refused"):
        run_here("inference.json", dataset_dir=mixed, output_dir=tmp_path / "bundle")
    rows = brainbleed.segment_all(mixed, tmp_path / "python")
    assert summary(tmp_path / "command") == summary(tmp_path / "bundle") == summary(tmp_path / "python")
    assert {row["source"]: row.get("hemorrhage") for row in rows} == {
        str(mixed / "normal/series2"): False,
        str(mixed / "packed.zip"): True,
        str(mixed / "normal/converted.nii.gz"): True,
        str(mixed / "volumes.zip/inner.nii.gz"): True,
        str(mixed / "old.tar.gz"): None,
        str(mixed / "head.mha"): None,
    }
    with pytest.raises(brainbleed.InputError, match=r"holds 6 studies.*head\.mha"):
        brainbleed.segment(mixed)


@pytest.mark.parametrize(
    "other",
    [{"PatientID": "other"}, {"PatientName": "Other^Head"}, {"StudyDate": "20250101"}, {"StudyInstanceUID": None}],
)
def test_two_patients_are_never_one(other, segment, tmp_path, out):
    shared = {"SeriesInstanceUID": "2.25.7"} | {key: None for key, value in other.items() if value is None}
    write_series(NORMAL, tmp_path / "export/a", **shared)
    write_series(BLEED, tmp_path / "export/b", **shared | other)
    assert segment(tmp_path / "export").status == 0
    assert [(row["case"], row["hemorrhage"]) for row in summary(out)] == [("a", "false"), ("b", "true")]


def test_what_cannot_be_read_is_named_beside_what_can(segment, tmp_path, out):
    folder = write_series(NORMAL, tmp_path / "export/good").parent
    (path,) = save(slice_datasets(BLEED, StudyInstanceUID="2.25.2")[:1], folder / "cut")
    path.write_bytes(path.read_bytes()[:150])
    save(slice_datasets(BLEED, StudyInstanceUID="2.25.3", ImageType=["ORIGINAL", "LOCALIZER"])[:1], folder / "scout")
    (folder / "link.nii").symlink_to(tmp_path / "gone.nii")
    (folder / "broken.zip").write_bytes(b"PK\x03\x04 and no more")
    with zipfile.ZipFile(folder / "nested.zip", "w") as archive:
        archive.writestr("inner.zip", b"PK\x05\x06")
    errors = segment(folder).err
    assert "5 of 6 refused" in errors
    assert all(name in errors for name in (path.name, "scout", "link.nii", "broken.zip", "nested.zip/inner.zip"))


@pytest.mark.parametrize("is_flat", [False, True])
def test_names_lead_to_the_source_and_stay_as_an_export_grows(is_flat, segment, tmp_path, out):
    def add(number):
        attributes = {"StudyInstanceUID": f"2.25.{number}", "StudyDate": f"2024010{9 - number}"}
        folder = tmp_path / "export" / ("" if is_flat else f"patient{number}/ct")
        return set(save(slice_datasets(Scan(NORMAL.hu + number, NORMAL.grid), **attributes), folder))

    files, names = [add(1), add(2)], []
    for _ in range(2):
        segment(tmp_path / "export")
        names.append({read_result(out / row["case"])["series"]["sha256"]: row["case"] for row in summary(out)})
        for row in summary(out):
            assert row["source"] == read_result(out / row["case"])["source"]
            assert sum(any(file.is_relative_to(row["source"]) for file in own) for own in files) == 1
        files.append(add(len(files) + 1))
    assert names[0].items() < names[1].items() and len(names[1]) == 3
    assert is_flat or sorted(names[1].values()) == ["patient1", "patient2", "patient3"]


def test_a_dicom_folder_keeps_its_name_beside_a_volume(tmp_path):
    write_nifti(write_series(NORMAL, tmp_path / "scan") / "converted.nii")
    assert [study.case for study in find_studies(tmp_path / "scan")] == ["scan", "converted"]


def test_volumes_with_one_name_are_called_after_their_folders(tmp_path):
    for name in ("p1/ct.nii", "p2/day1/ct.nii.gz", "p2/other.nii"):
        write_nifti(tmp_path / name)
    assert [study.case for study in find_studies(tmp_path)] == ["p1_ct", "p2_day1_ct", "other"]


@pytest.mark.parametrize("output", ["results", "."])
def test_our_own_outputs_among_the_inputs_are_no_scans(output, segment, command, tmp_path):
    folder = write_nifti(tmp_path / "scans/a.nii").parent
    write_series(BLEED, folder / "b")
    runs = []
    for _ in range(2):
        assert command("segment", folder, "-o", folder / output, "--probabilities").status == 0
        runs.append(summary(folder / output))
    assert runs[0] == runs[1] and len(runs[0]) == 2


def test_a_result_that_is_copied_beside_a_scan_does_not_hide_it(segment, tmp_path, out):
    segment(scan := write_series(BLEED, tmp_path / "export/scan"), "--dicom")
    before = read_result(out / "scan")["series"]
    shutil.copytree(out / "scan", scan, dirs_exist_ok=True)
    (study,) = find_studies(tmp_path / "export")
    assert study.load().series["others"] == before["others"] == []


@pytest.mark.parametrize("seed", range(12))
def test_however_a_head_is_stored_the_finding_is_the_same(seed, segment, tmp_path, out):
    """Any order, turn within the plane, padding, split into series, and mix of folders, zips and encodings."""
    rng = np.random.default_rng(seed)
    turn = Rotation.from_euler("z", 90 * rng.integers(4), degrees=True).as_matrix() @ np.diag(rng.choice([-1.0, 1], 3))
    grid = stack_grid(
        np.arange(-75 - 5 * rng.integers(6), 76 + 5 * rng.integers(6), 5.0), rng.uniform(-15, 15), rotation=turn
    )
    scan, pad = clot_phantom(grid), int(rng.integers(30))
    grid = type(grid)(
        (grid.shape[0], grid.shape[1] + 2 * pad, grid.shape[2] + 2 * pad),
        grid.origins - pad * (grid.row_step + grid.column_step),
        grid.row_step,
        grid.column_step,
    )
    hu = np.pad(scan.hu, ((0, 0), (pad, pad), (pad, pad)), constant_values=rng.choice([-1024, -3024, 0]))
    slices = slice_datasets(Scan(hu, grid), RescaleIntercept=0)
    for part in np.split(np.arange(len(slices)), np.sort(rng.integers(1, len(slices), rng.integers(4)))):
        series = uid.generate_uid()
        for index in part:
            slices[index].SeriesInstanceUID = series
    for dataset, number in zip(slices, rng.permutation(len(slices)), strict=True):
        dataset.InstanceNumber = int(number)
    for number, part in enumerate(np.array_split(rng.permutation(len(slices)), 3)):
        folder = tmp_path / f"scan/{number}"
        save([slices[index] for index in part], folder, LOSSLESS_SYNTAXES[rng.integers(len(LOSSLESS_SYNTAXES))])
        if rng.random() < 0.5:
            zipped(folder, folder.with_suffix(".zip"))
    assert segment(tmp_path / "scan").status == 0
    assert_clot_is_in_place(out / "scan")
    result = read_result(out / "scan")
    assert result["warnings"] == [] and result["series"]["slices"] == len(slices)
