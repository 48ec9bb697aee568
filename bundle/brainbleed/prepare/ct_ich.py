"""Reads the CT-ICH release 1.0.0 (Hssayeni et al., PhysioNet), which is JPEG slices in two windows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from brainbleed.errors import InputError, first_line
from brainbleed.imaging.geometry import SliceGrid
from brainbleed.imaging.scan import Scan
from brainbleed.labels import SUBTYPES, UNSPECIFIED
from brainbleed.prepare.tables import read_table

DIAGNOSES = "hemorrhage_diagnosis.csv"
# The release has patients 49 to 130. The shipped model has never seen these.
TEST_PATIENTS = frozenset({51, 53, 54, 55, 57, 63, 69, 77, 84, 89, 91, 95, 96, 105, 109, 117})
# The release does not record the pixel size. This one gives adult skulls their usual length.
PIXEL_MM, SLICE_MM = 0.33, 5.0
# (level, width) of the brain and bone windows. Patient 50's are estimated from its brain and ventricles.
WINDOWS = ((40, 120), (700, 3200))
OTHER_WINDOWS = {50: ((25, 80), (540, 2200))}
# Patient 81's brain slice N belongs to bone slice N + 2.
BONE_SLICE_OFFSETS = {81: 2}


@dataclass
class CtIchPatient:
    number: int
    folder: Path
    slice_labels: dict[int, int]

    def load(self) -> tuple[Scan, np.ndarray]:
        """The CT in approximate HU, and its labels."""
        numbers = sorted(self.slice_labels)
        if numbers != list(range(1, len(numbers) + 1)):
            raise InputError(f"{self.folder}: {DIAGNOSES} does not list its slices from 1 without a gap")
        extra = self.folder / "brain" / f"{len(numbers) + 1}.jpg"
        if extra.exists():
            raise InputError(f"{extra}: {DIAGNOSES} has no row for this slice")
        planes = [self._hounsfield(number) for number in numbers]
        labels = [self._label(number, planes[0].shape) for number in numbers]
        if len({plane.shape for plane in planes + labels}) > 1:
            raise InputError(f"{self.folder}: its pictures differ in size")
        hu = np.stack(planes)
        steps = np.array([[0, 0, SLICE_MM], [0, PIXEL_MM, 0], [PIXEL_MM, 0, 0]])
        return Scan(hu, SliceGrid.from_steps(hu.shape, np.zeros(3), steps)), np.stack(labels)

    def _hounsfield(self, number: int) -> np.ndarray:
        brain_window, bone_window = OTHER_WINDOWS.get(self.number, WINDOWS)
        brain_gray = _read_gray(self.folder / "brain" / f"{number}.jpg")
        brain = _undo_window(brain_gray, *brain_window)
        # JPEG leaves saturated pixels a few gray levels short of black or white.
        is_white, is_black = brain_gray > 245, brain_gray < 10
        bone_file = self.folder / "bone" / f"{number + BONE_SLICE_OFFSETS.get(self.number, 0)}.jpg"
        if bone_file.exists():
            bone_gray = _read_gray(bone_file)
            if bone_gray.shape != brain_gray.shape:
                raise InputError(f"{bone_file}: it differs in size from its brain slice")
            bone = np.where(bone_gray < 3, -1000, _undo_window(bone_gray, *bone_window))
        else:
            # The few slices without a bone window get plausible values, growing away from the soft tissue.
            bone = brain + np.minimum(150 * ndimage.distance_transform_edt(is_white), 1000)
            bone -= np.minimum(100 * ndimage.distance_transform_edt(is_black), 980)
        hu = np.where(is_white, np.maximum(bone, brain), np.where(is_black, np.minimum(bone, brain), brain))
        return np.rint(hu).astype(np.int16)

    def _label(self, number: int, shape: tuple[int, ...]) -> np.ndarray:
        mask_file = self.folder / "brain" / f"{number}_HGE_Seg.jpg"
        if not self.slice_labels[number] and not mask_file.exists():
            return np.zeros(shape, np.uint8)
        return (_read_gray(mask_file) > 127) * np.uint8(self.slice_labels[number] or UNSPECIFIED)


def find_release(folder: Path) -> Path | None:
    """The release's own folder: ``folder``, or one that unpacking the download made inside it."""
    found = [path.parent for depth in range(3) for path in folder.glob("*/" * depth + DIAGNOSES)]
    return found[0] if found else None


def list_patients(release: Path) -> list[CtIchPatient]:
    table = release / DIAGNOSES
    labels: dict[int, dict[int, int]] = {}
    for line, row in read_table(table, ["PatientNumber", "SliceNumber", *SUBTYPES.values()]):
        patient, number, *flags = (
            _whole_number(row[column], f"{table}, line {line}, column {column}")
            for column in ("patientnumber", "slicenumber", *SUBTYPES.values())
        )
        present = [label for label, flag in zip(SUBTYPES, flags, strict=True) if flag]
        # The masks carry no subtype, so on a slice with several the blood's subtype stays open.
        label = UNSPECIFIED if len(present) > 1 else sum(present)
        if labels.setdefault(patient, {}).setdefault(number, label) != label:
            raise InputError(f"{table}, line {line}: it contradicts an earlier row for the same slice")
    if not labels:
        raise InputError(f"{table}: it lists no slices")
    return [CtIchPatient(n, release / "Patients_CT" / f"{n:03d}", labels[n]) for n in sorted(labels)]


def _whole_number(cell: str, place: str) -> int:
    cell = {"true": "1", "false": "0"}.get(cell.lower(), cell)
    whole, _, fraction = cell.replace(",", ".").partition(".")
    if not whole.isdecimal() or fraction.strip("0"):
        raise InputError(f"{place}: {cell!r} is not a whole number")
    return int(whole)


def _read_gray(path: Path) -> np.ndarray:
    try:
        with Image.open(path) as picture:
            return np.asarray(picture.convert("L"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or first_line(error)}") from None


def _undo_window(gray: np.ndarray, level: float, width: float) -> np.ndarray:
    return gray.astype(np.float32) * (width / 255) + (level - width / 2)
