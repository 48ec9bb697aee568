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
BASELINE = re.compile(r"(?<![a-z])(base(line)?|admission|initial|first|pre(op)?)(?![a-z])")
Timed = tuple[datetime | None, CaseRecord]


def write_follow_up(root: Path, same_patient: bool = False, pattern: str | None = None) -> tuple[Path, list[dict]]:
    """Patients are told by their DICOM IDs, and else by the names of their cases."""
    output = OutputFolder.existing(root)
    records = one_for_each_scan(output.records())
    guesses = patients_by_name([record.folder.name for record in records], pattern)
    visits: dict[tuple, list[Timed]] = defaultdict(list)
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


def _row(visits: Sequence[Timed], same_patient: bool) -> dict[str, Any]:
    first = visits[0][1]
    row: dict[str, Any] = {"first_case": first.folder.name, "scans": len(visits)}
    if identifiers := first.result.get("identifiers"):
        row["patient_id"] = identifiers["patient_id"]
    if len(visits) == 1:
        return row | {"before_ml": first.result["volume_ml"]["total"]}
    try:
        first, second, *_ = records = _in_order(visits)
        change = compare_visits(baseline := stored_visit(first), stored_visit(second), same_patient)
        if len(records) > 2:  # An anonymizer may have given many patients one ID.
            compare_visits(baseline, stored_visit(records[-1]), same_patient)
    except InputError as error:
        return row | {"error": str(error)}
    if change["lesions"] is not None:
        statuses = [lesion["status"] for lesion in change["lesions"]]
        row |= {f"{status}_lesions": statuses.count(status) for status in ("new", "vanished")}
    return (
        row
        | {"first_case": first.folder.name, "second_case": second.folder.name, "last_case": records[-1].folder.name}
        | change["volumes"]["total"]
        | {key: change[key] for key in ("interval_hours", "complete")}
        | {"last_ml": records[-1].result["volume_ml"]["total"], "warnings": " ".join(change["warnings"])}
    )


def _in_order(visits: Sequence[Timed]) -> list[CaseRecord]:
    """By time. Without times, a baseline comes first, and the other names may differ only in their numbers."""
    if len(by_time := {time: record for time, record in visits if time}) == len(visits):
        return [by_time[time] for time in sorted(by_time)]
    by_name = {record.folder.name.casefold(): record for _, record in visits}
    first = [name for name in by_name if BASELINE.search(name)]
    first = first if len(first) == 1 else []
    others = sorted(set(by_name) - set(first), key=lambda name: list(map(int, re.findall(r"\d+", name))))
    if len({re.sub(r"\d+", "0", name) for name in others}) > 1:
        raise InputError(
            f"neither times nor names tell the order of {', '.join(by_name)}; compare two of them yourself"
        )
    return [by_name[name] for name in first + others]
