"""Measurements of shapes whose size is known."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from brainbleed.findings.lesions import find_lesions
from brainbleed.imaging.geometry import LEFT, SliceGrid
from brainbleed.imaging.midline import Midline
from brainbleed.imaging.scan import Scan
from brainbleed.labels import EPIDURAL, INTRAPARENCHYMAL, SUBDURAL
from helpers import clot_phantom, stack_grid

PIXEL_MM = 0.6
GRIDS = {
    "straight": {},
    "tilted": {"tilt": 20},
    "tilted back and thin": {"tilt": -20, "heights": np.arange(-70, 70, 1.25)},
    "uneven": {"tilt": 15, "heights": [*np.arange(-75, 0, 2.5), *np.arange(0, 76, 5)]},
}


@pytest.fixture(scope="module", params=GRIDS)
def measure(request):
    grid = stack_grid(pixel_mm=(PIXEL_MM, PIXEL_MM), **GRIDS[request.param])
    points = grid.to_patient(*np.indices(grid.shape).reshape(3, -1)).reshape(*grid.shape, 3).astype(np.float32)

    scores = SimpleNamespace(confidence_at=lambda _: np.ones(1), subtype_confidence=lambda *_: None)

    def lesions_of(inside, label):
        mask = inside(points) * np.uint8(label)
        return find_lesions(Scan(np.where(mask, 65, 30), grid), mask, Midline(np.zeros(3), LEFT), scores)

    return lesions_of


def ball(points, center, radius):
    return np.linalg.norm(points - np.float32(center), axis=-1) < radius


def test_ellipsoid(measure):
    (lesion,) = measure(lambda points: ball((points - [30, 5, 1]) / [20, 28, 22], 0, 1), INTRAPARENCHYMAL)
    volume = 4 / 3 * np.pi * 20 * 28 * 22 / 1000
    assert lesion.volume_ml == pytest.approx(volume, rel=0.03)
    assert lesion.longest_diameter_mm == pytest.approx(56, rel=0.03)
    assert lesion.abc2_ml == pytest.approx(40 * 56 * 44 / 2000, rel=0.12)  # Its height is known to one slice.
    assert lesion.center_lps_mm == pytest.approx([30, 5, 1], abs=0.5)
    assert (lesion.side, lesion.mean_hu, lesion.thickness_mm) == ("left", 65, None)


@pytest.mark.parametrize("direction", [(-1, 0, 0), (-0.7, -0.7, 0), (-0.8, 0, 0.6)], ids=["side", "front", "high"])
def test_crescent_has_its_thickness_at_right_angles(measure, direction):
    def shell(points):
        return ball(points, 0, 68) & ~ball(points, 0, 59) & ball(points, 66 * np.array(direction), 32)

    (lesion,) = measure(shell, SUBDURAL)
    assert lesion.thickness_mm == pytest.approx(9, abs=PIXEL_MM)
    assert (lesion.side, lesion.abc2_ml) == ("right", None)


def test_lens(measure):
    (lesion,) = measure(lambda points: ball(points, (0, 0, 0), 68) & ball(points, (0, 118, 0), 68), EPIDURAL)
    assert lesion.thickness_mm == pytest.approx(18, abs=PIXEL_MM)
    assert lesion.side == "bilateral"


def test_separate_bleeds_come_largest_first(measure):
    lesions = measure(lambda points: ball(points, (0, 0, 0), 6) | ball(points, (-40, 0, 0), 12), INTRAPARENCHYMAL)
    assert [lesion.side for lesion in lesions] == ["right", "midline"]


def test_left_is_the_heads_left_when_it_is_turned_and_off_center(threshold_segmenter):
    scan = clot_phantom(stack_grid(rotation=Rotation.from_euler("z", 30, degrees=True).as_matrix()))
    upright = stack_grid()
    moved = SliceGrid(upright.shape, upright.origins - [90, 0, 0], upright.row_step, upright.column_step)
    (lesion,) = threshold_segmenter(Scan(scan.hu, moved)).lesions
    assert lesion.center_lps_mm[0] < 0 and lesion.side == "left"
