"""What version 0.3.0 itself stored still opens. That version is taken from the git history."""

import io
import subprocess
import sys
import tarfile

import nibabel
import numpy as np
import pytest
import torch

import brainbleed
from brainbleed.weights import load_model
from dicom_files import write_series
from helpers import ROOT, read_result, run_here, small_phantom, summary, wait_for, write_nifti, write_pairs

RELEASE = "898aef7"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """A copy in which ``python -m brainbleed`` is that version."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("the git history is not here")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def run_release(release, *arguments):
    return subprocess.run([sys.executable, "-m", "brainbleed", *arguments], cwd=release, capture_output=True)


def test_its_output_folder_and_its_masks(release, command, tmp_path, out):
    for number in (1, 2):
        write_series(small_phantom(seed=number)[0], tmp_path / f"export/p{number}", StudyInstanceUID=f"2.25.{number}")
    run_release(release, "segment", tmp_path / "export", tmp_path / "missing.nii", "-o", out, "--dicom")
    assert read_result(out / "export_study1")["brainbleed_version"] == "0.3.0"
    before = np.asarray(nibabel.load(out / "export_study1/mask.nii.gz").dataobj)
    command("segment", write_nifti(tmp_path / "new.nii"), "-o", out)
    assert [row["case"] or row["status"] for row in summary(out)] == [
        "export_study1",
        "export_study2",
        "new",
        "refused",
    ]
    assert command("compare", out / "export_study1", out / "new").status == 0

    command("segment", tmp_path / "export", "-o", out, "--model", release / "models/model.pt")
    assert len(summary(out)) == 4 and read_result(out / "export_study1")["brainbleed_version"] == brainbleed.__version__
    assert np.array_equal(nibabel.load(out / "export_study1/mask.nii.gz").dataobj, before)


def test_its_prepared_data_and_its_unfinished_run(release, tmp_path, out, caplog):
    run_release(release, "prepare", write_pairs(tmp_path / "source", 4), "-o", tmp_path / "data", "--folds", "2")
    settings = {"dataset_dir": tmp_path / "data", "output_dir": out, "init_weights": "default"}
    settings |= {"epochs": 6, "steps_per_epoch": 6, "batch_size": 2, "crop_size": 64, "learning_rate": 0.001}
    options = [text for name, value in settings.items() for text in (f"--{name}", str(value))]
    command = [sys.executable, "-m", "monai.bundle", "run", "--config_file", "configs/train.json", *options]
    with subprocess.Popen(command, cwd=release, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: (out / "checkpoint.pt").exists() and torch.load(out / "checkpoint.pt")["epoch"] > 0)
        process.kill()
    assert load_model(out / "model.pt").description["format_version"] == 2
    settings["init_weights"] = "compact"  # Which is that version's default.
    with pytest.raises(brainbleed.InputError, match="other data or settings"):
        run_here("train.json", **settings | {"seed": 1})
    with caplog.at_level("INFO", "brainbleed"):
        run_here("train.json", **settings)
    assert "Resuming after epoch" in caplog.text and "Epoch 1/6" not in caplog.text and "Epoch 6/6" in caplog.text
    assert brainbleed.segment(tmp_path / "data/images/case0.nii.gz", model=out / "model_last.pt").hemorrhage
