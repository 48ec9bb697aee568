"""The altered heads, and the tables that judge a model without masks."""

import numpy as np
import pytest

from brainbleed.evaluation.other_hospitals import stroke_patients
from brainbleed.simulation.alterations import ALTERATIONS, INFANT_SCALE, Alterer
from helpers import small_phantom, write_nifti

SCAN, LABEL = small_phantom()


@pytest.mark.parametrize("name", ALTERATIONS)
def test_an_alteration_changes_the_head_and_leaves_its_clot(name):
    altered = ALTERATIONS[name](Alterer(SCAN, LABEL))
    assert altered.checksum != SCAN.checksum
    clot = LABEL > 0 if name != "thick_slices" else (LABEL[::2] > 0) & (LABEL[1::2] > 0)
    assert np.median(altered.hu[clot]) == pytest.approx(68, abs=4)
    if name != "thick_slices":
        scale = INFANT_SCALE**3 if name == "infant_size" else 1
        assert altered.grid.volume_ml(clot) == pytest.approx(scale * SCAN.grid.volume_ml(clot))


def test_a_clot_counts_as_found_only_inside_its_box(threshold_segmenter, tmp_path):
    for name, hu, box in (("0002", SCAN.hu, LABEL), ("0004", SCAN.hu[..., ::-1], LABEL), ("0005", SCAN.hu, LABEL)):
        write_nifti(tmp_path / f"{name}.nii.gz", hu)
        write_nifti(tmp_path / f"marks/{name}.nii.gz", box)
    (tmp_path / "sides.csv").write_text("patient,side\n0002,left\n0004,left\n")
    counts = [text.partition(" (")[0] for _, text in stroke_patients(threshold_segmenter, tmp_path, 0)[1:]]
    assert counts == ["1 of 2", "2 of 2", "0 of 2", "1 of 2"]
