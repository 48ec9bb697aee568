"""An output folder only grows."""

import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest

from brainbleed.imaging.scan import Scan
from brainbleed.results.case_record import MANIFEST
from brainbleed.writers import case_files
from dicom_files import write_series
from helpers import read_result, small_phantom, summary, write_nifti

BLEED, NORMAL = small_phantom()[0], small_phantom(())[0]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def edit_mask(folder):
    image = nibabel.load(folder / "mask.nii.gz")
    mask = np.asarray(image.dataobj).copy()
    mask[5, 5, 5] = 2
    nibabel.save(nibabel.Nifti1Image(mask, image.affine), folder / "mask.nii.gz")
    return (folder / "mask.nii.gz").read_bytes()


@pytest.fixture
def other_model(threshold_segmenter, monkeypatch):
    """Makes the next runs those of another model, whose masks are smaller."""

    def switch():
        monkeypatch.setattr(threshold_segmenter, "identity", threshold_segmenter.identity | {"sha256": "other"})
        monkeypatch.setattr(threshold_segmenter.network, "threshold_hu", 60)

    return switch


def test_two_processes_lose_nothing(tmp_path, out):
    batches = [
        [write_nifti(tmp_path / f"{batch}/ct{n}.nii", NORMAL.hu[::, ::-1] + 6 * batch + n) for n in range(6)]
        for batch in range(2)
    ]
    processes = [
        subprocess.Popen([sys.executable, "-m", "brainbleed", "segment", *scans, "-o", out]) for scans in batches
    ]
    assert [process.wait() for process in processes] == [0, 0]
    rows = summary(out)
    assert sorted(row["source"] for row in rows) == sorted(str(scan) for scans in batches for scan in scans)
    assert all(read_result(out / row["case"])["source"] == row["source"] for row in rows)
    assert len({read_result(out / row["case"])["series"]["sha256"] for row in rows}) == 12


def test_a_run_that_comes_between_anothers_choice_and_its_write(segment, tmp_path, out, monkeypatch):
    scans, write = (
        [write_nifti(tmp_path / "a/ct.nii"), write_nifti(tmp_path / "b/ct.nii", NORMAL.hu)],
        case_files.write_json,
    )

    def interrupted(*arguments):
        monkeypatch.setattr(case_files, "write_json", write)
        segment(scans[1])
        write(*arguments)

    monkeypatch.setattr(case_files, "write_json", interrupted)
    segment(scans[0])
    assert [(row["source"], row["hemorrhage"]) for row in summary(out)] == [
        (str(scans[1]), "false"),
        (str(scans[0]), "true"),
    ]


def test_the_summary_has_every_batch_and_a_refusal_until_it_is_mended(segment, tmp_path, out):
    (bad := tmp_path / "bad.nii").write_text("no scan")
    segment(write_nifti(tmp_path / "a.nii"), bad)
    segment(write_nifti(tmp_path / "b.nii"))
    segment(tmp_path / "mistyped.nii")
    assert [(row["case"], row["status"]) for row in summary(out)] == [("a", "done"), ("b", "done"), ("", "refused")]
    segment(write_nifti(bad))
    assert [(row["case"], row["status"]) for row in summary(out)] == [(case, "done") for case in ("a", "b", "bad")]


def test_a_summary_that_a_person_changed_is_kept(segment, tmp_path, out):
    segment(write_nifti(tmp_path / "a.nii"))
    (out / "summary.csv").write_text("case;my notes\na;checked")
    assert str(out / "kept/summary.csv") in segment(write_nifti(tmp_path / "b.nii")).out
    assert (out / "kept/summary.csv").read_text() == "case;my notes\na;checked" and len(summary(out)) == 2


def test_an_edited_mask_stays(segment, other_model, tmp_path, out):
    segment(scan := write_series(BLEED, tmp_path / "ct"))
    edited = edit_mask(out / "ct")
    for options in ([], ["--report", "--dicom"]):
        assert segment(scan, *options).status == 0
        assert (out / "ct/mask.nii.gz").read_bytes() == edited and len(summary(out)) == 1
    before = contents(out / "ct")
    other_model()
    for _ in range(2):
        segment(scan)
        assert contents(out / "ct") == before and [row["case"] for row in summary(out)] == ["ct", "ct_2"]


def test_files_that_are_still_true_stay_and_the_others_are_made_again(segment, other_model, tmp_path, out):
    segment(scan := write_series(BLEED, tmp_path / "ct"), "--report", "--dicom", "--probabilities")
    (out / "ct/notes.txt").write_text("mine")
    before = contents(out / "ct")
    segment(scan)
    assert contents(out / "ct") == before
    other_model()
    segment(scan)
    after = contents(out / "ct")
    assert {name for name in before if after[name] == before[name]} == {"notes.txt", "image.nii.gz"}
    assert read_result(out / "ct")["finding"].encode() in after["sr.dcm"]


def test_a_scan_that_has_moved_keeps_its_folder(segment, tmp_path, out):
    segment(write_nifti(tmp_path / "old/ct.nii"))
    edited = edit_mask(out / "ct")
    segment(moved := (tmp_path / "old").rename(tmp_path / "new") / "ct.nii")
    assert [row["source"] for row in summary(out)] == [str(moved)] and (out / "ct/mask.nii.gz").read_bytes() == edited


@pytest.mark.parametrize("moves", range(4))
def test_an_update_that_is_killed_is_finished_by_the_next_run(moves, segment, other_model, tmp_path, out, monkeypatch):
    segment(scan := write_nifti(tmp_path / "ct.nii"), "--probabilities")
    other_model()
    replace, done = Path.replace, []

    def killed(self, target):
        if self.parent.parent.name == "ready" and (done.append(self) or len(done) > moves):
            raise KeyboardInterrupt
        return replace(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", killed)
        assert segment(scan).status == 130
    segment(write_nifti(tmp_path / "other.nii"))
    assert contents(out / "ct")["mask.nii.gz"] == contents(out / "other")["mask.nii.gz"]
    assert read_result(out / "ct")["model"]["sha256"] == "other" and not (out / "ct/kept").exists()


@pytest.fixture
def from_0_3(segment, tmp_path, out):
    """What version 0.3.0 made of an export of two studies, a volume and a bad file."""
    for number in (1, 2):
        write_series(
            Scan(BLEED.hu + number, BLEED.grid), tmp_path / f"export/p{number}", StudyInstanceUID=f"2.25.{number}"
        )
    segment(tmp_path / "export", write_nifti(tmp_path / "ct.nii"), "--report")
    shutil.rmtree(out / ".brainbleed")
    for old, new in (("p1", "export_study1"), ("p2", "export_study2"), ("ct", "ct")):
        folder = (out / old).rename(out / new)
        (folder / MANIFEST).unlink()
        result = {key: value for key, value in read_result(folder).items() if key not in ("source", "doubtful")}
        (folder / "result.json").write_text(json.dumps(result | {"brainbleed_version": "0.3.0"}))
    with (out / "summary.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [
                ["case", "input", "status", "error"],
                ["export_study1", "export (study 1)", "done", ""],
                ["", "bad.nii", "refused", "bad.nii: damaged"],
            ]
        )
    return tmp_path / "export"


def test_a_folder_from_0_3_is_taken_over_whole(from_0_3, segment, tmp_path, out):
    (out / ".partial-0").mkdir()
    (out / "ct").rename(out / ".partial-0/ct.old")
    segment(write_nifti(tmp_path / "new.nii", NORMAL.hu))
    rows = summary(out)
    assert [row["case"] or row["error"] for row in rows] == [
        "ct",
        "export_study1",
        "export_study2",
        "new",
        "bad.nii: damaged",
    ]
    assert rows[1]["input"] == "export (study 1)" and rows[1]["hemorrhage"] == "true"


def test_a_result_from_0_3_is_renewed_in_place_unless_its_mask_was_edited(from_0_3, segment, out):
    (out / "export_study1/report.html").write_text("changed")
    edit_mask(out / "export_study2")
    before = contents(out / "export_study2")
    segment(from_0_3)
    assert read_result(out / "export_study1")["source"] == str(from_0_3 / "p1")
    assert (out / "export_study1/kept/report.html").read_text() == "changed"
    assert contents(out / "export_study2") == before and (out / "p2").exists() and not (out / "p1").exists()


def test_a_name_that_the_terminal_cannot_show(segment, tmp_path, out, monkeypatch):
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert segment(write_series(BLEED, tmp_path / "头部"), write_nifti(tmp_path / "b.nii")).status == 0
    assert rb"\u5934\u90e8: Hemorrhage found" in terminal.buffer.getvalue()
    assert (summary(out)[1]["case"], summary(out)[1]["hemorrhage"]) == ("头部", "true")
