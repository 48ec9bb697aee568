"""Training, evaluation and inference through ``monai.bundle run``."""

import csv
import json
import subprocess

import nibabel
import numpy as np
import pytest
import torch
from ignite.engine import Events
from monai.bundle import ConfigParser
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import brainbleed
from brainbleed.evaluation.scores import summarize
from brainbleed.networks import build_network
from brainbleed.prepare.dataset import prepare
from brainbleed.training.launch import Run
from brainbleed.weights import load_model
from dicom_files import write_series
from helpers import (
    ROOT,
    bundle_command,
    read_result,
    run_bundle,
    run_here,
    small_phantom,
    torchrun,
    wait_for,
    write_nifti,
    write_pairs,
)

SHORT = {"epochs": 4, "steps_per_epoch": 4, "batch_size": 4, "crop_size": 64, "val_interval": 2}
SMALL = SHORT | {"init_weights": "$None"}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Two training and two validation cases, one of each without a bleed."""
    folder = tmp_path_factory.mktemp("dataset")
    prepare(write_pairs(folder / "source", 4), folder / "prepared", label_map="1=intraparenchymal", folds=2)
    return folder / "prepared"


def training_arguments(dataset, output):
    options = SMALL | {"dataset_dir": dataset, "output_dir": output, "config_file": ROOT / "configs/train.json"}
    return ["run", "training", *(text for name, value in options.items() for text in (f"--{name}", value))]


@pytest.fixture(scope="module")
def trained(dataset, tmp_path_factory):
    output = tmp_path_factory.mktemp("trained")
    finished = run_bundle(*training_arguments(dataset, output), cwd=output)
    assert finished.returncode == 0, finished.stderr
    assert "Epoch 4/4" in finished.stdout and " left" in finished.stdout
    return output


def test_a_checkpoint_segments(trained, command, tmp_path, out):
    assert len([torch.load(path, weights_only=True) for path in trained.glob("*.pt")]) == 3
    assert command("segment", write_nifti(tmp_path / "ct.nii"), "--model", trained / "model.pt", "-o", out).status == 0
    assert read_result(out / "ct")["model"]["sha256"] != brainbleed.segment(tmp_path / "ct.nii").model["sha256"]


def test_curves_reach_tensorboard(trained):
    curves = EventAccumulator(str(trained)).Reload()
    assert len(curves.Scalars("train_loss")) == 4 and all(
        np.isfinite(point.value) for point in curves.Scalars("train_loss")
    )
    assert [point.step for point in curves.Scalars("val_mean_dice")] == [2, 4]


def test_a_killed_run_resumes_to_the_same_weights(trained, dataset, out):
    with subprocess.Popen(
        bundle_command(*training_arguments(dataset, out)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        wait_for(
            lambda: (out / "checkpoint.pt").exists() and torch.load(out / "checkpoint.pt")["trainer"]["iteration"] > 0
        )
        process.kill()
    assert "Resuming after epoch" in run_bundle(*training_arguments(dataset, out)).stdout
    torch.testing.assert_close(torch.load(out / "model_last.pt"), torch.load(trained / "model_last.pt"))


@pytest.mark.parametrize(("changes", "cause"), [({}, "is finished"), ({"seed": 1}, "other data or settings")])
def test_another_run_does_not_overwrite_a_model(changes, cause, trained, dataset):
    with pytest.raises(brainbleed.InputError, match=cause):
        run_here("train.json", dataset_dir=dataset, output_dir=trained, **SMALL | changes)


def test_the_last_steps_take_large_crops(dataset, out):
    config = ConfigParser()
    config.read_config(ROOT / "configs/train.json")
    config.read_meta(ROOT / "configs/metadata.json")
    config.update(SMALL | {"dataset_dir": dataset, "output_dir": out, "settling_share": 0.125, "fold": -1})
    trainer, sides = config.get_parsed_content("train#trainer"), []
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: sides.append(trainer.state.batch["image"].shape[-1]))
    trainer.run()
    assert sides == [64] * 14 + [176] * 2


def test_training_never_writes_over_the_shipped_weights(dataset):
    with pytest.raises(brainbleed.InputError, match="shipped weights"):
        run_here("train.json", dataset_dir=dataset, output_dir=ROOT / "models")
    assert {path.suffix for path in (ROOT / "models").iterdir()} == {".pt", ".json"}


def test_fine_tuning_on_a_short_scan_with_crops_larger_than_it(tmp_path, out):
    scan, label = small_phantom()
    write_nifti(tmp_path / "images/a.nii", scan.hu[15:17])
    write_nifti(tmp_path / "labels/a.nii", label[15:17].clip(0, 1))
    prepare(tmp_path, tmp_path / "prepared")
    settings = {"epochs": 1, "steps_per_epoch": 2, "batch_size": 2, "crop_size": 256, "learning_rate": 1e-5, "fold": -1}
    run_here("train.json", dataset_dir=tmp_path / "prepared", output_dir=out, init_weights="default", **settings)
    result = brainbleed.segment(tmp_path / "images/a.nii", model=out / "model.pt")
    assert result.hemorrhage and result.mask.shape == label[15:17].shape


@pytest.mark.parametrize(
    ("config", "override", "hint"),
    [
        ("train.json", "epoch", "--epochs"),
        ("train.json", "train#datset", "--train#dataset"),
        ("inference.json", "epochs", ""),
    ],
)
def test_a_misspelt_override_is_an_error(config, override, hint):
    with pytest.raises(brainbleed.InputError, match=f"--{override} is not a setting.*{hint}"):
        Run([config], **{override: 1})


def test_a_misspelt_option_stops_the_command(tmp_path):
    finished = run_bundle("run", "training", "--config_file", ROOT / "configs/train.json", "--epoch=1", cwd=tmp_path)
    assert finished.returncode == 1 and finished.stderr.endswith("did you mean --epochs?\n")


@pytest.mark.parametrize(
    ("run_id", "config", "cause"),
    [("training", "train", "no datalist.json"), ("inference", "inference", "it is empty")],
)
def test_an_empty_data_folder_is_one_message(run_id, config, cause, tmp_path):
    finished = run_bundle(
        "run", run_id, "--config_file", ROOT / f"configs/{config}.json", "--dataset_dir", tmp_path, cwd=tmp_path.parent
    )
    assert finished.returncode == 1 and "Traceback" not in finished.stdout + finished.stderr
    assert finished.stderr.splitlines()[-1].startswith(f"brainbleed: {tmp_path}: ") and cause in finished.stderr


def test_the_three_interfaces_agree(command, tmp_path, out):
    scan = write_series(small_phantom()[0], tmp_path / "scans/ct")
    run_here("inference.json", run_id="inference", dataset_dir=tmp_path / "scans", output_dir=tmp_path / "bundle")
    command("segment", scan, "-o", out)
    result = brainbleed.segment(scan, tmp_path / "python")
    for folder in (out / "ct", tmp_path / "bundle/ct", tmp_path / "python/ct"):
        assert read_result(folder) == dict(result) and result.hemorrhage
        assert np.array_equal(nibabel.load(folder / "mask.nii.gz").dataobj, result.mask.T)


def test_evaluate_writes_each_case_and_the_whole(dataset, out):
    run_here("evaluate.json", dataset_dir=dataset, output_dir=out, fold=0)
    bleed, normal = sorted(
        csv.DictReader((out / "cases.csv").read_text().splitlines()), key=lambda row: -float(row["true_ml"])
    )
    metrics = json.loads((out / "metrics.json").read_text())
    assert metrics["mean_dice"] == float(bleed["dice"]) > 0.8 and normal["dice"] == ""
    assert 0 < metrics["mean_surface_distance_mm"] < 2
    assert (metrics["sensitivity"], metrics["specificity"], metrics["auc"]) == (1, 1, 1)


def test_volume_agreement_and_brier_score_by_hand():
    # Mean squares: 8 between scans, 1.5 between raters, no error. So ICC(2,1) = 8 / (8 + 2 * 1.5 / 3).
    rest = dict.fromkeys(["dice", "volume_error_ml", "hausdorff95_mm", "mean_surface_distance_mm", "true_subtype"], 0)
    rows = [{"true_ml": volume, "predicted_ml": volume + 1, "probability": 0.8, **rest} for volume in (1, 3, 5)]
    assert summarize(rows)["volume_icc"] == pytest.approx(8 / 9)
    assert summarize(rows)["brier_score"] == pytest.approx(0.2**2)


@pytest.mark.parametrize("overlay", [[], ["scg_gcn.yaml"]], ids=["csr-sam", "scg-gcn"])
def test_two_processes_end_alike_and_score_each_scan_once(overlay, tmp_path, out):
    prepare(write_pairs(tmp_path / "source", 5), tmp_path / "data", folds=2)  # Three validation scans for two ranks.
    save_head = f"$torch.save(@network_def.head.state_dict(), '{tmp_path}/rank' + os.environ['RANK'])"
    threads = "$print([open(name).read() for name in glob.glob('/proc/self/task/*/comm')])"
    (tmp_path / "spy.json").write_text(
        json.dumps({"+imports": ["$import os", "$import glob"], "+finalize": [save_head, threads]})
    )
    configs = [
        *(str(ROOT / "configs" / name) for name in ("train.json", *overlay, "multi_gpu_train.json")),
        str(tmp_path / "spy.json"),
    ]
    options = ["--config_file", configs, "--dataset_dir", tmp_path / "data", "--output_dir", out]
    short = ["--epochs", 1, "--steps_per_epoch", 3, "--batch_size", 2]
    finished = torchrun("-m", "monai.bundle", "run", "training", *options, *short)
    assert finished.returncode == 0, finished.stderr
    torch.testing.assert_close(torch.load(tmp_path / "rank0"), torch.load(tmp_path / "rank1"))
    assert finished.stdout.count("Epoch 1/1") == finished.stdout.count("val_specificity") == 1
    assert "gloo_runloop" not in finished.stdout  # A thread that outlives the run can abort its exit.
    assert ("kl_loss" in finished.stdout) == bool(overlay)


def test_weights_of_format_1_still_segment_and_fine_tune(dataset, command, tmp_path, out):
    architecture = {"class": "brainbleed.networks.CSRSAMUNet", "in_channels": 2, "out_channels": 6, "channels": [4, 8]}
    description = {
        "format_version": 1,
        **{"name": "mine", "version": "0.1.0", "architecture": architecture},
        "preprocessing": {"pixel_mm": 1.5, "slab_mm": 5.0, "windows": [[0, 0, 100], [1, 0, 100]]},
        "thresholds": {"outline": 0.35, "confidence": 0.7, "core_ml": 0.1, "part_ml": 1.0},
    }
    (tmp_path / "mine.json").write_text(json.dumps(description))
    torch.save(build_network(architecture).state_dict(), weights := tmp_path / "mine.pt")
    assert command("segment", write_nifti(tmp_path / "ct.nii"), "--model", weights, "-o", tmp_path / "o").status == 0

    run_here("train.json", dataset_dir=dataset, output_dir=out, init_weights=weights, **SHORT | {"epochs": 1})
    tuned = load_model(out / "model.pt").description
    assert tuned["architecture"] == architecture and tuned["thresholds"]["crescent_mm"] is None
    assert (tuned["preprocessing"]["leveling_hu"], tuned["preprocessing"]["landmarks"]) == (0, [])


def test_fine_tuning_scg_gcn_needs_only_its_name(dataset, out):
    run_here("train.json", dataset_dir=dataset, output_dir=out, init_weights="scg-gcn", **SHORT | {"epochs": 1})
    assert load_model(out / "model.pt").identity["name"] == "scg-gcn-fine-tuned"
    assert EventAccumulator(str(out)).Reload().Scalars("kl_loss")[0].value > 0


def test_a_run_can_end_halfway_back_to_its_start(dataset, tmp_path):
    settings = SHORT | {"epochs": 1, "dataset_dir": dataset, "init_weights": "compact", "fold": -1}
    handler = {"_target_": "brainbleed.training.AverageWithStart", "start": "@start", "network": "@local_network"}
    (tmp_path / "average.json").write_text(json.dumps({"+train#handlers": [handler]}))
    Run(["train.json"], output_dir=tmp_path / "plain", **settings).run()
    Run(["train.json", tmp_path / "average.json"], output_dir=tmp_path / "half", **settings).run()
    start, plain, half = (
        load_model(name).state["head.0.weight"]
        for name in ("compact", *sorted(tmp_path.glob("*/model.pt"), reverse=True))
    )
    assert not torch.allclose(start, plain) and torch.allclose(half, (start + plain) / 2, atol=1e-6)
