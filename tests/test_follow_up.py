"""Two scans of one patient."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from brainbleed.findings.change import volume_change
from brainbleed.imaging.geometry import SliceGrid
from brainbleed.imaging.registration import align
from brainbleed.inference.compare import MIN_SKULL_OVERLAP
from brainbleed.readers import load_scan
from brainbleed.simulation.alterations import rescanned
from brainbleed.simulation.phantom import CLOT_CENTER, make_phantom
from dicom_files import write_series
from helpers import clot_phantom, read_result, stack_grid, summary, write_nifti

FIRST = clot_phantom()


def later(*boxes):
    """The head sliced at another angle and put elsewhere, with more blood at some (center, half width)."""
    grid = stack_grid(rotation=Rotation.from_euler("zx", [20, 8], degrees=True).as_matrix())
    scan = clot_phantom(grid)
    places = grid.to_patient(*np.indices(grid.shape).reshape(3, -1)).reshape(*grid.shape, 3)
    for center, half in boxes:
        scan.hu[(np.abs(places - center) < half).all(-1)] = 68
    return replace(scan, grid=replace(stack_grid(), origins=stack_grid().origins + np.array([30, -50, 400])))


def test_a_moved_head_has_no_new_bleed_and_a_grown_one_is_matched(segment, command, tmp_path):
    first = write_series(FIRST, tmp_path / "first")
    visit = {"StudyInstanceUID": "2.25.2", "StudyDate": "20240507", "StudyTime": "0415"}
    same = write_series(later(), tmp_path / "same", **visit)
    grown = write_series(later((CLOT_CENTER, 16), ((-25, 35, 10), 7)), tmp_path / "grown", **visit)

    change = json.loads(command("compare", first, same, "--json").out)
    assert [(each["status"], each["is_expansion"]) for each in change["lesions"]] == [("matched", False)]
    change = json.loads(command("compare", grown, first, "--json").out)
    assert change["interval_hours"] == 18 and change["names"] == [str(first), str(grown)]
    assert [(each["status"], each["side"]) for each in change["lesions"]] == [("matched", "left"), ("new", "right")]
    assert change["lesions"][0]["after_ml"] == pytest.approx(32**3 / 1000, rel=0.15)
    assert "Growth of more than 6 mL or 33%: yes." in command("compare", first, grown).out


@pytest.mark.parametrize(
    ("before", "after", "is_expansion"),
    [(30, 36.1, True), (30, 35.9, False), (3, 4.1, True), (3, 3.9, False), (0, 9, False)],
)
def test_expansion(before, after, is_expansion):
    assert volume_change(before, after, None)["is_expansion"] == is_expansion


def test_two_patients_are_refused_unless_told(segment, command, tmp_path):
    first, other = write_series(FIRST, tmp_path / "a"), write_series(FIRST, tmp_path / "b", PatientID="other")
    assert "their patient IDs differ" in command("compare", first, other).err
    grid = FIRST.grid
    wider = write_nifti(
        tmp_path / "c.nii", FIRST.hu, SliceGrid(grid.shape, grid.origins, 1.1 * grid.row_step, grid.column_step)
    )
    assert "their skulls do not fit" in command("compare", first, wider).err
    told = json.loads(command("compare", first, wider, "--same-patient", "--json").out)
    assert told["volumes"]["total"]["change_percent"] == pytest.approx(10, abs=2)


def test_stored_results_also_without_their_scans(segment, command, tmp_path, out):
    normal = make_phantom(FIRST.grid, [])[0]
    segment(
        *(write_nifti(tmp_path / f"{name}.nii", scan.hu, scan.grid) for name, scan in (("a", FIRST), ("b", normal)))
    )
    assert "vanished" in command("compare", out / "a", out / "b/result.json").out
    (tmp_path / "a.nii").unlink()
    change = json.loads(command("compare", out / "b", out / "a", "--json").out)
    assert change["volumes"]["total"]["change_ml"] == read_result(out / "a")["volume_ml"]["total"]
    assert change["lesions"] is None and "Lesions are not matched" in change["warnings"][0]
    (tmp_path / "other.json").write_text("[]")
    assert "not a result.json" in command("compare", tmp_path / "other.json", out / "a").err


def test_a_row_for_each_patient(segment, command, tmp_path, out):
    write_series(later((CLOT_CENTER, 16)), tmp_path / "export/a", StudyInstanceUID="2.25.2", StudyDate="20240508")
    write_series(FIRST, tmp_path / "export/b")
    for name, scan in (("p7_day10", later()), ("p7_day2", FIRST), ("p8_day1", make_phantom(FIRST.grid, [])[0])):
        write_nifti(tmp_path / f"export/{name}.nii", scan.hu, scan.grid)
    segment(tmp_path / "export")
    assert command("compare", out).status == 0
    columns = ("first_case", "second_case", "interval_hours", "is_expansion")
    assert [tuple(row[name] for name in columns) for row in summary(out, "follow_up.csv")] == [
        ("b", "a", "48.0", "true"),
        ("p7_day2", "p7_day10", "", "false"),
        ("p8_day1", "", "", ""),
    ]
    assert "PH-774411" not in (out / "follow_up.csv").read_text()


def test_names_that_do_not_tell_the_order(segment, command, tmp_path, out):
    names = ("p1_post", "p1_pre", "p2_24h", "p2_ward")
    segment(
        *(write_nifti(tmp_path / f"{name}.nii", FIRST.hu + np.int16(n), FIRST.grid) for n, name in enumerate(names))
    )
    assert "the scans of 1 could not be compared" in command("compare", out).err
    first, second = summary(out, "follow_up.csv")
    assert first["first_case"] == "p1_pre" and "tell the order" in second["error"] and not second["change_ml"]


def test_a_real_head_is_aligned_with_itself_and_fits_no_other(real_data):
    scan, turn = load_scan(real_data / "cq500/CQ500-CT-4"), Rotation.from_euler("zxy", [25, -12, 6], degrees=True)
    move = align(rescanned(scan, turn, np.array([4, -6, 2])), scan)
    assert np.degrees((Rotation.from_matrix(move.rotation) * turn).magnitude()) < 1.5
    assert (
        move.skull_overlap > MIN_SKULL_OVERLAP > align(load_scan(real_data / "cq500/CQ500-CT-13"), scan).skull_overlap
    )
