"""A real MONAI Label server with our app, used as 3D Slicer and OHIF use it."""

import io
import json
import subprocess
import sys
from contextlib import contextmanager

import nibabel
import nrrd
import numpy as np
import pytest

import brainbleed
from brainbleed.labels import LABEL_VALUES
from brainbleed.readers import load_scan
from brainbleed.simulation.phantom import CLOT_CENTER
from brainbleed.weights import FOR_PATIENTS, load_model
from dicom_checks import mask_by_position
from dicom_files import STUDY_UID, write_series
from helpers import (
    blood_in_file,
    clot_phantom,
    free_port,
    is_listening,
    needs_program,
    small_phantom,
    stack_grid,
    wait_for,
    write_nifti,
)

pytest.importorskip("monailabel", reason="MONAI Label is not installed; run scripts/setup label")
import psutil
import pydicom
import requests

SHORT = {"max_epochs": 1, "steps_per_epoch": 2, "learning_rate": 1e-5}


class Server:
    def __init__(self, process, port, folder):
        self.process, self.url, self.folder = process, f"http://127.0.0.1:{port}", folder

    def ask(self, method, path, status=200, **options):
        reply = requests.request(method, self.url + path, timeout=300, **options)
        assert reply.status_code == status, reply.text
        return reply

    def infer(self, image, output="json", **params):
        return self.ask("POST", f"/infer/default?image={image}&output={output}", data={"params": json.dumps(params)})

    def download(self, reply, name):
        (self.folder / name).write_bytes(reply.content)
        return self.folder / name

    def submit(self, image, path, **params):
        files = {"label": (path.name, path.read_bytes())}
        self.ask("PUT", f"/datastore/label?image={image}", files=files, data={"params": json.dumps(params)})

    def train(self, **params):
        self.ask("POST", "/train/default", json=params)
        wait_for(lambda: self.ask("GET", "/train/").json()["status"] not in ("SUBMITTED", "RUNNING"), 300)
        return self.ask("GET", "/train/").json()

    def start_long_training(self):
        self.ask("POST", "/train/default", json={"max_epochs": 1000})
        return wait_for(
            lambda: len(children := psutil.Process(self.process.pid).children(recursive=True)) > 1 and children
        )


@contextmanager
def serving(studies, folder):
    port = free_port()
    arguments = ["label", "--studies", studies, "--app-dir", folder / "app", "--port", port]
    with subprocess.Popen([sys.executable, "-m", "brainbleed", *map(str, arguments)], cwd=folder) as process:
        try:
            wait_for(lambda: is_listening(port) or process.poll() is not None)
            yield Server(process, port, folder)
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("label")
    scan, label = small_phantom()
    tilted = clot_phantom(stack_grid(tilt=15))
    write_nifti(folder / "studies/tilted.nii.gz", tilted.hu, tilted.grid)
    write_nifti(folder / "studies/plain.nii.gz")
    write_nifti(folder / "studies/windowed.nii.gz", scan.hu.clip(0, 80))
    write_nifti(folder / "studies/faint.nii.gz", np.where(label, scan.hu - 22, scan.hu))
    with serving(folder / "studies", folder) as running:
        yield running


def test_models_labels_and_loopback(server):
    info = server.ask("GET", "/info/").json()
    assert list(info["models"]) == FOR_PATIENTS and next(iter(info["models"])) == "default"
    assert info["models"]["default"]["labels"] == LABEL_VALUES and info["labels"] == list(LABEL_VALUES)
    assert {socket.laddr.ip for socket in psutil.Process(server.process.pid).net_connections()} == {"127.0.0.1"}


@pytest.mark.parametrize("headers", [{"Origin": "http://elsewhere.test"}, {"Host": "elsewhere.test"}])
def test_a_page_of_another_site_is_refused(headers, server):
    server.ask("GET", "/datastore/", 403, headers=headers)
    server.ask("GET", "/datastore/", headers={"Origin": server.url})


def test_the_mask_is_the_command_lines(server, command, out):
    command("segment", server.folder / "studies/tilted.nii.gz", "-o", out)
    expected, served = (
        nibabel.load(out / "tilted/mask.nii.gz"),
        nibabel.load(server.download(server.infer("tilted", "image"), "m.nii.gz")),
    )
    assert np.array_equal(served.dataobj, expected.dataobj) and np.array_equal(served.affine, expected.affine)
    assert (
        server.infer("tilted").json()["volume_ml"] == json.loads((out / "tilted/result.json").read_text())["volume_ml"]
    )

    as_slicer_asks = server.download(
        server.infer("tilted", "image", result_extension=".nrrd", result_dtype="uint8"), "m.nrrd"
    )
    voxels, header = nrrd.read(str(as_slicer_asks))
    assert np.array_equal(voxels, expected.dataobj) and voxels.any()
    assert np.allclose(header["space directions"].T, np.diag([-1, -1, 1]) @ expected.affine[:3, :3], atol=1e-4)
    assert (header["Segment1_Name"], header["Segment1_LabelValue"]) == ("subdural", "2")


@pytest.mark.parametrize(("image", "cause"), [("windowed", "Hounsfield"), ("absent", "no such image")])
def test_a_refusal_reaches_the_viewer(image, cause, server):
    assert cause in server.ask("POST", f"/infer/default?image={image}", 400).json()["detail"]


def test_the_labeling_loop(server):
    samples = [server.ask("POST", "/activelearning/uncertainty", json={}).json() for _ in range(3)]
    assert samples[0]["id"] == "faint" and {sample["id"] for sample in samples} == {"faint", "plain", "tilted"}

    # As Slicer saves it: the values count the segments, whatever they are called.
    label = write_nifti(server.folder / "label.nii.gz", small_phantom()[1].clip(0, 1))
    for image in ("plain", "faint"):
        server.submit(image, label, label_info=[{"name": "intraparenchymal", "idx": 1}])
    shipped = load_model().sha256
    assert server.train(**SHORT)["status"] == "DONE"
    tuned = server.infer("plain").json()
    assert tuned["hemorrhage"] and tuned["model"]["sha256"] != shipped == load_model().sha256
    assert (server.folder / "studies/labels/final/plain.nii.gz").read_bytes() == label.read_bytes()

    children = server.start_long_training()
    assert server.ask("DELETE", "/train/").json()["status"] == "STOPPED"
    wait_for(lambda: not any(map(is_alive, children)))

    server.submit("tilted", label)
    failed = server.train(**SHORT)
    assert failed["status"] == "ERROR" and "tilted.nii.gz" in " ".join(failed["details"])
    assert server.infer("plain").json()["model"] == tuned["model"]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@needs_program("Orthanc")
def test_dicomweb_with_a_tilted_series_and_sigterm(orthanc, tmp_path):
    series = write_series(clot_phantom(stack_grid(tilt=20)), tmp_path / "series", SeriesInstanceUID="2.25.77")
    for path in series.iterdir():
        requests.post(f"{orthanc.url}/instances", path.read_bytes()).raise_for_status()
    expected, grid = brainbleed.segment(series).mask, load_scan(series).grid
    with serving(f"{orthanc.url}/dicom-web", tmp_path) as server:
        assert server.ask("POST", "/activelearning/uncertainty", json={}).json()["id"] == "2.25.77"
        image = nibabel.load(server.download(server.ask("GET", "/datastore/image?image=2.25.77"), "image.nii.gz"))
        path = server.download(server.infer("2.25.77", "image"), "mask.nii.gz")
        mask = nibabel.load(path)
        assert np.array_equal(mask.affine, image.affine) and np.median(image.get_fdata()[mask.get_fdata() > 0]) > 60
        assert blood_in_file(path)[1] == pytest.approx(CLOT_CENTER, abs=2)

        for_ohif = server.infer("2.25.77", "image", result_extension=".nrrd", restore_label_idx=False)
        assert np.array_equal(nrrd.read(str(server.download(for_ohif, "m.nrrd")))[0].T, expected)
        seg = pydicom.dcmread(io.BytesIO(server.infer("2.25.77", "dicom_seg", label_info=[]).content))
        assert np.array_equal(mask_by_position(seg, grid), expected)

        server.submit("2.25.77", path)
        stored = requests.get(f"{orthanc.url}/dicom-web/studies/{STUDY_UID}/series").json()
        assert sorted(entry["00080060"]["Value"][0] for entry in stored) == ["CT", "SEG"]
        children = server.start_long_training()
        server.process.terminate()
        assert server.process.wait(30) == 0
        wait_for(lambda: not any(map(is_alive, children)), 10)
