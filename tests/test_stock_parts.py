"""MONAI's own parts work in the bundle, and the bundle in MONAI's own loops."""

import re
import shutil
import sys
import types

import nibabel
import numpy as np
import pytest
import torch
from monai.bundle import ConfigWorkflow
from monai.data import DataLoader, Dataset
from monai.engines import SupervisedEvaluator
from monai.fl.client import MonaiAlgo
from monai.fl.utils.exchange_object import ExchangeObject
from monai.transforms import Compose, LoadImaged, Orientationd, SaveImaged

import brainbleed
from brainbleed.prepare.dataset import prepare
from brainbleed.simulation.phantom import CLOT_CENTER
from brainbleed.training.launch import Run
from brainbleed.weights import load_model
from dicom_files import write_series
from helpers import (
    ROOT,
    blood_in_file,
    clot_phantom,
    read_result,
    run_here,
    small_phantom,
    stack_grid,
    write_nifti,
    write_pairs,
)

SHORT = {"epochs": 1, "steps_per_epoch": 2, "batch_size": 2, "crop_size": 64}
SMALL = SHORT | {"init_weights": "$None"}
OVERLAYS = {
    "transform": "+train#preprocessing#transforms: [{_target_: RandGaussianNoised, keys: image, prob: 1}]",
    "transform first": "train#blood_contrast: {_target_: RandShiftIntensityd, keys: image, offsets: 5, prob: 1}",
    "loss": "loss: {_target_: DiceCELoss, sigmoid: true}",
    "softmax loss": "loss: {_target_: DiceCELoss, softmax: true, to_onehot_y: true}",
    "dataset": """
train#dataset:
  _target_: CacheDataset
  data: "@train#cases"
  transform: "$monai.transforms.Compose([@train#cached_preprocessing, @train#preprocessing]).flatten()"
""",
    "network": """
architecture: {class: monai.networks.nets.BasicUNet, spatial_dims: 2, in_channels: 7, out_channels: 6}
architecture#features: [4, 4, 4, 4, 4, 4]
""",
    "handler": """
+train#handlers:
  - {_target_: CheckpointSaver, save_dir: "@output_dir", save_dict: {net: "@network"}, save_final: true}
""",
    "CLAHE": "model_input#clahe: {tile_size: 32, clip_limit: 0.02}",
}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    prepare(write_pairs(folder / "source", 4), folder / "prepared", label_map="1=intraparenchymal", folds=2)
    return folder / "prepared"


@pytest.fixture
def run_with(dataset, tmp_path):
    def make(overlay, name="out"):
        (tmp_path / "overlay.yaml").write_text(overlay)
        folders = {"dataset_dir": dataset, "output_dir": tmp_path / name, "cache_dir": dataset.parent / "cache"}
        return Run(["train.json", tmp_path / "overlay.yaml"], **folders, **SMALL)

    return make


@pytest.fixture(scope="module")
def plain_weights(dataset):
    Run(["train.json"], dataset_dir=dataset, output_dir=dataset.parent / "plain", **SMALL).run()
    return load_model(dataset.parent / "plain/model.pt")


@pytest.mark.parametrize("name", OVERLAYS)
def test_a_short_overlay_swaps_a_part(name, run_with, plain_weights, dataset, out):
    run_with(OVERLAYS[name]).run()
    assert brainbleed.segment(dataset / "images/case0.nii.gz", model=out / "model.pt").mask.shape == (30, 180, 160)
    if name == "handler":
        assert len(list(out.glob("net_final_iteration*.pt"))) == 1
    else:
        assert load_model(out / "model.pt").sha256 != plain_weights.sha256
        run_with(OVERLAYS[name]).record.check()  # Set up again, it is the same run.


def test_the_overlay_in_the_docs(run_with, out):
    (overlay,) = re.findall(r"```yaml\n(# A transform.*?)```", (ROOT / "docs/training.md").read_text(), re.S)
    run_with(overlay).run()
    assert type(load_model(out / "model.pt").network()).__name__ == "BasicUNet"


def test_training_crops_go_through_the_models_own_preprocessing(run_with):
    plain, equalized = (run_with(text)["train#dataset"][0]["image"] for text in ("seed: 0", OVERLAYS["CLAHE"]))
    assert (plain[:5] - equalized[:5]).abs().mean() > 0.01 and torch.equal(plain[5:], equalized[5:])


def test_a_loss_with_a_softmax_still_teaches_the_blood_logit(run_with):
    loss, target = run_with(OVERLAYS["softmax loss"])["task_loss"], torch.zeros(1, 2, 4, 4)
    target[0, 0, :2] = 1
    right = torch.cat([20 * target[:, :1] - 10, torch.zeros(1, 5, 4, 4)], dim=1)
    assert loss(right, target) < 0.01 and loss(-right, target) > 5


def test_two_rounds_of_federated_learning(dataset, tmp_path):
    folders = {"dataset_dir": str(dataset), "output_dir": str(tmp_path)}
    client = MonaiAlgo(str(ROOT), send_weight_diff=False, train_kwargs=folders | SHORT, eval_kwargs=dict(folders))
    client.initialize()
    weights = load_model().network().state_dict()
    assert client.evaluate(ExchangeObject(weights=weights)).metrics["val_mean_dice"] > 0.8
    for done in (2, 4):
        client.train(ExchangeObject(weights=weights))
        before, weights = weights, {name: value.clone() for name, value in client.get_weights().weights.items()}
        assert 1e-4 < (weights["head.0.weight"] - before["head.0.weight"]).abs().max() < 0.05
        assert client.trainer.state.iteration == done
    blind = weights | {"head.0.bias": torch.full_like(weights["head.0.bias"], -99)}
    assert client.evaluate(ExchangeObject(weights=blind)).metrics["val_mean_dice"] == 0
    client.finalize()


@pytest.fixture(scope="module")
def bundle():
    workflow = ConfigWorkflow(str(ROOT / "configs/inference.json"), logging_file=False, workflow_type="infer")
    workflow.initialize()
    return workflow


@pytest.mark.parametrize("workers", [0, 1])
def test_a_stock_loader_evaluator_and_writer(workers, bundle, tmp_path, out):
    paths = [
        write_nifti(tmp_path / "volume.nii.gz"),
        write_series(clot_phantom(stack_grid(tilt=15)), tmp_path / "tilted"),
    ]
    save = SaveImaged("pred", output_dir=out, output_dtype=np.uint8, separate_folder=False, output_postfix="")
    SupervisedEvaluator(
        "cpu",
        DataLoader(Dataset([{"image": path} for path in paths], bundle.preprocessing), num_workers=workers),
        load_model().network(),
        inferer=bundle.inferer,
        postprocessing=Compose([bundle.postprocessing, save]),
    ).run()
    for path, name in zip(paths, ("volume", "tilted"), strict=True):
        assert np.array_equal(nibabel.load(out / f"{name}.nii.gz").dataobj, brainbleed.segment(path).mask.T)
        assert blood_in_file(out / f"{name}.nii.gz")[1] == pytest.approx(CLOT_CENTER, abs=2.5)


def test_an_image_that_monai_has_loaded_and_turned(bundle, tmp_path):
    loading = Compose(
        [LoadImaged("image", reader="NibabelReader", ensure_channel_first=True), Orientationd("image", "RAS")]
    )
    sample = bundle.preprocessing(loading({"image": write_nifti(tmp_path / "ct.nii")}))
    with torch.no_grad():
        sample["pred"] = bundle.inferer(sample["image"][None], load_model().network())[0]
    brightest = nibabel.affines.apply_affine(sample["image"].affine, np.argwhere(sample["pred"][0].numpy() > 3).mean(0))
    mask = bundle.postprocessing(sample)["pred"]
    center = nibabel.affines.apply_affine(mask.affine, np.argwhere(mask[0].numpy()).mean(0))
    for found in (brightest, center):
        assert found * [-1, -1, 1] == pytest.approx(CLOT_CENTER, abs=2.5)


def test_monai_labels_stock_task(tmp_path, monkeypatch):
    """It imports torchvision only to draw pictures for debugging."""
    import brainbleed.labeling

    for name in ("torchvision", "torchvision.utils"):
        monkeypatch.setitem(sys.modules, name, module := types.ModuleType(name))
        module.make_grid = module.save_image = None
    from monailabel.tasks.infer.bundle import BundleInferTask

    task = BundleInferTask(str(ROOT), {}, type="segmentation")
    assert list(task.labels)[:2] == ["epidural", "subdural"]
    request = {"image": str(write_nifti(tmp_path / "ct.nii")), "device": "cpu", "result_write_to_file": False}
    mask = task(request)[0]
    assert np.array_equal(mask, brainbleed.segment(request["image"]).mask.T)


def test_thresholds_can_be_set_and_are_another_result(tmp_path, out):
    write_nifti(tmp_path / "scans/ct.nii")
    results = []
    for changes in ({}, {"thresholds#confidence": 0.6, "thresholds#outline": 0.7}):
        run_here("inference.json", dataset_dir=tmp_path / "scans", output_dir=out, **changes)
        results.append(read_result(out / "ct"))
    assert results[1]["volume_ml"]["total"] < 0.95 * results[0]["volume_ml"]["total"]
    assert results[1]["model"] != results[0]["model"]
    with pytest.raises(brainbleed.InputError, match="did you mean --thresholds#confidence"):
        run_here("inference.json", **{"thresholds#confidense": 0.6})


def test_bundle_root_says_where_the_models_are(tmp_path, out):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    (tmp_path / "models").mkdir()
    for suffix in (".pt", ".json"):
        shutil.copy(ROOT / f"models/scg_gcn{suffix}", tmp_path / f"models/model{suffix}")
    scan = write_nifti(tmp_path / "ct.nii", small_phantom()[0].hu)
    run_here("inference.json", bundle_root=tmp_path, dataset_dir=scan, output_dir=out)
    assert read_result(out / "ct")["model"]["name"] == "scg-gcn"
