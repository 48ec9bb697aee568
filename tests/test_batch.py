"""Several scans in one run, and runs into a folder that is in use."""

import csv
import subprocess
import sys

import pytest

from brainbleed.readers import list_scans
from brainbleed.writers import case_folder
from dicom_files import write_series
from helpers import read_result, small_phantom, write_nifti

NORMAL = small_phantom(())[0]


def test_a_bad_scan_does_not_stop_the_others(segment, tmp_path, out, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_nifti(tmp_path / "=1+1.nii")
    outcome = segment("missing.nii", "=1+1.nii")
    assert outcome.status == 1 and "missing.nii: no such file" in outcome.err
    refused, done = csv.DictReader((out / "summary.csv").read_text().splitlines())
    assert (refused["status"], refused["hemorrhage"], refused["input"]) == ("refused", "", "missing.nii")
    assert (done["case"], done["hemorrhage"]) == ("'=1+1", "true")


@pytest.mark.parametrize("in_one_run", [True, False])
def test_one_case_never_overwrites_another(in_one_run, segment, tmp_path, out):
    scans = [write_nifti(tmp_path / "a/ct.nii"), write_nifti(tmp_path / "b/ct.nii.gz", NORMAL.hu)]
    for run in [scans] if in_one_run else [[scan] for scan in scans]:
        segment(*run)
    assert [read_result(out / case)["hemorrhage"] for case in ("ct", "ct_2")] == [True, False]


def test_a_second_run_replaces_our_files_and_keeps_the_users(segment, tmp_path, out):
    segment(write_nifti(tmp_path / "ct.nii"), "--probabilities")
    (out / "ct/notes.txt").write_text("mine")
    segment(tmp_path / "ct.nii")
    assert sorted(path.name for path in out.rglob("*")) == ["ct", "mask.nii.gz", "notes.txt", "result.json"]


def test_the_input_folder_is_not_taken_for_an_output(segment, out):
    files = set(write_series(NORMAL, out / "scan").iterdir())
    segment(out / "scan")
    assert set((out / "scan").iterdir()) == files and (out / "scan_2/result.json").exists()


def test_a_failed_write_leaves_the_earlier_result_whole(segment, tmp_path, out, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    segment(write_nifti(tmp_path / "ct.nii"))
    before = sorted(out.rglob("*"))
    monkeypatch.setattr(case_folder, "write_json", full_disk)
    assert "No space left" in segment(tmp_path / "ct.nii", "--probabilities").err
    assert sorted(out.rglob("*")) == before


def test_a_folder_of_volumes_is_a_batch(segment, tmp_path, out):
    for name in ("a.nii", "deeper/b.nii.gz"):
        write_nifti(tmp_path / "scans" / name)
    assert segment(tmp_path / "scans").status == 0
    assert sorted(path.name for path in out.iterdir()) == ["a", "b", "summary.csv"]


def test_a_data_folder_is_its_entries_unless_it_is_a_series(tmp_path):
    scans = [write_nifti(tmp_path / "a.nii"), write_series(NORMAL, tmp_path / "b")]
    (tmp_path / "notes.txt").write_text("stray")
    assert list_scans(tmp_path) == [str(scan) for scan in scans]
    assert list_scans(tmp_path / "b") == [str(tmp_path / "b")]


def test_help_loads_no_heavy_library():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "brainbleed", "--help"], capture_output=True, text=True
    )
    assert "segment" in imports.stdout and not any(name in imports.stderr for name in ("torch", "monai", "numpy"))
