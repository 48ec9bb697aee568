"""No figure is called held out unless the model has never seen the patient."""

import csv
import json
import shutil

import numpy as np
import pytest

import brainbleed
from brainbleed import InputError
from brainbleed.evaluation.cross_validation import cross_validate
from brainbleed.prepare.datalist import load_cases
from brainbleed.prepare.dataset import prepare
from brainbleed.training.launch import Run
from brainbleed.weights import load_model
from helpers import run_here, small_phantom, write_nifti, write_pairs

SHORT = {"epochs": 1, "steps_per_epoch": 2, "batch_size": 2, "crop_size": 64}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    prepare(write_pairs(folder / "source", 4), folder / "prepared", folds=2)
    return folder / "prepared"


@pytest.fixture(scope="module")
def trained(dataset):
    """On fold 0, with fold 1 for validation."""
    run_here(
        "train.json", dataset_dir=dataset, output_dir=dataset.parent / "run", fold=1, init_weights="default", **SHORT
    )
    return dataset.parent / "run"


def evaluate(dataset, out, **settings):
    run_here("evaluate.json", dataset_dir=dataset, output_dir=out, **settings)
    rows = csv.DictReader((out / "cases.csv").read_text().splitlines())
    return {row["case"]: row["use"] for row in rows}, json.loads((out / "metrics.json").read_text())["held_out"]


def fold(dataset, number):
    return [case["patient"] for case in load_cases(dataset, "validation", number)]


@pytest.mark.parametrize(
    "disguise", ["the case itself", "another scan of the patient", "a turned copy under another name"]
)
def test_a_validation_patient_in_training_stops_the_run(disguise, dataset, tmp_path, out):
    leaked = load_cases(dataset, "validation", 0)[0]
    scan, label = small_phantom(seed=0 if "copy" in disguise else 9)
    files = {
        key: str(write_nifti(tmp_path / f"{key}.nii", array[:, ::-1]))
        for key, array in (("image", scan.hu), ("label", label))
    }
    if disguise != "the case itself":
        leaked = files | {"patient": "new" if "copy" in disguise else leaked["patient"]}
    cases = {"train#dataset#data": [*load_cases(dataset, "training", 0), leaked]}
    with pytest.raises(InputError, match="both the training and the validation"):
        run_here("train.json", dataset_dir=dataset, output_dir=out, **SHORT, **cases)
    assert not list(out.glob("*.pt"))


def test_the_weights_say_what_they_have_seen_and_claim_no_more(trained):
    shipped, best, last = load_model(), load_model(trained / "model.pt"), load_model(trained / "model_last.pt")
    assert (
        len(shipped.provenance.trained_on) == 66
        and len(best.provenance.trained_on - shipped.provenance.trained_on) == 2
    )
    assert (len(best.provenance.selected_on), len(last.provenance.selected_on)) == (2, 0)
    assert best.provenance.started_from == shipped.identity and best.provenance.settings["steps_per_epoch"] == 2
    assert best.identity["name"] == "csr-sam-fine-tuned" and best.identity["version"] != shipped.identity["version"]
    assert best.description["thresholds"]["slope"] is None


def test_evaluation_follows_what_the_model_has_seen(trained, dataset, out):
    own, other = fold(dataset, 0), fold(dataset, 1)
    assert evaluate(dataset, out, model=trained / "model_last.pt") == (dict.fromkeys(other, "unseen"), True)
    assert evaluate(dataset, out, model=trained / "model.pt") == (dict.fromkeys(other, "selection"), False)
    assert evaluate(dataset, out, model=trained / "model.pt", split="validation") == (
        dict.fromkeys(own, "training"),
        False,
    )
    with pytest.raises(InputError, match="none is held out"):
        evaluate(dataset, out, model=trained / "model.pt", fold=0)


def test_a_model_that_has_seen_none_is_scored_on_all(dataset, out):
    assert evaluate(dataset, out) == ({f"case{n}": "unseen" for n in range(4)}, True)


def test_weights_without_a_record_are_never_called_held_out(trained, dataset, tmp_path, out):
    description = json.loads((trained / "model.json").read_text())
    del description["provenance"]
    (tmp_path / "model.json").write_text(json.dumps(description | {"format_version": 2}))
    uses, is_held_out = evaluate(dataset, out, model=shutil.copy(trained / "model.pt", tmp_path))
    assert set(uses.values()) == {"unknown"} and not is_held_out


def test_the_shipped_model_knows_its_own_patients(real_data, tmp_path, out):
    release = tmp_path / "release"
    for patient in ("049", "052"):
        shutil.copytree(real_data / "ct-ich/Patients_CT" / patient, release / "Patients_CT" / patient)
    header, *lines = (real_data / "ct-ich/hemorrhage_diagnosis.csv").read_text("utf-8-sig").splitlines()
    (release / "hemorrhage_diagnosis.csv").write_text(
        "\n".join([header, *(x for x in lines if x[:3] in ("49,", "52,"))])
    )
    prepare(release, tmp_path / "data", folds=2)
    with pytest.raises(InputError, match="trained on all 2"):
        evaluate(tmp_path / "data", out)
    with pytest.raises(InputError, match="has seen 1 of the patients"):
        cross_validate(tmp_path / "data", out, [], {"init_weights": "default"})


def test_a_cross_validation_refuses_what_would_leak(trained, dataset, out):
    with pytest.raises(InputError, match="--fold cannot be given"):
        cross_validate(dataset, out, [], {"fold": 1})
    with pytest.raises(InputError, match="has seen 2 of the patients"):
        cross_validate(dataset, out, [], {"init_weights": str(trained / "model_last.pt")})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"loss#dice_weight": 2}, "loss"),
        ({"task_loss#subtype_weight": 1}, "loss"),
        ({"train#synthetic_bleeds#prob": 0.1}, "dataset"),
        ({"train#crop#rotation_degrees": 5}, "dataset"),
        ({"train#dataset#blood_share": 0.9}, "dataset"),
        ({"optimizer#weight_decay": 0}, "optimizer"),
        ({"model_input#leveling_hu": 0}, "model"),
        ({"fold": 0}, "training data"),
    ],
)
def test_a_run_with_any_other_setting_is_another_run(changes, cause, trained, dataset):
    settings = {"dataset_dir": dataset, "output_dir": trained, "fold": 1, "init_weights": "default", **SHORT}
    with pytest.raises(InputError, match=f"other data or settings \\({cause}"):
        Run(["train.json"], **settings | changes).finish_training()


def test_a_corrected_label_makes_another_run_and_a_move_does_not(trained, dataset, tmp_path):
    moved = shutil.copytree(dataset, tmp_path / "moved")
    settings = {"dataset_dir": moved, "output_dir": trained, "fold": 1, "init_weights": "default", **SHORT}
    Run(["train.json"], **settings).finish_training()
    write_nifti(moved / "labels/case0.nii.gz", np.zeros((30, 180, 160), np.uint8))
    with pytest.raises(InputError, match="training data"):
        Run(["train.json"], **settings).finish_training()


def test_training_from_scratch_learns(dataset, tmp_path, out):
    """On a head with other noise, the clot is found after a hundred steps."""
    settings = {"epochs": 1, "steps_per_epoch": 100, "batch_size": 6, "crop_size": 64, "settling_share": 0}
    run_here("train.json", dataset_dir=dataset, output_dir=out, fold=-1, init_weights="$None", **settings)
    scan, label = small_phantom(seed=11)
    found = brainbleed.segment(write_nifti(tmp_path / "new.nii", scan.hu), model=out / "model.pt").mask > 0
    assert 2 * np.count_nonzero(found & (label > 0)) / (found.sum() + np.count_nonzero(label)) > 0.6
