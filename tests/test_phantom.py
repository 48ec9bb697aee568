"""The shipped models on the generated head."""

import numpy as np
import pytest

from brainbleed.inference.segmenter import load_segmenter
from brainbleed.simulation.phantom import make_phantom
from brainbleed.weights import FOR_PATIENTS
from helpers import clot_phantom, read_result, small_phantom, stack_grid


@pytest.mark.parametrize("model", FOR_PATIENTS[1:])
def test_the_bleeds_are_found_and_a_normal_head_is_normal(model):
    segmenter, (scan, label) = load_segmenter(model), make_phantom()
    found = segmenter(scan).mask > 0
    assert 2 * np.count_nonzero(found & (label > 0)) / (found.sum() + np.count_nonzero(label)) > 0.8
    assert segmenter(small_phantom(())[0]).finding == "No hemorrhage found"


def test_thin_slices_give_the_finding_of_thick_ones():
    segmenter = load_segmenter()
    thick, thin = (segmenter(clot_phantom(stack_grid(np.arange(-75, 76, gap)))) for gap in (5, 1))
    assert thin.volume_ml["total"] == pytest.approx(thick.volume_ml["total"], rel=0.1)
    assert thin.lesions[0].subtype == thick.lesions[0].subtype == "intraparenchymal"


def test_the_demos_commands(command, tmp_path, out):
    assert command("phantom", tmp_path / "phantom.nii.gz").status == 0
    assert (
        str(out / "phantom/key_image.png") in command("segment", tmp_path / "phantom.nii.gz", "--report", "-o", out).out
    )
    assert {lesion["side"] for lesion in read_result(out / "phantom")["lesions"]} == {"left", "right"}
    assert "new .nii.gz file" in command("phantom", tmp_path / "phantom.nii.gz").err
