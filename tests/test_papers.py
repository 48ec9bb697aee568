"""The papers' losses, data handling and protocols."""

import csv
import json
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser

import brainbleed
from brainbleed.labels import EPIDURAL, SUBDURAL
from brainbleed.losses import FocalTverskyLoss, MultiTaskLoss
from brainbleed.networks import MultiTaskCSRSAM
from brainbleed.papers import SliceScores, smote, split_slices
from brainbleed.prepare.dataset import prepare
from helpers import ROOT, run_here, small_phantom, write_nifti

SMALL = {"channels": [4, 8, 8, 8, 8]}
# Two of three true pixels are found, and two others are marked.
PROBABILITY, TRUTH = torch.tensor([[[[0.8, 0.8, 0.2, 0.8, 0.8]]]]), torch.tensor([[[[1.0, 1, 1, 0, 0]]]])
DICE_LOSS = 1 - 2 * 1.8 / (3.4 + 3)
BCE = -(2 * math.log(0.8) + 3 * math.log(0.2)) / 5


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("dice", DICE_LOSS),
        ("bce", BCE),
        ("dice_bce", DICE_LOSS + BCE),
        ("focal_tversky", (1 - 1.8 / (1.8 + 0.3 * 1.6 + 0.7 * 1.2)) ** (4 / 3)),
    ],
)
def test_loss_overlays_by_hand(name, expected):
    parser = ConfigParser()
    parser.read_config([str(ROOT / "configs" / file) for file in ("train.json", f"loss_{name}.yaml")])
    loss = parser.get_parsed_content("task_loss")(PROBABILITY.logit(), TRUTH.repeat(1, 2, 1, 1))
    assert loss.item() == pytest.approx(expected, abs=1e-4)


def test_tversky_beta_weights_false_positives():
    found_and_more = torch.tensor([[[[20.0, 20, 20, 20, -20]]]])
    assert FocalTverskyLoss(beta=1, gamma=1)(found_and_more, TRUTH).item() == pytest.approx(1 / 4, abs=1e-4)
    assert FocalTverskyLoss(beta=0, gamma=1)(found_and_more, TRUTH).item() == pytest.approx(0, abs=1e-4)


def test_multi_task_loss_by_hand():
    classes = torch.tensor([0.25, 0.75]).log().view(1, 2, 1, 1).expand(1, 2, 1, 5)
    prediction = torch.cat([PROBABILITY.logit(), classes, *[PROBABILITY.logit()] * 3], dim=1)
    loss = MultiTaskLoss(balance=0.5)(prediction, torch.cat([TRUTH, TRUTH * SUBDURAL], dim=1))
    assert loss.item() == pytest.approx(-(0.25**2) * math.log(0.75) + 0.5 * 4 * DICE_LOSS, abs=1e-4)


def test_all_four_branches_and_the_class_head_get_a_gradient():
    network, image = MultiTaskCSRSAM(**SMALL), torch.randn(4, 1, 32, 32)
    assert network(image).shape == (4, 1 + 2 + 3, 32, 32)
    MultiTaskLoss()(network(image), torch.ones(4, 2, 32, 32)).backward()
    assert [name for name, weight in network.named_parameters() if weight.grad is None or not weight.grad.any()] == []
    mask, classes = network.eval().segment_and_classify(image)
    assert (mask.shape, classes.shape) == ((4, 1, 32, 32), (4, 2))
    torch.testing.assert_close(torch.jit.script(network)(image), network(image))


def test_smote_blends_near_neighbors_of_the_small_class_with_their_masks():
    def sample(value, subtype):
        return {"image": torch.full((1, 2, 2), value), "label": torch.full((1, 2, 2), value / 200), "subtype": subtype}

    data = [sample(50.0, 1)] * 30 + [sample(value, 2) for value in (0.0, 1.0, 100.0, 101.0)]
    new = smote(data, neighbors=1)[len(data) :]
    values = [each["image"].mean().item() for each in new]
    assert [each["subtype"] for each in new] == [2] * 26 and len(set(values)) == 26
    assert all(0 < value < 1 or 100 < value < 101 for value in values)
    assert all(torch.allclose(each["label"] * 200, each["image"]) for each in new)


@pytest.mark.parametrize(
    ("split_by", "share", "counts", "tested"),
    [("slice", 50 / 318, [318], [50]), ("class", 46 / 229, [173, 56], [35, 11])],
)
def test_splits_give_the_papers_counts(split_by, share, counts, tested):
    slices = [{"class": subtype, "slice": n} for subtype, count in enumerate(counts) for n in range(count)]
    split = split_slices(slices, split_by, share, fold=0, seed=0)
    assert np.bincount([each["class"] for each in split["test"]]).tolist() == tested
    assert len(split["training"]) == sum(counts) - sum(tested)
    assert not any(each in split["training"] for each in split["test"])


def test_slice_scores_by_hand():
    blood = torch.tensor([[9.0, 9, 9, 9], [9, -9, -9, -9]]).view(2, 1, 1, 4)
    truth = torch.tensor([[1.0, 1, 1, 1], [0, 1, 0, 0]]).view(2, 1, 1, 4)
    prediction = torch.cat([blood, torch.zeros_like(blood), torch.ones_like(blood)], dim=1)
    scores = SliceScores(classes=True)
    scores.update({"pred": prediction, "label": truth, "case": "ab", "slice": [1, 1], "class": [SUBDURAL, EPIDURAL]})
    expected = {"dice": 0.8, "iou": 4 / 6, "mean_dice": 0.5, "accuracy": 0.5, "sensitivity": 1, "specificity": 0}
    assert {name: scores.compute()[name] for name in expected} == pytest.approx(expected)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Four patients, whose clots are called epidural but for one."""
    folder = tmp_path_factory.mktemp("slices")
    for number in range(4):
        scan, label = small_phantom(seed=number)
        write_nifti(folder / f"images/case{number}.nii", scan.hu)
        write_nifti(folder / f"labels/case{number}.nii", (label > 0) * np.uint8(EPIDURAL if number else SUBDURAL))
    prepare(folder, folder / "prepared", label_map="brainbleed", folds=2)
    return folder / "prepared"


def paper_config(name, dataset, out, **overrides):
    parser = ConfigParser()
    parser.read_config([str(ROOT / "configs" / file) for file in ("train.json", "paper_slices.yaml", name)])
    parser.read_meta(str(ROOT / "configs/metadata.json"))
    parser.update({"dataset_dir": str(dataset), "output_dir": str(out), **overrides})
    return parser


def test_smote_sees_only_the_training_slices(dataset, out):
    config = paper_config("paper_csr_sam.yaml", dataset, out)
    training, test = (config.get_parsed_content(f"{part}#dataset").data for part in ("train", "validate"))
    assert not {(each["case"], each["slice"]) for each in training} & {(each["case"], each["slice"]) for each in test}
    (epidural, subdural), tested = (np.bincount([each["class"] for each in part])[1:] for part in (training, test))
    assert epidural == subdural and tested[0] > tested[1]
    image = config.get_parsed_content("train#dataset")[0]["image"]
    assert image.shape == (1, 256, 256) and image.min() >= 0 and image.max() <= 1


def test_the_patient_split_shares_no_patient(dataset, out):
    split = paper_config("paper_scg_gcn.yaml", dataset, out, split_by="patient").get_parsed_content("split")
    training, test = ({each["patient"] for each in part} for part in split.values())
    assert len(training) == len(test) == 2 and not training & test
    assert split["test"][0]["image"].shape == (1, 512, 512)


@pytest.mark.parametrize("paper", ["scg_gcn", "csr_sam"])
def test_full_settings_take_a_step(paper, dataset, out):
    short = {"epochs": 1, "steps_per_epoch": 1, "batch_size": 2, "image_size": 32, "paper_size": 64}
    run_here("train.json", "paper_slices.yaml", f"paper_{paper}.yaml", dataset_dir=dataset, output_dir=out, **short)
    assert 0 <= json.loads((out / "metrics.json").read_text())["dice"] <= 1


def test_one_command_gives_a_table_and_weights_whose_head_types_a_scan(dataset, out):
    pytest.importorskip("matplotlib")
    options = ["--rows", "all-parts", "--epochs", "1", "--steps_per_epoch", "2", "--settings", "reduced"]
    small = ["--image_size", "64", "--crop_size", "64", "--batch_size", "4"]
    script = [sys.executable, ROOT / "scripts/reproduce.py", "csr-sam", dataset, out]
    finished = subprocess.run([*script, *options, *small], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert "| all-parts |" in (out / "table.md").read_text() and (out / "curves.png").exists()
    rows = list(csv.DictReader((out / "all-parts/slices.csv").read_text().splitlines()))
    assert all(0 <= float(row["subdural_probability"]) <= 1 for row in rows) and rows

    # So few steps teach it nothing. Biases make it see blood everywhere, and then each class in turn.
    state = torch.load(weights := out / "all-parts/model_last.pt")
    state["head.0.bias"][:4] = 100
    for subtype, biases in (("epidural", [100.0, 0]), ("subdural", [0, 100.0])):
        torch.save(state | {"class_head.4.bias": torch.tensor(biases)}, weights)
        result = brainbleed.segment(dataset / "images/case0.nii.gz", model=weights)
        assert {lesion.subtype for lesion in result.lesions} == {subtype}
