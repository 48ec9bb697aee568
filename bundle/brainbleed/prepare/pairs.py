"""Finds a data set's pairs of image and label."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from brainbleed.errors import InputError
from brainbleed.imaging.scan import Scan
from brainbleed.prepare.tables import read_table, read_text
from brainbleed.readers import load_label, load_scan
from brainbleed.readers.volume_file import is_volume_file, volume_stem

IMAGE_FOLDERS = ("imagestr", "images", "image", "imgs", "scans", "ct_scans", "ct", "data")
LABEL_FOLDERS = ("labelstr", "labels", "label", "masks", "mask", "segmentations", "ground truths")
# What tools add to a case's name to tell its image from its label.
ROLE = r"(image|img|ct|volume|label|labels|mask|seg|segmentation|gt)"
ROLE_AFFIX = re.compile(rf"^{ROLE}[-_]|([-_.]{ROLE})+$", re.I)
# Up to the end of the first word with a digit: sub-01 of sub-01_ses-2, and p7 of p7_followup.
DEFAULT_PATIENT_PATTERN = r"^.*?\d[^-_. ]*"


@dataclass(frozen=True)
class Pair:
    """A case. A ``patient`` of None is to be taken from the name."""

    name: str
    image: Path
    label: Path
    patient: str | None = None
    is_test: bool = False


def load_pair(
    image: str | Path, label: str | Path, mapping: Mapping[int, int] | None = None
) -> tuple[Scan, np.ndarray]:
    """Reads a pair, checking the image's values and the label's grid and values."""
    scan = load_scan(image)
    return scan, load_label(label, scan.grid, mapping)


def find_pairs(source: Path, labels: Path | None) -> tuple[list[Pair], list[str]]:
    """The pairs, and a line for each file that has no partner."""
    if source.is_file():
        return _pairs_in_table(source), []
    if labels:
        return _pairs_in_folders(source, labels)
    if listed := read_dataset_json(source).get("training"):
        try:
            files = [[_path(source, case[role]) for role in ("image", "label")] for case in listed]
        except (KeyError, TypeError, AttributeError):
            raise InputError(f"{source / 'dataset.json'}: each training case needs an image and a label") from None
        return [Pair(volume_stem(image), image, label) for image, label in files], []
    folders = {entry.name.lower(): entry for entry in source.iterdir() if entry.is_dir()}
    images, labels = (
        next((folders[n] for n in names if n in folders), None) for names in (IMAGE_FOLDERS, LABEL_FOLDERS)
    )
    if not (images and labels):
        raise InputError(
            f"{source}: no data set was found in it; expected the CT-ICH release, imagesTr/ and labelsTr/, or "
            "images/ and labels/; or give --labels DIR"
        )
    pairs, problems = _pairs_in_folders(images, labels)
    if {"imagests", "labelsts"} <= set(folders):
        test_pairs, test_problems = _pairs_in_folders(folders["imagests"], folders["labelsts"], is_test=True)
        return pairs + test_pairs, problems + test_problems
    return pairs, problems


def read_dataset_json(source: Path) -> dict:
    """The description of a Decathlon or nnU-Net data set; empty for another kind."""
    path = source / "dataset.json"
    try:
        description = json.loads(read_text(path)) if path.is_file() else {}
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}") from None
    if not isinstance(description, dict):
        raise InputError(f"{path}: it is not a Decathlon or nnU-Net description")
    return description


def patients_of(pairs: list[Pair], pattern: str | None) -> list[str]:
    """Each pair's patient. Scans whose names start alike are taken for one patient, which at worst unbalances folds."""
    try:
        matches = [re.search(pattern or DEFAULT_PATIENT_PATTERN, pair.name) for pair in pairs]
    except re.error as error:
        raise InputError(f"--patient-pattern {pattern}: {error}") from None
    unmatched = [pair for pair, match in zip(pairs, matches, strict=True) if not (match or pair.patient)]
    if pattern and unmatched:
        raise InputError(f"{unmatched[0].image}: --patient-pattern does not match the name {unmatched[0].name}")
    guesses = [match.group(match.lastindex or 0) if match else p.name for p, match in zip(pairs, matches, strict=True)]
    if not pattern and len(set(guesses)) == 1:
        guesses = [pair.name for pair in pairs]  # What all the names share is the data set's, as in ich2024_001.
    return [(pair.patient or guess).casefold() for pair, guess in zip(pairs, guesses, strict=True)]


def _path(folder: Path, text: str) -> Path:
    return folder / Path(text.replace("\\", "/")).expanduser()


def _pairs_in_table(table: Path) -> list[Pair]:
    pairs = []
    for line, row in read_table(table, ["image", "label"]):
        patient = next(
            (row[column] for column in ("patient", "patientid", "subject", "subjectid") if column in row), None
        )
        split = row.get("split", "").lower()
        if not row["image"] or not row["label"] or patient == "":
            raise InputError(f"{table}, line {line}: its image, label or patient is empty")
        if split not in ("", "train", "training", "test"):
            raise InputError(f"{table}, line {line}: the split is {split!r}; write train or test")
        image = _path(table.parent, row["image"])
        pairs.append(Pair(volume_stem(image), image, _path(table.parent, row["label"]), patient, split == "test"))
    return pairs


def _pairs_in_folders(images: Path, labels: Path, is_test: bool = False) -> tuple[list[Pair], list[str]]:
    problems = []

    def by_case(folder: Path, is_image: bool) -> dict[str, Path]:
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder")
        files: dict[str, Path] = {}
        for entry in sorted(folder.iterdir()):
            is_dicom = is_image and (
                entry.suffix.lower() == ".zip" or (entry.is_dir() and not labels.is_relative_to(entry))
            )
            if not entry.name.startswith(".") and (is_volume_file(entry) or is_dicom):
                name = ROLE_AFFIX.sub("", volume_stem(entry).removesuffix(".zip"))
                if files.setdefault(name, entry) != entry:
                    problems.append(f"{entry}: {files[name].name} has the same case name")
        return files

    image_files, label_files = by_case(images, True), by_case(labels, False)
    # nnU-Net numbers an image's channel.
    image_files = {
        name if name in label_files else name.removesuffix("_0000"): file for name, file in image_files.items()
    }
    problems += [
        f"{file}: it has no label in {labels}" for name, file in image_files.items() if name not in label_files
    ]
    problems += [
        f"{file}: it has no image in {images}" for name, file in label_files.items() if name not in image_files
    ]
    names = [name for name in image_files if name in label_files]
    return [Pair(name, image_files[name], label_files[name], is_test=is_test) for name in names], problems
