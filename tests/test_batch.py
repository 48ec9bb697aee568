"""Several scans in one run, and runs into a folder that is in use."""

import json
import shutil
import subprocess
import sys

import pydicom
import pytest

from brainbleed.inference.cohort import CohortEvaluator
from brainbleed.writers import case_files
from dicom_files import write_series
from helpers import ROOT, read_result, small_phantom, summary, torchrun, wait_for, write_nifti

NORMAL = small_phantom(())[0]


def test_a_bad_scan_does_not_stop_the_others(segment, tmp_path, out, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_nifti(tmp_path / "=1+1.nii")
    outcome = segment("missing.nii", "=1+1.nii")
    assert outcome.status == 1 and "missing.nii: no such file" in outcome.err
    done, refused = summary(out)
    assert (refused["status"], refused["hemorrhage"], refused["input"]) == ("refused", "", "missing.nii")
    assert (done["case"], done["hemorrhage"]) == ("'=1+1", "true")


@pytest.mark.parametrize("in_one_run", [True, False])
def test_one_case_never_overwrites_another(in_one_run, segment, tmp_path, out):
    scans = [write_nifti(tmp_path / "a/ct.nii"), write_nifti(tmp_path / "b/ct.nii.gz", NORMAL.hu)]
    for run in [scans] if in_one_run else [[scan] for scan in scans]:
        segment(*run)
    assert [read_result(out / case)["hemorrhage"] for case in ("ct", "ct_2")] == [True, False]


def test_the_input_folder_is_not_taken_for_an_output(segment, out):
    files = set(write_series(NORMAL, out / "scan").iterdir())
    segment(out / "scan")
    assert set((out / "scan").iterdir()) == files and (out / "scan_2/result.json").exists()


def test_a_failed_write_leaves_the_earlier_result_whole(segment, tmp_path, out, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    segment(write_nifti(tmp_path / "ct.nii"))
    before = sorted(out.rglob("*"))
    monkeypatch.setattr(case_files, "write_json", full_disk)
    assert "No space left" in segment(tmp_path / "ct.nii", "--probabilities").err
    assert sorted(out.rglob("*")) == before


def test_a_folder_of_volumes_is_a_batch(segment, tmp_path, out):
    for name in ("a.nii", "deeper/b.nii.gz"):
        write_nifti(tmp_path / "scans" / name)
    assert segment(tmp_path / "scans").status == 0
    assert sorted(path.name for path in out.iterdir()) == [".brainbleed", "a", "b", "lesions.csv", "summary.csv"]


def test_help_loads_no_heavy_library():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "brainbleed", "--help"], capture_output=True, text=True
    )
    assert "segment" in imports.stdout and not any(name in imports.stderr for name in ("torch", "monai", "numpy"))


def skipped(outcome):
    return [line.split(":")[0] for line in outcome.out.splitlines() if "skipped" in line]


def test_a_killed_cohort_goes_on_where_it_stopped(command, tmp_path, out):
    scans = [write_nifti(tmp_path / f"ct{n}.nii", small_phantom(seed=n)[0].hu) for n in range(5)]
    with subprocess.Popen([sys.executable, "-m", "brainbleed", "segment", *scans, "-o", out]) as process:
        wait_for((out / "ct0").exists)
        process.kill()
    finished = {folder.name: (folder / "mask.nii.gz").stat().st_mtime_ns for folder in sorted(out.glob("ct*"))}
    (out / ".brainbleed/staging-left/files").mkdir(parents=True)
    assert skipped(command("segment", *scans, "-o", out)) == list(finished)
    assert all((out / case / "mask.nii.gz").stat().st_mtime_ns == written for case, written in finished.items())
    assert [(row["case"], row["hemorrhage"]) for row in summary(out)] == [(f"ct{n}", "true") for n in range(5)]
    assert not list(out.glob(".brainbleed/staging-*"))


def test_only_what_is_up_to_date_is_skipped(segment, tmp_path, out):
    scans = [write_nifti(tmp_path / f"{name}.nii") for name in ("same", "changed", "damaged")]
    segment(*scans)
    write_nifti(scans[1], NORMAL.hu)
    (out / "damaged/mask.nii.gz").unlink()
    assert skipped(segment(*scans)) == ["same"]
    assert [row["hemorrhage"] for row in summary(out)] == ["true", "false", "true", "true"]
    assert skipped(segment(*scans, "--probabilities")) == []


def test_other_thresholds_beside_the_same_weights_are_another_model(command, tmp_path, out):
    weights = shutil.copy(ROOT / "models/model.pt", tmp_path)
    description = json.loads((ROOT / "models/model.json").read_text())
    scans = [write_nifti(tmp_path / name) for name in ("a.nii", "b.nii")]
    for outline, expected in ((0.4, []), (0.4, ["a", "b"]), (0.6, [])):
        description["thresholds"]["outline"] = outline
        (tmp_path / "model.json").write_text(json.dumps(description))
        assert skipped(command("segment", *scans, "--model", weights, "-o", out)) == expected


def test_dicom_objects_are_made_again_for_a_corrected_name(segment, tmp_path, out):
    scans = [write_series(NORMAL, tmp_path / name) for name in ("same", "renamed")]
    segment(*scans, "--dicom")
    for file in scans[1].iterdir():
        dataset = pydicom.dcmread(file)
        dataset.PatientName = "Corrected"
        dataset.save_as(file)
    assert skipped(segment(*scans, "--dicom")) == ["same"]
    assert pydicom.dcmread(out / "renamed/seg.dcm").PatientName == "Corrected"


def test_an_evaluator_can_run_twice(threshold_segmenter, tmp_path, out):
    evaluator = CohortEvaluator([{"image": write_nifti(tmp_path / "ct.nii")}], threshold_segmenter, out)
    for _ in range(2):
        evaluator.run()
        assert [row["case"] for row in evaluator.rows] == ["ct"]


@pytest.mark.parametrize("as_one_folder", [False, True])
def test_ranks_do_each_scan_once_and_share_no_folder(as_one_folder, tmp_path, out):
    scans = [write_nifti(tmp_path / f"scans/{n}/ct.nii", NORMAL.hu + n) for n in range(4)]
    (bad := tmp_path / "scans/bad.nii").write_text("no scan")
    finished = torchrun("-m", "brainbleed", "segment", "-o", out, *([bad.parent] if as_one_folder else [*scans, bad]))
    assert finished.returncode and "1 of 5 refused" in finished.stderr
    assert finished.stdout.count("Files: ") == 4
    assert sorted(row["input"] for row in summary(out)) == list(map(str, [*scans, bad]))
    assert len({read_result(out / row["case"])["series"]["sha256"] for row in summary(out)[:4]}) == 4
