"""Which images of a study make the scan."""

import numpy as np
import pydicom
import pytest
from pydicom import uid
from scipy import ndimage

from brainbleed.imaging.scan import Scan
from brainbleed.readers import load_scan
from dicom_files import dataset_of, save, slice_datasets, write_enhanced, write_series
from helpers import assert_clot_is_in_place, clot_phantom, on_steps, read_result, small_phantom, stack_grid, with_noise

BLEED, NORMAL = small_phantom()[0], small_phantom(())[0]


def assert_is_chosen(scan, folder):
    found = load_scan(folder)
    assert np.array_equal(found.hu, scan.hu) and found.limitations == []
    return found


@pytest.mark.parametrize("overlap_mm", [0, 12])
def test_base_and_top_are_joined(overlap_mm, segment, tmp_path, out):
    base = clot_phantom(stack_grid(np.arange(-75, 3 + overlap_mm, 2.5)))
    write_series(base, tmp_path / "scan/base", SeriesNumber=2, ConvolutionKernel="H31s")
    write_series(clot_phantom(stack_grid(np.arange(6, 76, 5))), tmp_path / "scan/top", SeriesNumber=3)
    assert segment(tmp_path / "scan", "--dicom").status == 0
    assert_clot_is_in_place(out / "scan")
    series = read_result(out / "scan")["series"]
    assert read_result(out / "scan")["complete"]
    cited = [item.SeriesInstanceUID for item in pydicom.dcmread(out / "scan/seg.dcm").ReferencedSeriesSequence]
    assert cited == [series["uid"], *series["joined_uids"]] and len(cited) == 2


def test_parts_that_cannot_be_joined_are_named(tmp_path):
    write_series(clot_phantom(stack_grid(np.arange(-75, -10, 5), tilt=15)), tmp_path, SeriesDescription="Base")
    write_series(clot_phantom(stack_grid(np.arange(-10, 76, 5))), tmp_path)
    scan = load_scan(tmp_path)
    assert "base of the brain" in scan.limitations[0] and "'Base'" in scan.warnings[0]


def test_slices_with_a_series_each_are_one_stack(tmp_path):
    for dataset in (*slice_datasets(BLEED), *slice_datasets(clot_phantom(stack_grid(np.arange(-74, 76, 2.0))))):
        dataset.SeriesInstanceUID = uid.generate_uid()
        dataset.SeriesNumber = dataset.InstanceNumber
        save([dataset], tmp_path)
    assert len(assert_is_chosen(BLEED, tmp_path).series["others"]) == 1


@pytest.mark.parametrize("offset_mm", [0, 2])
@pytest.mark.parametrize("has_acquisition_numbers", [True, False])
def test_two_passes_in_one_series_are_not_mixed(offset_mm, has_acquisition_numbers, tmp_path):
    passes = [clot_phantom(stack_grid(np.arange(-75, 76, 5.0) + offset)) for offset in (0, offset_mm)]
    passes[0] = Scan(np.roll(passes[0].hu, 4, 2), passes[0].grid)
    for number, scan in enumerate(passes):
        slices = slice_datasets(scan, SeriesInstanceUID="2.25.7", AcquisitionNumber=number * has_acquisition_numbers)
        for dataset in slices:
            dataset.InstanceNumber += 100 * number
        save(slices, tmp_path)
    assert "another pass of 31 slices" in assert_is_chosen(passes[1], tmp_path).warnings[0]


def test_a_rotation_with_a_number_of_its_own_is_no_second_pass(tmp_path):
    slices = slice_datasets(BLEED)
    for index, dataset in enumerate(slices):
        dataset.AcquisitionNumber = index // 4
    save(slices, tmp_path)
    assert assert_is_chosen(BLEED, tmp_path).warnings == []


@pytest.mark.parametrize("blurred_time", ["101000", "102000"], ids=["repeated", "the repeat is the blurred one"])
def test_the_sharp_one_of_a_series_and_its_repeat(blurred_time, tmp_path):
    blurred = Scan(ndimage.uniform_filter(BLEED.hu, (1, 3, 3)), BLEED.grid)
    write_series(blurred, tmp_path, SeriesNumber=2, SeriesTime=blurred_time)
    write_series(BLEED, tmp_path, SeriesNumber=3, SeriesTime="101500")
    assert_is_chosen(BLEED, tmp_path)


def test_two_heads_that_no_header_tells_apart_are_no_plain_negative(tmp_path):
    write_series(on_steps(BLEED.hu, 4.6, 1.1), tmp_path, SeriesNumber=2)
    write_series(NORMAL, tmp_path, SeriesNumber=3)
    assert "another patient's" in load_scan(tmp_path).limitations[0]


def test_of_equals_the_later_is_taken(tmp_path):
    write_series(NORMAL, tmp_path, SeriesNumber=9, SeriesTime="101000")
    write_series(BLEED, tmp_path, SeriesNumber=3, SeriesTime="101500")
    assert_is_chosen(BLEED, tmp_path)


@pytest.mark.parametrize(("brain", "bone"), [("FC68", "FC35"), ("FC63", "FC30"), ("FC64", "FC81"), ("Hr40s", "Hr56s")])
def test_kernels_by_name(brain, bone, tmp_path):
    write_series(BLEED, tmp_path, SeriesNumber=2, ConvolutionKernel=brain)
    write_series(NORMAL, tmp_path, SeriesNumber=3, ConvolutionKernel=bone)
    assert_is_chosen(BLEED, tmp_path)


@pytest.mark.parametrize(("noise_hu", "quiet_kernel"), [(2, "Q1"), (15, "Q1"), (15, "H70h")])
def test_measured_noise_beats_the_kernels_name(noise_hu, quiet_kernel, tmp_path):
    write_series(BLEED, tmp_path, SeriesNumber=2, ConvolutionKernel=quiet_kernel)
    write_series(with_noise(NORMAL, noise_hu), tmp_path, SeriesNumber=3, ConvolutionKernel="Q2")
    assert np.array_equal(load_scan(tmp_path).hu, BLEED.hu)


@pytest.mark.parametrize("kind", ["MAT_MODIFIED", "MAT_VALUE_BASED", "MAXIMUM", "MINIMUM"])
def test_derived_maps_are_passed_over(kind, assert_refused, tmp_path):
    write_series(NORMAL, tmp_path / "scan", SeriesNumber=3, ImageType=["ORIGINAL", "PRIMARY", "AXIAL", kind])
    assert_refused(tmp_path / "scan", kind)
    assert_is_chosen(BLEED, write_series(BLEED, tmp_path / "scan"))


def at_kev(energy):
    return {
        "ImageType": ["DERIVED", "PRIMARY", "AXIAL", "VMI"],
        "MultienergyCTCharacteristicsSequence": [dataset_of(MonoenergeticEnergyEquivalent=energy)],
    }


@pytest.mark.parametrize(
    ("better", "worse", "cause"),
    [
        ({}, {"ImageType": ["ORIGINAL", "PRIMARY", "AXIAL", "MAT_REMOVED"]}, "material was removed"),
        (at_kev(70), at_kev(40), "40 keV"),
        ({"SeriesDescription": "Mono 65keV"}, {"SeriesDescription": "Mono 140keV"}, "140 keV"),
    ],
)
@pytest.mark.parametrize("number", [1, 3])
def test_spectral_images(better, worse, cause, number, tmp_path):
    assert cause in load_scan(write_series(NORMAL, tmp_path, SeriesNumber=number, **worse)).limitations[0]
    assert_is_chosen(BLEED, write_series(BLEED, tmp_path, **better))


def test_the_kernel_of_a_legacy_converted_file(tmp_path):
    dataset = pydicom.dcmread(path := write_enhanced(NORMAL, tmp_path))
    dataset.SOPClassUID = uid.LegacyConvertedEnhancedCTImageStorage
    shared = dataset.SharedFunctionalGroupsSequence[0]
    shared.UnassignedSharedConvertedAttributesSequence = [dataset_of(ConvolutionKernel="BONE")]
    dataset.save_as(path)
    assert "bone kernel" in load_scan(path).limitations[0]


def test_a_misspelt_rescale_type(tmp_path):
    assert_is_chosen(BLEED, write_series(BLEED, tmp_path, RescaleType="Houndsfield Unit"))
