"""Writes a data set as ``images/``, ``labels/`` and ``datalist.json``, or lists all that is wrong with it."""

import os
import tempfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from brainbleed.errors import InputError, naming
from brainbleed.files import atomic, write_json
from brainbleed.imaging.scan import Scan
from brainbleed.labels import LABEL_NAMES
from brainbleed.prepare import ct_ich
from brainbleed.prepare.folds import assign_folds
from brainbleed.prepare.label_map import label_mapping
from brainbleed.prepare.pairs import find_pairs, load_pair, patients_of, read_dataset_json
from brainbleed.readers.file_listing import is_zip, open_zip
from brainbleed.readers.volume_file import nifti_header
from brainbleed.writers.nifti import save_nifti

FORMAT_VERSION = 1


@dataclass
class Case:
    name: str
    patient: str
    is_test: bool
    load: Callable[[], tuple[Scan, np.ndarray]]


def prepare(
    source: Path,
    output: Path,
    labels: Path | None = None,
    label_map: str | None = None,
    patient_pattern: str | None = None,
    folds: int = 3,
) -> str:
    """Prepares ``source`` in ``output`` and returns a line that sums it up."""
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise InputError(f"{output}: it is not an empty folder; choose a new one")
    if folds < 2:
        raise InputError(f"--folds must be at least 2, not {folds}")
    with tempfile.TemporaryDirectory() as unpacked:
        folder = source
        if source.suffix.lower() == ".zip" and is_zip(source):
            with naming(source), open_zip(source) as archive:
                archive.extractall(unpacked)  # It drops ".." and drive letters from the members' names.
            entries = [entry for entry in Path(unpacked).iterdir() if entry.name != "__MACOSX"]
            folder = entries[0] if len(entries) == 1 else Path(unpacked)
        cases, problems = _find_cases(folder, labels, label_map, patient_pattern)
        if not cases and not problems:
            raise InputError(f"{source}: it holds no pairs of image and label")
        return write_dataset(cases, problems, output, folds)


def write_dataset(cases: list[Case], problems: list[str], output: Path, folds: int) -> str:
    """Checks and writes the cases. ``problems`` are those known already, to be reported with any others."""
    with atomic(output.resolve()) as staged:
        training, test = _write_cases(cases, problems, staged)
        assign_folds(training, folds)
        names = {"0": "background", **{str(value): name for value, name in LABEL_NAMES.items()}}
        datalist = {"format_version": FORMAT_VERSION, "labels": names, "training": training, "test": test}
        write_json(staged / "datalist.json", datalist)
    return (
        f"{output}: {len(training)} training scans of {len({case['patient'] for case in training})} patients in "
        f"{len({case['fold'] for case in training})} folds, {sum(case['blood_ml'] > 0 for case in training)} with "
        f"blood; {len(test)} test scans"
    )


def _find_cases(
    source: Path, labels: Path | None, label_map: str | None, pattern: str | None
) -> tuple[list[Case], list[str]]:
    if source.is_dir() and (release := ct_ich.find_release(source)):
        patients = ct_ich.list_patients(release)
        return [Case(p.folder.name, p.folder.name, p.number in ct_ich.TEST_PATIENTS, p.load) for p in patients], []
    pairs, problems = find_pairs(source, labels)
    mapping = label_mapping(label_map, read_dataset_json(source).get("labels"))
    problems += [f"{image}: it is listed {n} times" for image, n in Counter(p.image for p in pairs).items() if n > 1]
    cases, taken = [], set()
    for pair, patient in zip(pairs, patients_of(pairs, pattern), strict=True):
        name = next(
            n for i in range(len(pairs)) if (n := f"{pair.name}_{i + 1}" if i else pair.name).casefold() not in taken
        )
        taken.add(name.casefold())
        cases.append(Case(name, patient, pair.is_test, partial(load_pair, pair.image, pair.label, mapping)))
    on_both_sides = {case.patient for case in cases if case.is_test} & {
        case.patient for case in cases if not case.is_test
    }
    return cases, problems + [
        f"patient {patient} has both training and test scans" for patient in sorted(on_both_sides)
    ]


def _write_cases(cases: list[Case], problems: list[str], folder: Path) -> tuple[list[dict], list[dict]]:
    """The datalist's training and test entries."""

    def write(case: Case) -> dict[str, Any] | str:
        try:
            scan, label = case.load()
        except InputError as error:
            return str(error)
        files = {"image": f"images/{case.name}.nii.gz", "label": f"labels/{case.name}.nii.gz"}
        for file, array in zip(files.values(), (scan.hu, label), strict=True):
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            save_nifti(folder / file, array, nifti_header(scan.grid))
        return {**files, "patient": case.patient, "blood_ml": round(scan.grid.volume_ml(label), 3)}

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        outcomes = list(tqdm(pool.map(write, cases), "Preparing", len(cases), leave=False, unit="scan", disable=None))
    if problems := problems + [outcome for outcome in outcomes if isinstance(outcome, str)]:
        raise InputError("the data set cannot be used, and nothing was written:\n  " + "\n  ".join(problems))
    entries: list[tuple[bool, Any]] = [(case.is_test, outcome) for case, outcome in zip(cases, outcomes, strict=True)]
    return [entry for is_test, entry in entries if not is_test], [entry for is_test, entry in entries if is_test]
