"""Times brainbleed on this machine, which should be idle, and prints a table. It needs Linux or macOS.

    python scripts/benchmark.py [SCAN] [--large]

SCAN is a 5 mm scan; the default is the phantom. --large adds thin phantoms of 150, 300 and 600 slices.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPEATS = 3
FURTHER_SCANS = 4
# It runs in a process of its own, since a child's peak memory starts at its parent's.
WRITE_THIN_PHANTOM = """
import sys
from brainbleed.geometry import SliceGrid
from brainbleed.phantom import axial_grid, make_phantom
from brainbleed.readers.volume_file import nifti_header
from brainbleed.writers.nifti import save_nifti
import numpy as np

repeats = int(sys.argv[2]) // 30
thick = make_phantom(axial_grid(216 / 512))[0]
hu = np.pad(thick.hu, ((0, 0), (0, 0), (0, 512 - thick.hu.shape[2])), "edge").repeat(repeats, 0)
affine = thick.grid.affine @ np.diag([1, 1, 1 / repeats, 1])
save_nifti(sys.argv[1], hu, nifti_header(SliceGrid.from_affine(hu.shape, affine)))
"""


def measure(*arguments: object, repeats: int = REPEATS) -> tuple[float, float]:
    """The median seconds and the peak gigabytes of a new Python process."""
    seconds, peaks = [], []
    for _ in range(repeats):
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"This failed: python {' '.join(map(str, arguments))}")
        seconds.append(time.perf_counter() - start)
        peaks.append(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)
    return statistics.median(seconds), max(peaks)


def report(name: str, seconds: float, gigabytes: float) -> None:
    print(f"| {name} | {seconds:.2f} | {gigabytes:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scan", nargs="?", type=Path)
    parser.add_argument("--large", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        scan, output = arguments.scan or Path(scratch, "phantom.nii.gz"), Path(scratch, "out")
        if not arguments.scan:
            measure("-m", "brainbleed", "phantom", scan, repeats=1)
        segment = ["-m", "brainbleed", "segment", "-o", output]
        print("| | seconds | peak GB |\n|---|---|---|")
        report("`brainbleed --help`", *measure("-m", "brainbleed", "--help"))
        report("`import monai.bundle`, for scale", *measure("-c", "import monai.bundle"))
        for options in ([], ["--report"] + ["--dicom"] * (scan.is_dir() or scan.suffix == ".zip")):
            suffix = f", with `{' '.join(options)}`" if options else ""
            report(f"one scan, cold{suffix}", *(cold := measure(*segment, *options, scan)))
            seconds, peak = measure(*segment, *options, *[scan] * (1 + FURTHER_SCANS), repeats=1)
            report(f"each further scan{suffix}", (seconds - cold[0]) / FURTHER_SCANS, peak)
        report(
            "one scan from Python, cold",
            *measure("-c", f"import brainbleed; brainbleed.segment({str(scan)!r})", repeats=1),
        )
        config = Path(__file__).parents[1] / "configs" / "inference.json"
        bundle = ["-m", "monai.bundle", "run", "inference", "--config_file", config, "--output_dir", output]
        report("one scan by `monai.bundle run`, cold", *measure(*bundle, "--dataset_dir", scan, repeats=1))
        for slices in (150, 300, 600) * arguments.large:
            measure("-c", WRITE_THIN_PHANTOM, thin := Path(scratch, "thin.nii.gz"), slices, repeats=1)
            report(f"512 x 512 x {slices} phantom, cold", *measure(*segment, thin, repeats=1))


if __name__ == "__main__":
    main()
