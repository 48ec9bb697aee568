"""The choice of thresholds, the calibration, and the scripts that cross-validate."""

import csv
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit, logit

from brainbleed.evaluation.scores import Truth
from brainbleed.evaluation.thresholds import CONFIDENCES, OUTLINES, choose_thresholds, rows_at, sweep
from brainbleed.inference.segmenter import load_segmenter
from brainbleed.prepare.datalist import load_cases
from brainbleed.prepare.dataset import prepare
from brainbleed.transforms import LoadScand
from brainbleed.transforms.lesions import calibrate
from brainbleed.transforms.sample import scan_of
from brainbleed.weights import load_model
from helpers import ROOT, write_pairs

SHORT = ["--epochs", "1", "--steps_per_epoch", "2", "--batch_size", "2", "--crop_size", "64"]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Two folds, each of a scan with a bleed and one without."""
    folder = tmp_path_factory.mktemp("dataset")
    prepare(write_pairs(folder / "source", 4), folder / "prepared", label_map="1=intraparenchymal", folds=2)
    return folder / "prepared"


def swept_rows(cores, has_blood, best_outline=0.35):
    return [
        {"outline": outline, "confidence": confidence, "probability": core, "true_ml": float(blood)}
        | {"dice": 1 - abs(outline - best_outline) if blood else np.nan}
        for core, blood in zip(cores, has_blood, strict=True)
        for outline in OUTLINES
        for confidence in CONFIDENCES.tolist()
    ]


@pytest.mark.parametrize("slope", [None, 0.5, 2])
def test_the_probability_is_a_half_at_the_threshold(slope):
    low, middle, high = (calibrate(core, 0.8, slope) for core in (0.79, 0.8, 1))
    assert low < middle == pytest.approx(0.5) and middle < high <= 1


def test_thresholds_are_recovered_from_scans_that_follow_them():
    rng = np.random.default_rng(0)
    log_odds = logit(0.8) + rng.uniform(-3, 3, 1000)
    has_blood = rng.random(1000) < expit(1.5 * (log_odds - logit(0.8)))
    chosen = choose_thresholds(swept_rows(expit(log_odds), has_blood))
    assert chosen == {
        "outline": 0.35,
        "confidence": pytest.approx(0.8, abs=0.03),
        "slope": pytest.approx(1.5, abs=0.2),
    }


def test_without_normal_scans_nothing_is_calibrated():
    shipped = load_model().description["thresholds"]["confidence"]
    chosen = choose_thresholds(swept_rows([0.6, 0.9], [1, 1]))
    assert chosen == {"outline": 0.35, "confidence": shipped, "slope": None}


def test_the_sweep_gives_what_the_pipeline_does(dataset):
    segmenter, thresholds = load_segmenter(), load_model().description["thresholds"]
    for case in load_cases(dataset, "validation", 0):
        chosen = [thresholds[name] for name in ("outline", "confidence", "slope")]
        (row,) = rows_at(list(sweep(segmenter, thresholds, case)), *chosen)
        sample = LoadScand()(case)
        result = segmenter(scan_of(sample["image"]))
        voxels = np.nonzero(result.mask)
        expected = Truth(sample).score(voxels, result.mask[voxels], result.probability)
        assert {key: row[key] for key in expected} == pytest.approx(expected, abs=1e-3, nan_ok=True)


def run_script(name, *arguments):
    finished = subprocess.run([sys.executable, ROOT / "scripts" / name, *arguments], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def test_one_command_scores_every_patient_once(dataset, out):
    printed = run_script("cross_validate.py", dataset, out, *SHORT, "--init_weights", "default", "--learning_rate", "0")
    rows = list(csv.DictReader((out / "cases.csv").read_text().splitlines()))
    assert sorted(row["case"] for row in rows) == ["case0", "case1", "case2", "case3"]
    assert {row["fold"] for row in rows} == {"0", "1"} and "Called epidural" in printed

    longer = subprocess.run([sys.executable, ROOT / "scripts/cross_validate.py", dataset, out], capture_output=True)
    assert longer.returncode == 1 and b"other data or settings" in longer.stderr


def test_monais_networks_are_compared(dataset, out):
    assert "| dynunet |" in run_script("compare.py", dataset, out, "--rows", "dynunet", *SHORT)
