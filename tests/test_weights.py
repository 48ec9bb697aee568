import json
import shutil
import zipfile

import pytest
import torch

import brainbleed
from brainbleed.training.launch import Run
from brainbleed.weights import load_model
from helpers import ROOT, write_nifti


@pytest.fixture
def weights(tmp_path):
    shutil.copy(ROOT / "models/model.json", tmp_path)
    return shutil.copy(ROOT / "models/model.pt", tmp_path / "model.pt")


def change_state(path, change):
    torch.save(change(torch.load(path, weights_only=True)), path)


def describe(path, **changes):
    description = path.with_suffix(".json")
    description.write_text(json.dumps(json.loads(description.read_text()) | changes))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "no such weights file"),
        (lambda path: (path.unlink(), path.mkdir()), "this is a folder"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "truncated"),
        (lambda path: torch.save(torch.nn.Linear(1, 1), path), "not a PyTorch file of tensors"),
        (lambda path: change_state(path, lambda state: {"model": state}), "not a flat state dict"),
        (lambda path: change_state(path, lambda state: state | {"head.0.bias": torch.zeros(8)}), "do not fit"),
        (lambda path: change_state(path, lambda state: dict(list(state.items())[1:])), "do not fit"),
        (lambda path: change_state(path, lambda state: state | {"head.0.bias": torch.tensor(torch.nan)}), "not finite"),
        (lambda path: path.with_suffix(".json").unlink(), "model.json is missing"),
        (lambda path: describe(path, format_version=99), "format version 99"),
        (lambda path: describe(path, thresholds={}), "'thresholds'"),
    ],
)
def test_wrong_weights_are_refused_before_any_scan_is_read(spoil, cause, weights, command, out):
    spoil(weights)
    outcome = command("segment", "not-read.nii", "--model", weights, "-o", out)
    assert outcome.status == 1 and outcome.err.count("\n") == 1
    assert str(weights) in outcome.err and cause in outcome.err


def test_weights_saved_from_a_gpu_load_on_the_cpu(weights):
    with zipfile.ZipFile(ROOT / "models/model.pt") as source, zipfile.ZipFile(weights, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith("data.pkl"):
                content = content.replace(b"X\x03\x00\x00\x00cpu", b"X\x06\x00\x00\x00cuda:0")
                assert b"cuda:0" in content
            target.writestr(name, content)
    assert {weight.device.type for weight in load_model(weights).network().parameters()} == {"cpu"}


@pytest.mark.parametrize(
    ("name", "overlays", "settings"),
    [
        ("default", [], {}),
        ("simulated", ["simulated.yaml"], {}),
        ("compact", [], {"init_weights": "$None"}),
        ("scg-gcn", ["scg_gcn.yaml"], {}),
    ],
)
def test_the_training_config_describes_the_shipped_model(name, overlays, settings):
    described, shipped = Run(["train.json", *overlays], **settings)["description"], load_model(name).description
    assert all(shipped[key] == described[key] for key in ("architecture", "preprocessing", "knows_anatomy"))
    assert load_model(name).path.stat().st_size < 15e6


def test_weights_of_0_3_with_its_clear_threshold_and_a_class_head(weights, tmp_path):
    description = json.loads(weights.with_suffix(".json").read_text())
    describe(
        weights,
        format_version=2,
        thresholds=description["thresholds"] | {"clear": 0.94},
        architecture=description["architecture"] | {"num_classes": 2},
    )
    change_state(weights, lambda state: state | {"classifier.2.weight": torch.zeros(16, 96)})
    scan = write_nifti(tmp_path / "ct.nii")
    assert (brainbleed.segment(scan, model=weights).mask == brainbleed.segment(scan).mask).all()
