"""A negative is earned from the voxels, so a volume file is as safe as DICOM."""

import tracemalloc

import numpy as np
import pytest
from scipy import ndimage

import brainbleed
from brainbleed.imaging.geometry import SliceGrid
from brainbleed.imaging.scan import Scan
from brainbleed.quality.checks import assess
from brainbleed.readers import load_scan
from brainbleed.simulation.phantom import CLOT_CENTER, make_phantom
from dicom_files import save, set_pixels, slice_datasets, write_series
from helpers import clot_phantom, limitations, on_steps, small_phantom, stack_grid, with_noise, write_nifti

NORMAL, BLEED = small_phantom(())[0], small_phantom()[0]
BRAIN_SLICES = range(4, 26)  # The phantom's brain is over a third of its greatest cross-section in these.


def test_a_cut_head_is_not_completed_by_air():
    hu = np.pad(NORMAL.hu[-9:], ((1, 1), (0, 0), (0, 0)), constant_values=-1024)
    assert "base of the brain" in limitations(on_steps(hu))


@pytest.mark.parametrize("fill", [-1024, 0])
def test_padding_changes_nothing(fill):
    assert limitations(on_steps(np.pad(NORMAL.hu, 9, constant_values=fill))) == ""


def test_a_little_of_the_base_may_not_be_missing():
    grid = stack_grid(np.arange(-54, 76, 5.0))  # Its lowest slice has a quarter of the brain's cross-section.
    assert "base of the brain" in limitations(make_phantom(grid, ())[0])


def test_files_that_are_zero_after_the_header_are_a_hole(tmp_path):
    slices = slice_datasets(NORMAL)
    for dataset in slices[12:18]:
        set_pixels(dataset, np.zeros(NORMAL.hu.shape[1:]))
    save(slices, tmp_path)
    assert "blank" in load_scan(tmp_path).limitations[0]


SPOILS = {
    "air": lambda hu: np.full_like(hu, -1024),
    "zero": np.zeros_like,
    "no intercept": lambda hu: hu + 1024,
    "darker": lambda hu: hu - 25,
    "brighter": lambda hu: hu + 30,
    "doubled": lambda hu: hu * 2,
    "halved": lambda hu: hu // 2,
}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("spoil", [*SPOILS, "removed"])
def test_no_spoiled_run_of_slices_leaves_a_complete_scan(spoil, seed):
    rng = np.random.default_rng([seed, len(spoil)])
    scan = make_phantom(stack_grid(np.arange(-75, 76, 1.25)), (), 4)[0] if seed == 0 else NORMAL
    inside = rng.choice(BRAIN_SLICES) * len(scan.hu) // 30
    run = np.s_[max(inside - rng.integers(12) * (seed > 1), 0) : inside + 1 + rng.integers(12) * (seed > 1)]
    hu, grid = scan.hu.copy(), scan.grid
    if spoil == "removed":
        hu, origins = np.delete(hu, run, 0), np.delete(grid.origins, run, 0)
        grid = SliceGrid(hu.shape, origins, grid.row_step, grid.column_step, np.full(len(hu), grid.slice_mm))
    else:
        hu[run] = SPOILS[spoil](hu[run]).clip(-1024, 3071)
    assert limitations(Scan(hu, grid))


def test_a_run_that_is_cut_out_of_a_volume_file_shows_as_a_jump():
    assert "anatomy jumps" in limitations(on_steps(np.delete(NORMAL.hu, np.s_[19:23], 0)))


def test_two_passes_that_are_mixed_in_a_volume_file():
    hu = clot_phantom(stack_grid(np.arange(-75, 76, 2.5))).hu
    hu[::2] = np.roll(hu[::2], 4, 2)
    assert "alternate" in limitations(on_steps(hu, slice_mm=2.5))


@pytest.mark.parametrize(("slice_mm", "pixel_mm"), [(1, 1.2), (5, 2.4), (12, 1.2), (0.5, 0.12)])
def test_no_head_has_that_size(slice_mm, pixel_mm, assert_refused, tmp_path):
    scan = on_steps(NORMAL.hu, slice_mm, pixel_mm)
    assert_refused(write_nifti(tmp_path / "scan.nii", scan.hu, scan.grid), "no head has that size")


def test_a_newborns_small_dark_head_is_complete():
    assert limitations(on_steps(NORMAL.hu - np.int16(11), 5 * 0.62, 1.2 * 0.62)) == ""


@pytest.mark.parametrize(("noise_hu", "cause"), [(2, ""), (10, "noisy"), (20, "noisy")])
def test_noise_is_measured(noise_hu, cause):
    found = limitations(with_noise(NORMAL, noise_hu))
    assert cause in found and bool(found) == bool(cause)


def test_a_bone_kernels_grain_is_measured_on_the_scans_own_pixels():
    scan = make_phantom(bleeds=(), noise_hu=1)[0]
    grain = 8 * (-1) ** np.indices(scan.hu.shape, np.int16).sum(0, dtype=np.int16)  # It cancels at the network's size.
    assert "bone kernel" in limitations(Scan(scan.hu + grain, scan.grid))


def test_blur_is_measured():
    assert "blurred" in limitations(Scan(ndimage.uniform_filter(NORMAL.hu, (1, 7, 7)), NORMAL.grid))


@pytest.mark.parametrize("offset_hu", [-20, -10, 20])
def test_an_offset_gives_the_same_result(offset_hu, threshold_segmenter):
    plain, shifted = (
        threshold_segmenter(assess(Scan(BLEED.hu + np.int16(hu), BLEED.grid)).scan) for hu in (0, offset_hu)
    )
    assert shifted.complete and shifted.volume_ml["total"] == pytest.approx(plain.volume_ml["total"], rel=0.03)


@pytest.mark.parametrize("change", [lambda hu: hu - 30, lambda hu: hu + 35, lambda hu: hu * 3 // 4])
def test_a_calibration_beyond_repair_is_incomplete(change):
    assert "Hounsfield units are off" in limitations(Scan(change(NORMAL.hu), NORMAL.grid))


@pytest.mark.parametrize("axes", [[1, 2, 0], [2, 0, 1]], ids=["sagittal", "coronal"])
@pytest.mark.parametrize(("gap_mm", "is_complete"), [(5, False), (1.5, True)])
def test_thick_slices_must_be_axial(axes, gap_mm, is_complete):
    grid = stack_grid(np.arange(-100, 101, gap_mm), rotation=np.eye(3)[axes])
    found = limitations(make_phantom(grid, (), 2)[0])
    assert found == "" if is_complete else "thick sagittal or coronal" in found


def test_contrast_is_told_from_the_vessels(tmp_path):
    """The sagittal sinus is painted where the falx meets the back of the skull."""
    x, y = (NORMAL.grid.origins[0, axis] + 1.2 * index for axis, index in ((0, np.arange(160)), (1, np.arange(180))))
    brain = ndimage.binary_opening((NORMAL.hu > 0) & (NORMAL.hu < 60), np.ones((1, 7, 7)))
    sinus = brain & ~ndimage.binary_erosion(brain, np.ones((1, 15, 1))) & (np.abs(x) < 5) & (y[:, None] > 0)
    for vessel_hu, has_contrast in ((55, False), (130, True), (300, True)):
        path = write_nifti(tmp_path / "scan.nii", np.where(sinus, vessel_hu, NORMAL.hu).astype(np.int16))
        assert ("contrast" in " ".join(load_scan(path).limitations)) == has_contrast


def test_a_series_with_enhanced_vessels_loses_to_a_plain_one(tmp_path):
    enhanced = NORMAL.hu.copy()
    for row, column in ((60, 60), (60, 100), (110, 80)):
        enhanced[6:24, row : row + 3, column : column + 3] = 200
    write_series(BLEED, tmp_path, SeriesNumber=2)
    write_series(Scan(enhanced, NORMAL.grid), tmp_path, SeriesNumber=3)
    scan = load_scan(tmp_path)
    assert (scan.series["number"], scan.series["others"][0]["reason"]) == (2, "with contrast")


def test_a_whole_body_takes_the_memory_of_its_head(threshold_segmenter):
    rows, columns = np.indices(BLEED.hu.shape[1:])
    trunk = np.where(np.hypot(rows - 90, columns - 80) < 75, 40, -1000).astype(np.int16)
    trunk[120:140, 70:90] = 500
    hu = np.concatenate([np.broadcast_to(trunk, (270, *trunk.shape)), BLEED.hu])
    grid = SliceGrid.from_steps(hu.shape, BLEED.grid.origins[0] - [0, 0, 270 * 5], np.diag([1.2, 1.2, 5])[::-1])
    peaks = []
    for scan in (BLEED, Scan(hu, grid)):
        tracemalloc.start()
        result = threshold_segmenter(assess(scan).scan)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert result.complete and result.lesions[0].center_lps_mm == pytest.approx(CLOT_CENTER, abs=2.5)
    assert peaks[1] < 3 * peaks[0] and "only the head" in result.warnings[0]


def test_python_says_the_same(tmp_path):
    assert not brainbleed.segment(write_nifti(tmp_path / "noisy.nii", with_noise(NORMAL, 15).hu)).complete
