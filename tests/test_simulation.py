"""The head simulator, on a label map that is drawn here, and training on its heads."""

import copy
import dataclasses
import json

import nibabel
import numpy as np
import pytest
import torch
from scipy import ndimage

import brainbleed
from brainbleed.evaluation.anatomy import true_anatomy
from brainbleed.findings.lesions import lesion_regions
from brainbleed.findings.location import volumes_by_location
from brainbleed.findings.midline_shift import measure_shift
from brainbleed.imaging.intensity import compand
from brainbleed.imaging.midline import midline_by_anatomy
from brainbleed.imaging.model_grid import ModelGrid
from brainbleed.labels import BLOOD_CHANNELS, LABEL_VALUES, REGIONS
from brainbleed.losses import AnatomyLoss
from brainbleed.prepare.atlases import list_atlases
from brainbleed.prepare.dataset import prepare
from brainbleed.quality.checks import assess
from brainbleed.quality.coverage import limitations_by_anatomy
from brainbleed.simulation.atlas import Atlas
from brainbleed.simulation.hosts import HostSimulator, build_host
from brainbleed.simulation.simulator import Simulator, load_numbers
from brainbleed.training.launch import Run
from brainbleed.weights import load_model
from helpers import write_pairs

NUMBERS = load_numbers()
CLOT, VENTRICLES = ("lobar", "basal_ganglia", "thalamus", "cerebellum", "brainstem"), REGIONS[6:9]
# Each bleed's subtype, and the regions where most of it must lie.
BLEEDS = {
    "epidural": ("epidural", ["extra_axial"]),
    **dict.fromkeys(
        ["subdural", "chronic_subdural", "falcine_subdural", "tentorial_subdural"], ("subdural", ["extra_axial"])
    ),
    **dict.fromkeys(["lobar_clot", "ganglia_clot", "thalamic_clot", "contusion"], ("intraparenchymal", CLOT)),
    "cerebellar_clot": ("intraparenchymal", ["cerebellum"]),
    "brainstem_clot": ("intraparenchymal", ["brainstem"]),
    **dict.fromkeys(["ventricular_cast", "ventricular_level"], ("intraventricular", VENTRICLES)),
    **dict.fromkeys(["sulcal_blood", "cisternal_blood"], ("subarachnoid", ["extra_axial", *CLOT])),
}


def label_map():
    """Ellipsoids with FreeSurfer's values, indexed (right, front, up). A pair is (left, right)."""
    x, y, z = np.ogrid[-84:84, -104:104, -92:84]
    labels = np.zeros((168, 208, 176), np.int16)

    def fill(values, center, radii, where=True):
        inside = sum(((axis - at) / r) ** 2 for axis, at, r in zip((abs(x), y, z), center, radii, strict=True)) < 1
        np.copyto(labels, np.where(x < 0, *np.broadcast_to(values, 2)).astype(np.int16), where=inside & where)

    for value, margin in ((511, 14), (515, 9), (24, 3)):
        fill(value, (0, 0, 0), np.array([64, 84, 66]) + margin)
    is_cerebrum = (abs(x) > 0.9) & (z > -22) & (np.sin(y / 5) < 0.96)
    fill((3, 42), (0, 0, 0), (64, 84, 66), is_cerebrum)
    fill((2, 41), (0, 0, 0), (56, 76, 54), (abs(x) > 3) & (z > -18))
    fill((8, 47), (0, -30, -40), (44, 34, 20), z < -23)
    for values, center, radii in (
        (16, (0, 6, -40), (13, 13, 26)),
        ((28, 60), (0, 6, -16), (12, 10, 8)),
        ((12, 51), (28, 14, 2), (6, 16, 10)),
        ((13, 52), (19, 12, 0), (4, 8, 6)),
        ((10, 49), (11, -8, 2), (8, 13, 8)),
        ((4, 43), (8, -6, 18), (6, 42, 7)),
        (14, (0, 0, 0), (2.5, 14, 8)),
        (15, (0, -9, -40), (6, 4, 8)),
    ):
        fill(values, center, radii)
    return labels


@pytest.fixture(scope="module")
def atlases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("maps")
    nibabel.save(nibabel.Nifti1Image(label_map(), np.eye(4)), folder / "training_seg_01.nii")
    prepare(folder, folder / "atlases")
    return folder / "atlases"


@pytest.fixture(scope="module")
def atlas(atlases):
    return Atlas.load(*list_atlases(atlases))


def simulator(bleed=None, mimic=None, **changes):
    """Of an upright adult, without noise, and with just this one lesion."""
    numbers = copy.deepcopy(NUMBERS) | {"bleed_counts": {int(bool(bleed)): 1}, "anywhere_chance": 0}
    numbers["bleed_frequencies"] = {bleed: 1}
    if bleed:
        numbers["bleeds"][bleed] |= {"brings": {}, "small_chance": 0, **changes}
    numbers["mimics"] = {mimic: numbers["mimics"][mimic] | {"chance": 1}} if mimic else {}
    numbers["pose"] |= dict.fromkeys(
        ["yaw", "roll", "pitch", "turned_chance", "infant_chance", "thick_chance", "focus_error_mm"], 0
    )
    numbers["scanner"] |= {"noise_hu": 0, "strong_noise_chance": 0, "streak_hu": 0, "metal": {"chance": 0}}
    return Simulator(numbers, pixel_mm=1.6)


def test_the_seed_fixes_the_head(atlas):
    first, again, other = (Simulator(NUMBERS, 2)(atlas, seed, 3).scan.hu for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("name", NUMBERS["bleeds"])
def test_each_bleed_is_labeled_where_anatomy_puts_it(name, atlas):
    subtype, regions = BLEEDS[name]
    heads = [simulator(name, hu=70, fresh={"chance": 0})(atlas, seed, 5) for seed in range(3)]
    hu, subtypes, found_in = (
        np.concatenate([part(head)[head.blood > 0.99] for head in heads])
        for part in (lambda h: h.scan.hu, lambda h: h.subtype, lambda h: h.region)
    )
    assert len(hu) > 20 and (subtypes == LABEL_VALUES[subtype]).all() and 48 < np.median(hu) < 90
    assert np.isin(found_in, [REGIONS.index(region) for region in regions]).mean() > 0.6


@pytest.mark.parametrize("name", NUMBERS["mimics"])
def test_no_mimic_is_labeled_as_blood(name, atlas):
    head = simulator(mimic=name)(atlas, 0, 3)
    assert not head.blood.any() and np.isin(head.region, range(1, len(REGIONS))).any()


@pytest.mark.parametrize("seed", range(4))
def test_the_patients_left_is_on_the_scans_left_and_a_subdural_pushes_it_away(seed, atlas):
    head = simulator("subdural", thickness_mm=18, radius_mm=120, shift=1)(atlas, seed, 5)
    to_left = np.broadcast_to(np.arange(head.region.shape[2]), head.region.shape)
    middle, inside = to_left[head.region > 0].mean(), head.region > 0
    assert to_left[inside & head.is_left].mean() > middle > to_left[inside & ~head.is_left].mean()
    is_on_left = to_left[head.blood > 0.5].mean() > middle
    assert (head.is_left[inside].mean() > 0.5) == is_on_left


def whole_head(atlas, bleed=None, seed=0, pose=(), **changes):
    """The head, and its true anatomy as a perfect network would give it."""
    made = simulator(bleed, **changes)
    made.numbers["pose"] |= {"warp_mm": 0, "shrinkage": 1, "slab_mm": 5, **dict(pose)}
    made.numbers["brain"] |= {"age": 0.5}
    made.size = 132
    head = made(atlas, seed)
    return head, true_anatomy(head, ModelGrid(head.scan.grid, 1.6, 5))


@pytest.mark.parametrize(
    ("name", "changes", "location"),
    [
        ("cerebellar_clot", {"radius_mm": 10}, "cerebellum"),
        ("thalamic_clot", {"radius_mm": 6}, "thalamus"),
        ("lobar_clot", {"radius_mm": 10}, "lobar"),
        ("ventricular_level", {}, "lateral"),
        ("subdural", {"thickness_mm": 10}, "convexity"),
        ("falcine_subdural", {"thickness_mm": 8, "radius_mm": 50}, "falx"),
        ("tentorial_subdural", {"thickness_mm": 7, "radius_mm": 50}, "tentorium"),
    ],
)
def test_a_lesion_is_located_where_it_was_put(name, changes, location, atlas):
    head, anatomy = whole_head(atlas, name, **changes)
    grid = head.scan.grid
    label, region = max(lesion_regions(head.subtype * (head.blood > 0.5), grid), key=lambda found: found[1].volume_ml)
    volumes = volumes_by_location(label, grid.to_patient(*region.voxels), grid.voxel_ml[region.voxels[0]], anatomy)
    assert next(iter(volumes)) == location and sum(volumes.values()) == pytest.approx(region.volume_ml)


@pytest.mark.parametrize("yaw", [0, 80])
def test_the_shift_is_how_far_the_septum_was_moved(yaw, atlas):
    _, anatomy = whole_head(atlas, pose={"yaw": yaw, "roll": 6})
    midline = midline_by_anatomy(anatomy)
    assert measure_shift(anatomy, midline).mm < 1
    assert (
        np.median(anatomy.leftness[anatomy.cavity & (anatomy.grid.distances_along(midline.left, midline.center) > 9)])
        > 0
    )
    # The surface between the hemispheres, bent 6 mm to the right away from the skull.
    depth = ndimage.distance_transform_edt(anatomy.cavity, (5, 1.6, 1.6))
    bent = anatomy.grid.distances_along(midline.left, midline.center) + 6 * np.clip((depth - 14) / 14, 0, 1)
    bent_anatomy = dataclasses.replace(anatomy, leftness=bent)
    shift = measure_shift(bent_anatomy, midline_by_anatomy(bent_anatomy))
    assert (shift.toward, shift.mm) == ("right", pytest.approx(6, abs=0.5))


@pytest.mark.parametrize(("slabs", "end"), [(np.s_[:], None), (np.s_[8:], "base"), (np.s_[:-8], "top")])
def test_a_head_is_whole_if_neither_end_slab_cuts_the_brain(slabs, end, atlas):
    _, anatomy = whole_head(atlas)
    found = limitations_by_anatomy(["Noise."], dataclasses.replace(anatomy, region=anatomy.region[slabs]))
    assert found[-1] == "Noise." and [f"the {end} of" in text for text in found[:-1]] == [True] * bool(end)


def test_a_host_keeps_its_own_skull_and_gets_the_lesion_in_its_anatomy(atlas):
    head, _ = whole_head(atlas)
    host = build_host(compand(head.scan.hu.astype(np.float32)), head.region, head.is_left, np.array([5, 1.6, 1.6]))
    numbers = simulator("cerebellar_clot", radius_mm=12, hu=70).numbers
    numbers["host"] |= {"bleed_counts": {1: 1}, "anywhere_chance": 0, "scanner": numbers["scanner"]}
    painted = HostSimulator(numbers, 1.6)(host, 0, 5)
    in_clot = painted.blood > 0.99
    assert 58 < np.median(painted.scan.hu[in_clot]) < 80
    assert REGIONS[np.bincount(painted.region[in_clot]).argmax()] == "cerebellum"
    assert painted.scan.hu.max() > 500 and not painted.edema[painted.region == 0].any()


def test_a_real_label_map_gives_a_head_that_passes_for_one(real_data, tmp_path):
    (tmp_path / "training_seg_01.nii.gz").symlink_to(real_data / "label-maps/training_seg_01.nii.gz")
    prepare(tmp_path, tmp_path / "atlases")
    head = simulator("ganglia_clot", radius_mm=18, hu=68)(Atlas.load(*list_atlases(tmp_path / "atlases")), 0)
    assert not assess(head.scan).has_poor_image and 800 < head.scan.grid.volume_ml(head.region) < 1900
    in_clot, in_ventricles = head.region[head.blood > 0.5], head.region == REGIONS.index("lateral_ventricle")
    assert REGIONS[np.bincount(in_clot).argmax()] == "basal_ganglia" and np.median(head.scan.hu[in_ventricles]) < 22


def test_what_is_no_label_map_is_named(command, tmp_path, out):
    nibabel.save(nibabel.Nifti1Image(np.zeros((9, 9, 9), np.int16), np.eye(4)), tmp_path / "training_seg_01.nii")
    assert "training_seg_01.nii: it is not a whole-head label map" in command("prepare", tmp_path, "-o", out).err
    assert not out.exists()


def test_real_crops_do_not_train_the_anatomy():
    prediction = torch.zeros(2, BLOOD_CHANNELS + len(REGIONS) + 2, 6, 6, requires_grad=True)
    target = torch.ones(2, 5, 6, 6)
    target[1, 2:] = -1
    loss = AnatomyLoss(lambda blood, _: 0 * blood.sum(), 1, 1, 1)(prediction, target)
    loss.backward()
    assert loss.item() == pytest.approx(np.log(len(REGIONS)) + 2 * np.log(2))
    assert prediction.grad[0].any() and not prediction.grad[1].any()


def test_both_stages_train_and_only_the_second_sees_patients(atlases, tmp_path):
    prepare(write_pairs(tmp_path / "source", 4), tmp_path / "data", folds=2)
    short = {"epochs": 1, "steps_per_epoch": 2, "batch_size": 3, "crop_size": 64, "train#simulated_crops#pool": 2}
    short |= {"atlas_dir": atlases, "dataset_dir": tmp_path / "data", "architecture#channels": [8, 8, 8]}
    Run(["train.json", "simulated.yaml"], output_dir=tmp_path / "first", **short).run()
    first = load_model(tmp_path / "first/model.pt")
    assert first.provenance.is_complete and not first.provenance.seen
    configs = ["train.json", "simulated.yaml", "simulated_and_real.yaml"]
    Run(configs, output_dir=tmp_path / "second", init_weights=first.path, **short).run()
    second = load_model(tmp_path / "second/model.pt")
    assert (len(second.provenance.trained_on), len(second.provenance.selected_on)) == (2, 2)
    assert "bleed_frequencies" in json.dumps(second.provenance.settings)

    # With blood everywhere, and the anatomy louder than any subtype, the mask still has only subtypes.
    biases = torch.tensor([20.0] + [0] * 5 + [50] * 12).repeat_interleave(4)
    torch.save(second.state | {"head.0.bias": biases}, second.path)
    assert 0 < brainbleed.segment(tmp_path / "data/images/case0.nii.gz", model=second.path).mask.max() <= 5
