"""The command line. Each command imports what it needs only once its arguments are found to be right."""

import argparse
import atexit
import gc
import sys
from collections.abc import Sequence
from pathlib import Path

from brainbleed import __version__
from brainbleed.errors import InputError


def start() -> int:
    """The entry point of a process."""
    # Imports make millions of objects that last. Scanning them seldom, and not at exit, saves a second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    return main()


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        arguments.command(arguments)
    except (InputError, OSError) as error:
        print(f"brainbleed: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="brainbleed",
        description="Outline, type and measure brain hemorrhage on head CT. Research software, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    model = argparse.ArgumentParser(add_help=False)
    model.add_argument("--model", default="default", metavar="NAME_OR_FILE", help="a shipped model, or a .pt file")

    segment = commands.add_parser("segment", parents=[model], help="find the bleeds in scans")
    segment.add_argument(
        "scans", nargs="+", metavar="SCAN", help="a DICOM folder, zip or file, or a NIfTI or NRRD file"
    )
    segment.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="gets a folder for each study")
    segment.add_argument("--series", metavar="UID", help="use this DICOM series in place of the best one")
    segment.add_argument("--report", action="store_true", help="also write report.html and key_image.png")
    segment.add_argument("--dicom", action="store_true", help="also write seg.dcm, sr.dcm and key_image.dcm")
    segment.add_argument("--probabilities", action="store_true", help="also write probability.nii.gz")
    segment.set_defaults(command=_segment)

    compare = commands.add_parser("compare", parents=[model], help="show how the volumes changed between two scans")
    for name in ("before", "after"):
        compare.add_argument(name, metavar=name.upper(), help="a scan, or the folder or result.json of its result")
    compare.add_argument("--json", action="store_true", help="print JSON in place of a table")
    compare.set_defaults(command=_compare)

    prepare = commands.add_parser("prepare", help="check a data set and make it ready for training")
    prepare.add_argument(
        "source",
        type=Path,
        metavar="SOURCE",
        help="the CT-ICH release, a Decathlon or nnU-Net folder, a folder with images/ and labels/, a CSV of pairs, "
        "or SynthSeg's label maps",
    )
    prepare.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="a new or empty folder")
    prepare.add_argument("--labels", type=Path, metavar="DIR", help="the labels' folder, if SOURCE holds only images")
    prepare.add_argument(
        "--label-map", metavar="MAP", help="such as 1=epidural,2=subdural; or brainbleed for our values"
    )
    prepare.add_argument("--patient-pattern", metavar="REGEX", help="the part of a file's name that names the patient")
    prepare.add_argument("--folds", type=int, default=3, metavar="N", help="how many folds (default: %(default)s)")
    prepare.set_defaults(command=_prepare)

    label = commands.add_parser("label", help="start a MONAI Label server, for 3D Slicer or OHIF")
    label.add_argument("--studies", required=True, metavar="DIR_OR_URL", help="NIfTI or NRRD files, or a DICOMweb URL")
    label.add_argument("--app-dir", required=True, type=Path, metavar="DIR", help="keeps fine-tuned models and logs")
    label.add_argument("--port", type=int, default=8000, metavar="N", help="default: %(default)s")
    label.add_argument("--host", default="127.0.0.1", help="default: %(default)s; the server has no login")
    label.set_defaults(command=_label)

    phantom = commands.add_parser("phantom", help="write a generated head CT with two bleeds")
    phantom.add_argument("output", type=Path, metavar="FILE", help="a new .nii.gz file")
    phantom.set_defaults(command=_phantom)
    return parser


def _segment(arguments: argparse.Namespace) -> None:
    from brainbleed.inference.cohort import CohortEvaluator
    from brainbleed.inference.segmenter import load_segmenter

    options = {name: getattr(arguments, name) for name in ("series", "dicom", "report", "probabilities")}
    samples = [{"image": scan} for scan in arguments.scans]
    CohortEvaluator(samples, load_segmenter(arguments.model), arguments.output, **options).run()


def _compare(arguments: argparse.Namespace) -> None:
    import json

    from brainbleed.inference.compare import compare, format_comparison

    comparison = compare(arguments.before, arguments.after, arguments.model)
    print(json.dumps(comparison, indent=2) if arguments.json else format_comparison(comparison))


def _prepare(arguments: argparse.Namespace) -> None:
    from brainbleed.prepare.dataset import prepare

    options = {name: getattr(arguments, name) for name in ("labels", "label_map", "patient_pattern", "folds")}
    print(prepare(arguments.source, arguments.output, **options))


def _label(arguments: argparse.Namespace) -> None:
    from brainbleed.labeling.server import serve

    serve(arguments.studies, arguments.app_dir, arguments.host, arguments.port)


def _phantom(arguments: argparse.Namespace) -> None:
    from brainbleed.files import atomic
    from brainbleed.imaging.nifti_header import nifti_header
    from brainbleed.readers.volume_file import NIFTI_SUFFIXES
    from brainbleed.simulation.phantom import make_phantom
    from brainbleed.writers.nifti import save_nifti

    if arguments.output.exists() or not arguments.output.name.endswith(NIFTI_SUFFIXES):
        raise InputError(f"{arguments.output}: give the name of a new .nii.gz file")
    scan, _ = make_phantom()
    with atomic(arguments.output) as staged:
        save_nifti(staged, scan.hu, nifti_header(scan.grid))
