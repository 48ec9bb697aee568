import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from brainbleed.labels import INTRAPARENCHYMAL, LABEL_COLORS
from brainbleed.writers.pictures import SliceViews
from dicom_files import write_series
from helpers import assert_nothing_is_cut, clot_phantom, needs_program, stack_grid, write_nifti

MARKUP = "<img src=x onerror=alert(1)></script>"
IDENTIFIERS = ["Phantom", "Generated", "PH-774411", "19700203", "20240506", "ACC9955"]


@pytest.fixture
def folder(segment, tmp_path, out):
    write_series(clot_phantom(stack_grid(tilt=12)), tmp_path / "scan", SeriesDescription=f"{MARKUP} PH-774411 20240506")
    assert segment(tmp_path / "scan", write_nifti(tmp_path / "other.nii"), "--report").status == 0
    return out / "scan"


@needs_program("chromium")
def test_the_page_in_a_browser(folder):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        events = []
        page.on("request", lambda request: events.append(request.url))
        page.on("pageerror", events.append)
        page.goto((folder / "report.html").as_uri())
        assert page.inner_text("h1").startswith("Hemorrhage found: ")
        assert MARKUP in page.inner_text("dl") and "hydrocephalus and fracture" in page.inner_text("dl")

        assert page.inner_text("#case") == "scan" and "left intraparenchymal" in page.inner_text("h1")
        assert "probability of blood is 1.00" in page.inner_text("header")
        page.click("[data-lesion]")
        assert page.is_visible("#overlay") and page.is_visible("#box")
        best = int(page.input_value("#position"))
        page.keyboard.press("ArrowDown")
        for _ in range(25):  # A nudge on a trackpad.
            page.mouse.wheel(0, 1)
        assert int(page.input_value("#position")) == best - 1
        with_outlines = page.locator("#stage").screenshot()
        page.uncheck("#outlines")
        assert page.locator("#stage").screenshot() != with_outlines and page.is_hidden("#overlay")

        number, picture = int(page.input_value("#position")) + 1, page.get_attribute("#scan", "src")
        page.click("#stage")
        page.mouse.wheel(0, 100)
        page.wait_for_selector(f"#caption:text-is('Slice {number + 1} of 31')")
        assert page.get_attribute("#scan", "src") != picture

        page.set_viewport_size({"width": 390, "height": 800})
        assert_nothing_is_cut(page)
        page.emulate_media(media="print")
        assert page.is_hidden("#viewer") and page.is_visible(".key")
        assert [event for event in events if not str(event).startswith("data:")] == [(folder / "report.html").as_uri()]


def test_no_name_id_or_date_is_in_the_page_json_or_csv(folder):
    for path in (folder / "report.html", folder / "result.json", *folder.parent.glob("[!.]*.*")):
        assert [word for word in IDENTIFIERS if word in path.read_text()] == []


def test_an_incomplete_scan_says_so_and_uneven_gaps_are_a_range(segment, tmp_path, out):
    write_series(clot_phantom(stack_grid([*range(-30, 0, 3), *range(0, 80, 7)])), tmp_path / "cut")
    segment(tmp_path / "cut", "--report")
    page = (out / "cut/report.html").read_text()
    assert "<h1>Incomplete. " in page and "3 to 7 mm apart" in page


def test_key_image_shows_the_outline(folder):
    assert (np.asarray(Image.open(folder / "key_image.png")) == LABEL_COLORS[INTRAPARENCHYMAL]).all(-1).sum() > 500


@pytest.mark.parametrize(
    "turn", [np.eye(3), np.diag([-1.0, 1, -1]), np.eye(3)[[1, 2, 0]]], ids=["usual", "feet first", "sideways"]
)
def test_the_patients_left_is_on_the_pictures_right(turn, threshold_segmenter):
    views = SliceViews(threshold_segmenter(clot_phantom(stack_grid(np.arange(-100, 101, 4), rotation=turn))))
    blood = views.labels > 0
    assert np.argwhere(blood)[:, 2].min() > views.gray.shape[2] / 2
    assert views.gray[blood].mean() > 170
