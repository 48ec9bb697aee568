"""Writes a data set as ``images/``, ``labels/`` and ``datalist.json``, or lists all that is wrong with it."""

import os
import tempfile
from collections import Counter, defaultdict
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
from brainbleed.findings.identifiers import header_text
from brainbleed.imaging.nifti_header import nifti_header
from brainbleed.imaging.scan import Scan
from brainbleed.labels import LABEL_NAMES
from brainbleed.patients import merged
from brainbleed.prepare import ct_ich
from brainbleed.prepare.atlases import find_label_maps, prepare_label_maps
from brainbleed.prepare.checksums import scan_checksum
from brainbleed.prepare.folds import assign_folds
from brainbleed.prepare.label_names import describe_mapping, label_mapping
from brainbleed.prepare.pairs import Pair, find_pairs, load_pair, patients_of, read_dataset_json
from brainbleed.prepare.reviewed import load_reviewed, reviewed_records
from brainbleed.readers.file_listing import is_zip, open_zip
from brainbleed.writers.nifti import save_nifti

FORMAT_VERSION = 1


@dataclass
class Case:
    name: str
    patient: str
    split: str
    load: Callable[[], tuple[Scan, np.ndarray]]
    fold: int | None = None


def prepare(
    source: Path,
    output: Path,
    labels: Path | None = None,
    label_map: str | None = None,
    patient_pattern: str | None = None,
    folds: int = 3,
) -> str:
    """Prepares ``source`` in ``output`` and returns a few lines that sum it up."""
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise InputError(f"{output}: it is not an empty folder; choose a new one")
    if folds < 2:
        raise InputError(f"--folds must be at least 2, not {folds}")
    if maps := find_label_maps(source):
        return prepare_label_maps(maps, output)
    with tempfile.TemporaryDirectory() as unpacked:
        folder = source
        if source.suffix.lower() == ".zip" and is_zip(source):
            with naming(source), open_zip(source) as archive:
                archive.extractall(unpacked)  # It drops ".." and drive letters from the members' names.
            entries = [entry for entry in Path(unpacked).iterdir() if entry.name != "__MACOSX"]
            folder = entries[0] if len(entries) == 1 else Path(unpacked)
        notes: list[str] = []
        cases, problems = _find_cases(folder, labels, label_map, patient_pattern, notes)
        if not cases and not problems:
            raise InputError(f"{source}: it holds no pairs of image and label")
        return "\n".join([*dict.fromkeys(notes), write_dataset(cases, problems, output, folds)])


def write_dataset(cases: list[Case], problems: list[str], output: Path, folds: int) -> str:
    """Checks and writes the cases. ``problems`` are those known already, to be reported with any others."""
    with atomic(output.resolve()) as staged:
        entries = _write_cases(cases, problems, staged)
        sections: dict[str, list[dict]] = {"training": [], "test": []}
        for case, entry in zip(cases, entries, strict=True):
            sections.setdefault(case.split, []).append(entry)
        if not any("fold" in entry for entry in entries) and "validation" not in sections:
            assign_folds(sections["training"], folds)
        names = {"0": "background", **{str(value): name for value, name in LABEL_NAMES.items()}}
        write_json(staged / "datalist.json", {"format_version": FORMAT_VERSION, "labels": names, **sections})
    training = sections["training"]
    return (
        f"{output}: {len(training)} training scans of {len({case['patient'] for case in training})} patients in "
        f"{len({case.get('fold') for case in training})} folds, {sum(case['blood_ml'] > 0 for case in training)} with "
        "blood; " + ", ".join(f"{len(listed)} {name} scans" for name, listed in sections.items() if name != "training")
    )


def _find_cases(
    source: Path, labels: Path | None, label_map: str | None, pattern: str | None, notes: list[str]
) -> tuple[list[Case], list[str]]:
    if source.is_dir() and (release := ct_ich.find_release(source)):
        patients = ct_ich.list_patients(release)
        return [
            Case(p.folder.name, p.folder.name, "test" if p.number in ct_ich.TEST_PATIENTS else "training", p.load)
            for p in patients
        ], []
    if source.is_dir() and not labels and (records := reviewed_records(source, notes)):
        named = patients_of([Pair(record.folder.name, record.folder, record.folder) for record in records], pattern)
        found = zip(records, named, strict=True)
        return [
            Case(each.folder.name, patient, "training", partial(load_reviewed, each)) for each, patient in found
        ], []
    pairs, problems = find_pairs(source, labels, notes)
    mapping = label_mapping(label_map, read_dataset_json(source).get("labels"))
    notes.append(describe_mapping(mapping))
    problems += [f"{image}: it is listed {n} times" for image, n in Counter(p.image for p in pairs).items() if n > 1]
    cases, taken = [], set()
    for pair, patient in zip(pairs, patients_of(pairs, pattern), strict=True):
        name = next(
            n for i in range(len(pairs)) if (n := f"{pair.name}_{i + 1}" if i else pair.name).casefold() not in taken
        )
        taken.add(name.casefold())
        cases.append(Case(name, patient, pair.split, partial(load_pair, pair.image, pair.label, mapping), pair.fold))
    return cases, problems


def _write_cases(cases: list[Case], problems: list[str], folder: Path) -> list[dict]:
    """The datalist's entry for each case."""

    def write(case: Case) -> tuple[dict[str, Any], str, str] | str:
        try:
            scan, label = case.load()
        except InputError as error:
            return str(error)
        files = {"image": f"images/{case.name}.nii.gz", "label": f"labels/{case.name}.nii.gz"}
        for file, array in zip(files.values(), (scan.hu, label), strict=True):
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            save_nifti(folder / file, array, nifti_header(scan.grid))
        fold = {"fold": case.fold} if case.fold is not None and case.split == "training" else {}
        patient_id = header_text(scan, "PatientID") or ""
        entry = {**files, "patient": case.patient, "blood_ml": round(scan.grid.volume_ml(label), 3), **fold}
        return entry, scan_checksum(scan), patient_id

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        outcomes = list(tqdm(pool.map(write, cases), "Preparing", len(cases), leave=False, unit="scan", disable=None))
    written = [outcome for outcome in outcomes if not isinstance(outcome, str)]
    problems = problems + [outcome for outcome in outcomes if isinstance(outcome, str)]
    if not problems:
        # An anonymizer may have given every scan one ID.
        has_ids = len({patient_id for _, _, patient_id in written}) > 1
        clues = [
            [checksum, *[("id", patient_id)] * bool(has_ids and patient_id)] for _, checksum, patient_id in written
        ]
        patients = merged([case.patient for case in cases], clues)
        problems = _leaks(cases, patients)
    if problems:
        raise InputError("the data set cannot be used, and nothing was written:\n  " + "\n  ".join(problems))
    return [entry | {"patient": patient} for (entry, _, _), patient in zip(written, patients, strict=True)]


def _leaks(cases: list[Case], patients: list[str]) -> list[str]:
    scans: dict[str, list[Case]] = defaultdict(list)
    for case, patient in zip(cases, patients, strict=True):
        scans[patient].append(case)
    return [
        f"{' and '.join(case.name for case in own[:4])} are of one patient, by their names, IDs or voxels, but are in "
        "different splits or folds"
        for own in scans.values()
        if len({(case.split, case.fold if case.split == "training" else None) for case in own}) > 1
    ]
