"""From an export to a table: the page of the docs, and validating and training on one's own labels."""

import json
import re
import shlex

import numpy as np
import pytest
import torch

import brainbleed
from brainbleed.evaluation.figures import intervals
from brainbleed.labels import INTRAPARENCHYMAL
from brainbleed.prepare.datalist import load_cases
from brainbleed.results.case_record import CaseRecord
from brainbleed.results.decisions import Decision
from brainbleed.results.revisions import RevisableFolder
from brainbleed.review import server
from brainbleed.weights import load_model
from dicom_files import write_series
from helpers import (
    ROOT,
    assert_nothing_is_cut,
    browser_page,
    needs_program,
    small_phantom,
    summary,
    write_nifti,
    write_pairs,
)

SHORT = ["--epochs", "1", "--steps_per_epoch", "1", "--batch_size", "2", "--crop_size", "64"]


def write_truths(folder):
    """Two clots and two normal heads. One of each has the wrong label."""
    for name, seed, has_clot, is_labeled in (("a1", 0, 1, 1), ("b2", 1, 0, 0), ("c3", 2, 0, 1), ("d4", 3, 1, 0)):
        write_nifti(folder / f"{name}.nii", small_phantom((INTRAPARENCHYMAL,) * has_clot, seed)[0].hu)
        write_nifti(folder / f"{name}-truth.nii", small_phantom()[1] * np.uint8(is_labeled))
    return folder


def test_the_commands_of_the_walk_through(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(("p1/admission", "p1/day1", "p2")):
        visit = {"PatientID": name[:2], "StudyInstanceUID": f"2.25.{number + 1}", "StudyDate": f"2024050{number + 1}"}
        write_series(small_phantom(seed=number)[0], tmp_path / "export" / name, **visit)
    write_nifti(tmp_path / "corrected.nii.gz", small_phantom()[1])
    write_truths(tmp_path / "labeled")

    def accept_one(self):
        self.desk.output.decide(CaseRecord.read(tmp_path / "results/p1_day1"), Decision("accept", "Accepted."))

    monkeypatch.setattr(server.ReviewServer, "serve_forever", accept_one)
    lines = re.findall(r"^    brainbleed (.*)$", (ROOT / "docs/study.md").read_text(), re.M)
    outcomes = {line: command(*shlex.split(line), *SHORT * line.startswith("train")) for line in lines}
    assert {line: outcome.err for line, outcome in outcomes.items() if outcome.status} == {}
    assert {line.split()[0] for line in lines} == {"segment", "review", "measure", "compare", "evaluate", "train"}
    assert [row["edited"] for row in summary(tmp_path / "results")] == ["false", "false", "true"]
    assert [row["scans"] for row in summary(tmp_path / "results", "follow_up.csv")] == ["2", "1"]
    told = next(outcome.out for line, outcome in outcomes.items() if line.startswith("train"))
    assert "2 of the 3 results" in told and "Before: mean Dice" in told and "After:  mean Dice" in told
    assert load_model(tmp_path / "mine/model.pt").knows_anatomy

    documented = (ROOT / "docs/outputs.md").read_text() + (ROOT / "docs/study.md").read_text()
    for table in ("summary.csv", "lesions.csv", "follow_up.csv"):
        columns = summary(tmp_path / "results", table)[0]
        assert [
            name
            for name in columns
            if f"`{name}`" not in documented and f"`{name.removesuffix('_ml')}`" not in documented
        ] == []


@needs_program("chromium")
def test_every_labeled_scan_is_scored_and_shown(command, tmp_path, out):
    assert command("evaluate", write_truths(tmp_path / "scans"), "--label-map", "brainbleed", "-o", out).status == 0
    metrics = json.loads((out / "metrics.json").read_text())
    assert metrics["counts"] == {"found": 1, "missed": 1, "false_alarms": 1, "rightly_normal": 1}
    assert metrics["intervals"]["sensitivity"] == pytest.approx([0.0126, 0.9874], abs=1e-4)
    for width in (1280, 390):
        with browser_page(width) as page:
            page.goto((out / "evaluation.html").as_uri())
            assert sorted(page.locator(".worst b").all_inner_texts()[:2]) == ["c3", "d4"]
            assert page.locator("svg").count() == 2 and page.locator("circle").count() == 2
            assert_nothing_is_cut(page)


def test_a_scan_without_its_truth_is_named(command, tmp_path, out):
    (write_truths(tmp_path / "scans") / "b2-truth.nii").unlink()
    assert "b2.nii: it has no label" in command("evaluate", tmp_path / "scans", "-o", out).err and not out.exists()


def test_no_false_alarm_in_a_few_scans_is_no_certainty():
    row = {"true_ml": 0, "predicted_ml": 0, "probability": 0.1, "true_subtype": ""}
    assert intervals([row] * 10)["specificity"] == pytest.approx((0.025**0.1, 1))


def test_only_reviewed_results_are_prepared(segment, command, tmp_path, out):
    segment(write_pairs(tmp_path / "source", 3) / "images")
    assert "none of its 3 results is accepted" in command("prepare", out, "-o", tmp_path / "data").err
    for case, kind in (("case0", "accept"), ("case1", "note")):
        RevisableFolder(out, set()).decide(CaseRecord.read(out / case), Decision(kind, "Seen."))
    assert command("prepare", out, "-o", tmp_path / "data").status == 0
    assert [case["patient"] for case in load_cases(tmp_path / "data", "all", -1)] == ["case0"]


def test_thresholds_are_chosen_on_enough_held_out_scans(command, tmp_path, out, monkeypatch):
    monkeypatch.setattr("brainbleed.evaluation.commands.MIN_SCANS_OF_EACH_KIND", 1)
    command("prepare", write_pairs(tmp_path / "source", 4), "-o", tmp_path / "data", "--folds", 2)
    outcome = command(
        "train", tmp_path / "data", "-o", out, "--init_weights", "compact", "--learning_rate", 1e-5, *SHORT
    )
    assert "After:  mean Dice" in outcome.out and load_model(out / "model.pt").description["thresholds"]["slope"] > 0
    assert "did you mean --epochs" in command("train", tmp_path / "data", "-o", out, "--epoch", 2).err


def test_fine_tuning_without_label_maps_keeps_the_anatomy(command, tmp_path, out):
    """The same steps without the teacher are the control."""
    command("prepare", write_pairs(tmp_path / "source", 2), "-o", tmp_path / "data")
    image = brainbleed.api._segmenter("default").preprocessing({"image": small_phantom()[0]})["image"].as_tensor()
    steps = [
        "--fold",
        -1,
        "--epochs",
        1,
        "--steps_per_epoch",
        20,
        "--batch_size",
        4,
        "--crop_size",
        96,
        "--settling_share",
        0,
    ]

    def regions(weights):
        with torch.no_grad():
            return load_model(weights).network()(image[:, 12:18, :160, :160].movedim(1, 0))[:, 6:16].argmax(1)

    agreement = {}
    for name, options in (("kept", []), ("control", ["--knows_anatomy", False])):
        command(
            "train",
            tmp_path / "data",
            "-o",
            out / name,
            "--init_weights",
            "default",
            "--learning_rate",
            0.003,
            *steps,
            *options,
        )
        agreement[name] = (regions(out / name / "model.pt") == regions("default")).float().mean()
    assert agreement["kept"] > max(0.9, agreement["control"])
