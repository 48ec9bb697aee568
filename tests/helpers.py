"""Phantoms as files, a stand-in network with a known answer, and ways to run the commands."""

import csv
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch
from monai.bundle import run
from playwright.sync_api import sync_playwright
from scipy.ndimage import maximum_filter

from brainbleed import InputError
from brainbleed.errors import unwrapped
from brainbleed.imaging.geometry import SliceGrid
from brainbleed.imaging.nifti_header import nifti_header
from brainbleed.imaging.scan import Scan
from brainbleed.labels import INTRAPARENCHYMAL
from brainbleed.quality.checks import assess
from brainbleed.simulation.phantom import CLOT_CENTER, axial_grid, make_phantom
from brainbleed.writers.nifti import save_nifti

ROOT = Path(__file__).parents[1]
CLOT_ML = 4 / 3 * np.pi * 13 * 19 * 15 / 1000


class ThresholdNetwork(torch.nn.Module):
    """Calls 46 to 90 HU intraparenchymal blood, away from bone. The phantom's clot is 68 HU in edema of 24."""

    threshold_hu = 51

    def forward(self, x):
        hu = (x[:, :1] + 1) * 50
        is_bone = (x[:, :3] > 0.9).numpy()
        near_bone = maximum_filter(is_bone[:, :1], (1, 1, 13, 13)) | maximum_filter(
            is_bone.any(1, keepdims=True), (1, 1, 5, 5)
        )
        logits = torch.zeros(len(x), 6, *x.shape[2:])
        logits[:, :1] = torch.where(torch.from_numpy(near_bone), -20, (hu - self.threshold_hu) / 2)
        logits[:, INTRAPARENCHYMAL] = 5
        return logits


def stack_grid(heights=None, tilt=0.0, pixel_mm=(1.2, 1.2), rotation=None):
    """Slices through the phantom whose centers advance along z, as a gantry's do, tipped by ``tilt`` degrees."""
    heights = np.arange(-75, 76, 5.0) if heights is None else np.asarray(heights, float)
    angle = np.radians(tilt)
    down, across = np.array([0, np.cos(angle), -np.sin(angle)]) * pixel_mm[0], np.array([pixel_mm[1], 0, 0])
    size = np.rint(204 / np.array(pixel_mm)).astype(int) - [0, 6]
    origins = heights[:, None] * [0, 0, 1] - (size[0] - 1) / 2 * down - (size[1] - 1) / 2 * across
    turn = np.eye(3) if rotation is None else rotation
    return SliceGrid((len(heights), *size.tolist()), origins @ turn.T, turn @ down, turn @ across)


def clot_phantom(grid=None):
    return make_phantom(grid or stack_grid(), [INTRAPARENCHYMAL], noise_hu=1)[0]


@cache
def small_phantom(bleeds=(INTRAPARENCHYMAL,), seed=0):
    return make_phantom(axial_grid(1.2), bleeds, noise_hu=2, seed=seed)


def write_nifti(path, array=None, grid=None):
    scan = small_phantom()[0]
    path.parent.mkdir(parents=True, exist_ok=True)
    save_nifti(path, scan.hu if array is None else array, nifti_header(grid or scan.grid))
    return path


def write_pairs(folder, count=2, images="images", labels="labels", suffix="", value=1):
    """Every second phantom has no bleed."""
    for number in range(count):
        scan, label = small_phantom(() if number % 2 else (INTRAPARENCHYMAL,), number)
        write_nifti(folder / images / f"case{number}{suffix}.nii.gz", scan.hu)
        write_nifti(folder / labels / f"case{number}.nii.gz", (label > 0) * np.uint8(value))
    return folder


def blood_in_file(path):
    """The volume and the LPS center of a NIfTI mask, by nibabel alone."""
    image = nibabel.load(path)
    voxels = np.argwhere(np.asarray(image.dataobj))
    center = nibabel.affines.apply_affine(image.affine, voxels.mean(0)) * [-1, -1, 1]
    return len(voxels) * abs(np.linalg.det(image.affine)) / 1000, center


def assert_clot_is_in_place(folder):
    result = read_result(folder)
    volume, center = blood_in_file(folder / "mask.nii.gz")
    assert volume == pytest.approx(result["volume_ml"]["total"], rel=0.02)
    assert volume == pytest.approx(CLOT_ML, rel=0.2)
    assert np.linalg.norm(center - CLOT_CENTER) < 2.5  # Half a slab.
    assert result["lesions"][0]["side"] == "left"


def read_result(folder):
    return json.loads((folder / "result.json").read_text())


def summary(folder, name="summary.csv"):
    with (folder / name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def on_steps(hu, slice_mm=5.0, pixel_mm=1.2):
    """Voxels as a volume file holds them: evenly spaced, whatever they show."""
    return Scan(hu, SliceGrid.from_steps(hu.shape, np.zeros(3), np.diag([pixel_mm, pixel_mm, slice_mm])[::-1]))


def with_noise(scan, noise_hu):
    noise = noise_hu * np.random.default_rng(0).standard_normal(scan.hu.shape, np.float32)
    return Scan(np.rint(scan.hu + noise).astype(np.int16), scan.grid)


def limitations(scan):
    """Why the scan gets no plain negative: its limitations, or the cause of its refusal."""
    try:
        return " ".join(assess(scan).scan.limitations)
    except InputError as error:
        return str(error)


def bundle_command(*arguments):
    return [sys.executable, "-m", "monai.bundle", *map(str, arguments)]


def run_bundle(*arguments, cwd=ROOT):
    return subprocess.run(bundle_command(*arguments), cwd=cwd, capture_output=True, text=True, timeout=600)


def run_here(*configs, **overrides):
    """Runs some of the bundle's configs, merged, in this process."""
    plain = {name: str(value) if isinstance(value, Path) else value for name, value in overrides.items()}
    with unwrapped():
        run(config_file=[str(ROOT / "configs" / name) for name in configs], logging_file=False, **plain)


def torchrun(*arguments):
    """Two processes on this machine."""
    launch = ["--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", free_port()]
    command = map(str, [sys.executable, "-m", "torch.distributed.run", *launch, *arguments])
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.run(list(command), capture_output=True, text=True, timeout=300, env=environment)


def needs_program(name):
    return pytest.mark.skipif(not shutil.which(name), reason=f"{name} is not installed; .ci/run lists the packages")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def browser_page(width=1280):
    """A page in Chromium, on which a script's error fails the test."""
    with sync_playwright() as playwright:
        browser, errors = playwright.chromium.launch(executable_path=shutil.which("chromium")), []
        page = browser.new_page(viewport={"width": width, "height": 850})
        page.on("pageerror", errors.append)
        yield page
    assert errors == []


def assert_nothing_is_cut(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate(
        "[...document.querySelectorAll('table')].every(t => t.offsetWidth <= t.parentNode.offsetWidth)"
    )
    assert page.evaluate("[...document.querySelectorAll('td')].every(cell => cell.scrollWidth <= cell.clientWidth + 1)")
