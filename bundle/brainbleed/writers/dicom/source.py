"""What the DICOM objects take over from their source, and what they have in common."""

from pathlib import Path
from typing import Any

import highdicom
from pydicom import dcmread, uid
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code

from brainbleed import __version__
from brainbleed.errors import InputError
from brainbleed.imaging.scan import Scan
from brainbleed.labels import EPIDURAL, INTRAPARENCHYMAL, INTRAVENTRICULAR, SUBARACHNOID, SUBDURAL, UNSPECIFIED

SUBTYPE_CODES = {
    EPIDURAL: Code("82999001", "SCT", "Epidural intracranial hemorrhage"),
    SUBDURAL: Code("35486000", "SCT", "Subdural intracranial hemorrhage"),
    INTRAPARENCHYMAL: Code("274100004", "SCT", "Cerebral hemorrhage"),
    INTRAVENTRICULAR: Code("23276006", "SCT", "Ventricular hemorrhage"),
    SUBARACHNOID: Code("21454007", "SCT", "Subarachnoid intracranial hemorrhage"),
    UNSPECIFIED: Code("1386000", "SCT", "Intracranial hemorrhage"),
}
# The standard wants these present even if empty, and anonymizers drop them.
MAY_BE_EMPTY = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
FIRST_SERIES_NUMBER = 9001


def conforming_sources(scan: Scan) -> list[Dataset]:
    """The headers of the source files, with what anonymizing took from them put back as far as can be."""
    sources = list({id(header): header for header in scan.dicom_headers}.values())
    for source in sources:
        for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID"):
            if not source.get(keyword):
                raise InputError(f"--dicom cannot refer to its slices, since they have no {keyword}")
        for keyword in MAY_BE_EMPTY:
            source.setdefault(keyword, None)
        if scan.dicom_frames[0] is None and not source.get("SliceThickness"):
            source.SliceThickness = round(scan.grid.slice_mm, 3)
        if source.PatientSex not in ("M", "F", "O"):
            source.PatientSex = None
        if source.get("PatientIdentityRemoved") == "YES" and not source.get("DeidentificationMethodCodeSequence"):
            source.DeidentificationMethod = source.get("DeidentificationMethod") or "Not stated in the source"
        if not source.get("FrameOfReferenceUID"):
            source.FrameOfReferenceUID = uid.generate_uid(entropy_srcs=[source.SeriesInstanceUID, "frame of reference"])
        source.FrameOfReferenceUID = sources[0].FrameOfReferenceUID
    if len({source.SOPInstanceUID for source in sources}) < len(sources):
        raise InputError("--dicom cannot refer to its slices, since several have the same SOPInstanceUID")
    sources[0].decode()  # Its text goes into objects with another character set.
    return sources


def refers_to(segmentation: Path, scan: Scan) -> bool:
    """Whether a SEG is of this scan's images, and names their patient and study as their headers do now."""
    try:
        written = dcmread(segmentation, stop_before_pixels=True)
        images = {
            item.ReferencedSOPInstanceUID for item in written.ReferencedSeriesSequence[0].ReferencedInstanceSequence
        }
    except Exception:  # pydicom raises many kinds on a damaged file.
        return False
    sources = conforming_sources(scan)
    return images == {source.SOPInstanceUID for source in sources} and all(
        str(written.get(keyword) or "") == str(sources[0].get(keyword) or "")
        for keyword in ("StudyInstanceUID", *MAY_BE_EMPTY)
    )


def new_series(offset: int, description: str) -> dict[str, Any]:
    """The arguments that each of highdicom's constructors takes."""
    return {
        "series_instance_uid": highdicom.UID(),
        "series_number": FIRST_SERIES_NUMBER + offset,
        "series_description": description[:64],
        "sop_instance_uid": highdicom.UID(),
        "instance_number": 1,
        "manufacturer": "brainbleed",
        "manufacturer_model_name": "brainbleed",
        "software_versions": __version__,
        "device_serial_number": "none",
        "specific_character_set": "ISO_IR 192",
    }
