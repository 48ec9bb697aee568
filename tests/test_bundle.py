"""The repository as a MONAI bundle, as a wheel, and as an unzipped copy."""

import json
import os
import re
import shutil
import site
import subprocess
import sys

import numpy as np
import pytest
import torch
from monai import bundle

import brainbleed
from brainbleed.prepare.dataset import prepare
from brainbleed.weights import load_model
from helpers import ROOT, read_result, write_nifti, write_pairs

CONFIGS = ROOT / "configs"
FILES = {"config_file": str(CONFIGS / "inference.json"), "meta_file": str(CONFIGS / "metadata.json")}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    prepare(write_pairs(folder / "source"), folder / "prepared")
    return folder / "prepared"


@pytest.mark.parametrize(("config", "kind"), [("train.json", "train"), ("inference.json", "infer")])
def test_properties(config, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workflow = bundle.ConfigWorkflow(str(CONFIGS / config), logging_file=False, workflow_type=kind)
    workflow.initialize()
    assert workflow.check_properties() == []


def test_metadata(tmp_path):
    """The official schema is a download, so this one has the keys that the bundle specification requires."""
    tensor = {
        "required": [
            "type",
            "format",
            "num_channels",
            "spatial_shape",
            "dtype",
            "value_range",
            "is_patch_data",
            "channel_def",
        ]
    }
    schema = {
        "required": [
            "version",
            "monai_version",
            "pytorch_version",
            "numpy_version",
            "required_packages_version",
            "task",
            "description",
            "authors",
            "copyright",
        ],
        "properties": {
            "network_data_format": {
                "required": ["inputs", "outputs"],
                "additionalProperties": {"additionalProperties": tensor},
            }
        },
    }
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    bundle.verify_metadata(FILES["meta_file"], str(tmp_path / "schema.json"))
    bundle.verify_net_in_out("network_def", **FILES, n=4)
    metadata = json.loads((CONFIGS / "metadata.json").read_text())
    assert metadata["version"] == brainbleed.__version__ and metadata["version"] in metadata["changelog"]


@pytest.mark.parametrize("kind", ["train", "inference"])
def test_load_gives_the_trained_network_from_any_directory(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    network = bundle.load(ROOT.name, bundle_dir=ROOT.parent, workflow_type=kind)
    torch.testing.assert_close(dict(network.state_dict()), load_model().state, check_dtype=False)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["default", "scg-gcn"])
def test_exports_have_free_sizes_and_agree_with_eager_mode(name, tmp_path):
    import onnxruntime

    model = load_model(name)
    common = {"net_id": "network_def", "ckpt_file": str(model.path), "model": name, **FILES}
    bundle.ckpt_export(filepath=str(tmp_path / "model.ts"), **common)
    channels = model.description["architecture"]["in_channels"]
    common |= {"input_shape": [2, 7, 64, 96]} if name == "scg-gcn" else {}
    bundle.onnx_export(filepath=str(tmp_path / "model.onnx"), args_file=str(CONFIGS / "onnx_export.yaml"), **common)
    script, session = torch.jit.load(tmp_path / "model.ts"), onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for shape in ((1, channels, 96, 64), (3, channels, 48, 112)):
        with torch.no_grad():
            expected = model.network()(image := torch.rand(shape) * 2 - 1)
            torch.testing.assert_close(script(image), expected, atol=1e-3, rtol=1e-3)
        assert np.allclose(session.run(None, {"image": image.numpy()})[0], expected, atol=1e-3, rtol=1e-3)


def test_the_examples_in_the_docs(tmp_path, monkeypatch):
    monkeypatch.chdir(write_nifti(tmp_path / "scan.nii.gz").parent)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S):
        exec(example, names)
    assert np.array_equal(names["labels"], names["mask"].T) and names["mask"].any()
    assert all(weight.grad is not None for weight in names["mine"].parameters())
    assert set(names["fresh"]) == {"head.0.weight", "head.0.bias"}


@pytest.fixture
def copy(tmp_path):
    for name in ("bundle", "configs", "models", "docs"):
        shutil.copytree(ROOT / name, tmp_path / "copy" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("brainbleed.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path / "copy")
    return tmp_path / "copy"


def python_without_our_install(*arguments, cwd, extra_path=()):
    """The libraries are there, but no .pth file is read, so the editable install is not."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [*extra_path, *site.getsitepackages()]))}
    finished = subprocess.run(
        [sys.executable, "-S", *map(str, arguments)], cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stderr


def test_an_unzipped_copy_runs_from_elsewhere(copy, dataset, tmp_path):
    options = ["--config_file", copy / "configs/inference.json", "--dataset_dir", dataset]
    python_without_our_install("-m", "monai.bundle", "run", "inference", *options, cwd=tmp_path)
    assert read_result(tmp_path / "results/case0")["hemorrhage"]


def test_a_wheel_from_a_git_url_segments_and_trains(copy, dataset, tmp_path):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "copy"]):
        subprocess.run([*git, *step], cwd=copy, check=True)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", tmp_path / "site", f"git+{copy.as_uri()}"], check=True)
    shutil.rmtree(copy)

    where = {"cwd": tmp_path, "extra_path": [tmp_path / "site"]}
    config = tmp_path / "site/brainbleed/_bundle" / brainbleed.BUNDLE_NAME / "configs/train.json"
    options = [
        "--dataset_dir",
        dataset,
        "--init_weights",
        "default",
        "--epochs",
        1,
        "--steps_per_epoch",
        2,
        "--learning_rate",
        1e-5,
    ]
    python_without_our_install("-m", "monai.bundle", "run", "training", "--config_file", config, *options, **where)
    options = ["--model", "runs/training/model.pt", "--report", "-o", "out"]
    python_without_our_install("-m", "brainbleed", "segment", dataset / "images/case0.nii.gz", *options, **where)
    assert read_result(tmp_path / "out/case0")["hemorrhage"]
