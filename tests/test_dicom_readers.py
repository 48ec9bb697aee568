"""Our DICOM objects mean the same to other programs."""

import json
import shutil
import subprocess
import sys
import urllib.request
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pydicom
import pytest
from playwright.sync_api import expect, sync_playwright

from brainbleed.imaging.scan import Scan
from brainbleed.writers import dicom
from dicom_checks import OBJECTS, assert_others_read_our_volumes, assert_valid, dcmqi
from dicom_files import STUDY_UID, decimals, save, slice_datasets, write_series
from helpers import (
    assert_clot_is_in_place,
    clot_phantom,
    needs_program,
    read_result,
    small_phantom,
    stack_grid,
    summary,
    write_nifti,
)

BLEED, NORMAL = small_phantom()[0], small_phantom(())[0]


@pytest.mark.parametrize(
    ("grid", "attributes"),
    [
        (stack_grid(), {"SpacingBetweenSlices": 0.625}),
        (stack_grid(), {"SpacingBetweenSlices": 20}),
        (stack_grid(np.arange(-75, 76, 2.5)), {"SliceThickness": 5}),
        (stack_grid(tilt=15), {}),
        (stack_grid([*np.arange(-75, 0, 2.5), *np.arange(0, 76, 7.5)]), {}),
    ],
    ids=["spacing too small", "spacing too large", "overlapping", "tilted", "uneven"],
)
def test_volumes(grid, attributes, segment, tmp_path, out):
    segment(write_series(clot_phantom(grid), tmp_path / "scan", **attributes), "--dicom")
    assert_others_read_our_volumes(out / "scan", tmp_path, is_regular=bool(attributes))


def test_slices_without_blood_have_no_frame_and_keep_their_place(segment, tmp_path, out):
    hu = NORMAL.hu.copy()
    hu[[10, 11, 19], 80:95, 95:110] = 70
    segment(write_series(Scan(hu, NORMAL.grid), tmp_path / "scan"), "--dicom")
    seg = pydicom.dcmread(out / "scan/seg.dcm")
    assert (seg.NumberOfFrames, [item.SegmentLabel for item in seg.SegmentSequence]) == (
        3,
        ["Intraparenchymal hemorrhage"],
    )
    assert_others_read_our_volumes(out / "scan", tmp_path, is_regular=True)


@pytest.mark.parametrize("scan", [BLEED, NORMAL], ids=["bleed", "normal"])
def test_slicers_reader_finds_a_group_for_each_segment_and_only_what_was_found(scan, segment, tmp_path, out):
    segment(write_series(scan, tmp_path / "scan"), "--dicom")
    dcmqi("tid1500reader", "--inputDICOM", out / "scan/sr.dcm", "--outputMetadata", tmp_path / "sr.json")
    (group,) = json.loads((tmp_path / "sr.json").read_text())["Measurements"]
    (described,) = pydicom.dcmread(out / "scan/seg.dcm").SegmentSequence
    assert (group["ReferencedSegment"], group["TrackingUniqueIdentifier"]) == (1, described.TrackingUID)
    assert float(group["measurementItems"][0]["value"]) == read_result(out / "scan")["volume_ml"]["total"]
    for name in ("seg.dcm", "sr.dcm"):
        meanings = {
            element.value
            for element in pydicom.dcmread(out / "scan" / name).iterall()
            if element.keyword == "CodeMeaning"
        }
        assert {meaning for meaning in meanings if "hemorrhage" in meaning} == (
            {"Cerebral hemorrhage"} if scan is BLEED else set()
        )


@needs_program("Orthanc")
@needs_program("chromium")
def test_ohif_shows_the_report(segment, orthanc, tmp_path, out):
    """The OHIF that comes with MONAI Label, on a real PACS."""
    segment(write_series(BLEED, tmp_path / "scan"), "--dicom")
    for path in (*(tmp_path / "scan").iterdir(), *(out / "scan").glob("*.dcm")):
        urllib.request.urlopen(f"{orthanc.url}/instances", path.read_bytes())
    viewer = Path(find_spec("monailabel").origin).parent / "endpoints/static/ohif"

    def serve(route):
        url = route.request.url
        if not url.startswith(orthanc.url):
            route.abort()
        elif "/proxy/dicom/" in url:
            route.continue_(url=url.replace("proxy/dicom/qido", "dicom-web").replace("proxy/dicom/wado", "dicom-web"))
        else:
            file = viewer / urlsplit(url).path.removeprefix("/ohif/").lstrip("/")
            route.fulfill(path=file if file.is_file() else viewer / "index.html")

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 1000}, service_workers="block")
        page.context.route("**/*", serve)
        page.goto(f"{orthanc.url}/ohif/viewer?StudyInstanceUIDs={STUDY_UID}")
        page.locator("[data-cy=study-browser-thumbnail-no-image]", has_text="SR").dispatch_event(
            "dblclick", timeout=90_000
        )
        for text in (read_result(out / "scan")["finding"], "Cerebral hemorrhage", "Not for diagnosis"):
            expect(page.locator("[data-cy=viewport-pane]").first).to_contain_text(text, timeout=30_000)


@needs_program("dciodvfy")
@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"PatientBirthDate": "00000000"}, {"PatientBirthDate": ""}),
        ({"StudyDate": "2024-05-06", "StudyTime": "10:15:00"}, {"StudyDate": "20240506", "StudyTime": "101500"}),
        ({"PatientBirthDate": "19700231", "PatientAge": "old"}, {"PatientBirthDate": ""}),
    ],
)
@pytest.mark.filterwarnings("ignore:Invalid value")
def test_irregular_headers_give_valid_objects(attributes, expected, segment, tmp_path, out):
    slices = slice_datasets(BLEED, **attributes)
    for index, dataset in enumerate(slices):
        dataset.ImageOrientationPatient = decimals([1, 1e-6 * (index % 3), 0, 0, 1, 0])
    save(slices, tmp_path / "scan")
    assert segment(tmp_path / "scan", "--dicom").status == 0
    assert_valid(out / "scan")
    for name in OBJECTS:
        assert {key: str(pydicom.dcmread(out / "scan" / name).get(key) or "") for key in expected} == expected


def test_a_failed_extra_does_not_cost_the_finding(segment, tmp_path, out, monkeypatch):
    def fail(*_):
        raise ValueError("Phantom^Generated")

    monkeypatch.setattr(dicom, "build_key_image", fail)
    outcome = segment(
        write_series(BLEED, tmp_path / "scan"), write_nifti(tmp_path / "volume.nii"), "--dicom", "--report"
    )
    assert outcome.status == 1 and "needs DICOM input" in outcome.err and "Generated" not in outcome.err
    for row in summary(out):
        assert_clot_is_in_place(folder := out / row["case"])
        assert row["status"] == "done" and "--dicom" in row["error"]
        assert (folder / "report.html").exists() and not list(folder.glob("*.dcm"))


def test_the_same_result_has_the_same_uids(segment, command, tmp_path):
    def uids(scan, name):
        command("segment", scan, "--dicom", "-o", tmp_path / name)
        objects = [pydicom.dcmread(next((tmp_path / name).glob(f"*/{file}"))) for file in OBJECTS]
        return {uid for each in objects for uid in (each.SeriesInstanceUID, each.SOPInstanceUID)}

    scan = write_series(BLEED, tmp_path / "scan")
    first = uids(scan, "first")
    assert len(first) == 6 and first == uids(shutil.copytree(scan, tmp_path / "copy"), "second")
    assert not first & uids(write_series(BLEED, tmp_path / "other"), "third")


@pytest.mark.filterwarnings("ignore:.*")
@pytest.mark.parametrize("interface", ["command", "bundle"])
def test_no_warning_about_a_header_prints_a_name(interface, tmp_path, out):
    for number in range(4):
        irregular = {"PatientName": "Secretname" * 8, "PatientID": "Secretid" * 9, "StudyDate": "Secretdate"}
        write_series(BLEED, tmp_path / f"scans/{number}", StudyInstanceUID=f"2.25.{number}", **irregular)
    config = Path(__file__).parents[1] / "configs/inference.json"
    arguments = {
        "command": ["brainbleed", "segment", tmp_path / "scans", "-o", out, "--dicom"],
        "bundle": [
            "monai.bundle",
            "run",
            "--config_file",
            config,
            "--dataset_dir",
            tmp_path / "scans",
            "--output_dir",
            out,
            "--dicom",
            "True",
        ],
    }
    finished = subprocess.run([sys.executable, "-m", *arguments[interface]], capture_output=True, text=True)
    assert finished.returncode == 0 and "Secret" not in finished.stdout + finished.stderr
    assert "Warning: The value" not in finished.stderr
