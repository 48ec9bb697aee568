"""Finds a data set's pairs of image and label."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from brainbleed.errors import InputError
from brainbleed.imaging.scan import Scan
from brainbleed.patients import patients_by_name
from brainbleed.prepare.datalist import SECTIONS
from brainbleed.prepare.tables import column_key, read_table, read_text
from brainbleed.readers import load_scan
from brainbleed.readers.mask_file import OUR_VALUES, load_mask
from brainbleed.readers.volume_file import is_volume_file, volume_stem

IMAGE_FOLDERS = ("imagestr", "images", "image", "imgs", "scans", "ct_scans", "ct", "data")
LABEL_FOLDERS = ("labelstr", "labels", "label", "masks", "mask", "segmentations", "ground truths")
# What tools add to a case's name to tell its image from its label.
LABEL_ROLE = r"labels?|mask|seg|segmentation|gt|(ground[-_]?)?truth|ref(erence)?|manual|annotation"
ROLE = rf"(image|img|ct|volume|{LABEL_ROLE})"
LABEL_AFFIX = re.compile(rf"^({LABEL_ROLE})[-_]|[-_.]({LABEL_ROLE})$", re.I)
ROLE_AFFIX = re.compile(rf"^{ROLE}[-_]|([-_.]{ROLE})+$", re.I)
PATIENT_COLUMN = re.compile(r"(patient|pat|subject|subj|participant|person)(id|no|nr|num|number|name|code)?|pid|mrn")
SPLIT_COLUMN = re.compile(r"(data)?(split|set)|subset|partition")
SPLIT_WORDS = {
    **dict.fromkeys(["", "train", "training", "tr"], "training"),
    **dict.fromkeys(["val", "valid", "validation"], "validation"),
    **dict.fromkeys(["test", "testing", "ts", "holdout", "heldout"], "test"),
}


@dataclass(frozen=True)
class Pair:
    """A case. A ``patient`` of None is to be taken from the name."""

    name: str
    image: Path
    label: Path
    patient: str | None = None
    split: str = "training"
    fold: int | None = None


def load_pair(
    image: str | Path, label: str | Path, mapping: Mapping[int, int] | None = None
) -> tuple[Scan, np.ndarray]:
    """Reads a pair, checking the image's values and the label's grid and values."""
    scan = load_scan(image)
    return scan, load_mask(label, scan, mapping or OUR_VALUES)


def find_pairs(source: Path, labels: Path | None, notes: list[str]) -> tuple[list[Pair], list[str]]:
    """The pairs, and a line for each file that has no partner. What is left unused is added to ``notes``."""
    if source.is_file():
        return _pairs_in_table(source, notes), []
    if (source / "splits_final.json").exists():
        notes.append("splits_final.json is not understood, so the folds are made anew.")
    if labels:
        return _pairs_in_folders(source, labels)
    if (described := read_dataset_json(source)).get("training"):
        return _pairs_in_description(source, described, notes), []
    folders = {entry.name.lower(): entry for entry in source.iterdir() if entry.is_dir()}
    images, labels = (
        next((folders[n] for n in names if n in folders), None) for names in (IMAGE_FOLDERS, LABEL_FOLDERS)
    )
    if not (images and labels) and any(map(_is_named_as_label, source.iterdir())):
        return _pairs_in_folders(source, source)
    if not (images and labels):
        raise InputError(
            f"{source}: no data set was found in it; expected the CT-ICH release, imagesTr/ and labelsTr/, or "
            "images/ and labels/, or files such as x.nii and x-truth.nii; or give --labels DIR"
        )
    pairs, problems = _pairs_in_folders(images, labels)
    if {"imagests", "labelsts"} <= set(folders):
        test_pairs, test_problems = _pairs_in_folders(folders["imagests"], folders["labelsts"], split="test")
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
    guesses = patients_by_name([pair.name for pair in pairs], pattern)
    if unmatched := [pair for pair, guess in zip(pairs, guesses, strict=True) if not (guess or pair.patient)]:
        raise InputError(f"{unmatched[0].image}: --patient-pattern does not match the name {unmatched[0].name}")
    return [str(pair.patient or guess).casefold() for pair, guess in zip(pairs, guesses, strict=True)]


def _pairs_in_description(source: Path, described: dict, notes: list[str]) -> list[Pair]:
    pairs = []
    try:
        for section, split in SECTIONS.items():
            for case in described.get(section, []):
                entry: Any = {"image": case} if isinstance(case, str) and split == "test" else case
                image = _path(source, entry["image"])
                # The Decathlon lists its test images alone.
                is_unlisted = split == "test" and "label" not in entry
                label = source / "labelsTs" / image.name if is_unlisted else _path(source, entry["label"])
                if is_unlisted and not label.exists():
                    notes.append("Test images that have no label are left out.")
                else:
                    pairs.append(Pair(volume_stem(image), image, label, entry.get("patient"), split, entry.get("fold")))
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"{source / 'dataset.json'}: each {section} case needs an image and a label") from None
    if (
        (source / "labelsTs").is_dir()
        and (source / "imagesTs").is_dir()
        and all(pair.split != "test" for pair in pairs)
    ):
        pairs += _pairs_in_folders(source / "imagesTs", source / "labelsTs", "test")[0]
    return pairs


def _path(folder: Path, text: str) -> Path:
    return folder / Path(text.replace("\\", "/")).expanduser()


def _pairs_in_table(table: Path, notes: list[str]) -> list[Pair]:
    rows, pairs = read_table(table, ["image", "label"]), []
    columns = [column for column in (rows[0][1] if rows else ()) if column]
    patient_column = next(filter(PATIENT_COLUMN.fullmatch, columns), None)
    # A column that says "test" is a split, whatever it is called.
    splits = [
        c for c in columns if any(SPLIT_WORDS.get(column_key(row[c])) in ("test", "validation") for _, row in rows)
    ]
    split_column = next(iter(splits or filter(SPLIT_COLUMN.fullmatch, columns)), None)
    if len(splits) > 1:
        raise InputError(f"{table}: the columns {' and '.join(splits)} both look like a split; keep one")
    if unused := [
        column for column in columns if column not in ("image", "label", "fold", patient_column, split_column)
    ]:
        notes.append(f"These columns are not understood, and are ignored: {', '.join(unused)}.")
    for line, row in rows:
        patient, fold = row[patient_column] if patient_column else None, row.get("fold", "")
        split = SPLIT_WORDS.get(column_key(row[split_column] if split_column else ""))
        if not row["image"] or not row["label"] or patient == "":
            raise InputError(f"{table}, line {line}: its image, label or patient is empty")
        if split is None:
            raise InputError(
                f"{table}, line {line}: the split is {row[str(split_column)]!r}; write train, validation or test"
            )
        if split_column == "fold":
            fold = ""
        if not re.fullmatch(r"(\d+([.,]0*)?)?", fold):
            raise InputError(f"{table}, line {line}: the fold is {fold!r}; write a whole number")
        image, label = (_path(table.parent, row[role]) for role in ("image", "label"))
        pairs.append(
            Pair(volume_stem(image), image, label, patient, split, int(re.split("[.,]", fold)[0]) if fold else None)
        )
    return pairs


def _is_named_as_label(path: Path) -> bool:
    return is_volume_file(path) and bool(LABEL_AFFIX.search(volume_stem(path)))


def _pairs_in_folders(images: Path, labels: Path, split: str = "training") -> tuple[list[Pair], list[str]]:
    problems = []

    def by_case(folder: Path, is_image: bool) -> dict[str, Path]:
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder")
        files: dict[str, Path] = {}
        for entry in sorted(folder.iterdir()):
            is_dicom = is_image and (
                entry.suffix.lower() == ".zip" or (entry.is_dir() and not labels.is_relative_to(entry))
            )
            if images == labels and _is_named_as_label(entry) == is_image:
                continue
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
    return [Pair(name, image_files[name], label_files[name], split=split) for name in names], problems
