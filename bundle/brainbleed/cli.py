"""The command line. Each command imports what it needs only once its arguments are found to be right."""

import argparse
import atexit
import gc
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from brainbleed import __version__
from brainbleed.errors import InputError


def start() -> int:
    """The entry point of a process."""
    # Imports make millions of objects that last. Scanning them seldom, and not at exit, saves a second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    return main()


def main(argv: Sequence[str] | None = None) -> int:
    arguments, settings = (parser := _parser()).parse_known_args(argv)
    if settings and (arguments.command is not _train or not settings[0].startswith("--")):
        parser.error(f"unrecognized arguments: {' '.join(settings)}")
    arguments.settings = settings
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

    study = argparse.ArgumentParser(add_help=False, parents=[model])
    study.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="gets a folder for each study")
    study.add_argument("--series", metavar="UID", help="use this DICOM series in place of the best one")
    study.add_argument("--report", action="store_true", help="also write each study's report, and index.html")
    study.add_argument("--dicom", action="store_true", help="also write seg.dcm, sr.dcm and key_image.dcm")
    study.add_argument("--identifiers", action="store_true", help="add patient ID, accession number and study time")
    values = argparse.ArgumentParser(add_help=False)
    values.add_argument(
        "--label-map", metavar="MAP", help="such as 1=epidural,2=subdural; or brainbleed for our values"
    )
    patients = argparse.ArgumentParser(add_help=False)
    patients.add_argument("--patient-pattern", metavar="REGEX", help="the part of a file's name that names the patient")
    labeled = argparse.ArgumentParser(add_help=False, parents=[values, patients])
    labeled.add_argument(
        "source",
        type=Path,
        metavar="SOURCE",
        help="a folder with images/ and labels/, or with x.nii and x-truth.nii; a CSV of pairs; a Decathlon or nnU-Net "
        "folder; reviewed results; or the CT-ICH release",
    )
    labeled.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="the folder to write into")
    labeled.add_argument("--labels", type=Path, metavar="DIR", help="the labels' folder, if SOURCE holds only images")

    segment = commands.add_parser("segment", parents=[study], help="find the bleeds in scans")
    segment.add_argument(
        "scans", nargs="+", metavar="SCAN", help="a DICOM folder, zip or file, or a NIfTI or NRRD file"
    )
    segment.add_argument("--probabilities", action="store_true", help="also write probability.nii.gz")
    segment.set_defaults(command=_segment)

    review = commands.add_parser("review", help="accept or correct a folder's results in the browser")
    review.add_argument("folder", type=Path, metavar="DIR", help="what segment wrote")
    review.add_argument("--port", type=int, default=8765, metavar="N", help="default: %(default)s")
    review.add_argument("--model", metavar="FILE", help="the weights that made the results, if they are your own")
    review.set_defaults(command=_review)

    measure = commands.add_parser("measure", parents=[study, values], help="measure a mask from another program")
    measure.add_argument("scan", metavar="SCAN", help="the scan, or its result's folder")
    measure.add_argument("--mask", required=True, metavar="FILE", help="NIfTI, NRRD, .seg.nrrd or DICOM SEG")
    measure.set_defaults(command=_measure)

    compare = commands.add_parser("compare", parents=[model, patients], help="show how a patient's bleeds have changed")
    compare.add_argument("before", metavar="BEFORE", help="a scan or its result; or alone, a whole folder of results")
    compare.add_argument("after", nargs="?", metavar="AFTER", help="a scan, or the folder or result.json of its result")
    compare.add_argument("--same-patient", action="store_true", help="go on though the IDs or the skulls differ")
    compare.add_argument("--json", action="store_true", help="print JSON in place of a table")
    compare.set_defaults(command=_compare)

    evaluate = commands.add_parser("evaluate", parents=[labeled, model], help="score a model on your labeled scans")
    evaluate.set_defaults(command=_evaluate)

    prepare = commands.add_parser("prepare", parents=[labeled], help="check a data set, or label maps, for training")
    prepare.add_argument("--folds", type=int, default=3, metavar="N", help="how many folds (default: %(default)s)")
    prepare.set_defaults(command=_prepare)

    train = commands.add_parser(
        "train",
        parents=[labeled],
        allow_abbrev=False,
        help="train a model on your labeled scans",
        epilog="Other options are settings of configs/train.json, such as --init_weights default --epochs 5.",
    )
    train.set_defaults(command=_train)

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

    options = {name: getattr(arguments, name) for name in ("series", "dicom", "report", "probabilities", "identifiers")}
    samples = [{"image": scan} for scan in arguments.scans]
    CohortEvaluator(samples, load_segmenter(arguments.model), arguments.output, **options).run()


def _review(arguments: argparse.Namespace) -> None:
    from brainbleed.review.server import serve

    serve(arguments.folder, arguments.port, arguments.model)


def _measure(arguments: argparse.Namespace) -> None:
    from brainbleed.api import measure
    from brainbleed.writers.terminal import describe, show

    options = {
        name: getattr(arguments, name) for name in ("label_map", "model", "series", "report", "dicom", "identifiers")
    }
    result = measure(arguments.scan, arguments.mask, arguments.output, **options)
    show(describe(result, result.folder), sys.stdout)  # type: ignore[arg-type]


def _compare(arguments: argparse.Namespace) -> None:
    import json

    from brainbleed.inference.compare import compare
    from brainbleed.inference.follow_up import write_follow_up
    from brainbleed.writers.terminal import describe_comparison, show

    if arguments.after is not None:
        comparison = compare(arguments.before, arguments.after, arguments.model, arguments.same_patient)
        show(json.dumps(comparison, indent=2) if arguments.json else describe_comparison(comparison), sys.stdout)
        return
    table, rows = write_follow_up(Path(arguments.before), arguments.same_patient, arguments.patient_pattern)
    told = f"{table}: {len(rows)} patients, {sum(row['scans'] > 1 for row in rows)} of them with more than one scan"
    show(json.dumps(rows, indent=2) if arguments.json else told, sys.stdout)
    if failed := sum("error" in row for row in rows):
        raise InputError(f"{table}: the scans of {failed} could not be compared; see its column error")


def _labeled_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("labels", "label_map", "patient_pattern")}


def _evaluate(arguments: argparse.Namespace) -> None:
    from brainbleed.evaluation.commands import evaluate

    evaluate(arguments.source, arguments.output, arguments.model, **_labeled_options(arguments))


def _prepare(arguments: argparse.Namespace) -> None:
    from brainbleed.prepare.dataset import prepare

    print(prepare(arguments.source, arguments.output, folds=arguments.folds, **_labeled_options(arguments)))


def _train(arguments: argparse.Namespace) -> None:
    from brainbleed.evaluation.commands import train
    from brainbleed.workflow import parse_options

    train(arguments.source, arguments.output, parse_options(arguments.settings), **_labeled_options(arguments))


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
