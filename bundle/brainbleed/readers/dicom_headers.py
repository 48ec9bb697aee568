"""Reads DICOM headers, without the pixels, into one record for each image."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue

from brainbleed.errors import InputError, first_line
from brainbleed.readers.contrast_words import states_contrast
from brainbleed.readers.file_listing import File
from brainbleed.readers.limits import MAX_FRAMES

CT_CLASSES = {uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage}
KEV = re.compile(r"(\d{2,3})\s*kev\b", re.I)
NO_IODINE = re.compile(r"\b(VNC|VUE)\b")
# Where a legacy-converted file keeps what has no functional group, such as the kernel.
CONVERTED = ("UnassignedPerFrameConvertedAttributesSequence", "UnassignedSharedConvertedAttributesSequence")
IDENTIFYING = ("PatientName", "PatientID", "AccessionNumber", "PatientBirthDate", "StudyDate", "SeriesDate")


class StudyKey(NamedTuple):
    """What the images of one study share. Anonymizers can give two patients one UID, or none."""

    uid: str
    patient_id: str
    patient_name: str
    birth_date: str
    date: str


@dataclass(frozen=True, eq=False)
class Frame:
    """One image: a file, or one frame of a multi-frame file. ``index`` is None for the former."""

    file: File
    index: int | None
    uid: tuple[str, int | None]
    study: StudyKey
    time: str
    frame_of_reference: str
    series_uid: str
    series_number: int | None
    description: str
    modality: str
    image_type: frozenset[str]
    body_part: str
    kernel: str
    has_contrast: bool
    energy_kev: float | None
    material: bool
    order: tuple[float, float]
    size: tuple[int, int]
    is_gray: bool
    position: np.ndarray | None
    orientation: np.ndarray | None
    spacing: np.ndarray | None
    thickness: float | None
    slope: float
    intercept: float
    rescale_type: str

    @cached_property
    def height(self) -> float:
        """Its place along its normal, which points up for an axial image."""
        normal = np.cross(*np.reshape(np.asarray(self.orientation), (2, 3)))
        return float(np.asarray(self.position) @ normal * np.sign(normal[np.abs(normal).argmax()]))

    @property
    def is_aside(self) -> bool:
        """Whether it is a localizer, a dose page or the like, which comes with a scan and is none."""
        kinds = {"LOCALIZER", "SCOUT", "DOSE_INFO", "SCREEN SAVE"}
        return self.modality in ("OT", "SC", "SEG", "DOC") or bool(self.image_type & kinds)


def read_frames(file: File) -> list[Frame]:
    """The images in a file: none for a stray, or an object that has none or is ours. A damaged image is an error."""
    try:
        with file.open() as stream:
            start = stream.read(132)
            is_marked = start[128:] == b"DICM"
            if not is_marked and start[:2] not in (b"\x02\x00", b"\x08\x00"):
                if not any(start) and file.name.lower().endswith((".dcm", ".ima")):
                    raise ValueError("it is empty")
                return []
            stream.seek(0)
            try:
                dataset = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
            except Exception:
                if is_marked:
                    raise
                return []
        sop_class = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
        if dataset.get("Manufacturer") == "brainbleed":
            return []
        if not dataset.get("Rows"):
            if sop_class in CT_CLASSES or (is_marked and not (sop_class and len(dataset))):
                raise ValueError("it ends before its image")
            return []
        return _frames(file, dataset, sop_class)
    except Exception as error:  # pydicom raises many kinds on a damaged file.
        raise damaged(file, error) from None


def damaged(file: File, error: Exception) -> InputError:
    return InputError(f"the file {file.name} is truncated or damaged ({first_line(error)})")


def _frames(file: File, dataset: Dataset, sop_class: str) -> list[Frame]:
    shared = dataset.get("SharedFunctionalGroupsSequence") or []
    per_frame = dataset.get("PerFrameFunctionalGroupsSequence") or []
    if len(per_frame) > MAX_FRAMES:
        raise ValueError(f"it has over {MAX_FRAMES:,} frames")
    description = _description(dataset)

    def text(keyword: str) -> str:
        return str(dataset.get(keyword) or "").strip()

    common: dict[str, Any] = {
        "file": file,
        "study": StudyKey(
            text("StudyInstanceUID") or str(file.place.parent),
            text("PatientID"),
            re.sub(r"[\W_]", "", text("PatientName")).casefold(),
            text("PatientBirthDate"),
            text("StudyDate"),
        ),
        "time": (text("AcquisitionDate") or text("SeriesDate")) + (text("AcquisitionTime") or text("SeriesTime")),
        "frame_of_reference": text("FrameOfReferenceUID"),
        "series_uid": str(dataset.get("SeriesInstanceUID") or ""),
        "series_number": None if (number := _number(dataset.get("SeriesNumber"))) is None else int(number),
        "description": description,
        "modality": str(dataset.get("Modality") or ("CT" if sop_class in CT_CLASSES else "unknown")),
        "body_part": str(dataset.get("BodyPartExamined") or "").upper(),
        "has_contrast": states_contrast(dataset, description),
        "size": (int(dataset.Rows), int(dataset.Columns)),
        "is_gray": dataset.get("SamplesPerPixel", 1) == 1 and dataset.get("BitsAllocated", 16) > 8,
    }

    def frame(index: int | None) -> Frame:
        groups = [] if index is None else [per_frame[index], *shared]
        converted = [item for group in groups for name in CONVERTED for item in group.get(name) or []]

        def find(sequence: str, keyword: str) -> Any:
            items = [item for group in (*groups, dataset) for item in group.get(sequence) or []] + converted
            return next((item.get(keyword) for item in [*items, dataset] if keyword in item), None)

        slope = _number(find("PixelValueTransformationSequence", "RescaleSlope"))
        kinds = frozenset(_words(dataset.get("ImageType")) + _words(find("CTImageFrameTypeSequence", "FrameType")))
        energy = find("MultienergyCTCharacteristicsSequence", "MonoenergeticEnergyEquivalent")
        acquisition = find("FrameContentSequence", "FrameAcquisitionNumber") or find(
            "FrameContentSequence", "AcquisitionNumber"
        )
        return Frame(
            index=index,
            uid=(text("SOPInstanceUID") or str(file.place), index),
            image_type=kinds,
            energy_kev=_energy_kev(energy, description),
            material="MAT_REMOVED" in kinds or bool(NO_IODINE.search(" ".join([description, *kinds]))),
            kernel=" ".join(_words(find("CTReconstructionSequence", "ConvolutionKernel"))),
            order=(_number(acquisition) or 0, _number(dataset.get("InstanceNumber")) or 0),
            position=_vector(find("PlanePositionSequence", "ImagePositionPatient"), 3),
            orientation=_vector(find("PlaneOrientationSequence", "ImageOrientationPatient"), 6),
            spacing=_vector(find("PixelMeasuresSequence", "PixelSpacing"), 2),
            thickness=_number(find("PixelMeasuresSequence", "SliceThickness")),
            slope=slope or 1.0,
            intercept=_number(find("PixelValueTransformationSequence", "RescaleIntercept")) or 0.0,
            rescale_type=str(find("PixelValueTransformationSequence", "RescaleType") or "").upper(),
            **common,
        )

    return [frame(index) for index in range(len(per_frame))] or [frame(None)]


def _description(dataset: Dataset) -> str:
    """The series description, less any name, ID or date that the header also holds."""
    description = "\\".join(_words(dataset.get("SeriesDescription"), upper=False))
    for keyword in IDENTIFYING:
        for part in re.split(r"[\^=]", str(dataset.get(keyword) or "")):
            if len(part.strip()) > 2:
                description = re.sub(rf"(?<![^\W_]){re.escape(part.strip())}(?![^\W_])", "***", description, flags=re.I)
    return description


def _energy_kev(stated: Any, description: str) -> float | None:
    named = KEV.search(description.replace("_", " "))
    return _number(stated) or (float(named[1]) if named else None)


def _words(value: Any, upper: bool = True) -> list[str]:
    values = value if isinstance(value, MultiValue | list) else [value] if value else []
    return [str(word).strip().upper() if upper else str(word).strip() for word in values]


def _number(value: Any) -> float | None:
    return None if value is None or value == "" else float(value)


def _vector(value: Any, length: int) -> np.ndarray | None:
    vector = np.array(value if isinstance(value, MultiValue | list) else [], float)
    return vector if vector.shape == (length,) and np.isfinite(vector).all() else None
