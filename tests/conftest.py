import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

import brainbleed.api  # Before any test replaces load_segmenter, so that it keeps the real one.
from brainbleed import cli
from brainbleed.inference import compare, segmenter
from brainbleed.review import desk
from helpers import ThresholdNetwork, free_port, is_listening, wait_for

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys):
    """Runs the command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        return Outcome(cli.main([str(argument) for argument in arguments]), *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def threshold_segmenter():
    pipeline = segmenter.load_segmenter("compact")
    pipeline.network = ThresholdNetwork()
    return pipeline


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def segment(command, out, threshold_segmenter, monkeypatch):
    """``brainbleed segment`` into ``out``, with a threshold in the network's place, so that the right mask is known."""
    for module in (segmenter, compare, desk):
        monkeypatch.setattr(module, "load_segmenter", lambda _: threshold_segmenter)
    return lambda *arguments: command("segment", *arguments, "-o", out)


@pytest.fixture
def measure(segment, command, out, threshold_segmenter, monkeypatch):
    """``brainbleed measure`` likewise."""
    monkeypatch.setattr(brainbleed.api, "_segmenter", lambda _: threshold_segmenter)
    return lambda scan, mask, *options: command("measure", scan, "--mask", mask, *options, "-o", out)


@pytest.fixture
def assert_refused(segment, out):
    def check(scan, cause, *options):
        outcome = segment(scan, *options)
        assert outcome.status == 1
        assert outcome.err.startswith(f"brainbleed: {scan}: ") and outcome.err.count("\n") == 1
        assert cause in outcome.err
        assert not out.exists() or not list(out.iterdir())

    return check


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("BRAINBLEED_TEST_DATA")):
        pytest.skip("BRAINBLEED_TEST_DATA does not name a folder of real scans")
    return Path(folder)


@dataclass
class Orthanc:
    url: str
    dicom_port: int


@pytest.fixture
def orthanc(tmp_path):
    """A real PACS with DICOMweb, which accepts requests from this machine only."""
    http_port, dicom_port = free_port(), free_port()
    settings = {
        "StorageDirectory": str(tmp_path / "orthanc"),
        "IndexDirectory": str(tmp_path / "orthanc"),
        "HttpPort": http_port,
        "DicomPort": dicom_port,
        "RemoteAccessAllowed": False,
        "DicomAlwaysAllowStore": False,
        "DicomAlwaysAllowEcho": False,
        "DicomCheckModalityHost": True,
        "DicomModalities": {"test": ["STORESCU", "127.0.0.1", 104]},
        "Plugins": ["/usr/share/orthanc/plugins/libOrthancDicomWeb.so"],
    }
    (tmp_path / "orthanc.json").write_text(json.dumps(settings))
    with subprocess.Popen(["Orthanc", tmp_path / "orthanc.json"], stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: is_listening(http_port) and is_listening(dicom_port), 60)
            yield Orthanc(f"http://127.0.0.1:{http_port}", dicom_port)
        finally:
            process.terminate()
