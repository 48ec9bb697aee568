"""However a scan is laid out and encoded, the bleed keeps its place in the patient and its volume."""

import nibabel
import numpy as np
import pytest
import SimpleITK
from scipy.spatial.transform import Rotation

from brainbleed.imaging.scan import Scan
from brainbleed.readers import load_scan
from brainbleed.simulation.phantom import CLOT_CENTER
from dicom_files import LOSSLESS_SYNTAXES, save, slice_datasets, write_series
from helpers import assert_clot_is_in_place, clot_phantom, read_result, stack_grid, write_nifti

RIGHT_ANGLE_TURNS = Rotation.create_group("O").as_matrix()
UNEVEN = [*np.arange(-75, 0, 2.5), *np.arange(0, 76, 7.5)]


def random_grid(rng, uneven):
    gap = rng.choice([2.0, 3.0, 5.0])
    heights = np.arange(-105, 106, gap)
    if uneven:
        heights = np.concatenate([heights[heights < 2], np.arange(2 + gap, 106, 4.0)])
    turn = (
        RIGHT_ANGLE_TURNS[rng.integers(24)] @ Rotation.from_euler("z", rng.uniform(-15, 15), degrees=True).as_matrix()
    )
    return stack_grid(heights[:: rng.choice([-1, 1])], rng.uniform(-20, 20), rng.uniform(0.9, 1.4, 2), turn)


@pytest.mark.parametrize("seed", range(12))
def test_random_dicom(seed, segment, tmp_path, out):
    rng = np.random.default_rng(seed)
    scan = clot_phantom(random_grid(rng, uneven=seed % 3 == 0))
    write_series(scan, tmp_path / "scan", LOSSLESS_SYNTAXES[seed % len(LOSSLESS_SYNTAXES)])
    assert segment(tmp_path / "scan").status == 0
    assert_clot_is_in_place(out / "scan")
    # The pair overlays in ITK too, which cannot hold a shear.
    image, mask = (SimpleITK.ReadImage(out / "scan" / name) for name in ("image.nii.gz", "mask.nii.gz"))
    center = mask.TransformPhysicalPointToIndex(CLOT_CENTER)
    assert mask[center] == 3 and image[center] == pytest.approx(68, abs=5)


@pytest.mark.parametrize("seed", range(20, 26))
def test_random_nifti(seed, segment, tmp_path, out):
    scan = clot_phantom(random_grid(np.random.default_rng(seed), uneven=False))
    source = nibabel.load(write_nifti(tmp_path / "scan.nii", scan.hu, scan.grid))
    assert segment(tmp_path / "scan.nii").status == 0
    assert_clot_is_in_place(out / "scan")
    mask = nibabel.load(out / "scan/mask.nii.gz")
    assert mask.shape == source.shape and np.array_equal(mask.affine, source.affine)


@pytest.mark.parametrize("tilt", [20, -20])
def test_tilt_comes_from_the_positions_and_volume_from_the_perpendicular_gap(tilt, segment, tmp_path, out):
    write_series(clot_phantom(stack_grid(tilt=tilt)), tmp_path / "scan", GantryDetectorTilt=0, SliceThickness=5)
    segment(tmp_path / "scan")
    assert_clot_is_in_place(out / "scan")
    result = read_result(out / "scan")
    assert (result["series"]["slice_spacing_mm"], result["series"]["tilt_degrees"]) == (4.7, 20)
    assert result["complete"]


def test_each_slice_counts_with_its_own_extent():
    grid = stack_grid([0, 2.5, 5, 7.5, 15, 22.5, 30, 37.5])
    assert grid.extents == pytest.approx([2.5, 2.5, 2.5, 5, 7.5, 7.5, 7.5, 7.5])


def test_uneven_gaps_are_no_holes(segment, tmp_path, out):
    segment(write_series(clot_phantom(stack_grid(UNEVEN)), tmp_path / "scan"))
    assert_clot_is_in_place(out / "scan")
    assert read_result(out / "scan")["complete"]


def test_jitter_in_the_positions_gives_no_warning(segment, tmp_path, out):
    heights = np.arange(-75, 76, 5.0) + np.random.default_rng(0).uniform(-0.001, 0.001, 31)
    scan = clot_phantom(stack_grid(heights))
    segment(write_series(scan, tmp_path / "scan"))
    assert read_result(out / "scan")["warnings"] == []
    assert np.array_equal(nibabel.load(out / "scan/image.nii.gz").dataobj, scan.hu.T)


@pytest.mark.parametrize("thickness", [5, None])
@pytest.mark.parametrize("missing", [range(12, 20), [3], [2, 4, 6, 9, 10, 12, 13, 14, 16, 17, 18, 19, 22, 24]])
def test_missing_slices_make_the_result_incomplete(missing, thickness, segment, tmp_path, out):
    slices = slice_datasets(clot_phantom(), SliceThickness=thickness)
    save([dataset for index, dataset in enumerate(slices) if index not in missing], tmp_path / "scan")
    outcome = segment(tmp_path / "scan")
    result = read_result(out / "scan")
    assert outcome.status == 0 and not result["complete"]
    assert "in the slices given" in outcome.out and "No hemorrhage" not in outcome.out
    if len(missing) == 8:
        assert "45.0 mm between slices 12 and 13" in result["warnings"][0] and not result["hemorrhage"]


def test_thin_slices_give_the_volume_of_thick_ones(threshold_segmenter):
    thick, thin = (clot_phantom(stack_grid(np.arange(-75, 76, gap), tilt=10)) for gap in (5, 0.625))
    volumes = [threshold_segmenter(scan).volume_ml["total"] for scan in (thick, thin)]
    assert volumes[1] == pytest.approx(volumes[0], rel=0.1)


@pytest.mark.parametrize("filler", [-2000, 3500])
def test_filler_is_air(filler, tmp_path):
    scan = clot_phantom(stack_grid(tilt=20))
    padded = scan.hu.copy()
    padded[:, :12, :12] = filler - 1024
    write_series(Scan(padded, scan.grid), tmp_path / "scan", PixelPaddingValue=filler & 0xFFFF)
    assert np.array_equal(load_scan(tmp_path / "scan").hu, np.where(padded == filler - 1024, -1024, scan.hu))
