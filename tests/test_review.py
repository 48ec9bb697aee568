"""The cohort's page, and the review server, in a real browser."""

import json
import re
import shutil
import threading
from contextlib import contextmanager
from http.client import HTTPConnection

import numpy as np
import pydicom
import pytest
import torch

from brainbleed.imaging.scan import Scan
from brainbleed.results.index import index_page
from brainbleed.results.output_folder import OutputFolder
from brainbleed.review.desk import Desk
from brainbleed.review.server import ReviewServer
from dicom_files import write_series
from helpers import (
    CLOT_ML,
    ThresholdNetwork,
    assert_nothing_is_cut,
    browser_page,
    clot_phantom,
    needs_program,
    read_result,
    small_phantom,
    stack_grid,
    summary,
    write_nifti,
)

ODD_NAME = "<b onclick=alert(1)> #50% é"


class DoubtingNetwork(ThresholdNetwork):
    """Nearly takes 44 to 49 HU for blood."""

    def forward(self, x):
        logits, hu = super().forward(x), (x[:, :1] + 1) * 50
        is_faint = -torch.nn.functional.max_pool2d(-((hu > 44) & (hu < 49)).float(), 5, 1, 2) > 0
        logits[:, :1][is_faint] = self.doubt
        return logits


@pytest.fixture
def cohort(segment, threshold_segmenter, monkeypatch, tmp_path, out):
    """A tilted clot with a doubtful mark, a normal head, and a refusal."""
    lesions = threshold_segmenter.postprocessing.transforms[-2]
    monkeypatch.setattr(
        DoubtingNetwork, "doubt", float(np.log(lesions.confidence / (1 - lesions.confidence))) - 0.15, False
    )
    monkeypatch.setattr(threshold_segmenter, "network", DoubtingNetwork())
    scan = clot_phantom(stack_grid(tilt=12))
    hu = scan.hu.copy()
    hu[17:20, 105:120, 52:66] = 45
    write_series(Scan(hu, scan.grid), tmp_path / "export/clot")
    write_nifti(tmp_path / f"export/{ODD_NAME}.nii", small_phantom(())[0].hu)
    (tmp_path / "export/broken.nii").write_text("no")
    segment(tmp_path / "export/clot", "--dicom")
    return lambda *options: segment(tmp_path / "export", *options)


@contextmanager
def reviewing(folder):
    with ReviewServer(Desk(folder), 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
            server.desk.close()


def ask(server, path, body=None, **headers):
    connection = HTTPConnection(*server.server_address)
    own = {"Origin": server.url[:-1]} if body is not None else {}
    connection.request("GET" if body is None else "POST", path, body and json.dumps(body), own | headers)
    answer = connection.getresponse()
    return answer.status, answer.read().decode(errors="replace")


def decide(server, case, kind, **details):
    state = re.search(r'state = "(\w+)"', ask(server, f"/{case}/report.html")[1])[1]
    return ask(server, f"/{case}/report.html", {"kind": kind, "state": state, **details})


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file() and path.name != "review.json"}


@needs_program("chromium")
@pytest.mark.parametrize("width", [1280, 390])
def test_the_cohorts_page_offline(width, cohort, out):
    cohort("--report", "--identifiers")
    with browser_page(width) as page:
        page.goto((out / "index.html").as_uri())
        names = page.locator("[data-name=Study] > :first-child")
        assert [name.rpartition("/")[2] for name in names.all_inner_texts()] == ["clot", "broken.nii", ODD_NAME]
        assert page.locator(".tag").all_inner_texts() == ["doubtful", "refused", "done"]
        assert "PH-774411 · ACC9955 · 2024-05-06 10:15:00" in page.inner_text("#rows")
        page.wait_for_function("() => [...document.images].filter(image => image.naturalWidth).length == 2")
        assert_nothing_is_cut(page)
        page.select_option("#order", "probability")
        assert names.all_inner_texts()[:2] == ["clot", ODD_NAME]
        page.fill("#search", "INTRAPAR")
        assert names.all_inner_texts() == ["clot"]
        page.fill("#search", "")
        page.select_option("#filter", "without blood")
        names.click()
        assert page.inner_text("#case") == ODD_NAME


@needs_program("chromium")
def test_two_thousand_studies_are_drawn_a_page_at_a_time(cohort, out):
    (row,) = OutputFolder(out, set()).rows()
    (out / "index.html").write_bytes(index_page(out, [row | {"case": f"p{number}"} for number in range(2000)]))
    with browser_page() as page:
        page.goto((out / "index.html").as_uri())
        page.click("#more")
        assert page.locator("#rows tr").count() == 200
        page.fill("#search", "p1999")
        assert page.inner_text("#count") == "1 of 2000"


@needs_program("chromium")
@pytest.mark.parametrize("width", [1280, 390])
def test_a_review_by_keyboard_survives_a_restart_and_is_undone(width, cohort, out):
    cohort()
    folder, own = out / "clot", read_result(out / "clot")
    mark_ml = own["doubtful"][0]["volume_ml"]
    with reviewing(out) as server, browser_page(width) as page:
        page.goto(server.url)
        page.click("text=clot")
        assert_nothing_is_cut(page)
        before = files(folder)
        page.keyboard.press("j")
        press(page, "t")
        assert read_result(folder)["volume_ml"]["total"] == pytest.approx(own["volume_ml"]["total"] + mark_ml, abs=0.01)
        page.keyboard.press("j")
        press(page, "5")
        press(page, "d")
        assert "A person has changed the mask" in page.inner_text("header")
        page.keyboard.press("c")
        page.keyboard.type("=bad <i>film</i>")
        press(page, "Enter")
        press(page, "a")
        assert page.inner_text("#case") == ODD_NAME

    row, (lesion,) = summary(out)[1], summary(out, "lesions.csv")
    assert (row["edited"], row["accepted"], row["notes"]) == ("true", "true", "'=bad <i>film</i>")
    assert (lesion["subtype"], lesion["side"], float(lesion["volume_ml"])) == ("subarachnoid", "right", mark_ml)
    assert [each.SegmentLabel for each in pydicom.dcmread(folder / "seg.dcm").SegmentSequence] == [
        "Subarachnoid hemorrhage"
    ]
    assert read_result(folder / "history/1")["volume_ml"]["total"] == pytest.approx(CLOT_ML, rel=0.2)

    with reviewing(out) as server, browser_page(width) as page:
        page.goto(f"{server.url}clot/report.html")
        assert "Accepted." in page.inner_text("#decided") and "<i>film</i>" in page.inner_text("#decided")
        for _ in range(5):
            press(page, "u")
    assert files(folder) == before and summary(out)[1]["edited"] == "false"


def test_other_sites_and_other_files_are_refused(cohort, out):
    (out / "secret.txt").write_text("secret")
    with reviewing(out) as server:
        assert server.server_address[0] == "127.0.0.1" and ask(server, "/")[0] == 200
        for headers in (
            {"Host": "elsewhere.invalid"},
            {"Sec-Fetch-Site": "cross-site"},
            {"Origin": "http://localhost:1"},
        ):
            assert (
                ask(server, "/", **headers)[0]
                == ask(server, "/clot/report.html", {"kind": "accept"}, **headers)[0]
                == 403
            )
        for path in ("/secret.txt", "/clot/seg.dcm", "/../out/clot/report.html", "/..%2Fout%2Fclot/report.html"):
            assert ask(server, path)[0] == 404
    assert not (out / "clot/review.json").exists()


def test_a_decision_that_cannot_be_followed_changes_nothing(cohort, tmp_path, out):
    cohort("--report")
    before = files(out / "clot")
    with reviewing(out) as server:
        assert "has changed since" in ask(server, "/clot/report.html", {"kind": "drop", "lesion": 0, "state": "old"})[1]
        for kind, details in (
            ("drop", {"lesion": 9}),
            ("subtype", {"lesion": 0, "subtype": "x"}),
            ("note", {}),
            ("undo", {}),
        ):
            assert decide(server, "clot", kind, **details)[0] == 409
    shutil.move(tmp_path / "export/clot", tmp_path / "elsewhere")
    with reviewing(out) as server:
        assert "its scan is no longer at" in decide(server, "clot", "drop", lesion=0)[1]
        assert decide(server, "clot", "accept")[0] == 200
        (out / "clot/review.json").write_text('{"decisions": [')
        assert "review.json: it is damaged" in ask(server, "/clot/report.html")[1]
    assert files(out / "clot") == before and (out / "clot/review.json").read_text() == '{"decisions": ['


def test_a_moved_scan_keeps_its_review(cohort, segment, tmp_path, out):
    with reviewing(out) as server:
        decide(server, "clot", "drop", lesion=0)
    shutil.move(tmp_path / "export/clot", tmp_path / "clot")
    segment(tmp_path / "clot")
    with reviewing(out) as server:
        assert decide(server, "clot", "take", lesion=0)[0] == 200
    (row,) = summary(out)
    assert (row["source"], row["main_side"], row["doubtful"]) == (str(tmp_path / "clot"), "right", "0")


def test_what_is_no_folder_of_results(command, tmp_path):
    assert "it holds no results" in command("review", tmp_path).err
