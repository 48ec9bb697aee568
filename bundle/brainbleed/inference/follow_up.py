"""``follow_up.csv``: for each patient of an output folder, the change from the first scan to the second."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from tqdm import tqdm

from brainbleed.errors import InputError
from brainbleed.findings.identifiers import header_text, study_time
from brainbleed.inference.compare import compare_visits, stored_visit
from brainbleed.patients import patients_by_name
from brainbleed.results.case_record import CaseRecord
from brainbleed.results.output_folder import OutputFolder
from brainbleed.results.stored import one_for_each_scan, source_study

FOLLOW_UP = "follow_up.csv"
CHANGE = ("before_ml", "after_ml", "change_ml", "change_percent", "is_expansion", "repeat_ml")
COLUMNS = [
    *("first_case", "second_case", "last_case", "scans", "interval_hours", *CHANGE),
    *("new_lesions", "vanished_lesions", "last_ml", "complete", "warnings", "error"),
]
NO_TIMES = "The scans have no times, so they are in the order of their names."


def write_follow_up(root: Path, same_patient: bool = False, pattern: str | None = None) -> tuple[Path, list[dict]]:
    """Patients are told by their DICOM IDs, and else by the names of their cases."""
    output = OutputFolder.existing(root)
    records = one_for_each_scan(output.records())
    guesses = patients_by_name([record.folder.name for record in records], pattern)
    visits: dict[tuple, list[tuple[datetime | None, CaseRecord]]] = defaultdict(list)
    for record, guess in zip(tqdm(records, "Reading", unit="scan", leave=False, disable=None), guesses, strict=True):
        patient_id, time = _patient_and_time(record)
        visits[(patient_id,) if patient_id and not pattern else (None, guess or record.folder.name)].append(
            (time, record)
        )
    rows = [
        _row(own, same_patient) for own in tqdm(visits.values(), "Comparing", unit="patient", leave=False, disable=None)
    ]
    columns = COLUMNS + ["patient_id"] * any("patient_id" in row for row in rows)
    return output.write_table(FOLLOW_UP, rows, columns), rows


def _patient_and_time(record: CaseRecord) -> tuple[str | None, datetime | None]:
    if known := record.result.get("identifiers"):
        return known["patient_id"], known["study_time"] and datetime.fromisoformat(known["study_time"])
    try:
        scan = source_study(record)[1] if record.scan_key[1] else None
    except InputError:
        scan = None
    return (header_text(scan, "PatientID"), study_time(scan)) if scan else (None, None)


def _row(visits: Sequence[tuple[datetime | None, CaseRecord]], same_patient: bool) -> dict[str, Any]:
    has_times = len({time for time, _ in visits} - {None}) == len(visits)
    records = [record for _, record in sorted(visits, key=lambda v: v[0] if has_times else _natural(v[1].folder.name))]  # type: ignore[arg-type,return-value]
    first, last = records[0], records[-1]
    row = {"first_case": first.folder.name, "scans": len(records), "before_ml": first.result["volume_ml"]["total"]}
    if identifiers := first.result.get("identifiers"):
        row["patient_id"] = identifiers["patient_id"]
    if len(records) == 1:
        return row
    row |= {"second_case": records[1].folder.name, "last_case": last.folder.name}
    try:
        change = compare_visits(stored_visit(first), stored_visit(records[1]), same_patient)
        if len(records) > 2:  # An anonymizer may have given many patients one ID.
            compare_visits(stored_visit(first), stored_visit(last), same_patient)
    except InputError as error:
        return row | {"error": str(error)}
    statuses = [lesion["status"] for lesion in change["lesions"] or ()]
    if change["lesions"] is not None:
        row |= {f"{status}_lesions": statuses.count(status) for status in ("new", "vanished")}
    return (
        row
        | change["volumes"]["total"]
        | {key: change[key] for key in ("interval_hours", "complete")}
        | {
            "last_ml": last.result["volume_ml"]["total"],
            "warnings": " ".join(change["warnings"] + [NO_TIMES] * (not has_times)),
        }
    )


def _natural(name: str) -> list[str]:
    """So that day 2 comes before day 10."""
    return [part.zfill(12) if part.isdecimal() else part for part in re.split(r"(\d+)", name.casefold())]
