from types import SimpleNamespace

import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from scipy.spatial.transform import Rotation

from brainbleed.imaging.head import Head
from brainbleed.imaging.intensity import compand, expand
from brainbleed.imaging.scan import Scan
from brainbleed.imaging.skull import cranial_cavity, depth_below_skull
from brainbleed.labels import (
    ALL_CHANNELS,
    INTRAPARENCHYMAL,
    INTRAVENTRICULAR,
    LABEL_VALUES,
    REGION_CHANNELS,
    REGIONS,
    SUBTYPES,
)
from brainbleed.transforms import (
    CLAHEd,
    FindAnatomyd,
    FindLesionsd,
    LoadScand,
    RandBloodContrastd,
    RandSlabCropd,
    RandSyntheticBleedd,
    ToModelGridd,
    TrainingPlanesd,
)
from brainbleed.transforms.loading import on_scan_grid
from brainbleed.transforms.sample import head_of, remember
from helpers import clot_phantom, small_phantom, stack_grid


def on_model_grid(scan, **options):
    """The image, and what was found out about the head."""
    image = ToModelGridd(0.9, 5, **options)(LoadScand()({"image": scan}))["image"]
    return image[0].numpy(), head_of(image)


@pytest.fixture(scope="module")
def normal_crop():
    image, head = on_model_grid(small_phantom(())[0])
    depth = depth_below_skull(cranial_cavity(image[16:19], 0.9), 0.9)
    return {"image": image[16:19], "depth": depth, "midline": head.midline[17:18], "label": np.zeros_like(image[:1])}


def painted(crop, name, hu):
    return [RandSyntheticBleedd(0.9, 5, 1, {name: [1, hu, hu]}).set_random_state(seed)(crop) for seed in range(8)]


@pytest.mark.parametrize(
    ("name", "subtype"),
    [
        *((name, name) for name in SUBTYPES.values()),
        ("petechia", "intraparenchymal"),
        ("contusion", "intraparenchymal"),
    ],
)
def test_synthetic_bleed_is_bright_labeled_and_inside_the_skull(normal_crop, name, subtype):
    samples = [sample for sample in painted(normal_crop, name, 70) if sample["label"].any()]
    assert len(samples) >= 4
    for sample in samples:
        blood = sample["label"][0] > 0.5
        assert (sample["subtype"][0][blood] == LABEL_VALUES[subtype]).all()
        assert (normal_crop["depth"][1][blood] > 0).all()
        assert sample["image"][1][blood].mean() > normal_crop["image"][1][blood].mean() + 8


@pytest.mark.parametrize(("name", "hu"), [("atrophy", 10), ("calcification", 120), ("venous_sinus", 64)])
def test_look_alike_is_painted_and_not_labeled(normal_crop, name, hu):
    samples = painted(normal_crop, name, hu)
    assert max(np.abs(sample["image"] - normal_crop["image"]).max() for sample in samples) > 20
    assert not any(sample["label"].any() for sample in samples)


def test_the_transverse_sinus_lies_behind_and_only_where_the_skull_widens_upward(normal_crop):
    def brightened(slab_scales):
        crop = normal_crop | {"depth": normal_crop["depth"][1] * np.array(slab_scales)[:, None, None]}
        samples = painted(crop, "transverse_sinus", 60)
        assert not any(sample["label"].any() for sample in samples)
        return np.any([sample["image"][1] > crop["image"][1] + 10 for sample in samples], axis=0)

    rows = np.nonzero(brightened([0.9, 1, 1.1]))[0]
    assert rows.min() > np.nonzero(normal_crop["depth"][1])[0].mean()
    assert not brightened([1.1, 1, 0.9]).any()


def test_a_swollen_scalp_leaves_the_brain_and_the_label_alone(normal_crop):
    changes = [(sample["image"] - normal_crop["image"], sample) for sample in painted(normal_crop, "swollen_scalp", 60)]
    assert max(change.max() for change, _ in changes) > 40
    assert not any(change[normal_crop["depth"] > 0].any() or sample["label"].any() for change, sample in changes)


@pytest.mark.parametrize(("clot_hu", "faded_hu"), [(70, 50), (45, 45)])
def test_a_bright_bleed_fades_and_brain_and_bone_stay(clot_hu, faded_hu):
    image, label = np.full((3, 40, 40), 33, np.float32), np.zeros((1, 40, 40))
    image[:, 10:30, 10:30], image[:, :10], label[0, 10:30, 10:30] = clot_hu, 150, 1
    faded = RandBloodContrastd(1, [50, 50], 9)({"image": image, "label": label, "depth": np.ones_like(image)})["image"]
    assert faded == pytest.approx(np.where(image == clot_hu, faded_hu, image), abs=0.01)


def test_companding_keeps_soft_tissue_and_can_be_undone():
    hu = np.float32([-1000, -20, 35, 100, 2000])
    assert compand(hu)[1:4].tolist() == [-20, 35, 100]
    assert expand(compand(hu)) == pytest.approx(hu, rel=1e-4)


def test_a_scanners_offset_does_not_reach_the_network():
    scan = small_phantom()[0]
    (plain, head), (offset, _) = (on_model_grid(Scan(scan.hu + shift, scan.grid)) for shift in (0, 15))
    assert np.median(offset[head.cavity]) == pytest.approx(np.median(plain[head.cavity]), abs=0.5)


def find_lesions(logits, bone, crescent_mm=None):
    grid = SimpleNamespace(voxel_ml=np.full(len(bone), 0.004), pixel_mm=0.9)
    image = remember(MetaTensor(torch.zeros(1)), Head(grid, bone, bone))
    found = FindLesionsd(0.5, 0.8, 0.1, 1, crescent_mm)({"pred": logits, "image": image})
    return {"subtypes": found["pred"][0].numpy(), "scan_probability": found["candidates"].scan_probability}


def test_lesions_are_kept_or_dropped_whole_and_have_no_speckle():
    logits = torch.full((6, 1, 40, 40), -9.0)
    logits[0, 0, 2:22, 2:22] = logits[0, 0, 30, 30] = 9  # A lesion and a speck,
    logits[0, 0, 2:22, 30:38] = 0.2  # and a doubtful patch.
    logits[2], logits[5, 0, 10, 10] = 3, 9
    found = find_lesions(logits, np.zeros((1, 40, 40), bool))
    assert np.count_nonzero(found["subtypes"]) == 400 and (found["subtypes"][0, 2:22, 2:22] == 2).all()
    assert found["scan_probability"] == pytest.approx(1, abs=0.01)


def test_a_likely_lesion_is_kept_beside_a_larger_clear_one():
    logits = torch.full((1, 1, 20, 30), -9.0)
    logits[0, 0, :15, :10], logits[0, 0, :10, 20:] = 9, 2
    found = find_lesions(logits, np.zeros((1, 20, 30), bool))["subtypes"][0] > 0
    assert (found[:, :10].sum(), found[:, 20:].sum()) == (150, 100)


@pytest.mark.parametrize(("rows_over_bone", "kept_voxels"), [(10, 0), (5, 100)])
def test_a_patch_that_lies_wholly_on_bone_is_partial_volume(rows_over_bone, kept_voxels):
    logits, bone = torch.full((1, 2, 10, 10), -9.0), np.zeros((2, 10, 10), bool)
    logits[0, 1], bone[0, :rows_over_bone] = 9, True
    assert np.count_nonzero(find_lesions(logits, bone)["subtypes"] == 6) == kept_voxels


@pytest.mark.parametrize(
    ("rows", "columns", "crescent_mm", "label"), [(30, 15, 180, 1), (90, 5, 180, 2), (30, 15, None, 2)]
)
def test_shape_settles_a_close_vote_between_epidural_and_subdural(rows, columns, crescent_mm, label):
    logits = torch.full((6, 1, 96, 96), -9.0)
    logits[0, 0, :rows, :columns], logits[1], logits[2] = 9, 3, 3.1
    assert find_lesions(logits, np.zeros((1, 96, 96), bool), crescent_mm)["subtypes"].max() == label


def test_a_bright_slab_is_leveled_and_a_clot_in_it_stays_bright():
    scan, label = small_phantom()
    slab = label.sum((1, 2)).argmax()
    brightened = Scan(scan.hu + np.int16(12) * (np.arange(len(label)) == slab)[:, None, None], scan.grid)
    (plain, head), (leveled, _) = (on_model_grid(each, leveling_hu=15) for each in (scan, brightened))
    inside = head.skull[slab] > 5
    assert np.abs(leveled[slab] - plain[slab])[inside].max() < 2
    assert leveled[slab][inside].max() > 60


def test_landmarks_follow_a_turned_head():
    turned = stack_grid(rotation=Rotation.from_euler("z", 20, degrees=True).as_matrix())
    _, head = on_model_grid(clot_phantom(turned))
    voxels = np.argwhere(head.cavity)[::97]
    # The phantom's plane of symmetry is x = 0.
    left_mm = head.grid.to_patient(voxels)[:, 0]
    assert np.abs(head.midline[tuple(voxels.T)] - left_mm).max() < 4
    assert 50 < head.skull.max() < 80 and not head.skull[:, 0].any()


def test_clahe_spreads_faint_contrast_in_each_plane_alone():
    faint = 0.5 + 0.02 * torch.randn(64, 64, generator=torch.Generator().manual_seed(0))
    faint[0, :2] = torch.tensor([0, 1])
    image = torch.stack([faint, torch.zeros(64, 64)])[None]
    result = CLAHEd("image", 16, 0.05)({"image": image, "label": "kept"})
    assert result["image"][0, 0].std() > 3 * faint.std() and not result["image"][0, 1].any()
    assert result["image"].shape == image.shape and result["label"] == "kept"
    with pytest.raises(ValueError, match="0 to 1"):
        CLAHEd("image")({"image": image * 80})


def test_a_crop_keeps_its_label_on_its_blood():
    scan, label = small_phantom()
    planes = TrainingPlanesd()(ToModelGridd(0.9, 5)(LoadScand()({"image": scan, "label": on_scan_grid(label, scan)})))
    crops = [RandSlabCropd(64, neighbors=2).set_random_state(seed)(planes) for seed in range(8)]
    assert {crop["image"].shape for crop in crops} == {(5, 64, 64)} and sum(crop["label"].any() for crop in crops) >= 3
    blood = np.concatenate([crop["image"][2][crop["label"][0] > 0.9] for crop in crops])
    assert np.quantile(blood, 0.1) > 50
    assert all((crop["subtype"][crop["label"] > 0.5] == LABEL_VALUES["intraparenchymal"]).all() for crop in crops)


def test_a_clot_and_the_ventricular_blood_that_touches_it_are_two_lesions():
    sample = ToModelGridd(0.9, 5)(LoadScand("image")({"image": small_phantom()[0]}))
    logits = torch.zeros(ALL_CHANNELS, *sample["image"].shape[1:])
    clot, cast = np.s_[12:18, 80:130, 90:130], np.s_[14:16, 95:110, 80:90]
    logits[0], logits[REGION_CHANNELS][REGIONS.index("lobar")], logits[INTRAPARENCHYMAL] = -9, 1, 3
    logits[0][clot] = logits[0][cast] = logits[INTRAVENTRICULAR][cast] = 6
    find = FindLesionsd(0.3, 0.7, core_ml=0.1, part_ml=1)
    assert (find(FindAnatomyd()(sample | {"pred": logits}))["pred"][0][cast] == INTRAPARENCHYMAL).all()
    logits[REGION_CHANNELS][REGIONS.index("lateral_ventricle")][cast] = 5
    found = find(FindAnatomyd()(sample | {"pred": logits}))
    assert (found["pred"][0][cast] == INTRAVENTRICULAR).float().mean() > 0.85
    assert (found["pred"][0][clot] == INTRAPARENCHYMAL).all()
    places = found["candidates"].grid.to_patient(np.array([[15, 100, 120]]))
    assert found["candidates"].subtype_confidence(INTRAPARENCHYMAL, places) == pytest.approx(
        np.e**3 / (np.e**3 + 4), abs=1e-3
    )
