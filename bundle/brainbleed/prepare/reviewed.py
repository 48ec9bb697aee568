"""Takes the scans of an output folder that a person has accepted or corrected."""

from pathlib import Path

import numpy as np

from brainbleed.errors import InputError
from brainbleed.imaging.scan import Scan
from brainbleed.readers import load_scan
from brainbleed.results.case_record import CaseRecord
from brainbleed.results.decisions import is_accepted
from brainbleed.results.stored import one_for_each_scan, source_study, stored_masks
from brainbleed.writers.case_files import IMAGE


def reviewed_records(folder: Path, notes: list[str]) -> list[CaseRecord] | None:
    """None for a folder without results."""
    if not (records := [record for entry in sorted(folder.iterdir()) if (record := CaseRecord.read(entry))]):
        return None
    if faults := [record.fault for record in records if record.fault]:
        raise InputError(faults[0])
    reviewed = one_for_each_scan([record for record in records if record.edits or is_accepted(record.decisions)])
    if not reviewed:
        raise InputError(
            f"{folder}: none of its {len(records)} results is accepted or corrected; "
            "use `brainbleed review` or `brainbleed measure` first"
        )
    notes.append(
        f"{len(reviewed)} of the {len(records)} results are accepted or corrected, and only those are used. "
        "Their masks began as a model's, so they flatter that model."
    )
    return reviewed


def load_reviewed(record: CaseRecord) -> tuple[Scan, np.ndarray]:
    """From the scan itself, whose headers tell the patient, or from the folder's copy if the scan is gone."""
    try:
        scan = source_study(record)[1]
    except InputError:
        if not (record.folder / IMAGE).is_file():
            raise
        scan = load_scan(record.folder / IMAGE)
    return scan, stored_masks(record, scan)[0]
