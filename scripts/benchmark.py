"""Times brainbleed and its baselines on this machine, which should be idle, and prints a table. For Linux or macOS."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import inference, training
from benchmarks.timing import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "scan", nargs="?", type=Path, help="a 5 mm DICOM folder or volume file; the default is the phantom"
    )
    parser.add_argument("--thin", type=Path, metavar="DIR", help="one thin DICOM series; it needs SimpleITK")
    parser.add_argument("--large", action="store_true", help="also time a phantom of 600 slices")
    parser.add_argument("--cohort", type=int, default=inference.BATCH, metavar="N", help="also run N scans at once")
    parser.add_argument("--blast-ct", type=Path, metavar="PYTHON", help="the Python of an environment with BLAST-CT")
    parser.add_argument("--training", type=Path, metavar="SOURCE", help="a data set to prepare and to train on")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if not (scan := arguments.scan):
            measure("-m", "brainbleed", "phantom", scan := scratch / "phantom.nii.gz")
        print("| | seconds | peak GB | |\n|---|---|---|---|")
        cold, further = inference.time_command(scan, max(arguments.cohort, 2), scratch)
        inference.time_variants(scan, scratch)
        inference.time_corrections(scan, "one scan", scratch)
        inference.time_monai_label(nifti := inference.as_nifti(scan, scratch), scratch)
        if arguments.thin:
            inference.time_thin_series(arguments.thin, further, scratch)
        if arguments.large:
            inference.time_large_phantom(scratch)
        if arguments.blast_ct:
            inference.time_blast_ct(arguments.blast_ct, nifti, cold, further, scratch)
        if arguments.training:
            training.time_training(arguments.training, scratch)


if __name__ == "__main__":
    main()
