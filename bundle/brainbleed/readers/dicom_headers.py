"""Reads DICOM headers, without the pixels, into one record for each image."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue

from brainbleed.errors import InputError, first_line
from brainbleed.readers.file_listing import File
from brainbleed.readers.limits import MAX_FILES

CT_CLASSES = {uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage}
NO_CONTRAST_AGENT = re.compile(r"\W*(no|none|n\W?a|nein|non|nil|native?|without.*|no contrast|0*)\W*", re.I)
NO_CONTRAST_WORDS = re.compile(r"\b(pre|non|no|without|w/?o|sans|sin|ohne)\W*(iv\W*)?(contrast\w*|km|ce|c)\b", re.I)
CONTRAST_WORDS = re.compile(r"contrast|\b(cta|ctv|cect|ce|km|angio\w*|arterial|venous|c\s?\+)(?!\w)|\+\s?c\b", re.I)
IDENTIFYING = ("PatientName", "PatientID", "AccessionNumber", "PatientBirthDate", "StudyDate", "SeriesDate")


@dataclass(frozen=True, eq=False)
class Frame:
    """One image: a file, or one frame of a multi-frame file. ``index`` is None for the former."""

    file: File
    index: int | None
    study_uid: str
    study_time: str
    series_uid: str
    series_number: int | None
    description: str
    modality: str
    image_type: frozenset[str]
    body_part: str
    kernel: str
    has_contrast: bool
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


def read_frames(file: File) -> list[Frame]:
    """The images in a file: none for a stray file or a DICOM object without images. A damaged image is an error."""
    try:
        with file.open("rb") as stream:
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
    if len(per_frame) > MAX_FILES:
        raise ValueError(f"it has over {MAX_FILES:,} frames")
    description = _description(dataset)
    common: dict[str, Any] = {
        "file": file,
        "study_uid": str(dataset.get("StudyInstanceUID") or ""),
        "study_time": f"{dataset.get('StudyDate') or ''}{dataset.get('StudyTime') or ''}",
        "series_uid": str(dataset.get("SeriesInstanceUID") or ""),
        "series_number": None if (number := _number(dataset.get("SeriesNumber"))) is None else int(number),
        "description": description,
        "modality": str(dataset.get("Modality") or ("CT" if sop_class in CT_CLASSES else "unknown")),
        "body_part": str(dataset.get("BodyPartExamined") or "").upper(),
        "has_contrast": _has_contrast(dataset, description),
        "size": (int(dataset.Rows), int(dataset.Columns)),
        "is_gray": dataset.get("SamplesPerPixel", 1) == 1 and dataset.get("BitsAllocated", 16) > 8,
    }

    def frame(index: int | None) -> Frame:
        groups = [] if index is None else [per_frame[index], *shared]

        def find(sequence: str, keyword: str) -> Any:
            items = [item for group in groups for item in group.get(sequence) or []]
            return next((item.get(keyword) for item in [*items, dataset] if keyword in item), None)

        slope = _number(find("PixelValueTransformationSequence", "RescaleSlope"))
        return Frame(
            index=index,
            image_type=frozenset(
                _words(dataset.get("ImageType")) + _words(find("CTImageFrameTypeSequence", "FrameType"))
            ),
            kernel=" ".join(_words(find("CTReconstructionSequence", "ConvolutionKernel"))),
            order=(_number(dataset.get("AcquisitionNumber")) or 0, _number(dataset.get("InstanceNumber")) or 0),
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


def _has_contrast(dataset: Dataset, description: str) -> bool:
    return bool(
        not NO_CONTRAST_AGENT.fullmatch(str(dataset.get("ContrastBolusAgent") or ""))
        or dataset.get("ContrastBolusAgentSequence")
        or _number(dataset.get("ContrastBolusVolume"))
        or CONTRAST_WORDS.search(NO_CONTRAST_WORDS.sub(" ", description.replace("_", " ")))
    )


def _words(value: Any, upper: bool = True) -> list[str]:
    values = value if isinstance(value, MultiValue | list) else [value] if value else []
    return [str(word).strip().upper() if upper else str(word).strip() for word in values]


def _number(value: Any) -> float | None:
    return None if value is None or value == "" else float(value)


def _vector(value: Any, length: int) -> np.ndarray | None:
    vector = np.array(value if isinstance(value, MultiValue | list) else [], float)
    return vector if vector.shape == (length,) and np.isfinite(vector).all() else None
