"""What the DICOM headers say of the patient and the study. It is written only where a user asks for it."""

import re
from contextlib import suppress
from datetime import datetime

from brainbleed.imaging.scan import Scan
from brainbleed.privacy import quiet_headers

IDENTIFIERS = ("patient_id", "accession_number", "study_time")


def identifiers_of(scan: Scan) -> dict[str, str | None]:
    time = study_time(scan)
    values = header_text(scan, "PatientID"), header_text(scan, "AccessionNumber"), str(time) if time else None
    return dict(zip(IDENTIFIERS, values, strict=True))


def header_text(scan: Scan, keyword: str) -> str | None:
    with quiet_headers():
        return str(scan.dicom_headers[0].get(keyword) or "").strip() or None if scan.dicom_headers else None


def study_time(scan: Scan) -> datetime | None:
    """Midnight, if the headers have only the day."""
    day, time = (re.sub(r"[-/:.]", "", header_text(scan, f"Study{part}") or "") for part in ("Date", "Time"))
    for text in (day + time[:6].ljust(6, "0"), day + "000000"):
        with suppress(ValueError):
            return datetime.strptime(text, "%Y%m%d%H%M%S") if len(day) == 8 else None
    return None
