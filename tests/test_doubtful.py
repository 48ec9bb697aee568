"""A likely bleed is kept, and one that nearly was is shown."""

import json

import numpy as np
import pydicom
import pytest
from PIL import Image

from brainbleed.imaging.scan import Scan
from brainbleed.writers.pictures import DOUBTFUL_COLOR
from dicom_checks import OBJECTS
from dicom_files import write_series
from helpers import read_result, small_phantom, summary

NORMAL = small_phantom(())[0]


@pytest.fixture
def faint(tmp_path):
    """To the threshold network, 52 HU is blood with a probability near 0.6, where 0.78 is needed."""
    hu = np.where((NORMAL.hu > 25) & (NORMAL.hu < 45), np.int16(35), NORMAL.hu)
    hu[14:16, 80:92, 100:112] = 52
    return write_series(Scan(hu, NORMAL.grid), tmp_path / "scan")


def test_a_negative_with_a_doubtful_mark_says_so_in_every_output(faint, segment, out):
    printed, result, sentence = (
        segment(faint, "--report", "--dicom").out,
        read_result(out / "scan"),
        "No hemorrhage found; 1 doubtful mark",
    )
    assert (result["hemorrhage"], result["lesions"], result["volume_ml"]["total"]) == (False, [], 0)
    (mark,) = result["doubtful"]
    assert (mark["side"], mark["slices"]) == ("left", [15, 16]) and 0.25 <= mark["confidence"] < 0.5
    assert mark["volume_ml"] == pytest.approx(2 * 5 * 14.4**2 / 1000, rel=0.25)
    texts = [printed, json.dumps(result), summary(out)[0]["finding"], (out / "scan/report.html").read_text()]
    texts += [pydicom.dcmread(out / "scan" / name).SeriesDescription for name in OBJECTS]
    assert all(sentence in text for text in texts)
    assert (np.asarray(Image.open(out / "scan/key_image.png"))[80:] == DOUBTFUL_COLOR).all(-1).sum() > 50
    assert not pydicom.dcmread(out / "scan/seg.dcm").pixel_array.any()
