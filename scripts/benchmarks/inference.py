"""Times segmenting through each interface, and BLAST-CT."""

import shutil
import socket
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from benchmarks.timing import REPEATS, SCRATCH, bundle_arguments, measure, report

SEGMENT = ("-m", "brainbleed", "segment", "-o", SCRATCH)
BATCH = 7
DONE = "Files: "
FROM_PYTHON = """
import sys, brainbleed
for scan in sys.argv[2:]:
    brainbleed.segment(scan, sys.argv[1])
    print("Files: written")
"""
DECIDE = """
import pathlib, sys
from brainbleed.review.desk import Desk, state_of
folder = pathlib.Path(sys.argv[1])
desk = Desk(folder.parent)
for _ in range(3):
    for kind in ("drop", "undo"):
        desk.decide(record := desk.record(folder.name), {"kind": kind, "lesion": 0, "state": state_of(record)})
    print("undone")
"""
DECODE = """
import sys, SimpleITK
for _ in range(3):
    SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(sys.argv[1]))
    print("decoded")
"""
WRITE_THIN_PHANTOM = """
import sys
from pathlib import Path
from brainbleed.imaging.geometry import SliceGrid
from brainbleed.simulation.phantom import axial_grid, make_phantom
from brainbleed.imaging.nifti_header import nifti_header
from brainbleed.writers.nifti import save_nifti
import numpy as np

thick = make_phantom(axial_grid(216 / 512))[0]
hu = np.pad(thick.hu, ((0, 0), (0, 0), (0, 512 - thick.hu.shape[2])), "edge").repeat(20, 0)
affine = thick.grid.affine @ np.diag([1, 1, 1 / 20, 1])
save_nifti(Path(sys.argv[1]), hu, nifti_header(SliceGrid.from_affine(hu.shape, affine)))
"""
COPY_AS_NEW_STUDY = """
import pathlib, pydicom, sys
source, target = map(pathlib.Path, sys.argv[1:])
target.mkdir()
study = pydicom.uid.generate_uid()
for number, path in enumerate(filter(pydicom.misc.is_dicom, filter(pathlib.Path.is_file, source.rglob("*")))):
    dataset = pydicom.dcmread(path)
    dataset.StudyInstanceUID = study
    dataset.save_as(target / f"{number}.dcm")
"""
# BLAST-CT's time does not depend on its weights. With fresh ones in its cache, it downloads none.
PREPARE_BLAST_CT = """
import json, os, torch
from blast_ct.assets import get_config_path
from blast_ct.read_config import get_model
os.makedirs(folder := os.environ["BLAST_CT_CACHE_DIR"] + "/saved_models")
torch.save(get_model(json.load(open(get_config_path()))).state_dict(), folder + "/model_1.torch_model")
"""
RUN_BLAST_CT = "from blast_ct.console_tool import console_tool; console_tool()"


def copies(scan: Path, count: int, folder: Path) -> list[Path]:
    """As so many studies, since one that is given twice is segmented once."""
    folder.mkdir()
    paths = [folder / f"{number}-{scan.name}" for number in range(count)]
    for path in paths:
        if scan.is_dir():
            measure("-c", COPY_AS_NEW_STUDY, scan, path)
        else:
            shutil.copy(scan, path)
    return paths


def time_command(scan: Path, cohort: int, scratch: Path) -> tuple[float, float]:
    """Returns the seconds of a cold start and of a further scan."""
    report("`brainbleed --help`", measure("-m", "brainbleed", "--help", repeats=REPEATS).seconds)
    report("a mistyped option", measure(*SEGMENT, scan, "--reprot", repeats=REPEATS, status=2).seconds)
    monai = measure("-c", "import monai.bundle", repeats=REPEATS)
    report("`import monai.bundle`", monai.seconds, monai.gigabytes)
    cold = measure(*SEGMENT, scan, repeats=REPEATS)
    report("one scan, cold", cold.seconds, cold.gigabytes, f"{cold.seconds / monai.seconds:.2f} x the import")
    scans = copies(scan, max(BATCH, cohort), scratch / "copies")
    for count in sorted({BATCH, cohort}, reverse=True):
        further = (batch := measure(*SEGMENT, *scans[:count])).seconds_between(DONE)
        report(
            f"each further scan, of {count}", further, batch.gigabytes, f"{further / monai.seconds:.2f} x the import"
        )
    options = ["--report"] + ["--dicom"] * scan.is_dir()
    seconds = (batch := measure(*SEGMENT, *options, *scans[:BATCH])).seconds_between(DONE)
    report(f"with `{' '.join(options)}`", seconds, batch.gigabytes, f"adds {seconds / further - 1:.2f} further scans")
    return cold.seconds, further


def time_variants(scan: Path, scratch: Path) -> None:
    scans = copies(scan, BATCH, folder := scratch / "cohort")
    variants = {
        "`--model compact`": (*SEGMENT, "--model", "compact", *scans),
        "`--model scg-gcn`": (*SEGMENT, "--model", "scg-gcn", *scans),
        "Python": ("-c", FROM_PYTHON, SCRATCH, *scans),
        "`monai.bundle run`": bundle_arguments(["inference.json"], dataset_dir=folder, output_dir=SCRATCH),
    }
    for name, arguments in variants.items():
        _report_batch(name, *arguments)
    if "True\n" in measure("-c", "from brainbleed.hardware import *; print(cpu_has_bfloat16())").lines:
        _report_batch("without bfloat16", *SEGMENT, *scans, ONEDNN_MAX_CPU_ISA="AVX2")


def _report_batch(name: str, *arguments: object, **environment: str) -> None:
    batch = measure(*arguments, environment=environment)
    first = next(at for line, at in zip(batch.lines, batch.line_times, strict=True) if DONE in line)
    report(f"{name}, each further scan", batch.seconds_between(DONE), batch.gigabytes, f"the first after {first:.1f} s")


def time_corrections(scan: Path, name: str, scratch: Path) -> None:
    """Of a scan with blood."""
    results = Path(tempfile.mkdtemp(dir=scratch))
    measure("-m", "brainbleed", "segment", scan, "-o", results, "--report")
    folder = next(results.glob("*/result.json")).parent
    mask = shutil.copy(folder / "mask.nii.gz", scratch / "corrected.nii.gz")
    commands = {"measure": ("--mask", mask, "--label-map", "brainbleed", "-o", SCRATCH), "compare": (folder,)}
    for command, options in commands.items():
        cold = measure("-m", "brainbleed", command, folder, *options)
        report(f"`{command}`, {name}, cold", cold.seconds, cold.gigabytes)
    edits = measure("-c", DECIDE, folder)
    report(f"an edit in the review and its undoing, {name}", edits.seconds_between("undone"), edits.gigabytes)


def time_thin_series(series: Path, further: float, scratch: Path) -> None:
    decoding = measure("-c", DECODE, series).seconds_between("decoded")
    report("SimpleITK decodes the thin series", decoding)
    # One by one, since a batch would decode the next meanwhile.
    seconds = (runs := measure("-c", FROM_PYTHON, SCRATCH, *copies(series, 3, scratch / "thin"))).seconds_between(DONE)
    share = seconds / (2 * decoding + further)
    report("the thin series", seconds, runs.gigabytes, f"{share:.2f} x (two decodings and a further scan)")


def time_large_phantom(scratch: Path) -> None:
    measure("-c", WRITE_THIN_PHANTOM, phantom := scratch / "thin.nii.gz")
    cold = measure(*SEGMENT, phantom)
    report("512 x 512 x 600 phantom, cold", cold.seconds, cold.gigabytes)
    time_corrections(phantom, "that phantom", scratch)


def as_nifti(scan: Path, scratch: Path) -> Path:
    measure("-m", "brainbleed", "segment", scan, "-o", scratch / "converted")
    (scratch / "studies").mkdir()
    image = next((scratch / "converted").glob("*/image.nii.gz"), scan)
    return Path(shutil.copy(image, scratch / "studies" / f"ct{''.join(image.suffixes[-2:])}"))


def time_monai_label(nifti: Path, scratch: Path) -> None:
    if not find_spec("monailabel"):
        return
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["-m", "brainbleed", "label", "--studies", nifti.parent, "--app-dir", scratch / "app", "--port", port]
    server = subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT)
    times: list[float] = []
    try:
        while len(times) < BATCH and server.poll() is None:
            try:
                url = f"http://127.0.0.1:{port}/infer/default?image=ct&output=image"
                build_opener(ProxyHandler({})).open(url, b"").read()
                times.append(time.perf_counter())
            except OSError as error:
                if not isinstance(getattr(error, "reason", None), ConnectionRefusedError):
                    raise
                time.sleep(0.5)
    finally:
        server.terminate()
        server.wait()
    report("MONAI Label, each further scan as NIfTI", (times[-1] - times[0]) / (len(times) - 1))


def time_blast_ct(python: Path, nifti: Path, cold: float, further: float, scratch: Path) -> None:
    environment = {"BLAST_CT_CACHE_DIR": str(scratch / "blast-ct")}
    measure("-c", PREPARE_BLAST_CT, python=python, environment=environment)
    start = measure("-c", RUN_BLAST_CT, "--help", python=python).seconds
    files = "--input", nifti, "--output", scratch / "blast-ct.nii.gz"
    whole = measure("-c", RUN_BLAST_CT, *files, python=python, environment=environment)
    report("BLAST-CT, cold", whole.seconds, whole.gigabytes, f"{whole.seconds / cold:.0f} x ours")
    report("BLAST-CT, less its start", whole.seconds - start, None, f"{(whole.seconds - start) / further:.0f} x ours")
