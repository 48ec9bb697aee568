"""The change between two scans of one patient."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from brainbleed.errors import InputError
from brainbleed.files import read_json
from brainbleed.findings.change import Mark, is_near_any, marks_of, match, total_ml, volume_change
from brainbleed.findings.identifiers import header_text, study_time
from brainbleed.findings.result import SCHEMA_VERSION
from brainbleed.imaging.registration import Alignment, align
from brainbleed.imaging.scan import Scan
from brainbleed.inference.segmenter import Segmenter, load_segmenter
from brainbleed.readers import load_scan
from brainbleed.results.case_record import CaseRecord
from brainbleed.results.rows import VOLUMES
from brainbleed.results.stored import source_study, stored_masks
from brainbleed.writers.case_files import RESULT

MIN_SKULL_OVERLAP = 0.83
OTHER_MODELS = "The two results come from different models, which alone can change the volumes."
SWAPPED = "The second scan was taken first, so it counts as the earlier one."


@dataclass(frozen=True)
class Visit:
    """One side of a comparison. Where a stored result's scan cannot be opened, ``fault`` says why."""

    name: str
    result: Mapping[str, Any]
    scan: Scan | None = None
    masks: tuple[np.ndarray, ...] = ()
    fault: str | None = None

    @property
    def time(self) -> datetime | None:
        return study_time(self.scan) if self.scan else None

    def marks(self, move: Alignment | None = None) -> list[list[Mark]]:
        """Its lesions, and its doubtful marks."""
        assert self.scan
        listed = self.result["lesions"], self.result.get("doubtful", [])
        return [marks_of(each, mask, self.scan.grid, move) for each, mask in zip(listed, self.masks, strict=True)]


def compare(
    before: str | Path, after: str | Path, model: str | Path = "default", same_patient: bool = False
) -> dict[str, Any]:
    """Each side is a scan, which is segmented, or the folder or ``result.json`` of a result."""
    segmenter = cache(lambda: load_segmenter(model))
    return compare_visits(_visit(before, segmenter), _visit(after, segmenter), same_patient)


def compare_visits(before: Visit, after: Visit, same_patient: bool = False) -> dict[str, Any]:
    hours = (after.time - before.time).total_seconds() / 3600 if before.time and after.time else None
    if is_swapped := bool(hours and hours < 0):
        before, after = after, before
    sides = {"before": before, "after": after}
    warnings = [f"{side.title()}: {text}" for side, visit in sides.items() for text in visit.result["warnings"]]
    warnings += [
        f"Lesions are not matched, and the patient is not checked. {visit.fault}"
        for visit in sides.values()
        if visit.fault
    ]
    warnings += [OTHER_MODELS] * (before.result["model"] != after.result["model"]) + [SWAPPED] * is_swapped
    repeatability, lesions = after.result.get("limits", {}).get("repeatability"), None
    if before.scan and after.scan:
        move = align(after.scan, before.scan)
        if doubt := _doubt(before.scan, after.scan, move):
            if not same_patient:
                raise InputError(
                    f"{before.name} and {after.name} seem to be two patients: {doubt}; "
                    "if they are one, give --same-patient"
                )
            warnings.append(f"They seem to be two patients: {doubt}.")
        lesions = _lesion_changes(before, after, move, repeatability)
    volumes = before.result["volume_ml"], after.result["volume_ml"]
    return {
        **{side: visit.result["finding"] for side, visit in sides.items()},
        "names": [before.name, after.name],
        "interval_hours": None if hours is None else round(abs(hours), 2),
        "complete": before.result["complete"] and after.result["complete"],
        "volumes": {name: volume_change(volumes[0][name], volumes[1][name], repeatability) for name in VOLUMES},
        "lesions": lesions,
        "warnings": warnings,
    }


def stored_visit(record: CaseRecord) -> Visit:
    result = record.result
    try:
        is_valid = result["schema_version"] == SCHEMA_VERSION and all(
            result["volume_ml"][name] >= 0 for name in VOLUMES
        )
    except (KeyError, TypeError):
        is_valid = False
    if not (is_valid and {"finding", "complete", "warnings", "model", "lesions"} <= set(result)):
        raise InputError(f"{record.folder}: it is not a result.json of schema version {SCHEMA_VERSION}")
    try:
        scan = source_study(record)[1]
        return Visit(str(record.folder), result, scan, stored_masks(record, scan))
    except InputError as error:
        return Visit(str(record.folder), result, fault=str(error))


def _visit(source: str | Path, segmenter: Callable[[], Segmenter]) -> Visit:
    path = Path(source) / RESULT if Path(source).is_dir() else Path(source)
    if path.suffix == ".json" and path.is_file():
        record = CaseRecord.read(path.parent) if path.name == RESULT else None
        return stored_visit(record or CaseRecord(path, read_json(path), {}))
    result = segmenter()(scan := load_scan(source))
    return Visit(str(source), result, scan, (result.mask, result.doubtful_mask))


def _doubt(before: Scan, after: Scan, move: Alignment) -> str | None:
    ids = {header_text(scan, "PatientID") for scan in (before, after)}
    if len(ids - {None}) > 1:
        return "their patient IDs differ"
    return "their skulls do not fit each other" if move.skull_overlap < MIN_SKULL_OVERLAP else None


def _lesion_changes(before: Visit, after: Visit, move: Alignment, repeatability: Any) -> list[dict[str, Any]]:
    (old, old_doubtful), (new, new_doubtful) = before.marks(), after.marks(move)
    changes = []
    for earlier, later in match(old, new):
        if earlier and later:
            status = "matched"
        elif later:
            status = _why_alone(later, old_doubtful, before, np.asarray, "new", "was doubtful")
        else:
            status = _why_alone(earlier, new_doubtful, after, move.inverse, "vanished", "now doubtful")
        named = {key: (later or earlier)[0].lesion.get(key) for key in ("subtype", "side", "location")}
        changes.append({"status": status, **named, **volume_change(total_ml(earlier), total_ml(later), repeatability)})
    return sorted(changes, key=lambda change: -max(change["before_ml"], change["after_ml"]))


def _why_alone(
    marks: list[Mark], doubtful: list[Mark], other: Visit, to_other: Callable, plain: str, if_doubtful: str
) -> str:
    assert other.scan
    grid = other.scan.grid
    heights = to_other(np.concatenate([mark.places for mark in marks])) @ grid.normal
    if not grid.bounds[0, 0] <= np.median(heights) <= grid.bounds[-1, 1]:
        return "outside the other scan"
    return if_doubtful if is_near_any(marks, doubtful) else plain
