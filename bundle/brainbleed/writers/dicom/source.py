"""What the DICOM objects take over from their source, and what they have in common."""

import copy
import hashlib
import re
from contextlib import suppress
from typing import Any

import numpy as np
from pydicom import config, uid
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code
from pydicom.valuerep import DA, TM, validate_value

from brainbleed import __version__
from brainbleed.errors import InputError
from brainbleed.files import digest
from brainbleed.imaging.scan import Scan
from brainbleed.labels import SNOMED_CODES
from brainbleed.privacy import quiet_headers

SUBTYPE_CODES = {label: Code(value, "SCT", meaning) for label, (value, meaning) in SNOMED_CODES.items()}
# The standard wants these present even if empty, and anonymizers drop them.
MAY_BE_EMPTY = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
# The reader lets these differ from slice to slice by rounding. A SEG has one value of each.
SHARED_GEOMETRY = ("FrameOfReferenceUID", "ImageOrientationPatient", "PixelSpacing")
FIRST_SERIES_NUMBER = 9001


class Origin:
    """A mask on a DICOM scan. Its objects' UIDs follow from the source's headers, the mask and ``content`` alone."""

    def __init__(self, scan: Scan, mask: np.ndarray, content: Any) -> None:
        self.scan, self.mask, self.sources = scan, mask, _conforming_sources(scan)
        self._seed = digest(
            [headers_digest(scan), hashlib.sha256(np.ascontiguousarray(mask).data).hexdigest(), content]
        )

    def uid(self, name: str) -> str:
        return derived_uid(self._seed, name)

    def new_series(self, offset: int, description: str) -> dict[str, Any]:
        """The arguments that each of highdicom's constructors takes."""
        return {
            "series_instance_uid": self.uid(f"series {offset}"),
            "series_number": FIRST_SERIES_NUMBER + offset,
            "series_description": f"brainbleed: {description}"[:64],
            "sop_instance_uid": self.uid(f"instance {offset}"),
            "instance_number": 1,
            "manufacturer": "brainbleed",
            "manufacturer_model_name": "brainbleed",
            "software_versions": __version__,
            "device_serial_number": "none",
            "specific_character_set": "ISO_IR 192",
        }


def derived_uid(*parts: str) -> str:
    return uid.generate_uid(entropy_srcs=list(parts))


def headers_digest(scan: Scan) -> str:
    """Changes when the images' UIDs do, or the patient and study that they name."""
    with quiet_headers():
        named = [str(scan.dicom_headers[0].get(keyword) or "") for keyword in ("StudyInstanceUID", *MAY_BE_EMPTY)]
        return digest([named, [str(header.get("SOPInstanceUID")) for header in scan.dicom_headers]])


def _conforming_sources(scan: Scan) -> list[Dataset]:
    """Copies of the source files' headers, with what anonymizing took from them put back as far as can be."""
    headers = list({id(header): header for header in scan.dicom_headers}.values())
    first = copy.deepcopy(headers[0])
    first.decode()  # Its text goes into objects with another character set.
    _mend_values(first)
    for keyword in MAY_BE_EMPTY:
        first.setdefault(keyword, None)
    if first.PatientSex not in ("M", "F", "O"):
        first.PatientSex = None
    if first.get("PatientIdentityRemoved") == "YES" and not first.get("DeidentificationMethodCodeSequence"):
        first.DeidentificationMethod = first.get("DeidentificationMethod") or "Not stated in the source"
    if not first.get("FrameOfReferenceUID"):
        first.FrameOfReferenceUID = derived_uid(str(first.get("SeriesInstanceUID")), "frame of reference")
    sources = [first, *map(shallow_copy, headers[1:])]
    for source in sources:
        for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID"):
            if not source.get(keyword):
                raise InputError(f"its slices cannot be referred to, since they have no {keyword}")
        for keyword in (keyword for keyword in SHARED_GEOMETRY if keyword in first):
            source[keyword] = first[keyword]
    if len({source.SOPInstanceUID for source in sources}) < len(sources):
        raise InputError("its slices cannot be referred to, since several have the same SOPInstanceUID")
    return sources


def shallow_copy(header: Dataset) -> Dataset:
    """One whose elements can be replaced without changing the original."""
    copied = Dataset(dict(header.items()))
    copied.file_meta = header.file_meta
    copied.set_original_encoding(
        header.original_encoding[0], header.original_encoding[1], header.original_character_set
    )
    return copied


def _mend_values(header: Dataset) -> None:
    """Rewrites dates and times that have separators, and empties those, and any age or number, that are no such."""
    for element in header:
        if element.VR in ("DA", "TM", "AS", "DS", "IS") and element.VM == 1 and element.tag.group in (0x08, 0x10):
            text = re.sub(r"[-/:.]" if element.VR == "DA" else "[:]", "", str(element.value))
            element.value = None
            with suppress(ValueError):
                validate_value(element.VR, text, config.RAISE)
                {"DA": DA, "TM": TM}.get(element.VR, str)(text)
                element.value = text
